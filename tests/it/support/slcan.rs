//! An SLCAN adapter and the nodes behind it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use super::pty::{Player, Pty};
use super::wait_for;

const REPEAT: Duration = Duration::from_millis(10);

/// A data frame from the daemon.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Its identifier.
    pub id: u32,
    /// Its payload.
    pub data: Vec<u8>,
    /// When the test read it.
    pub at: Instant,
}

#[derive(Default)]
struct State {
    unread: Vec<u8>,
    frames: Vec<Frame>,
    repeated: BTreeMap<u32, Vec<u8>>,
    repeated_at: Option<Instant>,
}

/// The far side of an SLCAN bus. It acknowledges nothing. Dropping it pulls the plug.
pub struct SlcanPeer(Player<State>);

impl SlcanPeer {
    /// Plugs in an adapter at `link`.
    pub fn new(link: &Path) -> Self {
        Self(Player::start(link, play))
    }

    /// Sends one frame.
    pub fn send(&self, id: u32, data: &[u8]) {
        let _no_other_writer = self.0.state();
        self.0.pty.write(encode(id, data).as_bytes());
    }

    /// Sends a frame every 10 ms, in place of the last one with this id.
    pub fn repeat(&self, id: u32, data: &[u8]) {
        self.0.state().repeated.insert(id, data.into());
    }

    /// Stops repeating a frame.
    pub fn silence(&self, id: u32) {
        self.0.state().repeated.remove(&id);
    }

    /// The frames with this id that the daemon has sent since the last [`SlcanPeer::clear`].
    pub fn frames(&self, id: u32) -> Vec<Frame> {
        self.0.state().frames.iter().filter(|frame| frame.id == id).cloned().collect()
    }

    /// The payload of the newest frame with this id.
    pub fn last(&self, id: u32) -> Option<Vec<u8>> {
        self.0.state().frames.iter().rfind(|frame| frame.id == id).map(|frame| frame.data.clone())
    }

    /// Forgets the frames so far.
    pub fn clear(&self) {
        self.0.state().frames.clear();
    }

    /// Waits until the newest frame with this id holds `data`.
    #[track_caller]
    pub fn wait_for(&self, id: u32, data: &[u8]) {
        wait_for(&format!("{id:X}#{data:02X?}"), || self.last(id).filter(|last| last == data));
    }
}

fn play(state: &mut State, pty: &Pty) {
    pty.read(&mut state.unread, 0);
    while let Some(end) = state.unread.iter().position(|&byte| byte == b'\r') {
        let line: Vec<u8> = state.unread.drain(..=end).collect();
        state.frames.extend(decode(str::from_utf8(&line[..end]).unwrap()));
    }
    if state.repeated_at.is_none_or(|at| at.elapsed() >= REPEAT) {
        state.repeated_at = Some(Instant::now());
        state.repeated.iter().for_each(|(id, data)| pty.write(encode(*id, data).as_bytes()));
    }
}

fn encode(id: u32, data: &[u8]) -> String {
    let head = if id > 0x7FF { format!("T{id:08X}") } else { format!("t{id:03X}") };
    format!("{head}{}{}\r", data.len(), data.iter().map(|byte| format!("{byte:02X}")).collect::<String>())
}

/// Commands to the adapter are skipped. A frame that is torn fails the test.
fn decode(line: &str) -> Option<Frame> {
    let (id, rest) = match line.split_at_checked(1)? {
        ("t", rest) => rest.split_at(3),
        ("T", rest) => rest.split_at(8),
        _ => return None,
    };
    let data: Vec<u8> =
        (1..rest.len()).step_by(2).map(|at| u8::from_str_radix(&rest[at..at + 2], 16).unwrap()).collect();
    assert_eq!(rest[..1], data.len().to_string(), "{line}");
    Some(Frame { id: u32::from_str_radix(id, 16).unwrap(), data, at: Instant::now() })
}
