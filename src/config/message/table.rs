//! The keys of a message's table.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::checksum::ChecksumTable;
use crate::config::field::FieldTable;
use crate::config::value::{At, Both, Bytes, Either, Lifetime, Named, Period, Repeat, Value};

/// A message. It is received, unless it has `send`, a sequence sends it, or it is another's `request`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct MessageTable {
    /// The bytes in its payload. Default: the DBC's, else as many as its fields need.
    pub length: Option<At<u16>>,
    /// The fewest bytes with which it is received. Such a payload refreshes only the fields that it reaches.
    pub min_length: Option<At<u16>>,
    /// Its fields. One that the DBC has is amended.
    #[serde(default)]
    pub fields: Named<FieldTable>,
    /// How often it is sent: a period, or "on-change". `false` marks a message to the device that is not sent.
    pub send: Option<At<Repeat>>,
    /// The fields that are always sent with one value.
    pub fixed: Option<At<Named<At<Value>>>>,
    /// Whether the fields that nothing else gives a value are sent with the DBC's start value, else zero.
    pub defaults: Option<At<bool>>,
    /// Whether a `set` sends it without waiting for the cycle. Default: true, unless it has a counter.
    pub at_once: Option<At<bool>>,
    /// Whether a fault in one of its outputs is a fault of all. Default: true.
    pub together: Option<At<bool>>,
    /// How old it may be, or "never". Default: the device's.
    pub timeout: Option<At<Lifetime>>,
    /// The field that counts its frames: written when it is sent, and required to move when it is received.
    pub counter: Option<Either<At<String>, CounterTable>>,
    /// Its checksum: written when it is sent, and verified when it is received.
    pub checksum: Option<At<Both<ChecksumTable, Coverage>>>,
    /// The values by which it is told from other messages with its id.
    #[serde(default, rename = "match")]
    pub matches: Named<At<Value>>,
    /// A condition on its fields. While it is false, they are invalid.
    pub valid: Option<At<String>>,
    /// How often to ask for it.
    pub poll: Option<At<Period>>,
    /// The device's message that asks for it.
    pub request: Option<At<String>>,
}

/// A message's counter.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct CounterTable {
    /// The field that holds it.
    pub field: At<String>,
    /// It counts from 0 to one below this. Default: through all of the field's values.
    pub modulus: Option<At<u64>>,
}

/// Where a message's checksum is, and what goes into it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Coverage {
    /// The field that holds it. Its own bytes are left out of the sum.
    pub field: At<String>,
    /// The first byte that it covers. Default: 0.
    pub from: Option<u16>,
    /// The last byte that it covers. Default: the message's last.
    pub to: Option<u16>,
    /// Bytes that go into the sum but not onto the wire.
    pub data_id: Option<Bytes>,
    /// Like `data-id`, as a list of which the counter picks one.
    #[serde(default)]
    pub data_ids: Vec<Bytes>,
    /// Whether the data id goes before the payload, not after it.
    #[serde(default)]
    pub data_id_first: bool,
}
