//! Any bytes at any time, to a Modbus client and a server, over RTU and TCP.
#![no_main]

use std::sync::{Arc, LazyLock};

use tactd::engine::Plan;
use tactd::protocol::checksum::Checksum;

const CLIENT: &str = r#"
    [device.d]
    bus = "a"
    protocol = "modbus"
    address = 1
    poll = "20ms"
    reply-timeout = "50ms"
    registers.flow = { input = 0, type = "f32", order = "CDAB" }
    registers.flag = { holding = 3, type = "u16", bit = 2 }
    registers.door = { discrete = 9 }
    registers.lamp = { coil = 1, write = true }
    registers.valve = { holding = 10, type = "i32", write = "100ms" }
    [signal]
    "d.lamp".safe = 0
    "d.valve" = { rule = "d.flow", safe = 0, autostart = true }
"#;
const SERVER: &str = r#"
    [device.d]
    bus = "a"
    protocol = "modbus-server"
    address = 1
    registers.gain = { holding = 0, type = "f32", signal = "gain", write = true }
    registers.count = { holding = 2, type = "i16", signal = "count", write = true }
    registers.ratio = { input = 0, type = "u64", signal = "ratio" }
    registers.run = { coil = 0, signal = "run", write = true }
    [signal]
    gain.initial = 1
    count = { initial = 0, min = -5, max = 5 }
    run.initial = 0
    ratio.rule = "gain / count"
"#;

/// Each plan, and whether it is for TCP. The engine opens nothing.
static PLANS: LazyLock<[(Arc<Plan>, bool); 5]> = LazyLock::new(|| {
    [
        ("uart = 'tty', baud = 115200", CLIENT),
        ("uart = 'tty', baud = 9600, echo = true", CLIENT),
        ("tcp = '127.0.0.1:1'", CLIENT),
        ("uart = 'tty', baud = 115200", SERVER),
        ("listen = '127.0.0.1:1'", SERVER),
    ]
    .map(|(bus, rest)| (tactd_fuzz::plan(&format!("bus.a = {{ {bus} }}\n{rest}")), !bus.starts_with("uart")))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, script)) = bytes.split_first() else { return };
    let (plan, is_tcp) = &PLANS[usize::from(*choice) % PLANS.len()];
    tactd_fuzz::play(plan, script, |body, last_sent| {
        if *is_tcp {
            [last_sent.get(..2).unwrap_or(&[0, 0]), &[0, 0, 0, body.len() as u8], body].concat()
        } else {
            [body, &Checksum::modbus().compute(body).to_le_bytes()[..2]].concat()
        }
    });
});
