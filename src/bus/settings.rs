//! What a bus is joined to, as plain data. Two buses with equal settings are the same bus.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::protocol::can::Filter;

/// Everything that it takes to open a bus.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Settings {
    /// A SocketCAN interface.
    SocketCan {
        /// Its name, such as `can0`.
        interface: String,
        /// Whether FD frames are sent and received.
        fd: bool,
        /// The frames that the kernel passes on. None: all. Confirmations go through these filters too, so they must
        /// cover every id that is sent.
        filters: Option<Vec<Filter>>,
    },
    /// A CAN adapter that speaks SLCAN on a tty.
    Slcan {
        /// The tty.
        path: PathBuf,
        /// The CAN bit rate, one of [`SLCAN_BITRATES`]. None leaves the adapter's own.
        bitrate: Option<u32>,
        /// The tty's rate, for an adapter behind a real UART.
        baud: Option<u32>,
    },
    /// A serial line.
    Uart {
        /// The tty.
        path: PathBuf,
        /// Bits a second, above zero.
        baud: u32,
        /// The shape of a character.
        format: Format,
        /// Whether the kernel drives an RS-485 transceiver's direction by RTS.
        rs485: bool,
    },
    /// A connection to a TCP server.
    Tcp {
        /// `host:port`.
        address: String,
    },
    /// A TCP server.
    Listen {
        /// `host:port`.
        address: String,
    },
}

/// The interface, path or address.
impl fmt::Display for Settings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SocketCan { interface, .. } => out.write_str(interface),
            Self::Slcan { path, .. } | Self::Uart { path, .. } => path.display().fmt(out),
            Self::Tcp { address } | Self::Listen { address } => out.write_str(address),
        }
    }
}

/// The bit rates that SLCAN's commands `S0` to `S8` choose, in that order.
pub const SLCAN_BITRATES: [u32; 9] = [10_000, 20_000, 50_000, 100_000, 125_000, 250_000, 500_000, 800_000, 1_000_000];

/// The shape of a character on a serial line, written like `8N1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// 5 to 8.
    pub data_bits: u8,
    /// The parity bit.
    pub parity: Parity,
    /// 1 or 2.
    pub stop_bits: u8,
}

/// A character's parity bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parity {
    /// It has none.
    None,
    /// It makes the count of ones even.
    Even,
    /// It makes the count of ones odd.
    Odd,
}

impl Format {
    /// The bits of a character, with its start, parity and stop bits.
    pub fn bits(self) -> u32 {
        1 + u32::from(self.data_bits) + u32::from(self.parity != Parity::None) + u32::from(self.stop_bits)
    }

    /// How long a character takes at `baud`, rounded up.
    pub fn character_time(self, baud: u32) -> Duration {
        Duration::from_nanos((u64::from(self.bits()) * 1_000_000_000).div_ceil(baud.max(1).into()))
    }
}

/// `8N1`.
impl Default for Format {
    fn default() -> Self {
        Self { data_bits: 8, parity: Parity::None, stop_bits: 1 }
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "a format is 5 to 8 data bits, parity N, E or O, and 1 or 2 stop bits, such as \"8N1\"";
        let &[data @ b'5'..=b'8', parity, stop @ b'1'..=b'2'] = text.as_bytes() else { return Err(EXPECTED) };
        let parity = match parity.to_ascii_uppercase() {
            b'N' => Parity::None,
            b'E' => Parity::Even,
            b'O' => Parity::Odd,
            _ => return Err(EXPECTED),
        };
        Ok(Self { data_bits: data - b'0', parity, stop_bits: stop - b'0' })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_counts_its_start_parity_and_stop_bits() {
        let bits = |text: &str| text.parse().map(Format::bits);
        assert_eq!([bits("8N1"), bits("8e2"), bits("7O1")], [Ok(10), Ok(12), Ok(10)]);
        assert_eq!(Format::default().character_time(9600), Duration::from_nanos(1_041_667));
    }

    #[test]
    fn a_format_that_no_uart_has_is_refused() {
        for text in ["", "8N", "9N1", "8X1", "8N3", "8N11", "é1"] {
            assert!(text.parse::<Format>().is_err(), "{text}");
        }
    }
}
