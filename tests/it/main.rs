//! The built programs, against peers on ptys.

pub mod support;
