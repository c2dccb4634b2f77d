//! Messages, for `can` and `frames`: their fields, and what a payload must be for those to count.

mod sent;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::RangeInclusive;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::builder::Builder;
use super::checksum::ChecksumTable;
use super::device::Device;
use super::field::{self, FieldDef, FieldTable};
use super::value::{At, Both, Bytes, Either, Lifetime, Named, Period, Repeat, Value};
use super::wording::unknown;
use crate::engine::spec::{Address, Received};
use crate::ids::{RxId, TxId};
use crate::number::Number;
use crate::problem::{Problem, Span, Text};
use crate::protocol::field::{Codes, Field, Kind};
use crate::protocol::layout::{DataId, Layout, Page};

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
    field: At<String>,
    /// It counts from 0 to one below this. Default: through all of the field's values.
    modulus: Option<At<u64>>,
}

/// Where a message's checksum is, and what goes into it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Coverage {
    /// The field that holds it. Its own bytes are left out of the sum.
    field: At<String>,
    /// The first byte that it covers. Default: 0.
    from: Option<u16>,
    /// The last byte that it covers. Default: the message's last.
    to: Option<u16>,
    /// Bytes that go into the sum but not onto the wire.
    data_id: Option<Bytes>,
    /// Like `data-id`, as a list of which the counter picks one.
    #[serde(default)]
    data_ids: Vec<Bytes>,
    /// Whether the data id goes before the payload, not after it.
    #[serde(default)]
    data_id_first: bool,
}

/// What a message has become.
#[derive(Clone, Debug, Default)]
pub struct Lowered {
    pub received: Option<RxId>,
    /// One for each multiplexer page that is sent, or one for sequences or for a poll.
    pub sent: Vec<TxId>,
}

/// A message's shape, whichever way it goes.
#[derive(Clone, Debug)]
pub struct Message {
    /// `device.Message`.
    pub name: String,
    pub span: Span,
    pub length: usize,
    pub fields: Vec<FieldDef>,
    pub layout: Layout,
    /// How often its device sends it unasked, if that is known.
    pub period: Option<Duration>,
    /// How its fields say "not available".
    pub codes: Option<Codes>,
    /// The positions of its fields, by name. Empty until it is amended.
    places: HashMap<String, usize>,
    /// The positions of its counter and checksum.
    sealed: Vec<usize>,
    /// The positions and values of the fields in its `match`.
    matched: Vec<(usize, Number)>,
}

/// Notes which of a device's messages are requests for others. `known` are the names of all its messages.
pub fn note_requests<'a>(
    b: &mut Builder,
    device: &Device,
    tables: impl IntoIterator<Item = &'a MessageTable>,
    known: &[&str],
) {
    for table in tables {
        let Some(request) = &table.request else { continue };
        if !known.contains(&request.as_str()) {
            b.report(unknown("message", &request.text(), known.iter().copied()));
        } else if let Some(poll) = table.poll {
            let period = b.requests.entry(device.qualify(request)).or_insert(poll.0);
            *period = poll.0.min(*period);
        } else {
            b.report(Problem::error(request.span, "this request is never sent").help("add `poll = \"1s\"`"));
        }
    }
}

/// The bytes that a payload needs to hold a field. Its word may hang over the end where its own bits do not.
fn reach(def: &FieldDef) -> usize {
    def.field.footprint().filter(|(_, bits)| *bits != 0).map(|(at, _)| at + 1).max().unwrap_or(0)
}

impl Message {
    pub fn new(name: String, span: Span, layout: Layout, fields: Vec<FieldDef>) -> Self {
        let (places, sealed, matched) = Default::default();
        Self { name, span, length: layout.length(), fields, layout, period: None, codes: None, places, sealed, matched }
    }

    /// A message that its table alone defines.
    pub fn inline(b: &mut Builder, device: &Device, name: &Text, table: &MessageTable) -> Option<Self> {
        if !b.check_name("a message", name, false) {
            b.poison(&device.qualify(&name.text));
            return None;
        }
        Self::new(device.qualify(&name.text), name.span, Layout::plain(0), Vec::new()).amend(b, name, table)
    }

    /// The message as its table has it. None, and its name is poisoned, if the table is wrong.
    pub fn amend(mut self, b: &mut Builder, name: &Text, table: &MessageTable) -> Option<Self> {
        self.span = name.span;
        self.places = self.fields.iter().enumerate().map(|(at, field)| (field.name.clone(), at)).collect();
        let wrong = table.fields.0.iter().filter(|(name, field)| self.add_field(b, name, field).is_none()).count();
        let is_sound = wrong == 0 && {
            let parts = [Self::set_length, Self::set_pages, Self::set_matches, Self::set_counter, Self::set_checksum]
                .map(|part| part(&mut self, b, table));
            parts.iter().all(Option::is_some) && self.set_min_length(b, table).is_some()
        };
        if !is_sound {
            b.poison(&self.name);
        }
        is_sound.then_some(self)
    }

    /// The position of the field of this name. It is reported if there is none.
    fn find(&self, b: &mut Builder, name: &Text) -> Option<usize> {
        let at = self.places.get(&name.text).copied();
        at.or_else(|| b.fail(unknown("field", name, self.fields.iter().map(|field| field.name.as_str()))))
    }

    /// The positions of the named fields, each with its value. None if any is wrong.
    fn values(&self, b: &mut Builder, values: &Named<At<Value>>) -> Option<Vec<(usize, Number)>> {
        let value = |(name, written): &(Text, At<Value>)| {
            let at = self.find(b, name)?;
            Some((at, self.fields[at].value(b, written)?))
        };
        values.0.iter().map(value).collect::<Vec<_>>().into_iter().collect()
    }

    fn add_field(&mut self, b: &mut Builder, name: &Text, table: &FieldTable) -> Option<()> {
        let (place, meaning) = (&table.common, &table.own);
        let known = self.places.get(&name.text).copied();
        let def = match (place.byte, &place.word, known) {
            (Some(byte), Some(word), _) => {
                let word = field::word(b, word)?;
                meaning.define(b, name, byte.into(), word)?
            }
            (None, None, Some(at)) if meaning.bit.or(meaning.bits).is_none() => {
                meaning.amend(b, self.fields[at].clone())?
            }
            _ => {
                let problem = Problem::error(name.span, format!("field `{}` needs both `byte` and `type`", name.text))
                    .help("say where it lies, as in `{ byte = 0, type = \"u16le\" }`");
                let is_amendment = known.is_none() && place.byte.is_none() && place.word.is_none();
                let known = self.fields.iter().filter(|_| is_amendment).map(|field| field.name.as_str());
                return b.fail(problem.suggest(&name.text, known));
            }
        };
        match known.map(|at| &mut self.fields[at]) {
            Some(old) => *old = FieldDef { page: old.page, is_multiplexer: old.is_multiplexer, ..def },
            None => {
                self.places.insert(name.text.clone(), self.fields.len());
                self.fields.push(def);
            }
        }
        Some(())
    }

    fn set_length(&mut self, b: &mut Builder, table: &MessageTable) -> Option<()> {
        let longest = self.fields.iter().map(|def| (reach(def), def)).max_by_key(|(end, _)| *end);
        self.length = match (table.length, longest) {
            (Some(length), Some((end, def))) if end > length.value.into() => {
                let message = format!("`{}` needs {end} bytes, but `{}` has {}", def.name, self.name, length.value);
                return b.fail(Problem::error(length.span, message).help("raise `length`, or move the field"));
            }
            (Some(length), _) => length.value.into(),
            (None, _) => self.length.max(longest.map_or(0, |(end, _)| end)),
        };
        self.layout = self.layout.clone().with_length(self.length);
        Some(())
    }

    /// Puts each field that has `mux` on a page. A multiplexer is placed before the fields that it selects.
    fn set_pages(&mut self, b: &mut Builder, table: &MessageTable) -> Option<()> {
        let mut waiting = Vec::new();
        for (name, field) in &table.fields.0 {
            let Some(mux) = &field.common.mux else { continue };
            let [(selector, values)] = &mux.0[..] else {
                return b.fail(Problem::error(mux.span, "`mux` names one field").help("write `mux = { Page = 1 }`"));
            };
            let selector = self.find(b, selector)?;
            let def = &self.fields[selector];
            let raw = values.iter().map(|value| def.value(b, value).map(|value| def.field.to_raw(value)));
            let choice: Vec<RangeInclusive<u64>> = raw.map(|raw| raw.map(|raw| raw..=raw)).collect::<Option<_>>()?;
            waiting.push((selector, choice, self.find(b, name)?, mux.span));
        }
        waiting.sort_by_cached_key(|(selector, choice, ..)| {
            (*selector, choice.iter().map(|raw| *raw.start()).collect::<Vec<_>>())
        });
        for _ in 0..Layout::MAX_DEPTH {
            let mut is_waiting = vec![false; self.fields.len()];
            waiting.iter().for_each(|(_, _, field, _)| is_waiting[*field] = true);
            let ready: Vec<_> = waiting.extract_if(.., |(selector, ..)| !is_waiting[*selector]).collect();
            for selected in ready.chunk_by(|a, b| a.0 == b.0) {
                let pages: Vec<_> = selected.chunk_by(|a, b| a.1 == b.1).collect();
                let choices: Vec<_> = pages.iter().map(|fields| fields[0].1.clone()).collect();
                let selector = &mut self.fields[selected[0].0];
                selector.is_multiplexer = true;
                for (page, fields) in
                    self.layout.multiplex(selector.page, selector.field.clone(), &choices).into_iter().zip(pages)
                {
                    fields.iter().for_each(|(_, _, field, _)| self.fields[*field].page = page);
                }
            }
        }
        let Some((.., span)) = waiting.first() else { return Some(()) };
        let problem =
            Problem::error(*span, format!("multiplexers form a loop, or nest more than {} deep", Layout::MAX_DEPTH));
        b.fail(problem.help("the outermost multiplexer has no `mux` of its own"))
    }

    fn set_matches(&mut self, b: &mut Builder, table: &MessageTable) -> Option<()> {
        self.matched = self.values(b, &table.matches)?;
        let add =
            |layout: Layout, (at, value): &(usize, Number)| layout.with_match(self.fields[*at].field.clone(), *value);
        self.layout = self.matched.iter().fold(self.layout.clone(), add);
        Some(())
    }

    /// Claims a field as the counter or the checksum.
    fn seal(&mut self, b: &mut Builder, name: &At<String>) -> Option<Field> {
        let at = self.find(b, &name.text())?;
        if self.fields[at].field.kind() == Kind::Float || self.sealed.contains(&at) {
            let problem = Problem::error(name.span, format!("`{}` cannot be a counter or a checksum", name.value));
            return b.fail(problem.help("each needs an integer field of its own"));
        }
        self.sealed.push(at);
        Some(self.fields[at].field.clone())
    }

    fn set_counter(&mut self, b: &mut Builder, table: &MessageTable) -> Option<()> {
        let (name, modulus) = match &table.counter {
            None => return Some(()),
            Some(Either::Plain(name)) => (name, None),
            Some(Either::Table(counter)) => (&counter.field, counter.modulus),
        };
        let field = self.seal(b, name)?;
        let counts = 1u128 << field.bits();
        if let Some(modulus) = modulus.filter(|modulus| !(2..=counts).contains(&modulus.value.into())) {
            let problem =
                Problem::error(modulus.span, format!("`{}` cannot count modulo {}", name.value, modulus.value));
            return b.fail(problem.help(format!("`modulus` is from 2 to {counts} here")));
        }
        self.layout = self.layout.clone().with_counter(field, modulus.map(|modulus| modulus.value));
        Some(())
    }

    fn set_checksum(&mut self, b: &mut Builder, table: &MessageTable) -> Option<()> {
        let Some(At { value: Both { common: kind, own: coverage }, span }) = &table.checksum else { return Some(()) };
        let (checksum, field) = (kind.checksum(b, *span), self.seal(b, &coverage.field));
        let (checksum, field) = (checksum?, field?);
        let covers = coverage.from.map_or(0, usize::from)..coverage.to.map_or(self.length, |to| usize::from(to) + 1);
        if covers.is_empty() || covers.end > self.length {
            let problem = Problem::error(*span, format!("this checksum's bytes are not within `{}`", self.name));
            return b.fail(problem.help(format!("`from` and `to` count from 0, and it has {} bytes", self.length)));
        }
        if !coverage.data_ids.is_empty() && (coverage.data_id.is_some() || table.counter.is_none()) {
            let problem = Problem::error(*span, "`data-ids` needs a `counter`, and no `data-id` beside it");
            return b.fail(problem.help("for one id in every frame, write `data-id`"));
        }
        let entries = coverage.data_id.iter().chain(&coverage.data_ids).map(|id| id.0.clone()).collect();
        let (bits, data_id) = (field.bits(), DataId { entries, first: coverage.data_id_first });
        self.layout = self.layout.clone().with_checksum(field, checksum, covers, data_id).or_else(|| {
            let message = format!("this checksum has {} bits, but `{}` has {bits}", checksum.width(), *coverage.field);
            b.fail(Problem::error(*span, message).help("choose a checksum of the field's size"))
        })?;
        Some(())
    }

    fn set_min_length(&mut self, b: &mut Builder, table: &MessageTable) -> Option<()> {
        let Some(written) = table.min_length else { return Some(()) };
        let shortest = usize::from(written.value);
        let is_vital = |at: &usize| {
            let def = &self.fields[*at];
            def.is_multiplexer
                || def.page != Page::default()
                || self.sealed.contains(at)
                || self.matched.iter().any(|(matched, _)| matched == at)
        };
        let least = (0..self.fields.len()).filter(is_vital).map(|at| reach(&self.fields[at])).max().unwrap_or(0);
        if !(least..=self.length).contains(&shortest) {
            let problem =
                Problem::error(written.span, format!("`min-length` must be from {least} to {} here", self.length));
            return b.fail(
                problem.help("every payload holds the multiplexed fields, the counter, the checksum and the `match`"),
            );
        }
        for def in self.fields.iter_mut().filter(|def| def.page == Page::default()) {
            def.page = self.layout.shorten(shortest, reach(def));
        }
        Some(())
    }

    /// Whether it goes to the device.
    pub fn is_outgoing(&self, b: &Builder, table: &MessageTable) -> bool {
        table.send.is_some() || b.requests.contains_key(&self.name) || b.is_sent_by_sequence(&self.name)
    }

    /// Adds the message and its signals.
    pub fn lower(self, b: &mut Builder, device: &Device, table: &MessageTable, address: Address) -> Lowered {
        let is_outgoing = self.is_outgoing(b, table);
        let steps = b.take_steps(&self.name);
        self.check_keys(b, table, is_outgoing);
        if !is_outgoing {
            return Lowered { received: Some(self.receive(b, device, table, address)), sent: Vec::new() };
        }
        let sent = sent::lower(b, device, &self, table, address, &steps);
        if sent.is_none() {
            b.poison(&self.name);
        }
        Lowered { received: None, sent: sent.unwrap_or_default() }
    }

    /// Reports a key that belongs to a message which goes the other way.
    fn check_keys(&self, b: &mut Builder, table: &MessageTable, is_outgoing: bool) {
        let keys = if is_outgoing {
            vec![
                ("min-length", At::place(&table.min_length)),
                ("timeout", At::place(&table.timeout)),
                ("valid", At::place(&table.valid)),
                ("poll", At::place(&table.poll)),
                ("request", At::place(&table.request)),
            ]
        } else {
            vec![
                ("fixed", At::place(&table.fixed)),
                ("defaults", At::place(&table.defaults)),
                ("at-once", At::place(&table.at_once)),
                ("together", At::place(&table.together)),
            ]
        };
        let Some((key, span)) = keys.into_iter().find_map(|(key, span)| Some((key, span?))) else { return };
        let (way, help) = match is_outgoing {
            true => ("sent", "remove it; it goes with a message that is received"),
            false => ("not sent", "add `send = \"10ms\"`, or `send = false` if only sequences are to send it"),
        };
        b.report(Problem::error(span, format!("`{}` is {way}, so `{key}` means nothing", self.name)).help(help));
    }

    fn receive(mut self, b: &mut Builder, device: &Device, table: &MessageTable, address: Address) -> RxId {
        let mut fields = Vec::with_capacity(self.fields.len());
        for (at, def) in self.fields.iter_mut().enumerate() {
            if let Some(codes) =
                self.codes.filter(|_| !def.has_own_codes && !def.is_multiplexer && !self.sealed.contains(&at))
            {
                def.field = def.field.clone().with_codes(codes);
            }
            fields.push(b.input([&self.name, ".", &def.name].concat(), def));
        }
        let period = table.poll.map(|poll| poll.0).or(self.period);
        let timeout = device.timeout_for(table.timeout.map(|timeout| timeout.0), period);
        let valid = table.valid.as_ref().map(At::text);
        let origin = BuildHasherDefault::<DefaultHasher>::default().hash_one(address);
        b.receive(Received { device: device.id, origin, layout: self.layout, timeout, valid, fields })
    }
}
