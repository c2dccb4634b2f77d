//! How fast a DBC loads, at its own size and ten times that, and how fast its frames decode.
//!
//!     cargo bench --bench dbc -- FILE.dbc

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use tactd::protocol::dbc::{self, Dbc, Decoder};
use tactd::protocol::text;

/// The shortest of many runs, which is the one that the machine disturbed least.
fn best(mut run: impl FnMut()) -> Duration {
    let time = |_| {
        let start = Instant::now();
        run();
        start.elapsed()
    };
    (0..30).map(time).min().unwrap_or_default()
}

/// `text` ten times over, each copy with its own message ids and names.
fn tenfold(text: &str, dbc: &Dbc) -> String {
    let written = |message: &dbc::Message| message.id.value() | u32::from(message.id.is_extended()) << 31;
    let ids: Vec<String> = dbc.messages.iter().map(|message| written(message).to_string()).collect();
    let mut out = String::new();
    for (copy, line) in (0..10).flat_map(|copy| text.lines().map(move |line| (copy, line))) {
        let mut words: Vec<String> = line.split(' ').map(String::from).collect();
        let takes_id = |word: &String| ["BO_", "SG_", "VAL_", "SIG_VALTYPE_", "SG_MUL_VAL_"].contains(&word.as_str());
        let at = words.iter().position(takes_id).map_or(0, |at| at + 1);
        if let Some(number) = words.get(at).and_then(|word| ids.iter().position(|id| id == word)) {
            words[at] = ((1 << 31) + copy * ids.len() as u64 + number as u64 + 0x800).to_string();
            if line.starts_with("BO_ ") {
                words[2].insert_str(0, &format!("C{copy}_"));
            }
        }
        out += &(words.join(" ") + "\n");
    }
    out
}

fn main() -> Result<(), Box<dyn Error>> {
    let Some(path) = std::env::args().skip(1).find(|argument| argument.ends_with(".dbc")) else {
        eprintln!("dbc: skipped, for want of a FILE.dbc");
        return Ok(());
    };
    let bytes = std::fs::read(path)?;
    let dbc = dbc::parse(&text::decode(&bytes));
    for bytes in [&bytes, tenfold(&text::decode(&bytes), &dbc).as_bytes()] {
        let mut messages = 0;
        let time = best(|| messages = dbc::parse(&text::decode(black_box(bytes))).messages.len());
        println!("load {} bytes, {messages} messages: {time:.2?}", bytes.len());
    }

    let mut random = fastrand::Rng::with_seed(1);
    let frame = |message: &dbc::Message| (message.id, std::array::from_fn::<u8, 64, _>(|_| random.u8(..)));
    let frames: Vec<_> = dbc.messages.iter().cycle().take(1000).map(frame).collect();
    let decoder = Decoder::new(&dbc, false, |_, signal| signal.field.clone());
    let time = best(|| {
        for (id, payload) in (0..100).flat_map(|_| black_box(&frames)) {
            if let Some(found) = decoder.find(*id) {
                found.for_each_signal(payload, |field| _ = black_box(field.decode_f64(payload)));
            }
        }
    });
    println!("decode: {:.1} million frames a second", frames.len() as f64 * 100.0 / time.as_secs_f64() / 1e6);
    Ok(())
}
