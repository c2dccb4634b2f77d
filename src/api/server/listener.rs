//! The socket's file, and the connections that wait to be accepted.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, Backlog, SockFlag, SockType, UnixAddr, bind, connect, listen, socket};
use nix::sys::stat::{Mode, fchmod};

use crate::event_loop::{Registry, Source};

const MODE: u32 = 0o660;
/// The most connections that wait to be accepted. The kernel takes one more.
const BACKLOG: i32 = libc::SOMAXCONN;
/// How long accepting rests after it failed, as for want of files. No event says when it would work again.
const REST: Duration = Duration::from_millis(50);

pub struct Listener {
    socket: Source<UnixListener>,
    path: PathBuf,
    /// When to accept next, if a connection may be waiting.
    due: Option<Duration>,
    /// At most so many of the connections that wait were there at the last stall.
    old: i32,
}

impl Listener {
    pub fn bind(path: &Path, registry: &Registry, tag: u32) -> io::Result<Self> {
        let socket = listen_at(path)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot listen at {}: {error}", path.display())))?;
        Ok(Self { socket: registry.add(socket, tag)?, path: path.into(), due: None, old: 0 })
    }

    /// A connection has arrived.
    pub fn notice(&mut self) {
        self.due.get_or_insert(Duration::ZERO);
    }

    /// The connections that wait now hold input from before a stall.
    pub fn mark_stall(&mut self) {
        self.old = BACKLOG + 1;
        self.notice();
    }

    /// The next connection, and whether it was waiting at a stall.
    pub fn accept(&mut self, now: Duration) -> Option<(UnixStream, bool)> {
        self.due.filter(|due| *due <= now)?;
        match self.socket.accept() {
            Ok((stream, _)) => {
                let is_old = self.old > 0;
                self.old -= i32::from(is_old);
                return Some((stream, is_old));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => (self.due, self.old) = (None, 0),
            Err(_) => self.due = Some(now + REST),
        }
        None
    }

    /// How long until [`accept`](Self::accept) is to be called again, if no event will say.
    pub fn wait(&self, now: Duration) -> Option<Duration> {
        self.due.map(|due| due.saturating_sub(now))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A file that is left behind is replaced at the next start.
        let _ = fs::remove_file(&self.path);
    }
}

fn listen_at(path: &Path) -> io::Result<UnixListener> {
    let address = UnixAddr::new(path).map_err(|_| io::Error::other("a socket's path has at most 107 bytes"))?;
    if let Ok(file) = fs::symlink_metadata(path) {
        if !file.file_type().is_socket() {
            return Err(io::Error::new(ErrorKind::AlreadyExists, "a file that is not a socket is there"));
        }
        match connect(new_socket()?.as_raw_fd(), &address) {
            Err(Errno::ECONNREFUSED) => fs::remove_file(path)?,
            Ok(()) | Err(Errno::EAGAIN) => {
                return Err(io::Error::new(ErrorKind::AddrInUse, "another program listens there"));
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    let socket = new_socket()?;
    // The file gets this mode less the umask, so it is never more open. Nobody can connect before `listen`.
    fchmod(&socket, Mode::from_bits_truncate(MODE))?;
    bind(socket.as_raw_fd(), &address)?;
    fs::set_permissions(path, Permissions::from_mode(MODE))?;
    listen(&socket, Backlog::MAXCONN)?;
    Ok(socket.into())
}

fn new_socket() -> Result<OwnedFd, Errno> {
    socket(AddressFamily::Unix, SockType::Stream, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)
}
