//! Loads a lone DBC for the commands that take `--dbc`.

use std::path::Path;

use tactd::config;
use tactd::protocol::dbc::Dbc;

use crate::output::{Failure, Outcome, tell};

/// How many flaws of one file are told one by one.
pub const MOST_TOLD: usize = 20;

/// Reads the DBC at `path`, and tells of its flaws in a line each.
pub fn load(path: &Path) -> Outcome<Dbc> {
    let (dbc, warnings) = config::load_dbc(path).map_err(Failure::new)?;
    let name = path.display();
    for warning in warnings.findings().iter().take(MOST_TOLD) {
        tell(format_args!("warning: {name}:{}: {}", warning.line.unwrap_or(1), warning.message));
    }
    if warnings.findings().len() > MOST_TOLD {
        tell(format_args!("warning: there are more: `tactctl check {name}` shows them"));
    }
    Ok(dbc)
}
