//! Opening a raw CAN socket, and asking the kernel about it and its interface.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, setsockopt, socket, sockopt};
use socketcan::{CanAddr, CanFilter, CanSocket, SocketOptions};

use crate::bus::Filter;
use crate::bus::reason::advise;

/// The kernel doubles this, which holds about 2,700 frames: over 100 ms of a full 1 Mbit/s bus.
const RECEIVE_BUFFER: usize = 1 << 20;

/// `struct ifreq`: a name, then a union in which the flags are a `short`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Interface {
    name: [u8; libc::IFNAMSIZ],
    flags: u16,
    rest: [u16; 11],
}

nix::ioctl_readwrite_bad!(get_flags, libc::SIOCGIFFLAGS, Interface);

impl Interface {
    pub fn named(name: &str) -> Self {
        let mut interface = Self::default();
        interface.name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from);
        interface
    }

    /// Whether it has a carrier, which a controller that is bus-off has not.
    pub fn is_running(self, socket: &CanSocket) -> Result<bool, Errno> {
        self.has_flag(socket, libc::IFF_RUNNING)
    }

    fn has_flag(mut self, socket: &CanSocket, flag: libc::c_int) -> Result<bool, Errno> {
        // SAFETY: The descriptor is open, and `Interface` is as large as the kernel's struct.
        unsafe { get_flags(socket.as_raw_fd(), &raw mut self) }?;
        Ok(libc::c_int::from(self.flags) & flag != 0)
    }
}

/// A socket on a running interface. It gets error frames, receive times, and its own frames once they are sent.
pub(super) fn open(name: &str, fd: bool, filters: Option<&[Filter]>) -> io::Result<CanSocket> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket(AddressFamily::Can, SockType::Raw, flags, SockProtocol::CanRaw)
        .map_err(|errno| advise(errno, "SocketCAN needs the kernel's `can_raw` module"))?;
    let socket = CanSocket::from(socket);
    let address = CanAddr::from_iface(name).map_err(|error| advise(error, "`ip link` lists the interfaces"))?;
    let interface = Interface::named(name);
    if !interface.has_flag(&socket, libc::IFF_UP)? {
        return Err(advise(io::ErrorKind::NetworkDown, format_args!("bring it up with `ip link set {name} up`")));
    }
    if !interface.is_running(&socket)? {
        return Err(io::Error::other(crate::bus::Reason::BusOff.to_string()));
    }

    // All is set before the socket is bound, so that it holds for the first frame too.
    if fd {
        socket.set_socket_option_int(libc::SOL_CAN_RAW, libc::CAN_RAW_FD_FRAMES, 1)?;
    }
    set_filters(&socket, filters)?;
    socket.set_error_filter_accept_all()?;
    socket.set_recv_own_msgs(true)?;
    setsockopt(&socket, sockopt::ReceiveTimestampns, &true)?;
    // Without CAP_NET_ADMIN, `net.core.rmem_max` is the most that can be had.
    setsockopt(&socket, sockopt::RcvBufForce, &RECEIVE_BUFFER)
        .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &RECEIVE_BUFFER))?;
    bind(&socket, &address).map_err(|errno| advise(errno, "it must be a CAN interface"))?;
    Ok(socket)
}

/// A second handle on a CAN socket, with which another thread changes its filters while it stays in use.
#[derive(Debug)]
pub struct Refilter(CanSocket);

impl Refilter {
    pub(super) fn new(socket: &CanSocket) -> io::Result<Self> {
        Ok(Self(socket.as_fd().try_clone_to_owned()?.into()))
    }

    /// Replaces the filters, as given in [`Settings`](crate::bus::Settings). A frame that both sets pass is not lost.
    pub fn set(&self, filters: Option<&[Filter]>) -> io::Result<()> {
        set_filters(&self.0, filters)
    }
}

fn set_filters(socket: &CanSocket, filters: Option<&[Filter]>) -> io::Result<()> {
    match filters.filter(|filters| filters.len() <= libc::CAN_RAW_FILTER_MAX as usize) {
        Some(filters) => socket.set_filters(&filters.iter().map(kernel_filter).collect::<Vec<_>>()),
        None => socket.set_filter_accept_all(),
    }
}

fn kernel_filter(filter: &Filter) -> CanFilter {
    let (flag, bits) = if filter.extended { (libc::CAN_EFF_FLAG, libc::CAN_EFF_MASK) } else { (0, libc::CAN_SFF_MASK) };
    CanFilter::new(filter.id & bits | flag, filter.mask & bits | libc::CAN_EFF_FLAG)
}

fn bind(socket: &CanSocket, address: &CanAddr) -> Result<(), Errno> {
    // SAFETY: The descriptor is open, and the address is as long as it says.
    Errno::result(unsafe { libc::bind(socket.as_raw_fd(), address.as_sockaddr_ptr(), CanAddr::len() as _) }).map(drop)
}

/// How many frames have found the receive buffer full. It wraps.
///
/// `SO_RXQ_OVFL` would tell this only with the next frame that gets in, which may never come.
pub(super) fn drop_count(socket: &CanSocket) -> Option<u32> {
    let mut counters = [[0; 4]; libc::SK_MEMINFO_DROPS as usize + 1];
    socket.get_socket_option_bytes(libc::SOL_SOCKET, libc::SO_MEMINFO, counters.as_flattened_mut()).ok()?;
    counters.last().copied().map(u32::from_ne_bytes)
}
