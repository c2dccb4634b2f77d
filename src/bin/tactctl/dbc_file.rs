//! Loads a lone DBC for the commands that take `--dbc`.

use std::path::Path;

use tactd::protocol::dbc::{self, Dbc};
use tactd::protocol::text;

use crate::output::{Failure, Outcome, tell};

/// How many flaws of one file are told one by one.
pub const MOST_TOLD: usize = 20;

/// Reads the DBC at `path`, and tells of its flaws. It fails only if the file is empty, or has flaws and no message.
pub fn load(path: &Path) -> Outcome<Dbc> {
    let bytes = std::fs::read(path).map_err(|error| Failure::reading(path, error))?;
    let text = text::decode(&bytes);
    let (dbc, name) = (dbc::parse(&text), path.display());
    for warning in dbc.warnings.iter().take(MOST_TOLD) {
        let line = memchr::memchr_iter(b'\n', text.as_bytes()).take_while(|at| *at < warning.span.start).count() + 1;
        tell(format_args!("warning: {name}:{line}: {}", warning.message));
    }
    if dbc.warnings.len() > MOST_TOLD {
        tell(format_args!("warning: {} more: `tactctl check {name}` shows them", dbc.warnings.len() - MOST_TOLD));
    }
    if dbc.messages.is_empty() && dbc.broken.is_empty() && (!dbc.warnings.is_empty() || text.trim().is_empty()) {
        return Err(Failure::new(format_args!("{name} has no message in it: is it a DBC file?")));
    }
    Ok(dbc)
}
