//! Frames as the kernel lays them out: `struct can_frame`, and `struct canfd_frame`, which begins the same way.

use libc::{CAN_EFF_FLAG, CAN_EFF_MASK, CAN_ERR_FLAG, CAN_MTU, CAN_RTR_FLAG, CANFD_MTU};

use crate::protocol::wire::{CanId, Frame, FrameKind};

const HEADER: usize = 8;
const FD: u8 = libc::CANFD_FDF as u8;
const BIT_RATE_SWITCH: u8 = libc::CANFD_BRS as u8;

/// What the kernel handed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Raw<'a> {
    Frame(Frame<'a>),
    /// An error frame that says that the controller has left the bus.
    BusOff,
    /// An error frame that says that it is back.
    Restarted,
    /// Any other error frame, or something that is no frame.
    Error,
}

pub(super) fn decode(bytes: &[u8]) -> Raw<'_> {
    let Some((&[a, b, c, d, length, flags, _, _], payload)) = bytes.split_first_chunk::<HEADER>() else {
        return Raw::Error;
    };
    let word = u32::from_ne_bytes([a, b, c, d]);
    if word & CAN_ERR_FLAG != 0 {
        return classify_error(word, payload);
    }
    let kind = match bytes.len() {
        CANFD_MTU => FrameKind::Fd { bit_rate_switch: flags & BIT_RATE_SWITCH != 0 },
        _ if word & CAN_RTR_FLAG != 0 => FrameKind::Remote,
        _ => FrameKind::Classic,
    };
    match (CanId::new(word & CAN_EFF_MASK, word & CAN_EFF_FLAG != 0), payload.get(..length.into())) {
        (Some(id), Some(data)) => Raw::Frame(Frame { id, kind, data }),
        _ => Raw::Error,
    }
}

fn classify_error(classes: u32, details: &[u8]) -> Raw<'static> {
    let is_active = details.get(1).is_some_and(|state| state & libc::CAN_ERR_CRTL_ACTIVE as u8 != 0);
    if classes & libc::CAN_ERR_BUSOFF != 0 {
        Raw::BusOff
    } else if classes & libc::CAN_ERR_RESTARTED != 0 || (classes & libc::CAN_ERR_CRTL != 0 && is_active) {
        Raw::Restarted
    } else {
        Raw::Error
    }
}

/// The kernel pads an FD payload to a length that exists, from the zeros behind it.
pub(super) fn encode(frame: Frame<'_>) -> heapless::Vec<u8, CANFD_MTU> {
    let (size, remote, flags) = match frame.kind {
        FrameKind::Classic => (CAN_MTU, 0, 0),
        FrameKind::Remote => (CAN_MTU, CAN_RTR_FLAG, 0),
        FrameKind::Fd { bit_rate_switch } => (CANFD_MTU, 0, FD | if bit_rate_switch { BIT_RATE_SWITCH } else { 0 }),
    };
    let word = frame.id.value() | remote | if frame.id.is_extended() { CAN_EFF_FLAG } else { 0 };
    let length = frame.data.len().min(size - HEADER);
    let mut bytes = [0; CANFD_MTU];
    bytes[..4].copy_from_slice(&word.to_ne_bytes());
    bytes[4..6].copy_from_slice(&[length as u8, flags]);
    bytes[HEADER..][..length].copy_from_slice(&frame.data[..length]);
    let mut bytes = heapless::Vec::from_array(bytes);
    bytes.truncate(size);
    bytes
}
