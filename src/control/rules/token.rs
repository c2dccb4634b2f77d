//! Cuts an expression's text into tokens.

use winnow::ascii::{alpha0, digit0, digit1, hex_digit1, multispace0};
use winnow::combinator::{alt, delimited, opt, preceded};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{one_of, take_till, take_while};

use crate::problem::{Problem, Span, Text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A duration is its seconds.
    Number(f64),
    Name(&'a str),
    Label(&'a str),
    Symbol(&'a str),
    End,
}

type Lexed<T> = Result<T, EmptyError>;

const UNITS: [(&str, f64); 6] =
    [("", 1.0), ("us", 1e6), ("ms", 1e3), ("s", 1.0), ("min", 1.0 / 60.0), ("h", 1.0 / 3600.0)];

fn number(input: &mut &str) -> Lexed<f64> {
    let hex = preceded(alt(("0x", "0X")), hex_digit1).verify_map(|digits| u64::from_str_radix(digits, 16).ok());
    let digits = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let decimal = (digits, opt((one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1))).take().parse_to::<f64>();
    let per_second = alpha0.verify_map(|unit| UNITS.iter().find(|(known, _)| *known == unit).map(|(_, per)| per));
    alt((hex.map(|value| value as f64), (decimal, per_second).map(|(value, per)| value / per))).parse_next(input)
}

fn name<'a>(input: &mut &'a str) -> Lexed<&'a str> {
    let first = one_of(|c: char| c.is_alphabetic() || c == '_');
    let rest = take_while(0.., |c: char| c.is_alphanumeric() || c == '_' || c == '.');
    alt(((first, rest).take(), delimited('`', take_till(1.., '`'), '`'))).parse_next(input)
}

fn token<'a>(input: &mut &'a str) -> Lexed<Token<'a>> {
    let single = one_of(['+', '-', '*', '/', '%', '<', '>', '!', '=', '(', ')', ',']).take();
    alt((
        number.map(Token::Number),
        name.map(Token::Name),
        delimited('\'', take_till(0.., '\''), '\'').map(Token::Label),
        alt(("&&", "||", "<=", ">=", "==", "!=", single)).map(Token::Symbol),
    ))
    .parse_next(input)
}

/// Every token with its place, and then [`Token::End`].
pub fn tokens(text: &Text) -> Result<Vec<(Token<'_>, Span)>, Problem> {
    let mut rest = text.text.as_str();
    let mut found = Vec::new();
    loop {
        let _: Lexed<_> = multispace0(&mut rest);
        let start = text.text.len() - rest.len();
        let Some(first) = rest.chars().next() else {
            found.push((Token::End, text.locate(Span { start, end: start })));
            return Ok(found);
        };
        match token(&mut rest) {
            Ok(token) => found.push((token, text.locate(Span { start, end: text.text.len() - rest.len() }))),
            Err(EmptyError) => {
                return Err(unreadable(first, text.locate(Span { start, end: start + first.len_utf8() })));
            }
        }
    }
}

fn unreadable(first: char, span: Span) -> Problem {
    let (message, help) = match first {
        '0'..='9' => {
            ("this number cannot be read".into(), "write 2.5, 1e-3, 0x1F, or a duration in us, ms, s, min or h")
        }
        '\'' | '`' => (format!("this {first} is never closed"), "close it"),
        '"' => ("a label is in single quotes".into(), "write 'LABEL'"),
        '[' => ("there are no lists".into(), "a table takes its points in turn: `table(x, x0, y0, x1, y1)`"),
        '&' | '|' => (format!("`{first}` is not an operator"), "write `&&` for and, `||` for or"),
        _ => (format!("{first:?} has no meaning here"), "the operators are + - * / % < <= > >= == != && || !"),
    };
    Problem::error(span, message).help(help)
}
