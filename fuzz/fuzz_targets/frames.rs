//! Any bytes at any time, to each kind of framing and to NMEA, alone and sharing a port.
#![no_main]

use std::sync::{Arc, LazyLock};

use tactd::engine::Plan;
use tactd::protocol::checksum::Checksum;

/// Makes a frame of a body.
type Wrap = fn(&[u8]) -> Vec<u8>;

const NMEA: &str = "device.n = { bus = 'a', protocol = 'nmea' }\n";

fn profile(name: &str) -> String {
    format!("device.d = {{ bus = 'a', profile = '{name}' }}\n")
}

fn framed(keys: &str) -> String {
    format!(
        "[device.d]\nbus = 'a'\nprotocol = 'frames'\nframe = {{ id = {{ byte = 0, type = 'u8' }}, {keys} }}\n\
         message.M = {{ id = 1, poll = '50ms', fields.x = {{ byte = 0, type = 'i24be', wrap = 1000 }} }}"
    )
}

fn sum(kind: &str, bytes: &[u8]) -> [u8; 2] {
    (Checksum::named(kind).expect("it is built in").compute(bytes) as u16).to_be_bytes()
}

fn sentence(body: &[u8]) -> Vec<u8> {
    [b"$GN", body, format!("*{:02X}\r\n", sum("xor", &[b"GN", body].concat())[1]).as_bytes()].concat()
}

fn ubx(body: &[u8]) -> Vec<u8> {
    let [id, payload @ ..] = body else { return Vec::new() };
    let covered = [&[1, *id, payload.len() as u8, 0], payload].concat();
    let [high, low] = sum("fletcher-8", &covered);
    [&[0xB5, 0x62], &covered[..], &[low, high]].concat()
}

fn jbd(body: &[u8]) -> Vec<u8> {
    let [id, payload @ ..] = body else { return Vec::new() };
    let covered = [&[0, payload.len() as u8], payload].concat();
    [&[0xDD, *id], &covered[..], &sum("negated-sum-16", &covered), &[0x77]].concat()
}

static PLANS: LazyLock<[(Arc<Plan>, Wrap); 7]> = LazyLock::new(|| {
    let devices: [(String, Wrap); 7] = [
        (NMEA.into(), sentence),
        (profile("ublox") + NMEA, |body| if body.len() % 2 == 1 { ubx(body) } else { sentence(body) }),
        (profile("jbd-bms"), jbd),
        (profile("sbus"), |body| [&[0x0F], body, &[0]].concat()),
        (framed("encoding = 'cobs', checksum = 'xor'"), |body| [body, &[0]].concat()),
        (framed("encoding = 'slip'"), |body| [body, &[0xC0]].concat()),
        (framed("gap = '4ms', checksum = 'xor'"), |body| [body, &sum("xor", body)[1..]].concat()),
    ];
    devices.map(|(rest, wrap)| (tactd_fuzz::plan(&format!("bus.a = {{ uart = 'tty', baud = 115200 }}\n{rest}")), wrap))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, script)) = bytes.split_first() else { return };
    let (plan, wrap) = &PLANS[usize::from(*choice) % PLANS.len()];
    tactd_fuzz::play(plan, script, |body, _| wrap(body));
});
