//! COBS and SLIP: ways to keep one byte out of a frame, so that it can mark the frame's end.

const SLIP_END: u8 = 0xC0;
const SLIP_ESCAPE: u8 = 0xDB;
const SLIP_ESCAPED_END: u8 = 0xDC;
const SLIP_ESCAPED_ESCAPE: u8 = 0xDD;
/// The COBS code of a longest block, which no zero follows.
const COBS_FULL: u8 = 0xFF;

/// A byte stuffing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stuffing {
    /// Consistent overhead byte stuffing. A zero ends a frame.
    Cobs,
    /// RFC 1055. 0xC0 ends a frame.
    Slip,
}

/// Fills a slice from its start.
struct Writer<'a> {
    room: &'a mut [u8],
    size: usize,
}

impl Writer<'_> {
    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.room.get_mut(self.size..self.size + bytes.len())?.copy_from_slice(bytes);
        self.size += bytes.len();
        Some(())
    }
}

impl Stuffing {
    pub(super) fn delimiter(self) -> u8 {
        if self == Self::Cobs { 0 } else { SLIP_END }
    }

    /// The most that `size` bytes can become, with their delimiters.
    pub(super) fn longest(self, size: usize) -> usize {
        if self == Self::Cobs { size + size / 254 + 2 } else { 2 * size + 2 }
    }

    /// Writes `frame` and its delimiter to `room`, if they fit.
    pub(super) fn encode<'a>(self, frame: &[u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
        let mut out = Writer { room, size: 0 };
        if self == Self::Cobs {
            let mut runs = frame.split(|byte| *byte == 0).peekable();
            while let Some(run) = runs.next() {
                let full = run.chunks_exact(usize::from(COBS_FULL) - 1);
                let rest = full.remainder();
                let needs_rest = run.is_empty() || !rest.is_empty() || runs.peek().is_some();
                for block in full.chain(needs_rest.then_some(rest)) {
                    out.put(&[block.len() as u8 + 1])?;
                    out.put(block)?;
                }
            }
        } else {
            // The RFC's advice: a delimiter in front ends any noise that the receiver has gathered.
            out.put(&[SLIP_END])?;
            for byte in frame {
                out.put(match *byte {
                    SLIP_END => &[SLIP_ESCAPE, SLIP_ESCAPED_END],
                    SLIP_ESCAPE => &[SLIP_ESCAPE, SLIP_ESCAPED_ESCAPE],
                    _ => std::slice::from_ref(byte),
                })?;
            }
        }
        out.put(&[self.delimiter()])?;
        Some(&out.room[..out.size])
    }

    /// Writes the frame that `stuffed` stands for to `room`, if it is well formed and fits. It holds no delimiter.
    pub(super) fn decode<'a>(self, mut stuffed: &[u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
        let mut out = Writer { room, size: 0 };
        while let Some((&first, rest)) = stuffed.split_first() {
            stuffed = match (self, first) {
                (Self::Cobs, code) => {
                    let (block, rest) = rest.split_at_checked(usize::from(code).checked_sub(1)?)?;
                    out.put(block)?;
                    if code != COBS_FULL && !rest.is_empty() {
                        out.put(&[0])?;
                    }
                    rest
                }
                (Self::Slip, SLIP_ESCAPE) => {
                    match *rest.first()? {
                        SLIP_ESCAPED_END => out.put(&[SLIP_END])?,
                        SLIP_ESCAPED_ESCAPE => out.put(&[SLIP_ESCAPE])?,
                        _ => return None,
                    }
                    &rest[1..]
                }
                (Self::Slip, byte) => {
                    out.put(&[byte])?;
                    rest
                }
            };
        }
        Some(&out.room[..out.size])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(stuffing: Stuffing, frame: &[u8], wire: &[u8]) {
        assert_eq!(stuffing.encode(frame, &mut vec![0; stuffing.longest(frame.len())]), Some(wire));
        let stuffed: Vec<u8> = wire.iter().copied().filter(|byte| *byte != stuffing.delimiter()).collect();
        assert_eq!(stuffing.decode(&stuffed, &mut vec![0; frame.len()]), Some(frame));
    }

    #[test]
    fn cobs_gives_the_well_known_examples() {
        check(Stuffing::Cobs, &[0], &[1, 1, 0]);
        check(Stuffing::Cobs, &[0x11, 0x22, 0, 0x33], &[3, 0x11, 0x22, 2, 0x33, 0]);
        check(Stuffing::Cobs, &[0x11, 0, 0, 0], &[2, 0x11, 1, 1, 1, 0]);
        let run: Vec<u8> = (1..=254).collect();
        check(Stuffing::Cobs, &run, &[&[0xFF], &run[..], &[0]].concat());
        check(Stuffing::Cobs, &[&run[..], &[0xFF]].concat(), &[&[0xFF], &run[..], &[2, 0xFF, 0]].concat());
        check(Stuffing::Cobs, &[&run[..], &[0]].concat(), &[&[0xFF], &run[..], &[1, 1, 0]].concat());
    }

    #[test]
    fn slip_escapes_its_two_special_bytes() {
        check(Stuffing::Slip, &[1, 0xC0, 0xDB, 0xDC], &[0xC0, 1, 0xDB, 0xDC, 0xDB, 0xDD, 0xDC, 0xC0]);
    }

    #[test]
    fn malformed_stuffing_is_no_frame() {
        assert_eq!(Stuffing::Cobs.decode(&[5, 1, 2], &mut [0; 8]), None);
        assert_eq!(Stuffing::Slip.decode(&[1, 0xDB, 2], &mut [0; 8]), None);
        assert_eq!(Stuffing::Slip.decode(&[1, 0xDB], &mut [0; 8]), None);
    }
}
