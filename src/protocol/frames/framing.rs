//! The shape of a binary frame: `start`, a header, the payload, a checksum, `end`.

use std::time::Duration;

use super::{Found, Stuffing};
use crate::protocol::checksum::Checksum;
use crate::protocol::field::{Field, Order, Type};

/// How one family of frames is told from a stream. Positions count from a frame's first byte.
#[derive(Clone, Debug, PartialEq)]
pub struct Framing {
    /// The bytes that begin a frame.
    pub start: Vec<u8>,
    /// How long a frame is.
    pub length: Length,
    /// What tells one message from another.
    pub id: Option<Field>,
    /// Where the payload begins. It runs up to the checksum.
    pub payload: usize,
    /// The checksum, which comes just before `end`.
    pub checksum: Option<Check>,
    /// The bytes that end a frame.
    pub end: Vec<u8>,
    /// The silence that ends a frame.
    pub gap: Option<Duration>,
    /// The stuffing around all of that.
    pub stuffing: Option<Stuffing>,
}

/// The size of a whole frame, before any stuffing.
#[derive(Clone, Debug, PartialEq)]
pub enum Length {
    /// Always this.
    Fixed(usize),
    /// The value of a field, and a constant.
    Counted {
        /// The field.
        field: Field,
        /// The constant.
        add: i32,
        /// A frame that claims to be longer is damaged.
        longest: usize,
    },
    /// Up to the stuffing's delimiter, else `end`, else `gap`, and no longer than this.
    Open(usize),
}

/// A frame's checksum.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    /// Its kind.
    pub checksum: Checksum,
    /// The first byte that it covers. The last is the one before it.
    pub from: usize,
    /// Its byte order.
    pub order: Order,
}

impl Check {
    /// Its place in the bytes that follow the payload.
    fn field(&self) -> Option<Field> {
        Field::new(0, Type::unsigned(self.checksum.bytes(), self.order)).ok()
    }

    fn of(&self, body: &[u8]) -> Option<u64> {
        Some(self.checksum.compute(body.get(self.from..)?))
    }
}

impl Framing {
    /// The bytes after the payload.
    pub fn trailer(&self) -> usize {
        self.checksum.as_ref().map_or(0, |check| check.checksum.bytes()) + self.end.len()
    }

    /// The bytes up to the end of `start`, the length and the id.
    pub fn header(&self) -> usize {
        let length = if let Length::Counted { field, .. } = &self.length { field.end() } else { 0 };
        self.start.len().max(length).max(self.id.as_ref().map_or(0, Field::end))
    }

    /// The size of a frame with the least that it must have.
    pub fn shortest(&self) -> usize {
        (self.header().max(self.payload) + self.trailer()).max(1)
    }

    /// The size of the longest frame, before any stuffing.
    pub fn longest(&self) -> usize {
        let (Length::Fixed(size) | Length::Counted { longest: size, .. } | Length::Open(size)) = self.length;
        size
    }

    /// The size of the frame that carries so many bytes, before any stuffing.
    pub fn size_for(&self, payload: usize) -> usize {
        let least = if let Length::Fixed(size) = self.length { size } else { self.shortest() };
        (self.payload + payload + self.trailer()).max(least)
    }

    /// The most that a frame of `size` bytes takes on the wire.
    pub fn on_wire(&self, size: usize) -> usize {
        self.stuffing.map_or(size, |stuffing| stuffing.longest(size))
    }

    /// Looks for a frame at the start of `bytes`. `has_ended` says that a gap follows them. `room` is for unstuffing.
    pub(super) fn find(&self, bytes: &[u8], has_ended: bool, room: &mut [u8]) -> Found {
        let most = self.on_wire(self.longest());
        let ending = |mark: &[u8], from: usize| {
            let searched = bytes.get(from..bytes.len().min(most)).unwrap_or_default();
            match memchr::memmem::find(searched, mark) {
                Some(at) => Ok(from + at + mark.len()),
                None if bytes.len() < most => Err(Found::Partial),
                None => Err(Found::Damaged(most)),
            }
        };
        let size = match (self.stuffing, &self.length) {
            (Some(stuffing), _) if bytes.first() == Some(&stuffing.delimiter()) => Err(Found::Nothing),
            (Some(stuffing), _) => ending(&[stuffing.delimiter()], 0),
            _ if bytes.iter().zip(&self.start).any(|(byte, wanted)| byte != wanted) => Err(Found::Nothing),
            (_, Length::Open(_)) if !self.end.is_empty() => ending(&self.end, self.shortest() - self.end.len()),
            (_, Length::Open(_)) if bytes.len() > most => Err(Found::Damaged(most)),
            (_, Length::Open(_)) if !has_ended => Err(Found::Partial),
            _ => self.stated_size(bytes),
        };
        match size.and_then(|size| bytes.get(..size).ok_or(Found::Partial)) {
            Ok(wire) if self.stuffing.is_none() && !wire.ends_with(&self.end) => Found::Nothing,
            Ok(wire) if self.unstuff(wire, room).is_some_and(|frame| self.is_intact(frame)) => Found::Frame(wire.len()),
            Ok(wire) => Found::Damaged(wire.len()),
            Err(found) => found,
        }
    }

    /// The size that the frame at the start of `bytes` says it has.
    fn stated_size(&self, bytes: &[u8]) -> Result<usize, Found> {
        let size = match &self.length {
            Length::Fixed(size) => Some(*size),
            Length::Counted { field, .. } if bytes.len() < field.end() => return Err(Found::Partial),
            Length::Counted { field, add, .. } => usize::try_from(field.raw_int(bytes) + i128::from(*add)).ok(),
            Length::Open(_) => Some(bytes.len()),
        };
        size.filter(|size| (self.shortest()..=self.longest()).contains(size)).ok_or(Found::Nothing)
    }

    fn unstuff<'a>(&self, wire: &'a [u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
        self.stuffing.map_or(Some(wire), |stuffing| stuffing.decode(wire.split_last()?.1, room))
    }

    fn is_intact(&self, frame: &[u8]) -> bool {
        let is_whole = self.stated_size(frame) == Ok(frame.len());
        if !(is_whole && frame.starts_with(&self.start) && frame.ends_with(&self.end)) {
            return false;
        }
        let (body, trailer) = frame.split_at(frame.len() - self.trailer());
        self.checksum.iter().all(|check| check.field().is_some_and(|field| Some(field.raw(trailer)) == check.of(body)))
    }

    /// The id and the payload of what [`Framing::find`] found. Where the framing has no id, it is 0.
    pub(super) fn open<'a>(&self, wire: &'a [u8], room: &'a mut [u8]) -> Option<(u64, &'a [u8])> {
        let frame = self.unstuff(wire, room)?;
        let payload = frame.get(self.payload..frame.len().checked_sub(self.trailer())?)?;
        Some((self.id.as_ref().map_or(0, |id| id.raw(frame)), payload))
    }

    /// The bytes to send for a message, if `room` holds the frame both before and after stuffing.
    pub fn wrap<'a>(&self, id: u64, payload: &[u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
        let size = self.size_for(payload.len());
        let (frame, room) = room.split_at_mut_checked(size)?;
        frame.fill(0);
        let (body, trailer) = frame.split_at_mut_checked(size.checked_sub(self.trailer())?)?;
        body.get_mut(self.payload..self.payload + payload.len())?.copy_from_slice(payload);
        body.get_mut(..self.start.len())?.copy_from_slice(&self.start);
        if let Length::Counted { field, add, .. } = &self.length {
            field.set_raw((size as i64 - i64::from(*add)) as u64, body);
        }
        if let Some(field) = &self.id {
            field.set_raw(id, body);
        }
        if let Some(check) = &self.checksum {
            check.field()?.set_raw(check.of(body)?, trailer);
        }
        frame[size - self.end.len()..].copy_from_slice(&self.end);
        self.stuffing.map_or(Some(frame), |stuffing| stuffing.encode(frame, room))
    }
}
