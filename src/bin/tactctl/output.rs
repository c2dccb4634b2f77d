//! How a subcommand prints and how it ends.
//!
//! Write to [`stdout`] and pass its errors up with `?`, never with `println!`: a closed pipe then ends the program
//! quietly. Text from a file or a daemon goes through [`tactd::text::printable`]; tables and failures do that already.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use tactd::text::printable_lines;

/// How a subcommand ended.
pub type Outcome<T = ()> = Result<T, Failure>;

/// Why a subcommand stopped early.
#[derive(Debug)]
pub enum Failure {
    /// It was refused, or it failed: exit status 1.
    Failed(String),
    /// It failed and has already said why: exit status 1.
    Reported,
    /// Its arguments make no sense together: exit status 2.
    Usage(String),
    /// Nobody reads its output any more: exit status 0.
    ClosedPipe,
}

impl Failure {
    /// A failure whose message gives the cause and the way on.
    pub fn new(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// A failure to read a file.
    pub fn reading(path: &Path, error: impl Display) -> Self {
        Self::Failed(format!("cannot read {}: {error}", path.display()))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::ClosedPipe } else { Self::new(error) }
    }
}

/// Buffered standard output. Flush it at the end, or a full disk goes unnoticed.
pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Prints `text` as it is.
pub fn print(text: impl Display) -> Outcome {
    let mut out = stdout();
    write!(out, "{text}")?;
    Ok(out.flush()?)
}

/// Prints `value` as one line of JSON.
pub fn print_json(value: &impl Serialize) -> Outcome {
    let mut out = stdout();
    serde_json::to_writer(&mut out, value).map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

/// Prints a message for the person on standard error.
pub fn tell(message: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = crate::progress::hide_for(|| writeln!(io::stderr(), "{}", printable_lines(message.to_string().trim_end())));
}

/// Reports a failure, and gives the exit status.
pub fn finish(outcome: Outcome) -> ExitCode {
    if let Err(Failure::Failed(message) | Failure::Usage(message)) = &outcome {
        tell(format_args!("error: {}", message.strip_prefix("error: ").unwrap_or(message)));
    }
    match outcome {
        Ok(()) | Err(Failure::ClosedPipe) => ExitCode::SUCCESS,
        Err(Failure::Failed(_) | Failure::Reported) => ExitCode::FAILURE,
        Err(Failure::Usage(_)) => ExitCode::from(2),
    }
}
