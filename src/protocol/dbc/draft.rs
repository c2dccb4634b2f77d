//! What a DBC's statements say, gathered by message and signal but not yet checked against each other.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::statements::Token::{Mark, Quoted, Word};
use super::statements::{self, Ending, Statement, Token};
use crate::number::Number;
use crate::problem::{Problem, Span};

/// The flag of a 29-bit id.
pub(super) const EXTENDED: u32 = 1 << 31;

/// A `BO_` statement.
pub(super) struct MessageLine<'a> {
    pub name: &'a str,
    /// Its id as written, if that can be read.
    pub id: Option<u32>,
    pub length: usize,
    pub signals: Vec<SignalLine<'a>>,
    pub flaw: Option<Problem>,
}

/// An `SG_` statement.
pub(super) struct SignalLine<'a> {
    pub name: &'a str,
    pub is_multiplexer: bool,
    /// The multiplexer value that brings it in.
    pub when: Option<u64>,
    pub start: u32,
    pub bits: u32,
    pub big_endian: bool,
    pub signed: bool,
    pub scale: f64,
    pub offset: f64,
    pub range: (Number, Number),
    pub unit: &'a str,
}

/// What other statements say of a message.
#[derive(Default)]
pub(super) struct MessageNotes<'a> {
    /// The first of them.
    pub place: &'a str,
    pub long_name: Option<&'a str>,
    pub cycle_time: Option<&'a str>,
    pub frame_format: Option<&'a str>,
    pub bit_rate_switch: Option<&'a str>,
    pub flaw: Option<Problem>,
}

/// Raw values with their names.
pub(super) type Table<'a> = Vec<(Number, &'a str)>;

/// What other statements say of a signal.
#[derive(Default)]
pub(super) struct SignalNotes<'a> {
    /// The first of them.
    pub place: &'a str,
    pub long_name: Option<&'a str>,
    pub start_value: Option<Number>,
    pub float_bits: Option<u32>,
    pub labels: Table<'a>,
    /// The `VAL_TABLE_` that has its labels.
    pub table: Option<&'a str>,
    pub multiplexer: Option<&'a str>,
    pub when: Vec<RangeInclusive<u64>>,
}

/// A whole file.
#[derive(Default)]
pub(super) struct Draft<'a> {
    pub text: &'a str,
    pub messages: Vec<MessageLine<'a>>,
    /// By [`key`].
    pub message_notes: HashMap<u32, MessageNotes<'a>>,
    /// By their message's [`key`], and their name.
    pub signal_notes: HashMap<(u32, &'a str), SignalNotes<'a>>,
    pub tables: HashMap<&'a str, Table<'a>>,
    /// The choices of each attribute that is an enumeration.
    pub choices: HashMap<&'a str, Vec<&'a str>>,
    /// Each attribute's default, or its value for the whole network.
    pub defaults: HashMap<&'a str, &'a str>,
    pub warnings: Vec<Problem>,
    /// Whether an `SG_` belongs to the last of `messages`.
    in_message: bool,
    after_unknown: bool,
}

/// One number for a 29-bit id, with or without its flag.
pub(super) fn key(id: u32) -> u32 {
    if id > 0x7FF { id | EXTENDED } else { id }
}

pub(super) fn number(word: &str) -> Option<Number> {
    match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|value| Number::from_i128(value.into())),
        // Some tools round the largest double up, past itself.
        None => word.parse().ok().filter(|value: &Number| !value.as_f64().is_nan()).map(|value| match value {
            Number::Float(value) => Number::Float(value.clamp(f64::MIN, f64::MAX)),
            whole => whole,
        }),
    }
}

pub(super) fn whole<T: TryFrom<i128>>(word: &str) -> Option<T> {
    number(word)?.as_i128()?.try_into().ok()
}

fn signal_line<'a>(tokens: &[Token<'a>]) -> Option<SignalLine<'a>> {
    let (name, role, rest) = match tokens {
        [Word(name), Mark(':'), rest @ ..] => (*name, "", rest),
        [Word(name), Word(role), Mark(':'), rest @ ..] => (*name, *role, rest),
        _ => return None,
    };
    let (is_multiplexer, when) = match role {
        "" => (false, None),
        "M" | "m" => (true, None),
        _ => (role.ends_with('M'), Some(whole(role.strip_prefix('m')?.trim_end_matches('M'))?)),
    };
    let [Word(start), Mark('|'), Word(bits), Mark('@'), rest @ ..] = rest else { return None };
    let ((order, sign), rest) = match rest {
        [Word(order), Word(sign), rest @ ..] => ((*order, *sign), rest),
        [Word(both), rest @ ..] => (both.split_at_checked(1)?, rest),
        _ => return None,
    };
    let [Mark('('), Word(scale), Mark(','), Word(offset), Mark(')'), rest @ ..] = rest else { return None };
    let (range, rest) = match rest {
        [Mark('['), Word(min), Mark('|'), Word(max), Mark(']'), rest @ ..] => ((number(min)?, number(max)?), rest),
        [Mark(_), ..] => return None,
        _ => ((Number::ZERO, Number::ZERO), rest),
    };
    let is_receiver = |token: &Token<'_>| matches!(token, Word(_) | Quoted(_) | Mark(','));
    (matches!((order, sign), ("0" | "1", "+" | "-")) && rest.iter().all(is_receiver)).then_some(SignalLine {
        name,
        is_multiplexer,
        when,
        start: whole(start)?,
        bits: whole(bits)?,
        big_endian: order == "0",
        signed: sign == "-",
        scale: number(scale)?.as_f64(),
        offset: number(offset)?.as_f64(),
        range,
        unit: if let [Quoted(unit), ..] = rest { unit } else { "" },
    })
}

fn table<'a>(tokens: &[Token<'a>]) -> Option<Table<'a>> {
    let entry =
        |pair: &[Token<'a>]| if let [Word(value), Quoted(name)] = pair { Some((number(value)?, *name)) } else { None };
    tokens.chunks(2).map(entry).collect()
}

/// Reads `1-3, 7-7`, however it is spaced.
fn ranges(tokens: &[Token<'_>]) -> Option<Vec<RangeInclusive<u64>>> {
    let range = |tokens: &[Token<'_>]| {
        let words = tokens.iter().map(|token| if let Word(word) = token { Some(*word) } else { None });
        let text = words.collect::<Option<Vec<_>>>()?.join(" ");
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        Some(whole(first.trim())?..=whole(last.trim())?).filter(|range| !range.is_empty())
    };
    tokens.split(|token| *token == Mark(',')).map(range).collect()
}

impl<'a> Draft<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut draft = Self { text, ..Self::default() };
        statements::for_each(text, |statement| draft.add(&statement));
        draft
    }

    pub fn locate(&self, part: &str) -> Span {
        statements::locate(self.text, part)
    }

    fn warn(&mut self, place: &str, message: impl Into<String>) {
        self.warnings.push(Problem::warning(self.locate(place), message));
    }

    fn add(&mut self, statement: &Statement<'a, '_>) {
        let Statement { keyword, tokens, text, ending } = *statement;
        match ending {
            Ending::Sound => {}
            Ending::NoSemicolon => self.warn(text, format!("this `{keyword}` does not end with a semicolon")),
            Ending::OpenQuote => self.warn(text, "a quote here is never closed: the rest of its line is skipped"),
            Ending::Unknown => self.unknown(text),
        }
        self.after_unknown = ending == Ending::Unknown;
        let understood = match keyword {
            "BO_" => return self.message(tokens, text),
            "SG_" => return self.signal(signal_line(tokens), text),
            "SIG_VALTYPE_" | "SG_MUL_VAL_" => self.meaning(statement),
            "VAL_" | "VAL_TABLE_" => self.labels(statement),
            "BA_" => self.attribute(tokens, text),
            "BA_DEF_" | "BA_DEF_DEF_" => return self.definition(tokens),
            _ => return,
        };
        if understood.is_none() {
            self.warn(text, format!("this `{keyword}` cannot be read, and is skipped"));
        }
    }

    fn unknown(&mut self, line: &'a str) {
        if self.in_message && line.contains('|') && line.contains('@') && !line.starts_with('#') {
            return self.signal(None, line);
        }
        // It may be a mistyped `BO_`, whose signals must not join the message before.
        self.in_message &= !line.contains(':') || line.starts_with('#');
        if !self.after_unknown {
            self.warn(line, "this is not a DBC statement: the text from here to the next one is skipped");
        }
    }

    fn message(&mut self, tokens: &[Token<'a>], text: &'a str) {
        let word = |at: usize| if let Some(Word(word)) = tokens.get(at) { Some(*word) } else { None };
        let after_name = if tokens.get(2) == Some(&Mark(':')) { 3 } else { 2 };
        let (id, length) = (word(0).and_then(whole), word(after_name).and_then(whole));
        let is_sound = id.is_some() && length.is_some() && !tokens.iter().skip(3).any(|token| *token == Mark(':'));
        let flaw = (!is_sound || word(1).is_none()).then(|| {
            Problem::error(self.locate(text), "its `BO_` line cannot be read")
                .help("write `BO_ ID NAME: LENGTH SENDER`")
        });
        let name = word(1).unwrap_or(&text[..3]);
        self.messages.push(MessageLine { name, id, length: length.unwrap_or(0), signals: Vec::new(), flaw });
        self.in_message = true;
    }

    fn signal(&mut self, signal: Option<SignalLine<'a>>, text: &'a str) {
        let span = self.locate(text);
        match (self.messages.last_mut().filter(|_| self.in_message), signal) {
            (Some(message), Some(signal)) => message.signals.push(signal),
            (Some(message), None) => {
                let help =
                    "write `SG_ NAME : START|BITS@1+ (SCALE,OFFSET) [MIN|MAX] \"UNIT\" RECEIVER`, with decimal points";
                message.flaw.get_or_insert_with(|| Problem::error(span, "this signal cannot be read").help(help));
            }
            (None, _) => self.warn(text, "this signal follows no `BO_`, and is skipped"),
        }
    }

    fn message_notes(&mut self, id: &str, place: &'a str) -> Option<&mut MessageNotes<'a>> {
        Some(self.message_notes.entry(key(whole(id)?)).or_insert_with(|| MessageNotes { place, ..Default::default() }))
    }

    fn signal_notes(&mut self, id: &str, name: &'a str, place: &'a str) -> Option<&mut SignalNotes<'a>> {
        let notes = self.signal_notes.entry((key(whole(id)?), name));
        Some(notes.or_insert_with(|| SignalNotes { place, ..Default::default() }))
    }

    /// A statement without which a signal would be misread: if it cannot be read, its message is broken.
    fn meaning(&mut self, statement: &Statement<'a, '_>) -> Option<()> {
        let [Word(id), rest @ ..] = statement.tokens else { return None };
        let mut apply = || match (statement.keyword, rest) {
            ("SIG_VALTYPE_", [Word(name), Mark(':'), Word(kind)] | [Word(name), Word(kind)]) => {
                let bits = *[None, Some(32), Some(64)].get(whole::<usize>(kind)?)?;
                self.signal_notes(id, name, statement.text).map(|notes| notes.float_bits = bits)
            }
            ("SG_MUL_VAL_", [Word(name), Word(multiplexer), values @ ..]) => {
                let (values, notes) = (ranges(values)?, self.signal_notes(id, name, statement.text)?);
                (notes.multiplexer.get_or_insert(multiplexer) == multiplexer).then(|| notes.when.extend(values))
            }
            _ => None,
        };
        if apply().is_none() {
            let flaw =
                Problem::error(self.locate(statement.text), format!("this `{}` cannot be used", statement.keyword));
            self.message_notes(id, statement.text)?.flaw.get_or_insert(flaw);
        }
        Some(())
    }

    fn labels(&mut self, statement: &Statement<'a, '_>) -> Option<()> {
        match (statement.keyword, statement.tokens) {
            ("VAL_TABLE_", [Word(name), entries @ ..]) => drop(self.tables.insert(name, table(entries)?)),
            // An environment variable's.
            (_, [Word(name), ..]) if number(name).is_none() => {}
            (_, [Word(id), Word(name), Word(table)]) => {
                self.signal_notes(id, name, statement.text)?.table = Some(table)
            }
            (_, [Word(id), Word(name), entries @ ..]) => {
                let labels = table(entries)?;
                self.signal_notes(id, name, statement.text)?.labels = labels;
            }
            _ => return None,
        }
        Some(())
    }

    fn definition(&mut self, tokens: &[Token<'a>]) {
        match tokens {
            [Word("BO_"), Quoted(name), Word("ENUM"), choices @ ..] => {
                let choices =
                    choices.iter().filter_map(|token| if let Quoted(text) = token { Some(*text) } else { None });
                self.choices.insert(name, choices.collect());
            }
            [Quoted(name), Word(value) | Quoted(value)] if *value != "STRING" => {
                self.defaults.entry(name).or_insert(value);
            }
            _ => {}
        }
    }

    fn attribute(&mut self, tokens: &[Token<'a>], text: &'a str) -> Option<()> {
        let [Quoted(name), object @ .., Word(value) | Quoted(value)] = tokens else { return None };
        match (*name, object) {
            (_, []) => drop(self.defaults.insert(name, value)),
            ("SystemMessageLongSymbol", [Word("BO_"), Word(id)]) => {
                self.message_notes(id, text)?.long_name = Some(value)
            }
            ("GenMsgCycleTime", [Word("BO_"), Word(id)]) => {
                number(value)?;
                self.message_notes(id, text)?.cycle_time = Some(value);
            }
            ("VFrameFormat", [Word("BO_"), Word(id)]) => self.message_notes(id, text)?.frame_format = Some(value),
            ("CANFD_BRS", [Word("BO_"), Word(id)]) => self.message_notes(id, text)?.bit_rate_switch = Some(value),
            ("SystemSignalLongSymbol", [Word("SG_"), Word(id), Word(signal)]) => {
                self.signal_notes(id, signal, text)?.long_name = Some(value);
            }
            ("GenSigStartValue", [Word("SG_"), Word(id), Word(signal)]) => {
                let value = number(value)?;
                self.signal_notes(id, signal, text)?.start_value = Some(value);
            }
            (_, [Word("BO_" | "BU_" | "EV_"), Word(_)] | [Word("SG_"), Word(_), Word(_)]) => {}
            _ => return None,
        }
        Some(())
    }
}
