//! The keys that choose a checksum, for messages and framings alike.

use schemars::JsonSchema;
use serde::Deserialize;

use super::builder::Builder;
use super::value::At;
use crate::problem::{Problem, Span};
use crate::protocol::checksum::{Checksum, CrcParameters};

/// Names that many CRCs go by, in letters and digits alone, each with those that are most often meant.
const VAGUE: [(&str, &str); 4] = [
    ("crc", "\"crc-8/sae-j1850\", \"crc-16/modbus\" or \"crc-32\""),
    ("crc8", "\"crc-8/sae-j1850\", \"crc-8/autosar\", \"crc-8/smbus\" or \"crc-8/maxim\""),
    ("crc16", "\"crc-16/xmodem\" (as in a VESC), \"crc-16/modbus\", \"crc-16/ibm-3740\" or \"crc-16/arc\""),
    ("crc16ccitt", "\"crc-16/xmodem\", \"crc-16/ibm-3740\" or \"crc-16/kermit\""),
];

/// A checksum: one that is known by name, or any CRC by its parameters.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ChecksumTable {
    /// Its name, such as "crc-8/sae-j1850", "xor", "sum-8", "negated-sum-16" or "fletcher-8".
    pub kind: Option<At<String>>,
    /// A custom CRC's size in bits.
    pub width: Option<u8>,
    /// A custom CRC's polynomial, unreflected and without its top bit.
    pub poly: Option<u64>,
    /// A custom CRC's register at the start. Default: 0.
    pub init: Option<u64>,
    /// Whether a custom CRC takes each byte's least significant bit first. Default: false.
    pub reflect: Option<bool>,
    /// Whether a custom CRC's result is reflected. Default: as `reflect`.
    pub reflect_out: Option<bool>,
    /// What a custom CRC's result is XORed with. Default: 0.
    pub xor_out: Option<u64>,
}

fn unknown_kind(kind: &At<String>) -> Problem {
    let letters = kind.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "");
    if let Some((_, usual)) = VAGUE.iter().find(|(name, _)| *name == letters) {
        let problem = Problem::error(kind.span, format!("many checksums are called `{}`", kind.value));
        return problem.help(format!("say which, such as {usual}; or give `width` and `poly` in place of `kind`"));
    }
    Problem::error(kind.span, format!("unknown checksum `{}`", kind.value))
        .help("name one such as \"crc-16/modbus\", \"xor\" or \"sum-8\", or give a CRC's `width` and `poly`")
        .suggest(kind, Checksum::names().iter().map(String::as_str))
}

impl ChecksumTable {
    /// The checksum that the table at `span` chooses.
    pub fn checksum(&self, b: &mut Builder, span: Span) -> Option<Checksum> {
        let has_details = self.init.or(self.xor_out).is_some() || self.reflect.or(self.reflect_out).is_some();
        match (&self.kind, self.width, self.poly) {
            (Some(kind), None, None) if !has_details => Checksum::named(kind).or_else(|| b.fail(unknown_kind(kind))),
            (None, Some(width), Some(poly)) => {
                let (init, xor_out) = (self.init.unwrap_or(0), self.xor_out.unwrap_or(0));
                let reflect_in = self.reflect.unwrap_or(false);
                let reflect_out = self.reflect_out.unwrap_or(reflect_in);
                Checksum::crc(CrcParameters { width, poly, init, reflect_in, reflect_out, xor_out }).or_else(|| {
                    let problem = Problem::error(span, "this CRC cannot be");
                    b.fail(problem.help("`width` is 1 to 64, and `poly`, `init` and `xor-out` fit in so many bits"))
                })
            }
            _ => b.fail(
                Problem::error(span, "a checksum has either a `kind`, or a CRC's `width` and `poly`")
                    .help("write `kind = \"crc-8/sae-j1850\"`, or `width = 8, poly = 0x1D`"),
            ),
        }
    }
}
