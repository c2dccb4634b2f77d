//! A connection's input, as lines.
//!
//! Only the line being served, and what came with it, is read. The rest waits in the kernel, which slows the sender. A
//! *position* counts the bytes since the connection opened.

use std::mem;
use std::os::unix::net::UnixStream;

use memchr::{memchr, memrchr};
use nix::errno::Errno;

use super::socket;

/// The longest request, in bytes.
pub const LONGEST_LINE: usize = 2 << 20;
/// The size of a read that starts a line.
const FIRST_READ: usize = 2048;

#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// Where the first line starts in `bytes`.
    start: usize,
    /// The length of the first line with its end, once it is whole.
    length: Option<usize>,
    /// The position after the last byte that was read.
    received: u64,
    /// The position up to which [`Inbox::look_ahead`] has seen every line.
    seen: u64,
    /// Whether that position is in the middle of a line that is too long to look at.
    seen_is_mid_line: bool,
    /// Whether input may have come since it last saw all there was.
    has_unseen: bool,
    /// Whether the kernel may have input.
    is_readable: bool,
    /// Whether input is thrown away up to the next line.
    is_skipping: bool,
    has_ended: bool,
}

/// The first line is longer than [`LONGEST_LINE`]. It is thrown away.
#[derive(Debug, PartialEq)]
pub struct TooLong;

impl Inbox {
    /// Input has come, or its end.
    pub fn notice(&mut self) {
        self.is_readable = !self.has_ended;
        self.has_unseen = true;
    }

    /// Reads once, unless the first line is whole already.
    pub fn fill(&mut self, stream: &UnixStream, scratch: &mut [u8]) -> Result<(), TooLong> {
        if self.length.is_some() || !self.is_readable {
            return Ok(());
        }
        let size = if self.is_skipping { scratch.len() } else { self.pending().len().clamp(FIRST_READ, scratch.len()) };
        match nix::unistd::read(stream, &mut scratch[..size]) {
            Err(Errno::EAGAIN) => self.is_readable = false,
            Err(Errno::EINTR) => {}
            Ok(0) | Err(_) => {
                (self.is_readable, self.has_ended) = (false, true);
                self.length = Some(self.pending().len()).filter(|length| *length > 0);
            }
            Ok(count) => return self.append(&scratch[..count]),
        }
        Ok(())
    }

    fn append(&mut self, mut input: &[u8]) -> Result<(), TooLong> {
        self.received += input.len() as u64;
        let before = self.pending().len();
        let is_too_long = before + memchr(b'\n', input).unwrap_or(input.len()) > LONGEST_LINE;
        if is_too_long {
            (self.bytes, self.start, self.is_skipping) = (Vec::new(), 0, true);
        }
        if self.is_skipping {
            let end = memchr(b'\n', input);
            self.is_skipping = end.is_none();
            input = end.map_or(&[], |end| &input[end + 1..]);
        }
        self.bytes.drain(..mem::take(&mut self.start));
        self.length = memchr(b'\n', input).map(|end| self.bytes.len() + end + 1);
        self.bytes.extend_from_slice(input);
        if is_too_long { Err(TooLong) } else { Ok(()) }
    }

    /// The first line, if it is whole. It stays until it is [consumed](Self::consume).
    pub fn line(&self) -> Option<&[u8]> {
        self.pending().get(..self.length?)
    }

    /// Drops the first line. An inbox with nothing in it holds no memory.
    pub fn consume(&mut self) {
        self.start += self.length.unwrap_or(0);
        self.length = memchr(b'\n', self.pending()).map(|end| end + 1);
        if self.length.is_none() {
            (self.bytes, self.start) = (self.pending().to_vec(), 0);
        }
    }

    /// Drops all input, present and to come.
    pub fn close(&mut self) {
        *self = Self { received: self.received, has_ended: true, ..Self::default() };
    }

    /// The position of the first line.
    pub fn position(&self) -> u64 {
        self.received - self.pending().len() as u64
    }

    /// The position after the last byte that has arrived, read or not.
    pub fn arrived(&self, stream: &UnixStream) -> u64 {
        self.received + socket::unread(stream) as u64
    }

    /// Whether there is a line, or reading may give one.
    pub fn has_work(&self) -> bool {
        self.length.is_some() || self.is_readable
    }

    /// Whether any input is known to wait.
    pub fn is_idle(&self) -> bool {
        self.pending().is_empty() && !self.is_readable
    }

    /// Whether the input has ended and every line is consumed.
    pub fn is_exhausted(&self) -> bool {
        self.has_ended && self.length.is_none()
    }

    pub fn footprint(&self) -> usize {
        self.bytes.capacity()
    }

    /// Looks for the last line that `is_wanted`, among all that have arrived and were not looked at before, and gives
    /// its position. Nothing is taken from the kernel. Lines longer than `scratch` are passed over.
    pub fn look_ahead(&mut self, stream: &UnixStream, scratch: &mut [u8], is_wanted: fn(&[u8]) -> bool) -> Option<u64> {
        if !mem::take(&mut self.has_unseen) {
            return None;
        }
        if self.seen <= self.position() {
            (self.seen, self.seen_is_mid_line) = (self.position(), self.is_skipping);
        }
        let (mut found, end) = (None, self.arrived(stream));
        while self.seen < end {
            let count = self.copy_unseen(stream, scratch);
            let Some(last) = memrchr(b'\n', &scratch[..count]) else {
                if count < scratch.len() {
                    break;
                }
                (self.seen, self.seen_is_mid_line) = (self.seen + count as u64, true);
                continue;
            };
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &scratch[..=last]) {
                if !mem::take(&mut self.seen_is_mid_line) && is_wanted(&scratch[start..end]) {
                    found = Some(self.seen + start as u64);
                }
                start = end + 1;
            }
            self.seen += start as u64;
        }
        found
    }

    fn copy_unseen(&self, stream: &UnixStream, scratch: &mut [u8]) -> usize {
        let skip = usize::try_from(self.seen - self.position()).unwrap_or(usize::MAX);
        let held = self.pending().get(skip..).unwrap_or_default();
        let (front, back) = scratch.split_at_mut(held.len().min(scratch.len()));
        front.copy_from_slice(&held[..front.len()]);
        front.len() + socket::peek(stream, skip.saturating_sub(self.pending().len()), back).unwrap_or(0)
    }

    fn pending(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    struct Pipe {
        far: UnixStream,
        near: UnixStream,
        inbox: Inbox,
        scratch: Vec<u8>,
    }

    impl Pipe {
        fn new() -> Self {
            let (far, near) = UnixStream::pair().unwrap();
            near.set_nonblocking(true).unwrap();
            Self { far, near, inbox: Inbox::default(), scratch: vec![0; 4096] }
        }

        fn send(&mut self, bytes: &[u8]) {
            self.far.write_all(bytes).unwrap();
            self.inbox.notice();
        }

        /// Every line that can be had, with `!` for one that is too long.
        fn lines(&mut self) -> Vec<String> {
            let mut lines = Vec::new();
            while self.inbox.has_work() {
                if self.inbox.fill(&self.near, &mut self.scratch).is_err() {
                    lines.push("!".into());
                } else if let Some(line) = self.inbox.line() {
                    lines.push(String::from_utf8_lossy(line).trim_end().into());
                    self.inbox.consume();
                }
            }
            lines
        }

        fn look_ahead(&mut self) -> Option<u64> {
            self.inbox.look_ahead(&self.near, &mut self.scratch, |line| line == b"stop")
        }
    }

    #[test]
    fn lines_are_the_same_however_the_input_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let lines: Vec<String> = (0..200).map(|n| format!("{n}{}", "x".repeat(random.usize(..3000)))).collect();
        let (input, mut pipe, mut found) = (lines.join("\n"), Pipe::new(), Vec::new());
        let mut rest = input.as_bytes();
        while !rest.is_empty() {
            pipe.send(rest.split_off(..random.usize(1..5000).min(rest.len())).unwrap());
            found.extend(pipe.lines());
        }
        pipe.far.shutdown(std::net::Shutdown::Write).unwrap();
        pipe.inbox.notice();
        found.extend(pipe.lines());
        assert_eq!(found, lines);
        assert!(pipe.inbox.is_exhausted());
        assert_eq!(pipe.inbox.footprint(), 0);
    }

    #[test]
    fn a_line_without_end_is_reported_once_and_the_next_is_read() {
        let (mut pipe, mut found) = (Pipe::new(), Vec::new());
        for _ in 0..3 * LONGEST_LINE / 65536 {
            pipe.send(&[b'x'; 65536]);
            found.extend(pipe.lines());
        }
        assert_eq!(pipe.inbox.footprint(), 0);
        pipe.send(b"x\nnext\n");
        found.extend(pipe.lines());
        assert_eq!(found, ["!", "next"]);
    }

    #[test]
    fn looking_ahead_finds_a_line_deep_in_the_kernel_once_and_takes_nothing() {
        let mut pipe = Pipe::new();
        let front = format!("{}{}stop\n", "other\n".repeat(5000), "x".repeat(8192));
        pipe.send(format!("{front}st").as_bytes());
        pipe.inbox.fill(&pipe.near, &mut pipe.scratch).unwrap();
        assert_eq!(pipe.look_ahead(), None);
        pipe.send(b"op\nother\n");
        assert_eq!(pipe.look_ahead(), Some(front.len() as u64));
        pipe.send(b"other\n");
        assert_eq!(pipe.look_ahead(), None);
        assert_eq!(pipe.lines().len(), 5004);
    }
}
