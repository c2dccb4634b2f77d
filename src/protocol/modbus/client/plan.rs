//! What a client asks of the devices on one bus.

use std::time::Duration;

use crate::ids::{DeviceId, RxId, TxId};
use crate::protocol::line::Line;
use crate::protocol::modbus::{Framing, Function, silence};

/// The devices on one bus, and the requests to them.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// RTU or TCP.
    pub framing: Framing,
    /// The wire.
    pub line: Line,
    /// The devices.
    pub units: Vec<Unit>,
    /// The polls.
    pub reads: Vec<Read>,
    /// The writes.
    pub writes: Vec<Write>,
}

/// A device.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// Which one.
    pub device: DeviceId,
    /// Its address on the line.
    pub address: u8,
    /// How long it may take to answer, beside the wire's time.
    pub reply_timeout: Duration,
    /// How often an unanswered request is repeated without waiting for its next turn.
    pub retries: u8,
    /// The silence that it needs before a request and after its reply, if that is more than the line's own.
    pub gap: Duration,
}

/// Where a request goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// The position of its device in [`Plan::units`].
    pub unit: usize,
    /// What it does.
    pub function: Function,
    /// Its first address.
    pub address: u16,
    /// How many addresses, within the function's limit.
    pub count: u16,
}

/// A block that is polled. Its payload is the reply's data.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    /// Where it is.
    pub target: Target,
    /// Its message.
    pub message: RxId,
    /// The time between polls.
    pub period: Duration,
}

/// A block that is written. Its payload is as a read would give it.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    /// Where it is.
    pub target: Target,
    /// Its message.
    pub message: TxId,
}

impl Plan {
    /// The silence on either side of an exchange with `unit`.
    pub(super) fn gap(&self, unit: &Unit) -> Duration {
        unit.gap.max(silence(&self.line))
    }

    /// How long one exchange holds the line, if the device answers as soon as it may.
    pub fn time_of(&self, target: &Target) -> Duration {
        let (request, reply) = target.function.sizes(target.count);
        let wire = self.line.time_of(self.framing.size(request) + self.framing.size(reply));
        wire.saturating_add(silence(&self.line)).saturating_add(self.gap(&self.units[target.unit]))
    }
}
