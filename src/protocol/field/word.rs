//! The names of word types and byte orders, as a config writes them.

/// How bits make a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An unsigned integer.
    Unsigned,
    /// Two's complement.
    Signed,
    /// IEEE 754.
    Float,
}

/// The order of a word's bytes. In the Modbus names, A is the most significant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// DCBA.
    Little,
    /// ABCD.
    Big,
    /// CDAB: big-endian 16-bit words, the least significant first.
    WordsSwapped,
    /// BADC: little-endian 16-bit words, the most significant first.
    BytesSwapped,
}

impl Order {
    /// The names that [`Order::named`] knows. They serve words of any size.
    pub const NAMES: [&str; 4] = ["ABCD", "CDAB", "BADC", "DCBA"];

    /// The order with this Modbus name.
    pub fn named(name: &str) -> Option<Self> {
        let at = Self::NAMES.iter().position(|known| known.eq_ignore_ascii_case(name))?;
        [Self::Big, Self::WordsSwapped, Self::BytesSwapped, Self::Little].get(at).copied()
    }

    pub(super) fn swaps_pairs(self) -> bool {
        matches!(self, Self::WordsSwapped | Self::BytesSwapped)
    }

    /// How many bytes are less significant than byte `at` of `bytes`.
    pub(super) fn significance(self, at: usize, bytes: usize) -> usize {
        match self {
            Self::Little => at,
            Self::Big => bytes - 1 - at,
            Self::WordsSwapped => at ^ 1,
            Self::BytesSwapped => bytes - 1 - (at ^ 1),
        }
    }
}

/// A word of 1 to 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub(super) kind: Kind,
    pub(super) bytes: u8,
    pub(super) order: Order,
    pub(super) is_bool: bool,
}

impl Type {
    /// The unsigned word of `bytes` bytes, held to 1 to 8.
    pub fn unsigned(bytes: usize, order: Order) -> Self {
        Self { kind: Kind::Unsigned, bytes: bytes.clamp(1, 8) as u8, order, is_bool: false }
    }

    /// The type named `bool`, `u8`, `i8`, or like `i16le`, `u24be` and `f32`. A name of several bytes that ends in
    /// neither `le` nor `be` takes `order`, and is unknown without one.
    pub fn named(name: &str, order: Option<Order>) -> Option<Self> {
        if name == "bool" {
            return Some(Self { is_bool: true, ..Self::unsigned(1, Order::Little) });
        }
        let (name, order) = match (name.strip_suffix("le"), name.strip_suffix("be")) {
            (Some(name), _) => (name, Some(Order::Little)),
            (_, Some(name)) => (name, Some(Order::Big)),
            _ => (name, order),
        };
        let (letter, bits) = name.split_at_checked(1)?;
        let bytes = ["8", "16", "24", "32", "40", "48", "56", "64"].iter().position(|known| *known == bits)? + 1;
        let kind = match (letter, bytes) {
            ("u", _) => Kind::Unsigned,
            ("i", _) => Kind::Signed,
            ("f", 4 | 8) => Kind::Float,
            _ => return None,
        };
        Some(Self { kind, ..Self::unsigned(bytes, if bytes == 1 { Order::Little } else { order? }) })
    }

    /// Every name that needs no order beside it, for suggestions.
    pub fn names() -> Vec<String> {
        let wide = (2..=8).flat_map(|bytes| ["u", "i", "f"].map(|letter| format!("{letter}{}", bytes * 8)));
        let wide = wide.flat_map(|name| [format!("{name}le"), format!("{name}be")]);
        let all = ["bool", "u8", "i8"].map(String::from).into_iter().chain(wide);
        all.filter(|name| Self::named(name, None).is_some()).collect()
    }

    /// Its size in bytes.
    pub fn bytes(self) -> usize {
        self.bytes.into()
    }

    /// Whether it is unsigned, signed or a float.
    pub fn kind(self) -> Kind {
        self.kind
    }
}
