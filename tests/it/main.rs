//! The built programs, against peers on ptys.

mod api;
mod daemon;
mod demo;
pub mod support;
