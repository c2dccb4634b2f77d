//! What a newcomer is likely to write: it is taken, or the message shows the right form.

use std::time::Duration;

use super::*;
use crate::number::Number;

const FIELD: &str = "id = 1\nfields.K = { byte = 0, type = 'u8' }\n";

#[test]
fn a_key_in_the_wrong_table_is_told_where_it_goes() {
    assert_error("[bus.a]\nuart = 'tty'\nbaud = 9600\ngap = '5ms'", "gap", "the table of a Modbus device");
    assert_error("[bus.a]\ncan = 'can0'\nfd = true", "fd", "every CAN bus carries FD");
    assert_error(&format!("{PUMP}on-loss = 'mute'"), "on-loss", "table of each output");
    assert_error(&format!("{PUMP}[signal.'pump.Status.Speed']\ntimeout = '1s'"), "timeout", "a device, a message");
}

#[test]
fn a_key_that_is_one_letter_from_a_right_one_is_a_misspelling_first() {
    assert_error(&message_with("id = 1\nfields.A = { byte = 0, type = 'u8', defaults = 1 }"), "defaults", "`default`?");
}

#[test]
fn a_missing_or_misshapen_key_is_shown_by_example() {
    assert_error(&PUMP.replace("protocol = 'can'", ""), "[device.pump]", "\"modbus-server\"");
    assert_error(&message_with(&format!("{FIELD}checksum = 'xor'")), "xor", "{ field = \"Crc\", kind");
    assert_error(&message_with("id = 1\nfields.A = { byte = 0, type = 'float' }"), "float", "`f32be`");
}

#[test]
fn a_name_that_many_crcs_share_is_not_taken_for_a_misspelling_of_one() {
    for kind in ["CRC-16", "crc16", "crc-16/ccitt"] {
        let toml = message_with(&format!("{FIELD}checksum = {{ field = 'K', kind = '{kind}' }}"));
        assert_error(&toml, kind, "say which, such as \"crc-16/xmodem\"");
    }
}

#[test]
fn a_label_may_have_its_number_in_hex() {
    let config = load("[signal.a]\nlabels = { 0x10 = 'HOT' }");
    assert_eq!(config.signal("a").labels.value("HOT"), Some(Number::Int(16)));
}

#[test]
fn a_spin_of_none_is_zero() {
    assert_eq!(load("[cycle]\nspin = 'none'").cycle.spin, Some(Duration::ZERO));
}
