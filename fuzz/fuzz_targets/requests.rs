//! Any line from a client is a call, or an error that can be told.
#![no_main]

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    std::hint::black_box(format!("{:?}", tactd::api::request::parse(line)));
});
