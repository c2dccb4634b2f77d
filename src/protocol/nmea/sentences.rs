//! What each sentence holds. Positions count from the address, which is 0.

use Read::{Angle, ByForm, Date, Plain, Signed, Speed, Time, WindSpeed, Year};

use super::MAX_PARTS;

const KNOT: f64 = 1852.0 / 3600.0;
const KILOMETRE_AN_HOUR: f64 = 1000.0 / 3600.0;
const MILE_AN_HOUR: f64 = 1609.344 / 3600.0;

/// A sentence, split at its commas.
type Parts<'a> = [&'a str; MAX_PARTS];

/// One kind of sentence.
#[derive(Debug)]
pub struct Sentence {
    /// The name of its message. The first three letters are its type.
    pub name: &'static str,
    /// What tells it from another message of the same type.
    only: Option<(usize, &'static str)>,
    /// Any of these says that the instrument has no fix, or no reading.
    void: &'static [(usize, &'static str)],
    fields: &'static [Item],
}

#[derive(Debug)]
struct Item {
    name: &'static str,
    unit: &'static str,
    read: Read,
    needs_fix: bool,
}

#[derive(Clone, Copy, Debug)]
enum Read {
    Plain(usize),
    /// Followed by E or W.
    Signed(usize),
    /// Degrees and minutes up to a limit, followed by the first letter or, if negative, the second.
    Angle(usize, f64, [&'static str; 2]),
    /// hhmmss.ss.
    Time(usize),
    /// One pair of digits of ddmmyy.
    Date(usize, usize),
    /// Four digits or, from some instruments, two.
    Year(usize),
    /// In knots, else in km/h at the second position, if there is one.
    Speed(usize, Option<usize>),
    /// Followed by its unit.
    WindSpeed(usize),
    /// 1 if it is A, 0 if it is V.
    Status(usize),
    /// The first, or the second in the old form of VTG: four numbers, with no letter after each.
    ByForm(&'static Read, &'static Read),
}

/// A field that holds whether or not there is a fix.
const fn always(name: &'static str, unit: &'static str, read: Read) -> Item {
    Item { name, unit, read, needs_fix: false }
}

const fn measured(name: &'static str, unit: &'static str, read: Read) -> Item {
    Item { name, unit, read, needs_fix: true }
}

const fn time(at: usize) -> Item {
    always("time", "s", Time(at))
}

const fn latitude(at: usize) -> Item {
    measured("latitude", "deg", Angle(at, 90.0, ["N", "S"]))
}

const fn longitude(at: usize) -> Item {
    measured("longitude", "deg", Angle(at, 180.0, ["E", "W"]))
}

const fn sentence(name: &'static str, void: &'static [(usize, &'static str)], fields: &'static [Item]) -> Sentence {
    Sentence { name, only: None, void, fields }
}

const WIND: &[Item] = &[measured("angle", "deg", Plain(1)), measured("speed", "m/s", WindSpeed(3))];

/// Every sentence that we read.
pub const SENTENCES: &[Sentence] = &[
    sentence(
        "GGA",
        &[(6, "0"), (6, "")],
        &[
            time(1),
            latitude(2),
            longitude(4),
            always("quality", "", Plain(6)),
            always("satellites", "", Plain(7)),
            measured("hdop", "", Plain(8)),
            measured("altitude", "m", Plain(9)),
            measured("geoid_separation", "m", Plain(11)),
            measured("correction_age", "s", Plain(13)),
            measured("station", "", Plain(14)),
        ],
    ),
    sentence(
        "RMC",
        &[(2, "V"), (2, ""), (12, "N")],
        &[
            time(1),
            always("status", "", Read::Status(2)),
            latitude(3),
            longitude(5),
            measured("speed", "m/s", Speed(7, None)),
            measured("course", "deg", Plain(8)),
            always("day", "", Date(9, 0)),
            always("month", "", Date(9, 1)),
            always("year", "", Date(9, 2)),
            measured("variation", "deg", Signed(10)),
        ],
    ),
    sentence("GLL", &[(6, "V"), (7, "N")], &[latitude(1), longitude(3), time(5)]),
    sentence(
        "VTG",
        &[(9, "N")],
        &[
            measured("course", "deg", Plain(1)),
            measured("magnetic_course", "deg", ByForm(&Plain(3), &Plain(2))),
            measured("speed", "m/s", ByForm(&Speed(5, Some(7)), &Speed(3, Some(4)))),
        ],
    ),
    sentence(
        "GSA",
        &[(2, "1"), (2, "")],
        &[
            always("fix", "", Plain(2)),
            measured("pdop", "", Plain(15)),
            measured("hdop", "", Plain(16)),
            measured("vdop", "", Plain(17)),
        ],
    ),
    sentence(
        "GST",
        &[],
        &[
            time(1),
            measured("rms", "m", Plain(2)),
            measured("major_error", "m", Plain(3)),
            measured("minor_error", "m", Plain(4)),
            measured("orientation", "deg", Plain(5)),
            measured("latitude_error", "m", Plain(6)),
            measured("longitude_error", "m", Plain(7)),
            measured("altitude_error", "m", Plain(8)),
        ],
    ),
    sentence(
        "ZDA",
        &[],
        &[time(1), always("day", "", Plain(2)), always("month", "", Plain(3)), always("year", "", Year(4))],
    ),
    sentence("HDT", &[], &[measured("heading", "deg", Plain(1))]),
    sentence("HDM", &[], &[measured("heading", "deg", Plain(1))]),
    sentence(
        "HDG",
        &[],
        &[
            measured("heading", "deg", Plain(1)),
            measured("deviation", "deg", Signed(2)),
            measured("variation", "deg", Signed(4)),
        ],
    ),
    sentence("ROT", &[(2, "V")], &[measured("rate", "deg/min", Plain(1))]),
    sentence(
        "VHW",
        &[],
        &[
            measured("heading", "deg", Plain(1)),
            measured("magnetic_heading", "deg", Plain(3)),
            measured("speed", "m/s", Speed(5, Some(7))),
        ],
    ),
    sentence(
        "DPT",
        &[],
        &[measured("depth", "m", Plain(1)), measured("offset", "m", Plain(2)), measured("range", "m", Plain(3))],
    ),
    sentence("DBT", &[], &[measured("depth", "m", Plain(3))]),
    sentence("MTW", &[], &[measured("temperature", "degC", Plain(1))]),
    // Instruments send relative and true wind by turns, which must not land in one signal.
    Sentence { name: "MWV", only: Some((2, "R")), void: &[(5, "V")], fields: WIND },
    Sentence { name: "MWV_T", only: Some((2, "T")), void: &[(5, "V")], fields: WIND },
];

impl Sentence {
    /// The name and unit of each f64 in its payload.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&'static str, &'static str)> {
        self.fields.iter().map(|field| (field.name, field.unit))
    }

    pub(super) fn is(&self, kind: &str, parts: &Parts) -> bool {
        self.name[..3] == *kind && self.only.is_none_or(|(at, text)| parts[at] == text)
    }

    pub(super) fn values(&self, parts: &Parts) -> impl Iterator<Item = f64> {
        let is_void = self.void.iter().any(|&(at, text)| parts[at] == text);
        let value = move |field: &Item| field.read.value(parts).filter(|_| !(is_void && field.needs_fix));
        self.fields.iter().map(move |field| value(field).unwrap_or(f64::NAN))
    }
}

impl Read {
    fn value(self, parts: &Parts) -> Option<f64> {
        let sign = |at: usize, letters: [&str; 2]| Some([1.0, -1.0][letters.iter().position(|it| *it == parts[at])?]);
        match self {
            Plain(at) => decimal(parts[at]),
            Signed(at) => Some(decimal(parts[at])? * sign(at + 1, ["E", "W"])?),
            Angle(at, limit, letters) => {
                let (degrees, minutes) = sixtieths(parts[at])?;
                let angle = if degrees.is_empty() { 0.0 } else { unsigned(degrees)? } + minutes / 60.0;
                (minutes < 60.0 && angle <= limit).then_some(angle * sign(at + 1, letters)?)
            }
            Time(at) => {
                let (rest, seconds) = sixtieths(parts[at])?;
                let (hours, minutes) = sixtieths(rest)?;
                let hours = unsigned(hours)?;
                // A leap second is number 60.
                (hours < 24.0 && minutes < 60.0 && seconds < 61.0).then_some(hours * 3600.0 + minutes * 60.0 + seconds)
            }
            Date(at, pair) => {
                let value = unsigned(parts[at].get(2 * pair..2 * pair + 2).filter(|_| parts[at].len() == 6)?)?;
                Some(if pair == 2 { with_century(value) } else { value })
            }
            Year(at) => unsigned(parts[at]).map(with_century),
            Speed(knots, metric) => (decimal(parts[knots]).map(|speed| speed * KNOT))
                .or_else(|| Some(decimal(parts[metric?])? * KILOMETRE_AN_HOUR)),
            WindSpeed(at) => {
                let units = [("N", KNOT), ("K", KILOMETRE_AN_HOUR), ("M", 1.0), ("S", MILE_AN_HOUR)];
                Some(decimal(parts[at])? * units.iter().find(|(letter, _)| *letter == parts[at + 1])?.1)
            }
            Self::Status(at) => sign(at, ["A", "V"]).map(|sign| sign.max(0.0)),
            ByForm(_, old) if parts[2] != "T" && parts[5..].iter().all(|part| part.is_empty()) => old.value(parts),
            ByForm(new, _) => new.value(parts),
        }
    }
}

/// GPS time began in 1980.
fn with_century(year: f64) -> f64 {
    match year {
        ..80.0 => year + 2000.0,
        80.0..100.0 => year + 1900.0,
        _ => year,
    }
}

/// Splits off the last two whole digits, with their fraction.
fn sixtieths(text: &str) -> Option<(&str, f64)> {
    let (rest, last) = text.split_at_checked(text.find('.').unwrap_or(text.len()).checked_sub(2)?)?;
    Some((rest, unsigned(last)?))
}

fn decimal(text: &str) -> Option<f64> {
    match text.strip_prefix('-') {
        Some(size) => unsigned(size).map(|size| -size),
        None => unsigned(text.strip_prefix('+').unwrap_or(text)),
    }
}

/// Digits and a point: no exponent, and no `inf`.
fn unsigned(text: &str) -> Option<f64> {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}
