//! CRCs, sums and the like, for CAN, Modbus and binary frames. Only making a CRC allocates or locks.

mod catalogue;

use std::fmt;
use std::sync::{Mutex, PoisonError};

use crc::{Algorithm, Crc};

use super::field::Order;

/// A CRC in the Rocksoft model, as datasheets and catalogues give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CrcParameters {
    /// Its bits, 1 to 64.
    pub width: u8,
    /// The polynomial, unreflected and without its top bit.
    pub poly: u64,
    /// The register at the start, unreflected.
    pub init: u64,
    /// Whether each byte goes in least significant bit first.
    pub reflect_in: bool,
    /// Whether the result is reflected.
    pub reflect_out: bool,
    /// What the result is XORed with.
    pub xor_out: u64,
}

/// A CRC's look-up table. Each is made once and kept for good, so reloads do not add up.
#[derive(Clone, Copy)]
struct Table(&'static Crc<u64>);

impl Table {
    fn of(parameters: CrcParameters) -> Self {
        static MADE: Mutex<Vec<(CrcParameters, Table)>> = Mutex::new(Vec::new());
        let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, table)) = made.iter().find(|(known, _)| *known == parameters) {
            return *table;
        }
        let CrcParameters { width, poly, init, reflect_in: refin, reflect_out: refout, xor_out: xorout } = parameters;
        let algorithm =
            Box::leak(Box::new(Algorithm { width, poly, init, refin, refout, xorout, check: 0, residue: 0 }));
        let table = Self(Box::leak(Box::new(Crc::<u64>::new(algorithm))));
        made.push((parameters, table));
        table
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.algorithm.fmt(out)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Crc(Table),
    Xor,
    Sum,
    NegatedSum,
    InvertedSum,
    /// Two running sums with this modulus: the plain one in the low byte.
    Fletcher(u32),
}

/// Every checksum that is not a CRC, with its bits. A name without a size comes after those with one.
const PLAIN: [(&str, Method, u8); 13] = [
    ("xor", Method::Xor, 8),
    ("xor-8", Method::Xor, 8),
    ("sum-8", Method::Sum, 8),
    ("sum-16", Method::Sum, 16),
    ("sum-32", Method::Sum, 32),
    ("sum", Method::Sum, 8),
    ("negated-sum-8", Method::NegatedSum, 8),
    ("negated-sum-16", Method::NegatedSum, 16),
    ("negated-sum", Method::NegatedSum, 8),
    ("inverted-sum-8", Method::InvertedSum, 8),
    ("inverted-sum-16", Method::InvertedSum, 16),
    ("fletcher-8", Method::Fletcher(256), 16),
    ("fletcher-16", Method::Fletcher(255), 16),
];

/// A way to sum up bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checksum {
    method: Method,
    width: u8,
}

fn same_name(a: &str, b: &str) -> bool {
    let letters = |name| str::bytes(name).filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase());
    letters(a).eq(letters(b))
}

impl Checksum {
    /// The checksum named like `crc-16/modbus`, `xor`, `sum-8`, `negated-sum-16` or `fletcher-8`. Case and punctuation
    /// count for nothing.
    pub fn named(name: &str) -> Option<Self> {
        if let Some(&(_, method, width)) = PLAIN.iter().find(|(known, ..)| same_name(known, name)) {
            return Some(Self { method, width });
        }
        let name = catalogue::ALIASES.iter().find(|(alias, _)| same_name(alias, name)).map_or(name, |(_, name)| name);
        Self::crc(catalogue::CRCS.iter().find(|(known, _)| same_name(known, name))?.1)
    }

    /// Every name, for suggestions.
    pub fn names() -> Vec<String> {
        let spell = |name: &str| name.to_lowercase().replacen('_', "-", 1).replacen('_', "/", 1).replace('_', "-");
        let others = PLAIN.iter().map(|(name, ..)| *name).chain(catalogue::ALIASES.iter().map(|(alias, _)| *alias));
        others.map(String::from).chain(catalogue::CRCS.iter().map(|(name, _)| spell(name))).collect()
    }

    /// Any CRC, if its width is 1 to 64 and its numbers fit in that.
    pub fn crc(parameters: CrcParameters) -> Option<Self> {
        let CrcParameters { width, poly, init, xor_out, .. } = parameters;
        let sound = (1..=64).contains(&width) && u128::from(poly | init | xor_out) >> width == 0;
        sound.then(|| Self { method: Method::Crc(Table::of(parameters)), width })
    }

    /// The CRC that ends a Modbus RTU frame.
    pub fn modbus() -> Self {
        static MODBUS: Crc<u64> = Crc::<u64>::new(&Algorithm {
            width: 16,
            poly: 0x8005,
            init: 0xFFFF,
            refin: true,
            refout: true,
            xorout: 0,
            check: 0x4B37,
            residue: 0,
        });
        Self { method: Method::Crc(Table(&MODBUS)), width: 16 }
    }

    /// The same, in a field of `bits` bits, if it can be: a sum takes any size, and the others only their own.
    pub fn sized(self, bits: u32) -> Option<Self> {
        let is_sum = matches!(self.method, Method::Sum | Method::NegatedSum | Method::InvertedSum);
        (bits == self.width() || (is_sum && (1..=64).contains(&bits))).then_some(Self { width: bits as u8, ..self })
    }

    /// Its size in bits.
    pub fn width(&self) -> u32 {
        self.width.into()
    }

    /// Its size in whole bytes.
    pub fn bytes(&self) -> usize {
        self.width.div_ceil(8).into()
    }

    /// The byte order that it usually has on a wire: little-endian for a reflected CRC and `fletcher-8`, else big.
    pub fn usual_order(&self) -> Order {
        match self.method {
            Method::Crc(table) if table.0.algorithm.refout => Order::Little,
            Method::Fletcher(256) => Order::Little,
            _ => Order::Big,
        }
    }

    /// The checksum of `bytes`.
    pub fn compute(&self, bytes: &[u8]) -> u64 {
        self.compute_parts(&[bytes])
    }

    /// The checksum of `parts`, joined end to end.
    pub fn compute_parts(&self, parts: &[&[u8]]) -> u64 {
        let bytes = || parts.iter().copied().flatten();
        let sum = || bytes().fold(0u64, |sum, byte| sum.wrapping_add((*byte).into()));
        let value = match self.method {
            Method::Crc(table) => {
                let mut digest = table.0.digest();
                parts.iter().for_each(|part| digest.update(part));
                digest.finalize()
            }
            Method::Xor => bytes().fold(0, |sum, byte| sum ^ byte).into(),
            Method::Sum => sum(),
            Method::NegatedSum => sum().wrapping_neg(),
            Method::InvertedSum => !sum(),
            Method::Fletcher(modulus) => {
                // The sums cannot wrap within 2^28 bytes, so one division at the end serves.
                let (low, high) = bytes().fold((0u64, 0u64), |(low, high), byte| {
                    let low = low.wrapping_add((*byte).into());
                    (low, high.wrapping_add(low))
                });
                ((high % u64::from(modulus)) << 8) | (low % u64::from(modulus))
            }
        };
        value & (u64::MAX >> (64 - self.width))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(name: &str, bytes: &[u8]) -> u64 {
        Checksum::named(name).unwrap().compute(bytes)
    }

    #[test]
    fn crcs_give_their_published_check_values() {
        for (name, check) in [
            ("crc-5/usb", 0x19),
            ("CRC-8/SAE-J1850", 0x4B),
            ("crc8-h2f", 0xDF),
            ("crc-12/umts", 0xDAF),
            ("crc-15/can", 0x59E),
            ("crc-16/xmodem", 0x31C3),
            ("crc-16/ccitt-false", 0x29B1),
            ("crc-32", 0xCBF4_3926),
            ("crc-64/xz", 0x995D_C9BB_DF19_39FA),
        ] {
            assert_eq!(of(name, b"123456789"), check, "{name}");
        }
        assert_eq!(Checksum::modbus().compute_parts(&[b"1234", b"56789"]), 0x4B37);
    }

    #[test]
    fn sums_agree_with_frames_from_real_devices() {
        assert_eq!(of("fletcher-8", &[0x05, 0x01, 0x02, 0x00, 0x06, 0x8A]), 0xC198, "u-blox");
        assert_eq!(of("negated-sum-16", &[0x03, 0x00]), 0xFFFD, "JBD");
        assert_eq!(of("xor", b"GNGGA,120001.00,,,,,0,03,,,M,,M,,"), 0x57, "NMEA");
        assert_eq!(of("fletcher-16", b"abcde"), 0xC8F0);
    }

    #[test]
    fn every_offered_name_is_known_and_a_crc_that_overflows_its_width_is_not() {
        assert!(Checksum::names().iter().all(|name| Checksum::named(name).is_some()));
        let wide = CrcParameters { width: 8, poly: 0x11D, init: 0, reflect_in: false, reflect_out: false, xor_out: 0 };
        assert_eq!(Checksum::crc(wide), None);
    }
}
