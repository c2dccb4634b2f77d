//! `tactctl get`: signals' values, all from one instant.

use serde_json::json;

use crate::connect::{Daemon, names};
use crate::output::{self, Outcome};
use crate::show::{self, or_blank};
use crate::table::Table;

#[derive(clap::Args)]
pub struct Args {
    /// Names or globs
    #[arg(value_name = "SIGNAL", default_value = "*")]
    signals: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(daemon: &Daemon, args: Args) -> Outcome {
    if args.json {
        return daemon.print_json("get", json!({ "signals": args.signals }));
    }
    let (mut client, signals) = (daemon.connect()?, names(&args.signals));
    let listing = client.list(&signals)?;
    let mut table = Table::new(["SIGNAL", ">VALUE", "UNIT", "STATE", ">AGE", "CAUSE"]);
    for (name, sample) in &client.get(&signals)?.signals {
        let cause = or_blank(sample.cause.as_ref());
        table.row([name, &show::value(sample), &listing.unit(name), &sample.state, &show::age(sample), &cause]);
    }
    output::print(table)
}
