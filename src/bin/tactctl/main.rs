//! Checks configs, decodes logs and talks to a running daemon.
//!
//! Each subcommand is one file, with an `Args` and a `run`. Exit status: 0 done, 1 refused or failed, 2 wrong usage.

mod dbc_file;
mod decode;
mod output;
mod table;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Checks configs, decodes logs and talks to a running tactd.
#[derive(Parser)]
#[command(name = "tactctl", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    // Offline.
    /// Decode a candump log, or standard input, by a DBC
    Decode(decode::Args),
    // Against a running daemon.
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    output::finish(match cli.command {
        // Offline.
        Command::Decode(args) => decode::run(args),
        // Against a running daemon.
    })
}
