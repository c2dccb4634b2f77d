//! Checks configs, decodes logs and talks to a running daemon.

fn main() {}
