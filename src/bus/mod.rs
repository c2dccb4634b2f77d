//! Buses: file descriptors in, frames or bytes out.

mod settings;

pub use settings::{Filter, Format, Parity, SLCAN_BITRATES, Settings};
