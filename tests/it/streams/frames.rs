//! Binary frames.

use super::nmea::{GPS, RTK};
use super::rig::{Rig, assert_refused, hex, ms, on_uart};

pub const UBX: &str = "
[device.ubx]
bus = 'line'
protocol = 'frames'
[device.ubx.frame]
start = 'B5 62'
length = { byte = 4, type = 'u16le', add = 8 }
id = { byte = 2, type = 'u16be' }
payload = 6
checksum = { kind = 'fletcher-8', from = 2 }
[device.ubx.message.Ack]
id = 0x0501
fields.of = { byte = 0, type = 'u16be' }
";
pub const ACK: &str = "B5 62 05 01 02 00 06 8A 98 C1";
pub const VESC: &str = "start = 2\nlength = { byte = 1, type = 'u8', add = 5 }\nid = { byte = 2, type = 'u8' }
    payload = 3\nchecksum = { kind = 'crc-16/xmodem', from = 2 }\nend = 3";
const JBD: &str = "start = 'DD'\nlength = { byte = 3, type = 'u8', add = 7 }\nid = { byte = 1, type = 'u16be' }
    payload = 4\nchecksum = { kind = 'negated-sum-16', from = 2 }\nend = '77'\ngap = '50ms'";
const SBUS: &str = "start = 0x0F\nlength = 25\nend = 0\ngap = '3ms'";
pub const VALUE: &str = "fields.value = { byte = 0, type = 'u16be' }";

/// The device `x`, whose table for the message `M` is left open.
pub fn device(frame: &str, message: &str) -> String {
    format!(
        "[device.x]\nbus = 'line'\nprotocol = 'frames'\n[device.x.frame]\n{frame}\n[device.x.message.M]\n{message}\n"
    )
}

#[test]
fn a_damaged_length_swallows_no_good_frame() {
    for damage in ["B5 62 01 07 F0 FF", "B5 62 0A 04 00 00 0E 34", "B5 62 01 07 5C 00", "B5 62 01 07 00 00", "B5"] {
        let mut rig = Rig::new(&on_uart(115_200, &format!("{GPS}{UBX}")));
        rig.hear(&[hex(damage), hex(ACK), RTK.into()].concat());
        rig.run(ms(5));
        assert_eq!((rig.good("ubx.Ack.of"), rig.good("gps.GGA.quality")), (Some(1674.0), Some(4.0)), "{damage}");
    }
}

#[test]
fn a_length_that_is_believed_is_given_up_when_the_line_falls_silent() {
    let mut rig = Rig::new(&on_uart(115_200, UBX));
    rig.hear(&hex(&format!("B5 62 01 07 00 02 {ACK}")));
    rig.run(ms(510));
    assert_eq!((rig.good("ubx.Ack.of"), rig.bus().errors), (Some(1674.0), 1));
}

#[test]
fn a_stream_of_false_starts_is_got_through_and_left_behind() {
    let mut rig = Rig::new(&on_uart(115_200, UBX));
    // To check each of these in full would be 700 million steps.
    rig.hear(&hex("B5 62 01 07 FF 0F").repeat(170_000));
    rig.hear(&hex(ACK).repeat(1000));
    rig.run(ms(5));
    assert_eq!(rig.good("ubx.Ack.of"), Some(1674.0));
}

#[test]
fn a_gap_keeps_a_framing_without_a_checksum_in_step() {
    let fields =
        "fields.first = { byte = 0, type = 'u16le', bits = 11 }\nfields.failsafe = { byte = 22, type = 'u8', bit = 3 }";
    let mut rig = Rig::new(&on_uart(100_000, &device(SBUS, &format!("{fields}\nvalid = '!failsafe'"))));
    let frame = |flags: u8| [&[0x0F, 0xE0, 0x03][..], &[0; 20], &[flags, 0]].concat();
    rig.hear(&[0x0F, 0xFF, 0x07, 0]);
    rig.run(ms(7));
    rig.hear(&frame(0));
    rig.run(ms(7));
    assert_eq!((rig.good("x.M.first"), rig.bus().rx), (Some(992.0), 1));
    rig.hear(&frame(8));
    rig.run(ms(7));
    assert_eq!(rig.state("x.M.first"), "invalid");
}

#[test]
fn data_that_looks_like_a_frame_without_a_checksum_needs_a_gap_after_it() {
    let mut rig = Rig::new(&on_uart(100_000, &device(SBUS, "fields.first = { byte = 0, type = 'u16le', bits = 11 }")));
    let frame = [&[0x0F, 0xE0, 0x03, 0, 0, 0x0F, 0xFF, 0x07][..], &[0; 17]].concat();
    // A late read brings the rest of one frame together with the next.
    rig.hear(&[&frame[2..], &frame].concat());
    rig.run(ms(7));
    assert_eq!((rig.good("x.M.first"), rig.bus().rx), (Some(992.0), 1));
}

#[test]
fn a_poll_sends_its_request_and_holds_the_next_until_the_reply_or_its_timeout() {
    let messages = format!(
        "id = 0x0300\npoll = '1s'\nrequest = 'Ask'\n{VALUE}\n[device.x.message.Ask]\nid = 0xA503
         [device.x.message.Cells]\nid = 0x0400\npoll = '1s'\nrequest = 'AskCells'\n{VALUE}\n[device.x.message.AskCells]\nid = 0xA504"
    );
    let mut rig =
        Rig::with(&on_uart(9600, &device(JBD, &messages)), |_| vec![(ms(100), hex("DD 03 00 02 06 17 FF E1 77"))]);
    rig.run(ms(900));
    rig.settle();
    let errors = rig.bus().errors;
    rig.run(ms(1000));
    assert_eq!(rig.frames(), [hex("DD A5 03 00 FF FD 77"), hex("DD A5 04 00 FF FC 77")]);
    assert_eq!((rig.sent[1].0 - rig.sent[0].0, rig.good("x.M.value")), (ms(100), Some(1559.0)));
    assert_eq!(rig.bus().errors, errors + 1);
}

#[test]
fn a_poll_with_no_request_sends_the_messages_own_id() {
    for fields in [VALUE, ""] {
        let mut rig = Rig::new(&on_uart(115_200, &device(VESC, &format!("id = 4\npoll = '500ms'\n{fields}"))));
        rig.run(ms(700));
        rig.settle();
        rig.run(ms(1500));
        assert_eq!(rig.frames(), vec![hex("02 01 04 40 84 03"); 3]);
    }
}

#[test]
fn a_sent_message_gets_its_length_id_and_checksum_and_ends_safe() {
    let message = "id = 6\nsend = '20ms'\nfields.amps = { byte = 0, type = 'i32be', scale = 0.001 }";
    let mut rig = Rig::new(&on_uart(115_200, &(device(VESC, message) + "[signal.'x.M.amps']\nsafe = 0")));
    rig.run(ms(7));
    rig.set("x.M.amps", 1.0);
    assert_eq!(rig.frames().pop().unwrap(), hex("02 05 06 00 00 03 E8 E4 F0 03"));
    rig.engine.exit(rig.now);
    rig.run(ms(10));
    assert_eq!(rig.frames().pop().unwrap(), hex("02 05 06 00 00 00 00 CD 85 03"));
    assert!(rig.engine.has_exited());
}

#[test]
fn stuffed_frames_are_read_after_damage_and_sent() {
    for (encoding, damage, wire) in
        [("cobs", "09 01 00", "02 07 03 C0 C7 00"), ("slip", "DB 01", "C0 07 00 DB DC C7 C0")]
    {
        let frame = format!("encoding = '{encoding}'\nid = {{ byte = 0, type = 'u8' }}\nchecksum = 'xor'");
        let sent = format!("[device.x.message.Out]\nid = 7\nsend = '1s'\n{VALUE}\nfixed = {{ value = 0xC0 }}");
        let mut rig = Rig::new(&on_uart(115_200, &(device(&frame, &format!("id = 7\n{VALUE}")) + &sent)));
        rig.hear(&hex(&format!("{damage} {wire}")));
        rig.run(ms(5));
        assert_eq!((rig.good("x.M.value"), rig.bus().errors), (Some(192.0), 1), "{encoding}");
        assert_eq!(rig.frames()[0], hex(wire));
    }
}

#[test]
fn a_frame_with_no_length_ends_at_its_end_or_at_a_gap() {
    for (frame, wire) in
        [("start = 2\nend = '0D 0A'", "02 01 02 0D 0A"), ("gap = '5ms'\nchecksum = 'sum-8'", "01 02 03")]
    {
        let mut rig = Rig::new(&on_uart(115_200, &device(frame, VALUE)));
        rig.hear(&hex(wire));
        rig.run(ms(10));
        assert_eq!(rig.good("x.M.value"), Some(258.0), "{frame}");
    }
}

#[test]
fn our_own_echo_is_not_the_devices_message() {
    let messages =
        format!("id = 7\n{VALUE}\n[device.x.message.Out]\nid = 7\nsend = '10ms'\n{VALUE}\nfixed = {{ value = 1 }}");
    let toml = on_uart(115_200, &format!("echo = true\n{}", device(VESC, &messages)));
    let mut rig = Rig::with(&toml, |frame| vec![(ms(1), frame.to_vec())]);
    rig.run(ms(100));
    assert_eq!((rig.read("x.M.value").0, rig.sent.len() > 5), (None, true));
}

#[test]
fn a_frame_that_is_half_read_survives_a_reload() {
    let toml = on_uart(115_200, UBX);
    let mut rig = Rig::new(&toml);
    rig.hear(&hex(ACK)[..5]);
    rig.reload(&toml);
    rig.hear(&hex(ACK)[5..]);
    rig.run(ms(5));
    assert_eq!(rig.good("ubx.Ack.of"), Some(1674.0));
}

#[test]
fn a_sum_without_a_size_takes_the_bytes_that_the_length_leaves_for_it() {
    let frame = JBD.replace("negated-sum-16", "negated sum").replace("'DD'", "'0xDD'");
    for (frame, bytes) in [
        (frame.clone(), "DD 03 00 02 12 34 FF B8 77"),
        (frame.replace("add = 7", "add = 6"), "DD 03 00 02 12 34 B8 77"),
    ] {
        let mut rig = Rig::new(&on_uart(9600, &device(&frame, &format!("id = 0x0300\n{VALUE}"))));
        rig.hear(&hex(bytes));
        rig.run(ms(5));
        assert_eq!(rig.good("x.M.value"), Some(4660.0), "{bytes}");
    }
}

#[test]
fn each_mistake_in_a_framing_is_named() {
    for (frame, message, part) in [
        ("start = 1", VALUE, "where these frames end"),
        ("length = 4", VALUE, "after a lost byte"),
        ("start = 1\nlength = 2\nchecksum = 'sum-16'", "", "their framing alone takes 3"),
        ("start = 1\nlength = 2", VALUE, "needs a frame of 3 bytes"),
        ("start = 1\nlength = 9\nchecksum = 'fletcher8x'", VALUE, "`fletcher-8`"),
        ("start = 1\nend = 2\nchecksum = { kind = 'xor', from = 9 }", VALUE, "begins past"),
        (SBUS, "id = 1", "have no id"),
        (VESC, VALUE, "has no `id`"),
        (VESC, "id = 256", "does not fit in 8 bits"),
        (VESC, "id = 1\nlength = 200\nsend = '10ms'", "cannot carry"),
    ] {
        assert_refused(&on_uart(115_200, &device(frame, message)), part);
    }
}
