//! File descriptors in a loop: non-blocking, edge-triggered, and out of the epoll before they close.

use std::io;
use std::ops::Deref;
use std::os::fd::AsFd;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

/// A loop's epoll. Any thread may register sources with a clone of it.
#[derive(Clone, Debug)]
pub struct Registry(Arc<Epoll>);

impl Registry {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?)))
    }

    pub(super) fn epoll(&self) -> &Epoll {
        &self.0
    }

    /// Makes `io` a source whose events carry `tag`. Input that waits already makes an event.
    pub fn add<T: AsFd>(&self, io: T, tag: u32) -> io::Result<Source<T>> {
        let mut source = Source::new(io)?;
        source.register(self, tag)?;
        Ok(source)
    }
}

/// Where a read under a budget stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "after `More`, no event comes unless `EventLoop::again` is called"]
pub enum Flow {
    /// Nothing is left. New input will make an event.
    Drained,
    /// The budget ran out first. Call [`EventLoop::again`](super::EventLoop::again).
    More,
    /// The input has ended.
    Ended,
}

/// A file descriptor that a loop watches.
///
/// Dropping it takes it out of the epoll and then closes it. Closing alone would not do: epoll goes on reporting a
/// file for as long as any duplicate of its descriptor is open.
#[derive(Debug)]
pub struct Source<T: AsFd> {
    io: T,
    place: Option<(Registry, u32)>,
    wants_write: bool,
}

impl<T: AsFd> Source<T> {
    /// Makes `io` non-blocking. No loop watches it until it is [registered](Self::register).
    pub fn new(io: T) -> io::Result<Self> {
        let flags = OFlag::from_bits_retain(fcntl(&io, FcntlArg::F_GETFL)?);
        if !flags.contains(OFlag::O_NONBLOCK) {
            fcntl(&io, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        }
        Ok(Self { io, place: None, wants_write: false })
    }

    /// Has a loop watch it under `tag`, in place of any earlier loop and tag.
    pub fn register(&mut self, registry: &Registry, tag: u32) -> Result<(), Errno> {
        self.deregister();
        registry.epoll().add(&self.io, interest(tag, self.wants_write))?;
        self.place = Some((registry.clone(), tag));
        Ok(())
    }

    /// Ends its events, but for one that the present turn may hold already.
    pub fn deregister(&mut self) {
        if let Some((registry, _)) = self.place.take() {
            // This fails only for a descriptor that is not in the epoll.
            let _ = registry.epoll().delete(&self.io);
        }
    }

    /// Says whether a write waits. Only a change costs a system call.
    ///
    /// While this is on, every wake-up of the file reports it as writable, and some files wake on each write.
    pub fn want_write(&mut self, wanted: bool) -> Result<(), Errno> {
        if wanted != self.wants_write
            && let Some((registry, tag)) = &self.place
        {
            registry.epoll().modify(&self.io, &mut interest(*tag, wanted))?;
        }
        self.wants_write = wanted;
        Ok(())
    }

    /// Reads into `buffer` and hands each piece to `consume`, until the file would block or `budget` reads are done.
    pub fn read_some(&self, buffer: &mut [u8], budget: usize, mut consume: impl FnMut(&[u8])) -> Result<Flow, Errno> {
        for _ in 0..budget {
            match nix::unistd::read(&self.io, buffer) {
                Ok(0) => return Ok(Flow::Ended),
                Ok(count) => consume(&buffer[..count]),
                Err(Errno::EAGAIN) => return Ok(Flow::Drained),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(Flow::More)
    }

    /// Writes as much of `bytes` as the file takes, and says how much. If that is not all, an event says when to go on.
    ///
    /// A closed peer raises SIGPIPE, which Rust programs ignore unless they ask for it.
    pub fn write_some(&mut self, bytes: &[u8]) -> Result<usize, Errno> {
        let mut written = 0;
        while written < bytes.len() {
            match nix::unistd::write(&self.io, &bytes[written..]) {
                Ok(0) | Err(Errno::EAGAIN) => break,
                Ok(count) => written += count,
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno),
            }
        }
        self.want_write(written < bytes.len())?;
        Ok(written)
    }
}

fn interest(tag: u32, write: bool) -> EpollEvent {
    let mut flags = EpollFlags::EPOLLIN | EpollFlags::EPOLLET;
    flags.set(EpollFlags::EPOLLOUT, write);
    EpollEvent::new(flags, tag.into())
}

impl<T: AsFd> Deref for Source<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.io
    }
}

impl<T: AsFd> Drop for Source<T> {
    fn drop(&mut self) {
        self.deregister();
    }
}
