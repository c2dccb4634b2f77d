//! An adapter's bytes mean the same however they are cut, and each frame in them reads back from its own line.
#![no_main]

use tactd::bus::slcan_codec::{Decoder, Item, encode};

fn items<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<(String, Option<Vec<u8>>)> {
    let (mut decoder, mut items) = (Decoder::default(), Vec::new());
    for bytes in reads {
        decoder.feed(bytes, |item| {
            let line = if let Item::Frame(frame) = item { Some(encode(frame).to_vec()) } else { None };
            items.push((format!("{item:?}"), line));
        });
    }
    items
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((cut, bytes)) = bytes.split_first() else { return };
    let whole = items([bytes]);
    assert_eq!(whole, items(bytes.chunks(usize::from(*cut) + 1)));
    for item in &whole {
        if let (_, Some(line)) = item {
            assert_eq!(items([line.as_slice()]), std::slice::from_ref(item));
        }
    }
});
