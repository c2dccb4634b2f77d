//! NMEA 0183 sentences, from any talker.
//!
//! A sentence's payload is one little-endian f64 for each of its [`Sentence::fields`], and NaN for one that is empty,
//! unreadable or disowned by the sentence's own status.

mod sentences;

pub use self::sentences::{SENTENCES, Sentence};
use super::exchange::Exchange;
use super::frames::Found;
use crate::ids::RxId;

/// The longest sentence. The standard's 82 characters are too few for RTK receivers.
pub const MAX_SENTENCE: usize = 512;
/// No sentence of ours has a field past this one.
const MAX_PARTS: usize = 20;
/// No sentence of ours has more signals.
const MAX_FIELDS: usize = 10;

/// An instrument.
#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    /// The only talker that it stands for, such as `GP`.
    pub talker: Option<[u8; 2]>,
    /// Whether it takes sentences that have no checksum.
    pub takes_unchecked: bool,
    /// The message of each of [`SENTENCES`].
    pub messages: Vec<RxId>,
}

/// Looks for a sentence at the start of `bytes`. It ends with its checksum, so a damaged line end costs nothing.
pub(super) fn find(bytes: &[u8]) -> Found {
    let Some((b'$' | b'!', text)) = bytes.split_first() else { return Found::Nothing };
    let mut sum = 0;
    for (at, &byte) in text.iter().take(MAX_SENTENCE - 3).enumerate() {
        match byte {
            b'*' => {
                let Some(digits) = text.get(at + 1..at + 3) else { return Found::Partial };
                let digit = |at: usize| char::from(digits[at]).to_digit(16);
                let is_right = digit(0).zip(digit(1)).is_some_and(|(high, low)| high << 4 | low == u32::from(sum));
                return if is_right { Found::Frame(at + 4) } else { Found::Nothing };
            }
            b'\r' | b'\n' if text[..at].contains(&b',') => return Found::Frame(at + 1),
            b' '..=b'~' if byte != b'$' && byte != b'!' => sum ^= byte,
            _ => return Found::Nothing,
        }
    }
    if text.len() < MAX_SENTENCE - 3 { Found::Partial } else { Found::Nothing }
}

/// Hands what [`find`] found to the instruments that it is for. False if it has no checksum, and none takes that.
pub(super) fn deliver(listeners: &[Listener], frame: &[u8], exchange: &mut impl Exchange) -> bool {
    let (text, is_checked) = match frame {
        [_, text @ .., b'*', _, _] => (text, true),
        _ => (frame.get(1..).unwrap_or_default(), false),
    };
    let trusting = listeners.iter().filter(|listener| is_checked || listener.takes_unchecked);
    let mut parts = [""; MAX_PARTS];
    for (part, text) in parts.iter_mut().zip(str::from_utf8(text).unwrap_or_default().split(',')) {
        *part = text.trim();
    }
    // An address that starts with P is a maker's own: PGRMC is no RMC.
    if let Some((talker, kind)) = parts[0].split_at_checked(2).filter(|_| !parts[0].starts_with('P'))
        && let Some(index) = SENTENCES.iter().position(|sentence| sentence.is(kind, &parts))
    {
        let mut payload = [[0; 8]; MAX_FIELDS];
        for (bytes, value) in payload.iter_mut().zip(SENTENCES[index].values(&parts)) {
            *bytes = value.to_le_bytes();
        }
        for listener in trusting.clone().filter(|listener| listener.talker.is_none_or(|own| own == talker.as_bytes())) {
            if let Some(&message) = listener.messages.get(index) {
                exchange.receive(message, payload[..SENTENCES[index].fields().len()].as_flattened());
            }
        }
    }
    trusting.count() > 0
}
