//! A connection's output that the kernel has not taken yet.

use std::os::unix::net::UnixStream;

use nix::errno::Errno;

use crate::event_loop::Source;

/// With so many bytes unsent, a connection's requests are left unread.
const FULL: usize = 2 << 20;

#[derive(Default)]
pub struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
    /// Whether the kernel's buffer is full, so that only an event is worth another try.
    is_blocked: bool,
}

impl Outbox {
    /// The kernel has room again.
    pub fn notice(&mut self) {
        self.is_blocked = false;
    }

    /// Where whole lines are appended.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Writes what the kernel takes. An outbox with nothing in it holds no memory.
    pub fn flush(&mut self, socket: &mut Source<UnixStream>) -> Result<(), Errno> {
        if self.is_blocked || self.is_empty() {
            return Ok(());
        }
        self.sent += socket.write_some(&self.bytes[self.sent..])?;
        self.is_blocked = !self.is_empty();
        if self.sent >= self.len() {
            (self.bytes, self.sent) = (self.bytes[self.sent..].to_vec(), 0);
        }
        Ok(())
    }

    /// Writes a line past an empty outbox, and keeps only what the kernel does not take.
    pub fn send(&mut self, socket: &mut Source<UnixStream>, line: &[u8]) -> Result<(), Errno> {
        let written = socket.write_some(line)?;
        self.bytes.extend_from_slice(&line[written..]);
        self.is_blocked = !self.is_empty();
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.bytes.len() - self.sent
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_full(&self) -> bool {
        self.len() >= FULL
    }

    pub fn footprint(&self) -> usize {
        self.bytes.capacity()
    }
}
