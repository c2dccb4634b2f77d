//! The devices of one byte-stream bus.

use super::builder::Builder;
use super::bus::{Bus, Load};
use super::device::Device;
use crate::problem::Problem;
use crate::protocol::link::Protocol;

#[derive(Default)]
pub struct Stream;

impl Stream {
    pub fn add(&mut self, b: &mut Builder, _: &Bus, device: &Device) {
        b.report(Problem::error(device.span, format!("{:?} devices cannot be configured yet", device.protocol)));
        b.poison(&device.name);
    }

    pub fn finish(self, _: &mut Builder, _: &Bus) -> (Protocol, Load) {
        (Protocol::default(), Load::default())
    }
}
