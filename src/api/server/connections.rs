//! The table of connections, with its limits on their number and on their memory.

use std::collections::VecDeque;
use std::os::unix::net::UnixStream;

use super::connection::Connection;
use crate::event_loop::Registry;
use crate::ids::ClientId;

/// The most bytes that the buffers of all connections hold together.
const BUFFERED: usize = 64 << 20;
/// So many of the last places go to whoever came last. A program that leaks connections cannot lock out an `estop`.
const GUESTS: usize = 8;

pub struct Connections {
    /// By [`ClientId`], each with its footprint as last counted.
    slots: Vec<(Option<Box<Connection>>, usize)>,
    free: Vec<ClientId>,
    /// The connections in the last places, oldest first.
    guests: VecDeque<ClientId>,
    limit: usize,
    buffered: usize,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { slots: Vec::new(), free: Vec::new(), guests: VecDeque::new(), limit, buffered: 0 }
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The connection that must go if another is to come.
    pub fn pick_displaced(&mut self) -> Option<ClientId> {
        if self.len() < self.limit { None } else { self.guests.pop_front() }
    }

    /// Takes a new connection in. If the kernel has no room to watch it, it is closed.
    pub fn add(&mut self, stream: UnixStream, registry: &Registry) -> Option<&mut Connection> {
        let id = self.free.last().copied().unwrap_or(ClientId::at(self.slots.len()));
        let connection = Box::new(Connection::new(registry.add(stream, id.0).ok()?));
        if self.free.pop().is_none() {
            self.slots.push((None, 0));
        }
        if self.len() + GUESTS > self.limit {
            self.guests.push_back(id);
        }
        Some(self.slots[id.index()].0.insert(connection))
    }

    pub fn get(&self, id: ClientId) -> Option<&Connection> {
        self.slots.get(id.index())?.0.as_deref()
    }

    /// For changes that leave its buffers alone.
    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Connection> {
        self.slots.get_mut(id.index())?.0.as_deref_mut()
    }

    /// All that are not [taken](Self::take).
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Connection> {
        self.slots.iter_mut().filter_map(|(slot, _)| slot.as_deref_mut())
    }

    /// Lends a connection out. It keeps its place until it is [put back](Self::put_back) or [closed](Self::close).
    pub fn take(&mut self, id: ClientId) -> Option<Box<Connection>> {
        self.slots.get_mut(id.index())?.0.take()
    }

    pub fn put_back(&mut self, id: ClientId, connection: Box<Connection>) {
        self.recount(id, connection.footprint());
        self.slots[id.index()].0 = Some(connection);
    }

    /// Frees the place of a connection that was taken.
    pub fn close(&mut self, id: ClientId) {
        self.recount(id, 0);
        self.guests.retain(|guest| *guest != id);
        self.free.push(id);
    }

    /// The connection that holds the most memory, if all together hold too much.
    pub fn hoarder(&self) -> Option<ClientId> {
        if self.buffered <= BUFFERED {
            return None;
        }
        (0..self.slots.len()).max_by_key(|&at| self.slots[at].1).map(ClientId::at)
    }

    fn recount(&mut self, id: ClientId, footprint: usize) {
        self.buffered = self.buffered - std::mem::replace(&mut self.slots[id.index()].1, footprint) + footprint;
    }
}
