//! The buses that are one stream of bytes: a UART, and a connection to a TCP server.

use std::io;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;

use super::line::{DISCARD_READS, Line};
use super::reason::advise;
use super::tty::Tty;
use super::{Deliver, Driver, Format, Reason, tcp};
use crate::event_loop::{Ready, Registry};
use crate::protocol::wire::{Input, Packet, Peer};
use crate::time::Time;

pub(super) fn open_uart(path: &Path, baud: u32, format: Format, rs485: bool) -> io::Result<Stream> {
    let tty = Tty::open(path, baud, format, true)?;
    match rs485.then(|| tty.enable_rs485()) {
        None | Some(Ok(())) => {}
        Some(Err(Errno::ENOTTY)) => {
            tracing::warn!("{} has no RS-485 mode, so its adapter must switch direction by itself", path.display());
        }
        Some(Err(errno)) => return Err(advise(errno, "the driver refuses `rs485 = true`")),
    }
    Ok(Stream::Uart { tty, byte_time: format.character_time(baud) })
}

pub(super) fn open_tcp(address: &str) -> io::Result<Stream> {
    Ok(Stream::Tcp(Line::new(tcp::connect(address)?.into(), Duration::ZERO)?))
}

pub(super) enum Stream {
    Uart { tty: Tty, byte_time: Duration },
    Tcp(Line),
}

impl Stream {
    fn line(&mut self) -> &mut Line {
        let (Self::Uart { tty: Tty { line }, .. } | Self::Tcp(line)) = self;
        line
    }
}

impl Driver for Stream {
    fn register(&mut self, registry: &Registry, tag: u32) -> Result<(), Reason> {
        Ok(self.line().source.register(registry, tag)?)
    }

    fn deregister(&mut self) {
        self.line().source.deregister();
    }

    fn receive(&mut self, _: Time, ready: Ready, deliver: Deliver<'_>) -> Result<bool, Reason> {
        let consume = |bytes: &[u8]| deliver(Input::Bytes(Peer::default(), bytes));
        match self {
            Self::Uart { tty, .. } => tty.serve(ready, consume),
            Self::Tcp(line) => {
                if ready.writable {
                    line.resume()?;
                }
                line.read(2, consume)
            }
        }
    }

    fn discard_input(&mut self, _: Time, _: Deliver<'_>) -> Result<(), Reason> {
        self.line().read(DISCARD_READS, |_| {}).map(drop)
    }

    fn send(&mut self, now: Time, packet: Packet<'_>) -> Result<bool, Reason> {
        let bytes = match packet {
            Packet::Bytes(_, bytes) => bytes,
            Packet::HangUp(_) => return Err(Errno::EPROTO.into()),
            Packet::Frame(_) => return Err(Errno::EPROTOTYPE.into()),
        };
        let wire_time = match self {
            Self::Uart { byte_time, .. } => byte_time.saturating_mul(bytes.len() as u32),
            Self::Tcp(_) => Duration::ZERO,
        };
        Ok(self.line().offer(now, bytes, wire_time)?)
    }

    fn flush(&mut self, _: Time, _: Deliver<'_>) -> Result<Time, Reason> {
        Ok(self.line().flush()?)
    }

    fn is_drained(&self, now: Time) -> bool {
        let (Self::Uart { tty: Tty { line }, .. } | Self::Tcp(line)) = self;
        line.is_drained(now)
    }
}
