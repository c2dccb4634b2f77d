//! Many frames from one system call, each with its receive time.
//!
//! This calls libc's `recvmmsg`. The one in nix does not reset the control buffers' lengths between calls.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{mem, ptr};

use nix::errno::Errno;

/// The frames of one call, which is a turn's share.
pub(super) const SIZE: usize = 32;

/// A control message that holds a `timespec` of 32 or 64 bits, which is the only one that the socket asks for.
#[repr(C)]
struct Control {
    header: libc::cmsghdr,
    time: [u8; 16],
}

struct Buffers {
    headers: [libc::mmsghdr; SIZE],
    vectors: [libc::iovec; SIZE],
    controls: [Control; SIZE],
    frames: [[u8; libc::CANFD_MTU]; SIZE],
}

pub(super) struct Batch(Box<Buffers>);

// SAFETY: Its pointers lead into its own buffers, and are set afresh before each use.
unsafe impl Send for Batch {}

pub(super) struct Datagram<'a> {
    pub bytes: &'a [u8],
    /// Whether this very socket sent it.
    pub is_own: bool,
    /// When it reached the machine, by the wall clock.
    pub stamp: Option<Duration>,
}

impl Batch {
    pub fn new() -> Self {
        // SAFETY: The buffers hold only integers and raw pointers, for which zero is a value.
        Self(Box::new(unsafe { mem::zeroed() }))
    }

    /// Reads what waits. Fewer than [`SIZE`] frames means that the socket is empty.
    pub fn read(&mut self, socket: BorrowedFd<'_>) -> Result<impl ExactSizeIterator<Item = Datagram<'_>>, Errno> {
        let Buffers { headers, vectors, controls, frames } = &mut *self.0;
        for (((header, vector), control), frame) in
            headers.iter_mut().zip(vectors).zip(&mut *controls).zip(&mut *frames)
        {
            *vector = libc::iovec { iov_base: frame.as_mut_ptr().cast(), iov_len: frame.len() };
            header.msg_hdr.msg_iov = vector;
            header.msg_hdr.msg_iovlen = 1;
            header.msg_hdr.msg_control = ptr::from_mut(control).cast();
            header.msg_hdr.msg_controllen = size_of::<Control>() as _;
        }
        // SAFETY: Each of the `SIZE` headers points to buffers of the lengths that it states, which outlive the call.
        let count = unsafe { libc::recvmmsg(socket.as_raw_fd(), headers.as_mut_ptr(), SIZE as _, 0, ptr::null_mut()) };
        let count = match Errno::result(count) {
            Err(Errno::EAGAIN) => 0,
            result => result? as usize,
        };
        Ok(headers.iter().zip(&*controls).zip(&*frames).take(count).map(|((header, control), frame)| Datagram {
            bytes: frame.get(..header.msg_len as usize).unwrap_or_default(),
            is_own: header.msg_hdr.msg_flags & libc::MSG_CONFIRM != 0,
            stamp: control.stamp(header.msg_hdr.msg_controllen as _),
        }))
    }
}

impl Control {
    /// Its time, if the kernel filled `length` bytes of it.
    fn stamp(&self, length: usize) -> Option<Duration> {
        if self.header.cmsg_level != libc::SOL_SOCKET || self.header.cmsg_type != libc::SCM_TIMESTAMPNS {
            return None;
        }
        let time = self.time.get(..length.checked_sub(size_of::<libc::cmsghdr>())?)?;
        let (seconds, nanos) = match (time.as_chunks::<8>().0, time.as_chunks::<4>().0) {
            (&[seconds, nanos], _) => (u64::from_ne_bytes(seconds), u64::from_ne_bytes(nanos)),
            (_, &[seconds, nanos]) => (u32::from_ne_bytes(seconds).into(), u32::from_ne_bytes(nanos).into()),
            _ => return None,
        };
        Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanos))
    }
}
