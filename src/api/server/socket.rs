//! What the kernel knows of a connection, and how many it lets the daemon have.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{MsgFlags, getsockopt, recv, sockopt};

use crate::engine::MAX_CLIENTS;
use crate::text::printable;

/// Open files that clients can never take: for buses, the stored state, and the files of a reload.
const RESERVED_FILES: usize = 128;
/// Ids at the top of the engine's range that no connection gets: for closing ones, and for other ways to command.
const RESERVED_CLIENTS: usize = 64;

/// Raises the limit of open files as far as is allowed and useful, and says how many connections fit.
pub fn connection_limit() -> io::Result<usize> {
    let most = MAX_CLIENTS - RESERVED_CLIENTS;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let files = hard.min((most + RESERVED_FILES) as libc::rlim_t).max(soft);
    setrlimit(Resource::RLIMIT_NOFILE, files, hard)?;
    let files = usize::try_from(files).unwrap_or(usize::MAX);
    Ok((files - RESERVED_FILES.min(files / 2)).min(most))
}

/// How many bytes wait in the kernel to be read.
pub fn unread(stream: &UnixStream) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int. It fails only on a listening socket.
    unsafe { libc::ioctl(stream.as_raw_fd(), libc::FIONREAD, &raw mut count) };
    usize::try_from(count).unwrap_or(0)
}

/// Copies bytes that wait in the kernel, from `skip` bytes in, and leaves them there.
pub fn peek(stream: &UnixStream, skip: usize, buffer: &mut [u8]) -> Result<usize, Errno> {
    let skip = libc::c_int::try_from(skip).map_err(|_| Errno::EOVERFLOW)?;
    let (fd, size) = (stream.as_raw_fd(), size_of_val(&skip) as libc::socklen_t);
    // SAFETY: The option reads one int, and that is what the pointer and the size describe.
    Errno::result(unsafe {
        libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_PEEK_OFF, (&raw const skip).cast(), size)
    })?;
    recv(fd, buffer, MsgFlags::MSG_PEEK)
}

/// The program that made the connection, as far as the daemon may know: "python3 (pid 812)".
pub fn program(stream: &UnixStream) -> Option<String> {
    // A process in another namespace has the pid 0.
    let pid = getsockopt(stream, sockopt::PeerCredentials).ok().map(|peer| peer.pid()).filter(|pid| *pid > 0)?;
    Some(match fs::read(format!("/proc/{pid}/comm")) {
        Ok(name) => format!("{} (pid {pid})", printable(String::from_utf8_lossy(&name).trim_end())),
        Err(_) => format!("pid {pid}"),
    })
}
