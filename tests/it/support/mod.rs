//! A daemon in a folder of its own, peers for its buses, and a client. None of it shares code with the product.
//!
//! Test machines stall, so tests wait for conditions, and their configs have long timeouts, leases and `stall`.

mod client;
mod modbus;
mod pty;
mod site;
mod slcan;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use client::Client;
pub use modbus::ModbusPeer;
pub use pty::Pty;
pub use site::{Daemon, Site};
pub use slcan::{Frame, SlcanPeer};

/// How long a test waits for something that should happen.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Polls until `probe` gives something. Fails the test, naming `what`, if that takes too long.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep(Duration::from_millis(5));
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
