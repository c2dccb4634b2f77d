//! `tactctl watch`: signals as they change, or at a period.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use serde_json::value::RawValue;
use tactd::api::{Listing, Snapshot};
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
    let mut columns = if args.csv { Some(Columns::start(&mut out, &listing)?) } else { None };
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
                match &mut columns {
                    Some(columns) => columns.row(&mut out, &update)?,
                    None => lines(&mut out, &update, &listing, width)?,
                }
            }
        }
        out.flush()?;
    }
}

fn lines(out: &mut impl Write, update: &Snapshot, listing: &Listing, width: usize) -> io::Result<()> {
    for (name, sample) in &update.signals {
        let (time, value, unit) = (update.time, show::value(sample), listing.unit(name));
        let cause = or_blank(sample.cause.as_ref().map(|cause| format!(": {cause}")));
        let line = format!("{time:10.3}  {name:width$}  {value:>14} {unit:6} {}{cause}", sample.state);
        writeln!(out, "{}", printable(&line))?;
    }
    Ok(())
}

/// The latest cell of each signal that was there at the start.
struct Columns<'a>(BTreeMap<&'a str, String>);

impl<'a> Columns<'a> {
    fn start(out: &mut impl Write, listing: &'a Listing) -> io::Result<Self> {
        write!(out, "time")?;
        listing.signals.keys().try_for_each(|name| write!(out, ",{}", crate::csv::cell(name)))?;
        writeln!(out)?;
        Ok(Self(listing.signals.keys().map(|name| (name.as_str(), String::new())).collect()))
    }

    fn row(&mut self, out: &mut impl Write, update: &Snapshot) -> io::Result<()> {
        if !update.partial {
            self.0.values_mut().for_each(String::clear);
        }
        for (name, sample) in &update.signals {
            if let Some(cell) = self.0.get_mut(name.as_str()) {
                *cell = or_blank(sample.usable());
            }
        }
        write!(out, "{:.6}", update.time)?;
        self.0.values().try_for_each(|cell| write!(out, ",{cell}"))?;
        writeln!(out)
    }
}
