//! Any line is a frame that could be, or is refused.
#![no_main]

use tactd::protocol::candump::{self, Line};
use tactd::protocol::wire::FrameKind;

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    if let Ok(Line::Frame(frame, _)) = candump::parse(line, &mut [0; 64]) {
        assert!(frame.data.len() <= 8 || matches!(frame.kind, FrameKind::Fd { .. }));
    }
});
