//! The text of a DBC file.

use std::borrow::Cow;

/// Decodes a DBC's bytes as Windows-1252, the format's own encoding, or as their byte order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::WINDOWS_1252.decode(bytes).0
}
