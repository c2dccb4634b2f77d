//! A signal's value: a float, or an integer that is exact to 64 bits.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A number in engineering units. Numbers compare by value, whatever their variant.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Number {
    /// Anything scaled or computed.
    Float(f64),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    Uint(u64),
}

impl Number {
    /// Zero.
    pub const ZERO: Self = Self::Int(0);

    /// An exact integer where 64 bits hold it, else the nearest float.
    pub fn from_i128(value: i128) -> Self {
        match (i64::try_from(value), u64::try_from(value)) {
            (Ok(value), _) => Self::Int(value),
            (_, Ok(value)) => Self::Uint(value),
            _ => Self::Float(value as f64),
        }
    }

    /// The nearest float.
    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f64,
            Self::Uint(value) => value as f64,
        }
    }

    /// The value, if it is a whole number of at most 2^64 in size.
    pub fn as_i128(self) -> Option<i128> {
        match self {
            Self::Float(value) => (value.fract() == 0.0 && value.abs() <= u64::MAX as f64).then_some(value as i128),
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
        }
    }

    /// Whether it is neither infinite nor NaN.
    #[inline]
    pub fn is_finite(self) -> bool {
        self.as_f64().is_finite()
    }

    /// Hands `write` the shortest text that reads back as this number. For a finite one, that is valid JSON.
    #[inline]
    pub fn with_text<R>(self, write: impl FnOnce(&str) -> R) -> R {
        match self {
            Self::Float(value) => write(zmij::Buffer::new().format(value)),
            Self::Int(value) => write(itoa::Buffer::new().format(value)),
            Self::Uint(value) => write(itoa::Buffer::new().format(value)),
        }
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl PartialEq for Number {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self.as_f64().partial_cmp(&other.as_f64()), self, other) {
            (order, Self::Float(_), Self::Float(_)) => order,
            // Large integers that differ can round to one float.
            (Some(Ordering::Equal), ..) => Some(self.as_i128().cmp(&other.as_i128())),
            (order, ..) => order,
        }
    }
}

/// For people: a whole float has no `.0`.
impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| out.pad(text.strip_suffix(".0").unwrap_or(text)))
    }
}

impl FromStr for Number {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::from_i128).or_else(|_| text.parse().map(Self::Float))
    }
}

/// Names that stand for some of a signal's values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(pub Vec<(Number, String)>);

impl Labels {
    /// The label of `value`.
    pub fn name(&self, value: Number) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == value).map(|(_, name)| name.as_str())
    }

    /// The value that `name` stands for.
    pub fn value(&self, name: &str) -> Option<Number> {
        self.0.iter().find(|(_, known)| known == name).map(|(value, _)| *value)
    }

    /// Every label.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, name)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_that_share_a_float_still_differ() {
        assert!(Number::Uint(u64::MAX - 1) < Number::Uint(u64::MAX));
        assert!(Number::Int((1 << 53) + 1) > Number::Float((1u64 << 53) as f64));
        assert_eq!(Number::Int(3), Number::Float(3.0));
    }

    #[test]
    fn text_keeps_every_bit_of_an_integer() {
        assert_eq!("18446744073709551615".parse::<Number>().unwrap().to_string(), "18446744073709551615");
        assert_eq!(Number::Float(40.0).to_string(), "40");
    }
}
