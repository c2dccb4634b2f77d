//! `tactctl watch`: signals as they change, or at a period.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::value::RawValue;
use tactd::api::{Listing, Sample, Snapshot};
use tactd::text::printable;

use crate::connect::{Daemon, names};
use crate::output::{self, Outcome};
use crate::show::{self, or_blank};
use crate::wait::{Session, Wake};

#[derive(clap::Args)]
pub struct Args {
    /// Names or globs
    #[arg(value_name = "SIGNAL", default_value = "*")]
    signals: Vec<String>,
    /// Print all of them at this period, such as 100ms, instead of each change
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    every: Option<Duration>,
    /// Stop after so long
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    length: Option<Duration>,
    /// Print one JSON object for each update
    #[arg(long)]
    json: bool,
    /// Print CSV, with a column for each signal. A value that is stale or invalid is an empty cell
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(daemon: &Daemon, args: Args) -> Outcome {
    let (mut client, signals) = (daemon.connect()?, names(&args.signals));
    let listing = client.list(&signals)?;
    client.watch(&signals, args.every)?;
    let (session, mut out) = (Session::start(args.length)?, output::stdout());
    if args.csv {
        heading(&mut out, &listing)?;
    }
    let mut shown = None;
    let width = listing.signals.keys().map(|name| name.chars().count()).max().unwrap_or(0);
    loop {
        match session.wait(&client, None)? {
            Wake::End => return Ok(out.flush()?),
            Wake::Time => {}
            Wake::Daemon if args.json => writeln!(out, "{}", client.next_update::<Box<RawValue>>()?)?,
            Wake::Daemon => {
                let update: Snapshot = client.next_update()?;
                if update.lost > 0 {
                    output::tell(format_args!(
                        "warning: {} updates were lost, because the output is too slow",
                        update.lost
                    ));
                }
                if args.csv {
                    row(&mut out, &update, &listing)?;
                } else {
                    lines(&mut out, &update, shown.as_ref(), &listing, width)?;
                    shown = args.every.is_none().then_some(update);
                }
            }
        }
        out.flush()?;
    }
}

/// A line for each signal that differs from what was `shown`.
fn lines(
    out: &mut impl Write,
    update: &Snapshot,
    shown: Option<&Snapshot>,
    listing: &Listing,
    width: usize,
) -> io::Result<()> {
    let is_new = |(name, sample): &(&String, &Sample)| {
        shown
            .and_then(|shown| shown.signals.get(*name))
            .is_none_or(|old| (old.value, &old.state) != (sample.value, &sample.state))
    };
    for (name, sample) in update.signals.iter().filter(is_new) {
        let (time, value, unit) = (update.time, show::value(sample), listing.unit(name));
        let cause = or_blank(sample.cause.as_ref().map(|cause| format!(": {cause}")));
        let line = format!("{time:10.3}  {name:width$}  {value:>14} {unit:6} {}{cause}", sample.state);
        writeln!(out, "{}", printable(&line))?;
    }
    Ok(())
}

fn heading(out: &mut impl Write, listing: &Listing) -> io::Result<()> {
    write!(out, "time")?;
    listing.signals.keys().try_for_each(|name| write!(out, ",{}", crate::csv::cell(name)))?;
    writeln!(out)
}

/// A cell for each signal that was there at the start.
fn row(out: &mut impl Write, update: &Snapshot, listing: &Listing) -> io::Result<()> {
    write!(out, "{:.6}", update.time)?;
    for name in listing.signals.keys() {
        write!(out, ",{}", or_blank(update.signals.get(name).and_then(Sample::usable)))?;
    }
    writeln!(out)
}
