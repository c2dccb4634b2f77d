//! Signals, rules, leases, interlocks and the gate that every output passes. Nothing here does IO or reads a clock.

pub mod spec;
