//! The `[device.NAME.frame]` table.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::builder::Builder;
use crate::config::checksum::ChecksumTable;
use crate::config::field::Slot;
use crate::config::value::{At, Both, Bytes, Either, Period};
use crate::problem::{Problem, Span};
use crate::protocol::field::{Field, Kind, Order};
use crate::protocol::frames::{Check, Framing, Length, Stuffing};

/// The largest length that is believed where the config gives no `max`.
const DEFAULT_MAX: u16 = 4096;

/// How a device's frames are told from the stream. Positions count from a frame's first byte.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct FrameTable {
    /// The bytes that begin a frame.
    #[serde(default)]
    start: Bytes,
    /// The size of a whole frame: a number, or a field with `add` and `max`.
    length: Option<At<Either<u16, Both<Slot, Counting>>>>,
    /// The field that tells one message from another.
    id: Option<At<Slot>>,
    /// Where the messages' fields count from. Default: after `start`, `length` and `id`.
    payload: Option<u16>,
    /// The checksum, which comes just before `end`: its name, or a table.
    checksum: Option<At<CheckTable>>,
    /// The bytes that end a frame.
    #[serde(default)]
    end: Bytes,
    /// The silence that ends a frame.
    gap: Option<Period>,
    /// The byte stuffing around all of that.
    encoding: Option<Encoding>,
}

/// A checksum's name, or a table.
type CheckTable = Either<At<String>, Both<ChecksumTable, Placing>>;

/// How a length field gives a frame's size.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Counting {
    /// The bytes of a frame that the field does not count. Default: 0.
    #[serde(default)]
    add: i16,
    /// The largest value of the field that is believed. Default: 4096.
    max: Option<u16>,
}

/// What a frame's checksum covers, and how it is written.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
struct Placing {
    /// The first byte that it covers. Default: 0.
    #[serde(default)]
    from: u16,
    /// Its byte order. Default: "le" for a reflected CRC and for "fletcher-8", else "be".
    order: Option<Endian>,
}

/// A byte order.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Endian {
    /// The least significant byte first.
    Le,
    /// The most significant byte first.
    Be,
}

/// A byte stuffing.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Encoding {
    /// Consistent overhead byte stuffing, with a zero after each frame.
    Cobs,
    /// RFC 1055.
    Slip,
}

impl FrameTable {
    pub fn lower(&self, b: &mut Builder, span: Span) -> Option<Framing> {
        let length = self.length(b, span);
        let id = self.id.as_ref().map_or(Some(None), |id| whole_number(b, id, id.span).map(Some));
        let checksum = self.checksum.as_ref().map_or(Some(None), |checksum| check(b, checksum).map(Some));
        let mut framing = Framing {
            start: self.start.0.clone(),
            length: length?,
            id: id?,
            payload: 0,
            checksum: checksum?,
            end: self.end.0.clone(),
            gap: self.gap.map(|gap| gap.0),
            stuffing: self.encoding.map(|encoding| match encoding {
                Encoding::Cobs => Stuffing::Cobs,
                Encoding::Slip => Stuffing::Slip,
            }),
        };
        framing.payload = self.payload.map_or(framing.header(), usize::from);
        self.size_sum(b, &mut framing);

        let (shortest, longest) = (framing.shortest(), framing.longest());
        if longest < shortest {
            let message =
                format!("these frames have at most {longest} bytes, but their framing alone takes {shortest}");
            return b.fail(Problem::error(span, message).help("`length` is the whole frame's: check it, and `add`"));
        }
        let covered = framing.size_for(0) - framing.trailer();
        if let Some(span) = At::place(&self.checksum).filter(|_| framing.checksum.iter().any(|it| it.from > covered)) {
            let problem = Problem::error(span, "this checksum begins past the start of the payload");
            return b
                .fail(problem.help(format!("`from` counts from the frame's first byte, and is at most {covered}")));
        }
        let has_marks = !framing.start.is_empty() || !framing.end.is_empty() || framing.checksum.is_some();
        if !has_marks && framing.gap.is_none() && framing.stuffing.is_none() {
            let problem = Problem::error(span, "nothing would find the start of these frames after a lost byte");
            return b.fail(problem.help("add `start`, `end`, `checksum`, `gap` or `encoding`"));
        }
        Some(framing)
    }

    /// Widens a sum whose name has no size to the bytes that `add` leaves for it. In a message, its field does that.
    fn size_sum(&self, b: &mut Builder, framing: &mut Framing) -> Option<()> {
        let kind = match &self.checksum.as_ref()?.value {
            Either::Plain(kind) => kind,
            Either::Table(table) => table.common.kind.as_ref()?,
        };
        let Length::Counted { add, .. } = framing.length else { return None };
        let room = usize::try_from(add).ok()?.checked_sub(framing.payload + framing.end.len())?;
        let check = framing.checksum.as_mut().filter(|_| room == 2 && !kind.contains(char::is_numeric))?;
        check.checksum = check.checksum.sized(16)?;
        let message = format!("`{}` is taken to have 16 bits, as `add` leaves two bytes for it", kind.value);
        b.report(Problem::warning(kind.span, message).help(format!("say which: \"{0}-16\" or \"{0}-8\"", kind.value)));
        Some(())
    }

    fn length(&self, b: &mut Builder, span: Span) -> Option<Length> {
        match &self.length {
            Some(At { value: Either::Plain(size), .. }) => Some(Length::Fixed((*size).into())),
            Some(At { value: Either::Table(Both { common: slot, own }), span }) => {
                let field = whole_number(b, slot, *span)?;
                let max = field.range().1.as_i128()?.min(own.max.unwrap_or(DEFAULT_MAX).into());
                let longest = usize::try_from(max + i128::from(own.add)).unwrap_or(0);
                Some(Length::Counted { field, add: own.add.into(), longest })
            }
            None if self.end.0.is_empty() && self.gap.is_none() && self.encoding.is_none() => b.fail(
                Problem::error(span, "nothing says where these frames end")
                    .help("add `length`, `end`, `gap` or `encoding`"),
            ),
            None => Some(Length::Open(DEFAULT_MAX.into())),
        }
    }
}

fn whole_number(b: &mut Builder, slot: &Slot, span: Span) -> Option<Field> {
    let field = slot.field(b, span)?;
    if field.kind() == Kind::Float {
        return b.fail(Problem::error(span, "a length or an id cannot be a float").help("use a type such as `u16le`"));
    }
    Some(field)
}

fn check(b: &mut Builder, written: &At<CheckTable>) -> Option<Check> {
    let (table, placing) = match &written.value {
        Either::Plain(kind) => (&ChecksumTable { kind: Some(kind.clone()), ..Default::default() }, &Placing::default()),
        Either::Table(table) => (&table.common, &table.own),
    };
    let checksum = table.checksum(b, written.span)?;
    let order = placing.order.map_or(checksum.usual_order(), |order| match order {
        Endian::Le => Order::Little,
        Endian::Be => Order::Big,
    });
    Some(Check { checksum, from: placing.from.into(), order })
}
