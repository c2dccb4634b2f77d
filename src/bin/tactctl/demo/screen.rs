//! What the demo prints. It only ever adds lines, so it reads the same in a terminal, a pipe or a CI log.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use tactd::api::{Spread, Timing};
use tactd::text::printable;

use super::View;

/// The columns of the flow's bar, and the flow that fills them.
const BAR: usize = 34;
const FULL_SCALE: f64 = 85.0;

#[derive(Clone, Copy)]
enum Ink {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

/// Standard output, in colour where that is a terminal.
pub struct Screen {
    has_colour: bool,
}

impl Screen {
    pub fn new() -> Self {
        let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { has_colour: is_wanted && io::stdout().is_terminal() }
    }

    fn ink(&self, ink: Ink, text: impl Display) -> String {
        if self.has_colour { format!("\x1b[{}m{text}\x1b[0m", ink as u8) } else { text.to_string() }
    }

    fn print(&self, text: impl Display) -> io::Result<()> {
        writeln!(io::stdout(), "{text}")
    }

    /// The machine, and how to reach it.
    pub fn introduce(&self, socket: &Path) -> io::Result<()> {
        self.print(format_args!(
            "{}: a 5 ms control loop over two buses, against a simulated plant\n\n\
             {}\n\n  Reach it from another terminal:  {}",
            self.ink(Ink::Bold, "tactd demo"),
            concat!(
                "                       ┌────────────┐── CAN (SLCAN) ─▶ pump\n",
                "  program ── socket ──▶│ tactd: PID │                   ▼\n",
                "                       └────────────┘◀─ Modbus RTU ─── flow meter",
            ),
            self.ink(Ink::Cyan, format_args!("tactctl status --socket {}", printable(&socket.to_string_lossy()))),
        ))
    }

    pub fn heading(&self, text: impl Display) -> io::Result<()> {
        self.print(format_args!("\n{}", self.ink(Ink::Bold, text)))
    }

    pub fn columns(&self) -> io::Result<()> {
        self.print(self.ink(Ink::Dim, format_args!("{:>8}  {:>6} {:<BAR$}  {:>9}", "time", "flow", "L/min", "pump")))
    }

    /// One instant: the flow as a bar, with a mark at its target.
    pub fn row(&self, view: &View) -> io::Result<()> {
        let eighths = |flow: f64| (flow / FULL_SCALE * BAR as f64 * 8.0).round() as usize;
        let (filled, mark) = (eighths(view.flow.unwrap_or(0.0)), view.target.map(|target| eighths(target) / 8));
        let cell = |column: usize| match filled.saturating_sub(column * 8).min(8) {
            0..8 if mark == Some(column) => '│',
            part => [' ', '▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'][part],
        };
        let (ink, state) = match view.is_pump_safe {
            true => (Ink::Yellow, "  safe"),
            false => (if view.is_on_target() { Ink::Green } else { Ink::Cyan }, ""),
        };
        self.print(format_args!(
            "{} {:>7} {}  {:>5.0} rpm{}",
            self.ink(Ink::Dim, format_args!("{:>6.2} s", view.time)),
            view.flow.map_or("-".into(), |flow| format!("{flow:.1}")),
            self.ink(ink, (0..BAR).map(cell).collect::<String>()),
            view.speed,
            self.ink(Ink::Yellow, state),
        ))
    }

    pub fn verdict(&self, is_good: bool, text: impl Display) -> io::Result<()> {
        let mark = if is_good { self.ink(Ink::Green, '✔') } else { self.ink(Ink::Red, '✘') };
        self.print(format_args!("  {mark} {}", printable(&text.to_string())))
    }

    pub fn timing(&self, cycles: u64, timing: &Timing) -> io::Result<()> {
        let row = |name: &str, Spread { p50, p90, p99, max, .. }: &Spread| {
            format!("  {name:<12}{p50:>9.2}{p90:>9.2}{p99:>9.2}{max:>10.2}")
        };
        self.print(
            self.ink(Ink::Dim, format_args!("  {:<12}{:>9}{:>9}{:>9}{:>10}", "µs", "p50", "p90", "p99", "max")),
        )?;
        self.print(row("starts late", &timing.late_us))?;
        self.print(row("works", &timing.work_us))?;
        let how = match timing.realtime {
            true => "at real-time priority, with memory locked",
            false => "not real-time (that takes CAP_SYS_NICE and CAP_IPC_LOCK)",
        };
        self.print(format_args!("  {cycles} cycles, {} missed, {how}", timing.missed))
    }

    /// Things to try while it stays up.
    pub fn invite(&self, socket: &Path, config: &Path) -> io::Result<()> {
        let [socket, config] = [socket, config].map(|path| printable(&path.to_string_lossy()).into_owned());
        self.print(format_args!("  {}", self.ink(Ink::Cyan, format_args!("export TACTD_SOCKET={socket}"))))?;
        for (command, effect) in [
            ("tactctl set flow_target=40", "be the program, until Ctrl-C"),
            ("tactctl watch 'meter.*'", "follow signals"),
            ("tactctl estop", "latch every output safe, until `tactctl reset`"),
            ("tactctl reload", &format!("after editing {config}")),
        ] {
            self.print(format_args!(
                "  {}{}",
                self.ink(Ink::Cyan, format_args!("{command:<29}")),
                self.ink(Ink::Dim, format_args!("# {effect}"))
            ))?;
        }
        self.print("")
    }
}
