//! `tactctl estop`, `reset`, `run` and `reload`: one request each, and a line to say that it is done.

use tactd::text::printable;

use crate::connect::{Daemon, names};
use crate::output::{self, Outcome};

pub fn estop(daemon: &Daemon) -> Outcome {
    daemon.connect()?.estop()?;
    output::print("estop is tripped: every output is held safe until `tactctl reset`\n")
}

#[derive(clap::Args)]
pub struct ResetArgs {
    /// Names or globs. Without any, all are reset, or none
    #[arg(value_name = "INTERLOCK")]
    interlocks: Vec<String>,
}

pub fn reset(daemon: &Daemon, args: ResetArgs) -> Outcome {
    let interlocks = names(&args.interlocks);
    daemon.connect()?.reset((!interlocks.is_empty()).then_some(&interlocks))?;
    output::print("reset\n")
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// The name of the sequence
    sequence: String,
}

pub fn run(daemon: &Daemon, args: RunArgs) -> Outcome {
    daemon.connect()?.run(&args.sequence)?;
    output::print(format_args!("{} has finished\n", printable(&args.sequence)))
}

pub fn reload(daemon: &Daemon) -> Outcome {
    daemon.connect()?.reload()?;
    output::print("reloaded\n")
}
