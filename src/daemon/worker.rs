//! The worker: turns the cycle thread's notes into log lines, keeps its timing, and takes Unix signals.
//!
//! It never waits for a disk, a bus or the log. Each of those has a thread of its own.

use std::io;
use std::sync::{Arc, mpsc};

use super::context::Context;
use super::crew;
use super::cycle::{Handover, Verdict};
use super::reload::Reloads;
use crate::bus::Reason;
use crate::engine::Event;
use crate::event_loop::{EventLoop, Receiver, Signal, Signals, Source};
use crate::ids::BusId;

/// What the cycle thread tells the worker. Its ids are those of the plan that was running.
pub(super) enum Note {
    Event(Event),
    /// What is now wrong with a bus's port.
    Trouble(BusId, Option<Reason>),
    Reloaded(Box<Handover>, Verdict),
}

pub(super) struct Worker {
    pub context: Arc<Context>,
    pub event_loop: EventLoop,
    pub notes: Receiver<Note>,
    pub signals: Option<Source<Signals>>,
    pub reloads: Reloads,
    pub verdicts: mpsc::Sender<(Box<Handover>, Verdict)>,
}

impl Worker {
    /// Runs until its doorbell is stopped. The loop's backstop wakes it often enough to collect the timing.
    pub fn run(mut self) -> io::Result<()> {
        loop {
            let goes_on = self.event_loop.turn()?;
            while self.event_loop.next_event().is_some() {
                self.take_signals();
            }
            while let Some(note) = self.notes.pop() {
                self.take(note);
            }
            self.context.record.collect();
            if !goes_on {
                return Ok(());
            }
        }
    }

    fn take_signals(&self) {
        while let Some(signal) = self.signals.as_ref().and_then(|signals| signals.pop()) {
            if signal == Signal::SIGHUP {
                self.reloads.request(None);
            } else if !self.context.crew.is_leaving() {
                self.context.crew.leave();
                self.context.log().info(format!("{signal}: sending safe values and leaving"));
            }
        }
    }

    fn take(&mut self, note: Note) {
        match note {
            Note::Event(event) => self.log(&event),
            Note::Trouble(bus, reason) => {
                self.context.machine().keepers[bus.index()].announce(reason, self.context.log())
            }
            Note::Reloaded(handover, verdict) => {
                crew::drill();
                if !matches!(verdict, Verdict::Refused(_)) {
                    self.context.set_machine(handover.machine.clone());
                }
                let _ = self.verdicts.send((handover, verdict));
            }
        }
    }

    fn log(&self, event: &Event) {
        self.context.log().change(
            event.subject(),
            event.is_warning(),
            self.context.machine().plan.explain_event(event),
        );
    }
}
