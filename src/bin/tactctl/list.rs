//! `tactctl list`: what signals there are.

use serde_json::json;
use tactd::api::SignalInfo;

use crate::connect::{Daemon, names};
use crate::output::{self, Outcome};
use crate::show::{self, or_blank};
use crate::table::Table;

/// The most labels in a row of the table.
const LABELS: usize = 6;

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
        return daemon.print_json("list", json!({ "signals": args.signals }));
    }
    let listing = daemon.connect()?.list(&names(&args.signals))?;
    let most = if listing.signals.len() == 1 { usize::MAX } else { LABELS };
    let mut table = Table::new(["SIGNAL", "SOURCE", "UNIT", ">MIN", ">MAX", ">SAFE", "LABELS"]);
    for (name, info) in &listing.signals {
        let [min, max, safe] = [info.min, info.max, info.safe].map(|value| or_blank(value.map(show::number)));
        table.row([name, &source(info), &info.unit, &min, &max, &safe, &labels(info, most)]);
    }
    output::print(table)
}

fn source(info: &SignalInfo) -> String {
    let lease = or_blank(info.lease_ms.map(|millis| format!(" {millis} ms")));
    format!("{}{lease}{}", info.source, if info.output { ", output" } else { "" })
}

fn labels(info: &SignalInfo, most: usize) -> String {
    let mut labels: Vec<_> = info.labels.0.iter().take(most).map(|(value, name)| format!("{value}={name}")).collect();
    if info.labels.0.len() > most {
        labels.push(format!("and {} more", info.labels.0.len() - most));
    }
    labels.join(", ")
}
