//! What the bytes on a bus mean. Nothing here does IO or reads a clock.

pub mod exchange;
pub mod wire;
