//! Ports on real descriptors, with time that the test moves by hand.

mod tcp;
mod tty;

use std::time::Instant;

use super::*;
use crate::event_loop::{Event, EventLoop};
use crate::protocol::wire::{CanId, Frame, FrameKind, Peer};

pub(super) const PATIENCE: Duration = Duration::from_secs(20);

/// An [`Input`] that owns its bytes.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Heard {
    Frame(CanId, FrameKind, Vec<u8>),
    Bytes(Peer, Vec<u8>),
    Other(Input<'static>),
}

pub(super) const UP: Heard = Heard::Other(Input::Up);
pub(super) const DOWN: Heard = Heard::Other(Input::Down);

pub(super) fn frame(id: u32, data: &[u8]) -> Frame<'_> {
    Frame { id: CanId::new(id, false).unwrap(), kind: FrameKind::Classic, data }
}

impl From<Frame<'_>> for Heard {
    fn from(frame: Frame<'_>) -> Self {
        Self::Frame(frame.id, frame.kind, frame.data.into())
    }
}

impl Heard {
    fn new(input: Input<'_>) -> Self {
        Self::Other(match input {
            Input::Frame(frame, _) | Input::Confirmed(frame) => return frame.into(),
            Input::Bytes(peer, bytes) => return Self::Bytes(peer, bytes.into()),
            Input::Up => Input::Up,
            Input::Down => Input::Down,
            Input::Connected(peer) => Input::Connected(peer),
            Input::Errors(count) => Input::Errors(count),
            Input::Dropped(count) => Input::Dropped(count),
            Input::Discarded(count) => Input::Discarded(count),
        })
    }
}

/// A port that is up, served as the cycle thread serves it.
pub(super) struct Rig {
    pub port: Port,
    pub now: Time,
    pub heard: Vec<Heard>,
    event_loop: EventLoop,
}

impl Rig {
    pub fn new(mut port: Port) -> Self {
        let event_loop = EventLoop::new(1).unwrap();
        port.register(event_loop.registry(), 0);
        let mut rig = Self { port, now: Time::ZERO, heard: Vec::new(), event_loop };
        assert_eq!((rig.flush(), rig.take()), (Time::ZERO, vec![UP]));
        rig
    }

    pub fn open(settings: &Settings) -> Self {
        Self::new(open(settings).unwrap())
    }

    /// One turn, without its flush. False if it had no event.
    pub fn turn(&mut self) -> bool {
        self.event_loop.turn().unwrap();
        let Some(Event::Ready(ready)) = self.event_loop.next_event() else { return false };
        if self.port.receive(self.now, ready, &mut |input| self.heard.push(Heard::new(input))) {
            self.event_loop.again(ready.tag);
        }
        true
    }

    pub fn flush(&mut self) -> Time {
        self.port.flush(self.now, &mut |input| self.heard.push(Heard::new(input)))
    }

    pub fn discard(&mut self) {
        self.port.discard_input(self.now, &mut |input| self.heard.push(Heard::new(input)));
    }

    pub fn send(&mut self, packet: Packet<'_>) -> bool {
        self.port.send(self.now, packet)
    }

    pub fn take(&mut self) -> Vec<Heard> {
        std::mem::take(&mut self.heard)
    }

    /// Takes what is heard, once there are `count` items.
    #[track_caller]
    pub fn hear(&mut self, count: usize) -> Vec<Heard> {
        let start = Instant::now();
        while self.heard.len() < count {
            assert!(start.elapsed() < PATIENCE, "heard only {:?}", self.heard);
            self.flush();
            self.turn();
        }
        self.take()
    }

    /// Fails unless the loop comes to rest.
    #[track_caller]
    pub fn settle(&mut self) {
        let busy_turns = (0..1000).take_while(|_| {
            self.flush();
            self.turn()
        });
        assert!(busy_turns.count() < 1000, "the port spins");
    }
}
