//! A Modbus RTU device with registers. It answers to any unit address.

use std::collections::HashMap;
use std::path::Path;

use super::pty::{Player, Pty};

#[derive(Default)]
struct State {
    unread: Vec<u8>,
    /// Input and holding registers share one space. Those never set read as zero.
    registers: HashMap<u16, u16>,
    writes: Vec<(u16, u16)>,
    is_silent: bool,
}

/// The far side of a Modbus RTU line: functions 3, 4, 6 and 16. Dropping it pulls the plug.
pub struct ModbusPeer(Player<State>);

impl ModbusPeer {
    /// Plugs in a device at `link`.
    pub fn new(link: &Path) -> Self {
        Self(Player::start(link, play))
    }

    /// Sets registers, from `address` on.
    pub fn set(&self, address: u16, values: &[u16]) {
        self.0.state().registers.extend((address..).zip(values.iter().copied()));
    }

    /// Every value that the daemon has written to a register, in order.
    pub fn writes(&self, address: u16) -> Vec<u16> {
        self.0.state().writes.iter().filter(|write| write.0 == address).map(|write| write.1).collect()
    }

    /// Makes the device ignore requests, or answer them again.
    pub fn set_silent(&self, is_silent: bool) {
        self.0.state().is_silent = is_silent;
    }
}

fn play(state: &mut State, pty: &Pty) {
    pty.read(&mut state.unread, 0);
    while state.unread.len() >= 8 {
        let length = if state.unread[1] == 16 { 9 + usize::from(state.unread[6]) } else { 8 };
        if state.unread.len() < length {
            return;
        }
        let request: Vec<u8> = state.unread.drain(..length).collect();
        assert_eq!(crc(&request), 0, "a damaged request: {request:02X?}");
        if !state.is_silent {
            let mut reply = answer(state, &request[..length - 2]);
            reply.extend(crc(&reply).to_le_bytes());
            pty.write(&reply);
        }
    }
}

fn answer(state: &mut State, request: &[u8]) -> Vec<u8> {
    let word = |at: usize| u16::from_be_bytes([request[at], request[at + 1]]);
    let (unit, function, address) = (request[0], request[1], word(2));
    match function {
        3 | 4 => {
            let values = (address..address + word(4)).map(|at| state.registers.get(&at).copied().unwrap_or(0));
            [unit, function, word(4) as u8 * 2].into_iter().chain(values.flat_map(u16::to_be_bytes)).collect()
        }
        6 | 16 => {
            let first = if function == 6 { 4 } else { 7 };
            for (address, value) in (address..).zip((first..request.len()).step_by(2).map(word)) {
                state.registers.insert(address, value);
                state.writes.push((address, value));
            }
            request[..6].into()
        }
        _ => vec![unit, function | 0x80, 1],
    }
}

fn crc(bytes: &[u8]) -> u16 {
    bytes.iter().fold(0xFFFF, |crc, &byte| {
        (0..8).fold(crc ^ u16::from(byte), |crc, _| if crc & 1 == 1 { (crc >> 1) ^ 0xA001 } else { crc >> 1 })
    })
}
