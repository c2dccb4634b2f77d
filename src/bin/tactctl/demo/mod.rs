//! `tactctl demo`: a controller and a simulated plant, and a program that commands the one until it dies.

mod rig;
mod screen;

use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tactd::api::Client;
use tactd::event_loop::{Signal, Signals};

use crate::output::{Failure, Outcome};
use rig::Rig;
use screen::Screen;

const TARGET: &str = "flow_target";
const FLOW: &str = "meter.flow";
const SPEED: &str = "pump.Command.Speed";
/// The flow that the program asks for, in L/min.
const WANTED: f64 = 60.0;
/// The loop has settled once the flow stays within this share of its target for `STEADY`.
const TOLERANCE: f64 = 0.02;
const STEADY: Duration = Duration::from_millis(250);
/// How often the program renews its command and looks.
const STEP: Duration = Duration::from_millis(20);
/// The least time between two rows, in seconds.
const ROW: f64 = 0.075;
/// The least change of the flow that is worth a row, in L/min.
const NEWS: f64 = 0.5;

#[derive(clap::Args)]
pub struct Args {
    /// End after this long, and fail unless the loop has settled [default: run until Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Where the controller listens [default: in a temporary folder]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let signals = Signals::block(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?;
    let rig = Rig::start(args.socket)?;
    let end = args.duration.and_then(|duration| Instant::now().checked_add(duration));
    let observer = Client::connect(&rig.socket)?;
    let mut show = Show { screen: Screen::new(), observer, signals, end, is_over: false, shown: None };

    show.screen.introduce(&rig.socket)?;
    let mut program = Client::connect(&rig.socket)?;
    let has_settled = show.settle(&mut program)?;
    if has_settled {
        show.timing()?;
        show.kill(program)?;
    }
    if !show.is_over && end.is_none() {
        show.screen.heading("4. Your turn. Ctrl-C ends the demo.")?;
        show.screen.invite(&rig.socket, &rig.config())?;
    }
    show.follow(|_| false)?;
    rig.stop()?;
    match has_settled || end.is_none() {
        true => Ok(()),
        false => Err(Failure::new("the loop did not settle in time: give it longer with --for")),
    }
}

/// The loop at one instant.
#[derive(Clone)]
struct View {
    time: f64,
    target: Option<f64>,
    flow: Option<f64>,
    speed: f64,
    is_pump_safe: bool,
    /// Why the pump is safe.
    cause: Option<String>,
}

impl View {
    fn is_on_target(&self) -> bool {
        self.flow.zip(self.target).is_some_and(|(flow, target)| (flow - target).abs() <= target * TOLERANCE)
    }

    fn differs_from(&self, other: &Self) -> bool {
        let moved = (self.flow.unwrap_or(0.0) - other.flow.unwrap_or(0.0)).abs() >= NEWS;
        moved || (self.target, self.is_pump_safe) != (other.target, other.is_pump_safe)
    }
}

struct Show {
    screen: Screen,
    observer: Client,
    signals: Signals,
    end: Option<Instant>,
    is_over: bool,
    /// The last row.
    shown: Option<View>,
}

impl Show {
    /// Waits a step. False once the time is up, or a signal has come.
    fn goes_on(&mut self) -> bool {
        if !self.is_over {
            sleep(STEP);
            self.is_over = self.signals.pop().is_some() || self.end.is_some_and(|end| Instant::now() >= end);
        }
        !self.is_over
    }

    fn look(&mut self) -> Outcome<View> {
        // A glob, since the user may reload a config that lacks one of these.
        let snapshot = self.observer.get(&["*"])?;
        let value = |name: &str| Some(snapshot.signals.get(name)?.value?.as_f64());
        let is_good = |name: &str| snapshot.signals.get(name).is_some_and(|sample| sample.state == "good");
        Ok(View {
            time: snapshot.time,
            target: value(TARGET).filter(|_| is_good(TARGET)),
            flow: value(FLOW).filter(|_| is_good(FLOW)),
            speed: value(SPEED).unwrap_or(0.0),
            is_pump_safe: !is_good(SPEED),
            cause: snapshot.signals.get(SPEED).and_then(|sample| sample.cause.clone()),
        })
    }

    /// Prints a row, if there is news and the last is old enough.
    fn show(&mut self, view: &View) -> Outcome {
        if self.shown.as_ref().is_none_or(|shown| view.time - shown.time >= ROW && view.differs_from(shown)) {
            self.screen.row(view)?;
            self.shown = Some(view.clone());
        }
        Ok(())
    }

    /// Shows what happens until `is_done`, or the end.
    fn follow(&mut self, is_done: impl Fn(&View) -> bool) -> Outcome {
        while self.goes_on() {
            let view = self.look()?;
            self.show(&view)?;
            if is_done(&view) {
                self.shown = Some(view);
                break;
            }
        }
        Ok(())
    }

    fn settle(&mut self, program: &mut Client) -> Outcome<bool> {
        self.screen.heading(format_args!("1. A program sets {TARGET} = {WANTED}, and keeps renewing its lease."))?;
        self.screen.columns()?;
        let (mut started, mut on_target_since) = (None, None);
        while self.goes_on() {
            // It is refused until the plant has been heard. A refused program must let go before it may try again.
            if program.set(&[(TARGET, WANTED.into())]).is_err() {
                program.release()?;
                continue;
            }
            let view = self.look()?;
            self.show(&view)?;
            let start = *started.get_or_insert(view.time);
            on_target_since = view.is_on_target().then(|| on_target_since.unwrap_or(view.time));
            if let Some(since) = on_target_since.filter(|since| view.time - since >= STEADY.as_secs_f64()) {
                self.screen.row(&view)?;
                let percent = TOLERANCE * 100.0;
                self.screen.verdict(
                    true,
                    format_args!("The flow settled within {percent}% of its target in {:.2} s.", since - start),
                )?;
                return Ok(true);
            }
        }
        self.screen.verdict(false, "The flow has not settled.")?;
        Ok(false)
    }

    fn timing(&mut self) -> Outcome {
        self.screen.heading("2. The cycle's timing so far, on this machine.")?;
        let cycle = self.observer.status()?.cycle;
        Ok(self.screen.timing(cycle.count, &cycle.timing)?)
    }

    fn kill(&mut self, program: Client) -> Outcome {
        self.screen.heading("3. The program dies, with the pump running.")?;
        drop(program);
        let died = Instant::now();
        let mut view = self.look()?;
        while !view.is_pump_safe && died.elapsed() < Duration::from_secs(2) {
            sleep(Duration::from_micros(250));
            view = self.look()?;
        }
        let millis = died.elapsed().as_secs_f64() * 1e3;
        self.shown = None;
        self.show(&view)?;
        self.follow(|view| view.flow.is_none_or(|flow| flow < NEWS))?;
        let Some(cause) = view.cause else { return Ok(self.screen.verdict(false, "Another program has the pump.")?) };
        Ok(self.screen.verdict(true, format_args!("The pump was safe {millis:.1} ms later: {cause}."))?)
    }
}
