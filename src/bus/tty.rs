//! Serial devices: opening one raw and for ourselves alone, and reading it.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::path::Path;

use nix::errno::Errno;
use nix::sys::termios::{FlushArg, tcflush};
use serialport::{DataBits, StopBits};

use super::line::{Line, READ_SIZE};
use super::reason::advise;
use super::{Format, Parity, Reason};
use crate::event_loop::Ready;

const IN_USE: &str = "it is in use by another program or bus";

/// `struct serial_rs485`, whose flags come first.
type Rs485 = [u32; 8];
const RS485_ENABLED: u32 = 1;
const RS485_RTS_ON_SEND: u32 = 1 << 1;
const RS485_RTS_AFTER_SEND: u32 = 1 << 2;
/// Room for `struct serial_struct`, whose flags are its fifth `int`.
type SerialInfo = [u32; 32];
const LOW_LATENCY: u32 = 1 << 13;

nix::ioctl_read_bad!(get_termios, libc::TCGETS2, libc::termios2);
nix::ioctl_write_ptr_bad!(set_termios, libc::TCSETS2, libc::termios2);
nix::ioctl_read_bad!(get_rs485, libc::TIOCGRS485, Rs485);
nix::ioctl_readwrite_bad!(set_rs485, libc::TIOCSRS485, Rs485);
nix::ioctl_read_bad!(get_serial, libc::TIOCGSERIAL, SerialInfo);
nix::ioctl_write_ptr_bad!(set_serial, libc::TIOCSSERIAL, SerialInfo);

/// An open tty.
#[derive(Debug)]
pub(super) struct Tty {
    pub line: Line,
}

impl Tty {
    /// Opens it with empty buffers. Unless it is `paced`, `baud` is not taken for the line's true speed.
    pub fn open(path: &Path, baud: u32, format: Format, paced: bool) -> io::Result<Self> {
        let file = open_raw(path, baud, format)?;
        // A lock ends with its process. TIOCEXCL can outlive one on a pty, and would keep out its successor.
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(io::ErrorKind::ResourceBusy, IN_USE),
            TryLockError::Error(error) => error,
        })?;
        drop_damaged_characters(&file)?;
        // Only some drivers have this setting, and the line works without it.
        let _ = ask_for_low_latency(&file);
        tcflush(&file, FlushArg::TCIOFLUSH)?;
        let byte_time = if paced { format.character_time(baud) } else { Default::default() };
        Ok(Self { line: Line::new(file.into(), byte_time)? })
    }

    /// Has the driver switch the transceiver's direction. Its polarity and delays stay as the board has set them.
    pub fn enable_rs485(&self) -> Result<(), Errno> {
        let (fd, mut settings) = (self.line.source.as_raw_fd(), Rs485::default());
        // SAFETY: The descriptor is open, and the array has the size of the kernel's struct.
        unsafe { get_rs485(fd, &raw mut settings) }?;
        settings[0] |= RS485_ENABLED | if settings[0] & RS485_RTS_AFTER_SEND == 0 { RS485_RTS_ON_SEND } else { 0 };
        // SAFETY: As above.
        unsafe { set_rs485(fd, &raw mut settings) }.map(drop)
    }

    /// Serves an event with one read. True if input may be left.
    pub fn serve(&mut self, ready: Ready, mut consume: impl FnMut(&[u8])) -> Result<bool, Reason> {
        if ready.hung_up {
            return Err(Reason::HungUp);
        }
        if ready.writable {
            self.line.resume()?;
        }
        // A short read has emptied the tty, and the next byte makes a new edge. Reading on to EAGAIN would do harm: a
        // read of an empty tty waits for the kernel thread that fills it, which has a lower priority than ours.
        let mut short = false;
        let more = self.line.read(ready.readable.into(), |bytes| {
            short = bytes.len() < READ_SIZE;
            consume(bytes);
        })?;
        Ok(ready.readable && more && !short)
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        // Closing waits up to 30 s for unsent output, which is old by now.
        if self.line.queued() > 0 {
            let _ = tcflush(&*self.line.source, FlushArg::TCOFLUSH);
        }
    }
}

fn open_raw(path: &Path, baud: u32, format: Format) -> io::Result<File> {
    let port = serialport::new(path.to_string_lossy(), baud)
        .data_bits(DataBits::try_from(format.data_bits).map_err(|()| io::ErrorKind::InvalidInput)?)
        .stop_bits(StopBits::try_from(format.stop_bits).map_err(|()| io::ErrorKind::InvalidInput)?)
        .parity(match format.parity {
            Parity::None => serialport::Parity::None,
            Parity::Even => serialport::Parity::Even,
            Parity::Odd => serialport::Parity::Odd,
        })
        .exclusive(false)
        .open_native()
        .map_err(explain)?;
    // SAFETY: The port gives up its descriptor, which is open.
    Ok(unsafe { File::from_raw_fd(port.into_raw_fd()) })
}

fn explain(error: serialport::Error) -> io::Error {
    match error.kind() {
        serialport::ErrorKind::NoDevice => io::Error::new(io::ErrorKind::ResourceBusy, IN_USE),
        serialport::ErrorKind::Io(io::ErrorKind::NotFound) => advise(error, "plug it in, or correct the path"),
        serialport::ErrorKind::Io(io::ErrorKind::PermissionDenied) => {
            advise(error, "add this user to the device's group, which is usually `dialout`")
        }
        _ => advise(error, "it must be a serial device that can do this baud rate and format"),
    }
}

/// Without both flags, a character with a parity or framing error is read as it came, or as a zero.
fn drop_damaged_characters(file: &File) -> Result<(), Errno> {
    // SAFETY: It holds only integers, for which zero is a value.
    let mut settings: libc::termios2 = unsafe { std::mem::zeroed() };
    // SAFETY: The descriptor is open, and this is the struct that the call is for.
    unsafe { get_termios(file.as_raw_fd(), &raw mut settings) }?;
    settings.c_iflag |= libc::INPCK | libc::IGNPAR;
    // SAFETY: As above.
    unsafe { set_termios(file.as_raw_fd(), &raw const settings) }.map(drop)
}

/// Cuts an FTDI adapter's wait for more input from 16 ms to 1.
fn ask_for_low_latency(file: &File) -> Result<(), Errno> {
    let mut info = SerialInfo::default();
    // SAFETY: The descriptor is open, and the array is larger than the kernel's struct.
    unsafe { get_serial(file.as_raw_fd(), &raw mut info) }?;
    info[4] |= LOW_LATENCY;
    // SAFETY: As above.
    unsafe { set_serial(file.as_raw_fd(), &raw const info) }.map(drop)
}
