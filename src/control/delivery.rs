//! What each device has been told, and the safe values that it has yet to be told.
//!
//! Outputs are never queued, but a stop must not be skipped: an output that goes safe and starts again before its
//! bus has had a turn still sends its safe value first.

use serde::{Deserialize, Serialize};

use super::plan::OutputPlan;
use crate::number::Number;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Debt {
    #[default]
    None,
    Owed,
    /// The safe value has left, and the device has not yet acknowledged it.
    UnderWay,
}

/// One output's account with its device.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Account {
    sent: Option<Number>,
    debt: Debt,
}

impl Account {
    /// The last value that left, if the device can be taken to have it still.
    pub fn sent(self) -> Option<Number> {
        self.sent
    }

    /// The device may have any value: it is new, or was away or muted.
    pub fn forget(&mut self) {
        self.sent = None;
    }

    /// The safe value must go next, unless it was the last to go.
    pub fn owe(&mut self, output: &OutputPlan) {
        if output.safe.is_some() && self.sent != output.safe {
            self.debt = Debt::Owed;
        }
    }

    /// Whether the safe value has yet to leave.
    pub fn is_owing(self) -> bool {
        self.debt == Debt::Owed
    }

    /// Whether the device has acknowledged all that it was owed.
    pub fn is_settled(self) -> bool {
        self.debt == Debt::None
    }

    /// What to send, where the gate says `value`.
    pub fn offer(self, output: &OutputPlan, value: Option<Number>) -> Option<Number> {
        if self.is_owing() { value.and(output.safe) } else { value }
    }

    /// The value that was offered has left.
    pub fn taken(&mut self, value: Option<Number>) {
        self.sent = value;
        if self.is_owing() {
            self.debt = Debt::UnderWay;
        }
    }

    /// What left has arrived, or has not.
    pub fn settle(&mut self, delivered: bool) {
        if self.debt == Debt::UnderWay {
            self.debt = if delivered { Debt::None } else { Debt::Owed };
        }
    }
}
