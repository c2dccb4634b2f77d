//! Phrases that many of the config's messages share.

use std::collections::BTreeSet;

use crate::names::nearest;
use crate::problem::{Problem, Text};

/// The most names that a message lists.
const MAX_LISTED: usize = 32;

/// Says that `written` is no `what`. The way on is the nearest of `known`, else all of them if they are few.
pub fn unknown<'a>(what: &str, written: &Text, known: impl IntoIterator<Item = &'a str>) -> Problem {
    let known: Vec<&str> = known.into_iter().collect();
    let problem = Problem::error(written.span, format!("unknown {what} `{}`", written.text));
    if let Some(right) = nearest(&written.text, known.iter().copied()) {
        return problem.help(format!("did you mean `{right}`?"));
    }
    let known: BTreeSet<&str> = known.into_iter().collect();
    problem.help(match known.len() {
        0 => format!("there is no {what} to choose from here"),
        1..=MAX_LISTED => format!("expected {}", one_of(known)),
        count => format!("none of the {count} that are known is spelt like it"),
    })
}

/// "`a`, `b` or `c`".
pub fn one_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    list(names, "or")
}

/// "`a`, `b` and `c`".
pub fn all_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    list(names, "and")
}

fn list<'a>(names: impl IntoIterator<Item = &'a str>, joint: &str) -> String {
    let mut names: Vec<String> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.len() > MAX_LISTED {
        let more = names.drain(MAX_LISTED..).len();
        names.push(format!("{more} more"));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { last } else { format!("{} {joint} {last}", names.join(", ")) }
}
