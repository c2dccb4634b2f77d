//! The built programs, against peers on ptys.

mod api;
pub mod support;
