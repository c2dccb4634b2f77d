//! Why a bus is down, or cannot be opened.

use std::{fmt, io};

use nix::errno::Errno;

/// Why an open bus went down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// The tty was unplugged, or the other end of a pty or a connection closed.
    HungUp,
    /// The CAN controller left the bus after too many errors. The port stays open, and waits for its restart.
    BusOff,
    /// The network interface was set down.
    LinkDown,
    /// The interface or device no longer exists.
    Removed,
    /// The interface refuses FD frames.
    NoFd,
    /// A system call failed with this `errno`.
    Os(i32),
}

impl From<Errno> for Reason {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::EIO | Errno::EPIPE | Errno::ECONNRESET => Self::HungUp,
            Errno::ENETDOWN => Self::LinkDown,
            Errno::ENODEV | Errno::ENXIO => Self::Removed,
            _ => Self::Os(errno as i32),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::HungUp => "it was unplugged, or its other end closed",
            Self::BusOff => "bus-off; check wiring, termination and bit rate, and give the interface a `restart-ms`",
            Self::LinkDown => "the interface was set down",
            Self::Removed => "the device was removed",
            Self::NoFd => "the interface cannot send CAN FD; set it up with `fd on` and a `dbitrate`",
            Self::Os(errno) => Errno::from_raw(*errno).desc(),
        })
    }
}

/// `error`, followed by what to do about it.
pub(super) fn advise(error: impl Into<io::Error>, advice: impl fmt::Display) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("{error}; {advice}"))
}
