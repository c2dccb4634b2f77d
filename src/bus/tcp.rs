//! What both ends of TCP share: connections that notice a dead peer, and deliver nothing late.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt};

use super::reason::advise;

/// Short enough that a server which comes back is reached within a second.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(750);
/// A peer that acknowledges nothing for this long is dead, and the kernel gives up what it holds for it.
const DEAD_AFTER_MS: u32 = 2000;
const KEEPALIVE_SECONDS: u32 = 1;

/// Connects to the first of the name's addresses that answers.
pub(super) fn connect(address: &str) -> io::Result<TcpStream> {
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        result = result.or_else(|_| connect_to(address));
    }
    result.map_err(|error| advise(error, "check the address, and that the server runs"))
}

fn connect_to(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
    // With no server on a local port, an attempt that is given that very port connects to itself.
    if stream.local_addr()? == address {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    tune(&stream)?;
    Ok(stream)
}

pub(super) fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &KEEPALIVE_SECONDS)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &KEEPALIVE_SECONDS)?;
    Ok(setsockopt(stream, sockopt::TcpUserTimeout, &DEAD_AFTER_MS)?)
}
