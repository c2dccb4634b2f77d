//! What both ends of TCP share: connections that notice a dead peer, and deliver nothing late.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt};

use super::reason::advise;

/// Short enough that a server which comes back is reached within a second.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(750);
/// A server that acknowledges nothing for so many seconds is dead, and the kernel gives up what it holds for it.
const SERVER_PATIENCE: u32 = 3;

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
    tune(&stream, SERVER_PATIENCE)?;
    Ok(stream)
}

/// Sends small packets at once, and ends the connection when its peer has been dead for `patience` seconds.
pub(super) fn tune(stream: &TcpStream, patience: u32) -> io::Result<()> {
    let between_probes = patience.div_ceil(3);
    stream.set_nodelay(true)?;
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &between_probes)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &between_probes)?;
    Ok(setsockopt(stream, sockopt::TcpUserTimeout, &(patience * 1000))?)
}
