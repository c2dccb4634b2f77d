//! The way from the gate to a sent message. Encoding reads outputs here, and nowhere else.

use super::Control;
use super::plan::Plan;
use crate::ids::{DeviceId, TxId};
use crate::number::Number;

/// Whether a message can be sent, and what it would carry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readiness {
    /// Each of its outputs has a value.
    pub complete: bool,
    /// Each of its outputs would be at its safe value.
    pub safe: bool,
    /// It would carry a safe value that the device has yet to get.
    pub owing: bool,
}

impl Control {
    /// The value for the wire of each output of a message, in order.
    pub fn offers(&self, plan: &Plan, message: TxId) -> impl Iterator<Item = Option<Number>> {
        plan.messages[message.index()].outputs.clone().map(|at| self.offer(plan, at))
    }

    fn offer(&self, plan: &Plan, at: usize) -> Option<Number> {
        let output = &plan.outputs[at];
        self.accounts[at].offer(output, self.gate.committed(at).value(output))
    }

    /// Whether a message can be sent, and what it would carry.
    pub fn readiness(&self, plan: &Plan, message: TxId) -> Readiness {
        let mut readiness = Readiness { complete: true, safe: true, owing: false };
        for at in plan.messages[message.index()].outputs.clone() {
            let Some(value) = self.offer(plan, at) else { return Readiness::default() };
            readiness.safe &= plan.outputs[at].safe == Some(value);
            readiness.owing |= self.accounts[at].is_owing();
        }
        readiness
    }

    /// Whether an output mutes the device.
    pub fn is_muted(&self, device: DeviceId) -> bool {
        self.gate.is_muted(device)
    }

    /// A message whose values have changed since it was last returned.
    pub fn take_changed(&mut self) -> Option<TxId> {
        self.changed.pop().map(TxId::at)
    }

    /// The message has left, with the values of [`Control::offers`].
    pub fn taken(&mut self, plan: &Plan, message: TxId) {
        for at in plan.messages[message.index()].outputs.clone() {
            let value = self.offer(plan, at);
            self.accounts[at].taken(value);
            self.show_sent(plan, at);
        }
    }

    /// The message that left has arrived, or has not.
    pub fn settled(&mut self, plan: &Plan, message: TxId, delivered: bool) {
        for account in &mut self.accounts[plan.messages[message.index()].outputs.clone()] {
            account.settle(delivered);
        }
    }

    /// Makes the message's next frame a safe one, whatever went before.
    pub fn owe_safe(&mut self, plan: &Plan, message: TxId) {
        for at in plan.messages[message.index()].outputs.clone() {
            self.owe_afresh(plan, at);
        }
    }

    pub(super) fn owe_afresh(&mut self, plan: &Plan, output: usize) {
        self.accounts[output].forget();
        self.accounts[output].owe(&plan.outputs[output]);
    }

    /// Whether the device has every safe value of the message that can be sent to it.
    pub fn is_settled(&self, plan: &Plan, message: TxId) -> bool {
        let accounts = &self.accounts[plan.messages[message.index()].outputs.clone()];
        accounts.iter().all(|account| account.is_settled()) || !self.readiness(plan, message).complete
    }
}
