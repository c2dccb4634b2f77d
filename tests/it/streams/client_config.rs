//! What is said of a Modbus client's config.

use super::rig::{Rig, assert_refused, findings, ms, on_uart, sound_reply, unit};

fn meter(keys: &str, registers: &str) -> String {
    on_uart(19_200, &unit("meter", 1, keys, registers))
}

#[test]
fn a_register_number_gets_a_hint_unless_it_is_meant() {
    assert!(findings(&meter("", "a = { holding = 40001 }")).contains("`holding = 0`"));
    assert!(findings(&meter("", "a = { input = 30073 }")).contains("`input = 72`"));
    assert_refused(&meter("", "a = { holding = 400101 }"), "`holding = 100`");
    assert_eq!(findings(&meter("high-addresses = true", "a = { holding = 40001 }")), "");
}

#[test]
fn registers_that_overlap_are_a_warning_if_read_and_an_error_if_written() {
    let read = meter("", "a = { holding = 0, type = 'f32' }\nb = { holding = 1, type = 'f32' }");
    assert!(tactd::config::parse(&read).is_ok() && findings(&read).contains("`b` overlaps `a`"));
    let written = "a = { holding = 0, type = 'f32', write = true }\nb = { holding = 1, write = true }";
    assert_refused(&meter("", written), "error: `b` overlaps `a`");
    let bits = "a = { holding = 0, bits = 4, write = true }\nb = { holding = 0, bit = 3, write = true }";
    assert_refused(&meter("", bits), "`b` shares bits with `a`");
}

#[test]
fn a_named_bit_of_a_written_register_needs_a_value_but_a_read_back_does_not() {
    let run = "run = { holding = 0, bit = 0, write = true }\n";
    let safe = "[signal.'meter.run']\nsafe = 0";
    assert_refused(&(meter("", &format!("{run}reverse = {{ holding = 0, bit = 1 }}")) + safe), "`meter.reverse`");
    assert_eq!(findings(&(meter("", &format!("{run}word = {{ holding = 0 }}")) + safe)), "");
}

#[test]
fn each_mistake_in_a_register_is_named() {
    for (register, part) in [
        ("type = 'u16'", "exactly one of"),
        ("holding = 0, input = 0", "exactly one of"),
        ("holding = 65535, type = 'f32'", "past the last address"),
        ("holding = 0, type = 'float'", "unknown type"),
        ("holding = 0, type = 'u8'", "16-bit registers"),
        ("holding = 0, type = 'f32', order = 'CDBA'", "unknown order"),
        ("holding = 0, type = 'f32le', order = 'CDAB'", "of its own"),
        ("coil = 0, type = 'u16'", "single bit"),
        ("holding = 0, bit = 16", "16 bits"),
        ("holdng = 0", "`holding`"),
        ("input = 0, write = true", "cannot be written"),
        ("holding = 0, write = true", "safe"),
        ("holding = 0, write = true, poll = '1s'", "written, not read"),
        ("holding = 0, at-once = false", "read, not written"),
        ("holding = 0, write = true, write-function = 3", "not a function that writes"),
        ("holding = 0, type = 'u32', write = true, write-function = 6", "cannot write"),
        ("holding = 0, write = true, fixed = 70000", "does not fit"),
    ] {
        assert_refused(&meter("", &format!("a = {{ {register} }}")), part);
    }
}

#[test]
fn each_mistake_in_a_device_is_named() {
    assert_refused(&meter("", "").replace("address = 1", ""), "no `address`");
    assert_refused(&meter("", "").replace("address = 1", "address = 0"), "broadcast");
    assert_refused(&meter("framing = 'tcp'", ""), "`framing`");
    assert_refused(&(meter("", "") + &unit("twin", 1, "", "")), "both have address 1");
    assert_refused(&(meter("", "") + "[device.gps]\nbus = 'line'\nprotocol = 'nmea'"), "cannot share");
    assert_refused(&format!("[bus.line]\nlisten = '127.0.0.1:1502'\n{}", unit("meter", 1, "", "")), "listens");
}

#[test]
fn a_sequence_cannot_write_an_output_or_leave_a_value_out() {
    let step = "[sequence.go]\nsteps = [{ send = 'meter.a' }]\n";
    let output = meter("", "a = { holding = 0, write = true }") + "[signal.'meter.a']\nsafe = 0\n";
    assert_refused(&(output + step), "is an output");
    assert_refused(&(meter("", "a = { holding = 0 }") + step), "nothing says what to write in `meter.a`");
}

#[test]
fn repeated_writes_must_fit_the_line_and_polls_slow_down_without_going_stale() {
    let repeated = meter("", "a = { holding = 0, write = '10ms' }") + "[signal.'meter.a']\nsafe = 0";
    assert_refused(&repeated, "a load of 120%");

    let registers: String = (0..10).map(|at| format!("r{at} = {{ input = {} }}\n", 2 * at)).collect();
    let toml = meter("poll = '10ms'", &registers);
    assert!(findings(&toml).contains("slow down"));
    let mut rig = Rig::with(&toml, |request| vec![(ms(10), sound_reply(request))]);
    rig.run(ms(200));
    for _ in 0..100 {
        rig.run(ms(5));
        assert_eq!((rig.good("meter.r0"), rig.good("meter.r9")), (Some(0.0), Some(18.0)));
    }
}

#[test]
fn a_timeout_that_a_neighbours_silence_would_exceed_gets_a_warning() {
    let pair = |timeout: &str| {
        meter(&format!("poll = '20ms'\n{timeout}"), "a = { input = 0 }")
            + &unit("other", 2, "reply-timeout = '100ms'", "")
    };
    assert!(findings(&pair("")).contains("`meter` will go stale whenever `other` fails to answer"));
    assert_eq!(findings(&pair("timeout = '200ms'")), "");
}
