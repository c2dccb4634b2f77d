//! CAN devices: their ids, their received messages, and their DBC files.

use std::time::Duration;

use super::*;
use crate::engine::spec::{Schedule, Timeout, Traffic};
use crate::number::Number;
use crate::protocol::wire::{CanId, FrameKind};

/// What each signal reads in a frame that arrives, in the manner of the engine.
fn hear(config: &Config, id: u32, data: &[u8]) -> Vec<String> {
    let spec = config.plan.spec();
    let Traffic::Can { router, .. } = &spec.buses[0].traffic else { panic!("not a CAN bus") };
    let mut heard = Vec::new();
    for message in router.route(CanId::new(id, id > 0x7FF).unwrap()).map(|id| &spec.received[id.index()]) {
        if message.layout.matches(data) && message.layout.is_intact(data) {
            message.layout.for_each_page(data, |page| {
                for field in message.fields.iter().filter(|field| field.page == page) {
                    let value = if field.field.is_available(data) {
                        field.field.decode(data).to_string()
                    } else {
                        "n/a".into()
                    };
                    heard.push(format!("{}={value}", config.plan.signal(field.signal).name));
                }
            });
        }
    }
    heard
}

#[test]
fn a_dbc_alone_is_heard_and_sends_nothing() {
    let config = load(PUMP);
    assert_eq!(hear(&config, 0x100, &[0xFE, 0xFF, 60, 0]), ["pump.Status.Speed=-1", "pump.Status.Temperature=20"]);
    assert!(config.sent().is_empty() && config.warnings.is_empty());
    assert_eq!(config.signal("pump.Status.Speed").unit, "rpm");
}

#[test]
fn inline_fields_select_bits_within_their_word() {
    let config = load(&message_with(
        "id = 0x201\nfields.Speed = { byte = 0, type = 'i16le', scale = 0.5, offset = 1 }\n\
         fields.Gain = { byte = 2, type = 'u16be', bit = 4, bits = 12 }\nfields.On = { byte = 3, type = 'u8', bit = 1 }",
    ));
    assert_eq!(hear(&config, 0x201, &[4, 0, 0x12, 0x32]), ["x.M.Speed=3", "x.M.Gain=291", "x.M.On=1"]);
    assert!(hear(&config, 0x201, &[4, 0, 0x12]).is_empty());
}

#[test]
fn a_table_amends_the_dbcs_fields_and_adds_its_own() {
    let config = load(&format!(
        "{PUMP}[device.pump.message.Status]\nid = 0x110\nfields.Speed = {{ scale = 2, unit = 'Hz', wrap = 8192 }}\n\
         fields.Spare = {{ byte = 3, type = 'u8', invalid = 0xFF, labels = {{ 1 = 'ON' }} }}"
    ));
    let heard = hear(&config, 0x110, &[3, 0, 40, 0xFF]);
    assert_eq!(heard, ["pump.Status.Speed=6", "pump.Status.Temperature=0", "pump.Status.Spare=n/a"]);
    assert_eq!(config.signal("pump.Status.Speed").max, Some(Number::Int(16000)));
    assert_eq!(config.carrier("pump.Status.Speed").fields[0].wrap, Some(8192));
    assert_eq!(config.signal("pump.Status.Spare").labels.value("ON"), Some(Number::Int(1)));
}

#[test]
fn a_field_that_cannot_be_is_refused() {
    let field = |keys: &str| message_with(&format!("id = 1\nfields.A = {{ {keys} }}\n[signal.b]\nrule = 'x.M.A'"));
    assert_error(&field("byte = 0"), "A", "needs both `byte` and `type`");
    assert_error(&field("byte = 0, type = 'u16'"), "u16", "`u16le` or `u16be`");
    assert_error(&field("byte = 0, type = 'f33le'"), "f33le", "did you mean `f32le`?");
    assert_error(&field("byte = 0, type = 'u8', bit = 4, bits = 5"), "A", "within the type's 8 bits");
    assert_error(&field("byte = 0, type = 'u8', scale = 0"), "0 }", "`scale` cannot be 0");
    assert_error(&field("byte = 0, type = 'u8', min = 2, max = 1"), "2", "`min` is above `max`");
    assert_error(&field("byte = 0, type = 'u8', wrap = 257"), "257", "from 2 to 256");
    assert_error(&field("byte = 0, type = 'u8', invalid = [9, 1]"), "[9", "not raw counts");
    assert_error(&field("byte = 0, type = 'u8', default = 256"), "256", "holds 0 to 255");
    assert_error(&field("byte = 0, type = 'u8', labels = { A = 'B' }"), "B", "a label stands for a number");
    assert_error(&field("byte = 0, type = 'u8', mux = { A = 1 }"), "{ A", "form a loop");
    assert_error(&field("byte = 0, type = 'u8', mux = {}"), "{}", "names one field");
    assert_error(&field("byte = 64, type = 'u8'"), "M]", "up to 64 bytes");
    assert_error(&field("byte = 1, type = 'u16le'").replace("id = 1", "id = 1\nlength = 2"), "2", "needs 3 bytes");
    assert_error(&format!("{PUMP}message.Status.fields.Sped.unit = 'Hz'"), "Sped", "did you mean `Speed`?");
}

#[test]
fn a_message_needs_an_id_that_fits() {
    assert_error(&message_with("length = 1"), "M]", "has no `id`");
    assert_error(&message_with("id = 0x800\nextended = false"), "0x800", "does not fit in 11 bits");
    assert_error(&message_with("id = 0x98FF0000"), "0x98", "without the flag in bit 31");
    assert_error(&message_with("id = 1\npgn = 65280"), "65280", "not both");
    assert_error(&message_with("pgn = 0xEA01"), "0xEA01", "is not a PGN");
    assert_error(&message_with("id = 1\nsource = 3"), "3", "for J1939 messages");
    assert_error(&message_with("id = 1\nlength = 12\nfd = false"), "M]", "add `fd = true`");
    assert_error(&message_with("id = 1\nlength = 13\nsend = '1s'"), "M]", "`length = 16`");
    assert_error(&format!("{PUMP}id-offset = 0x700\nmessage.Status.id = 0x100"), "0x100", "`id-offset` added");
    assert_error(&PUMP.replace("dbc = 'pump.dbc'", ""), "pump]", "has no messages");
    assert_error(
        &pump_with("safe = 0").replace("message.Command", "message.Comand"),
        "Comand",
        "did you mean `Command`?",
    );
}

#[test]
fn a_timeout_is_the_messages_else_the_devices_else_three_periods_else_a_guess() {
    let timeout = |more: &str, signal| load(&format!("{PUMP}{more}")).carrier(signal).timeout;
    let ms = |ms| Timeout::After(Duration::from_millis(ms));
    assert_eq!(timeout("timeout = '1s'\nmessage.Status.timeout = '20ms'", "pump.Status.Speed"), ms(20));
    assert_eq!(timeout("timeout = 'never'", "pump.Status.Speed"), Timeout::Never);
    assert_eq!(timeout("", "pump.Status.Speed"), ms(300));
    assert_eq!(timeout("message.Log.poll = '10ms'", "pump.Log.Code"), ms(50));
    assert_eq!(timeout("", "pump.Log.Code"), Timeout::Guess);
}

#[test]
fn match_tells_apart_the_messages_behind_one_id() {
    let motor =
        |number| format!("id = 5\nmatch = {{ Motor = {number} }}\nfields.Motor = {{ byte = 0, type = 'u8' }}\n");
    let config = load(&message_with(&format!(
        "{}[device.y]\nbus = 'a'\nprotocol = 'can'\n[device.y.message.M]\n{}",
        motor(1),
        motor(2)
    )));
    assert_eq!(hear(&config, 5, &[2]), ["y.M.Motor=2"]);
    assert!(config.warnings.is_empty());
}

#[test]
fn inline_multiplexers_nest() {
    let config = load(&message_with(
        "id = 1\nfields.C = { byte = 2, type = 'u8', mux = { B = 7 } }\nfields.A = { byte = 0, type = 'u8' }\n\
         fields.B = { byte = 1, type = 'u8', mux = { A = [1, 3] } }\nfields.D = { byte = 1, type = 'u8', mux = { A = 2 } }",
    ));
    assert_eq!(hear(&config, 1, &[3, 7, 9]), ["x.M.A=3", "x.M.B=7", "x.M.C=9"]);
    assert_eq!(hear(&config, 1, &[2, 7, 9]), ["x.M.A=2", "x.M.D=7"]);
    assert_eq!(hear(&config, 1, &[4, 7, 9]), ["x.M.A=4"]);
}

#[test]
fn a_poll_is_a_remote_frame_or_another_message() {
    let remote = load(&format!("{PUMP}message.Status.poll = '1s'"));
    let sent = &remote.sent()[0];
    assert_eq!(
        (sent.address, sent.template.len()),
        (Address::Can(CanId::new(0x100, false).unwrap(), FrameKind::Remote), 4)
    );
    let asking = format!(
        "{PUMP}message.Status = {{ poll = '1s', request = 'Setup' }}\nmessage.Setup.fixed = {{ Gain = 4, Key = 5 }}"
    );
    assert_eq!(load(&asking).frames(), ["201#010405"]);
    assert_eq!(load(&asking).sent()[0].schedule, Schedule::Poll(Duration::from_secs(1)));
    assert_error(
        &format!("{PUMP}message.Status = {{ poll = '1s', request = 'Stup' }}"),
        "Stup",
        "did you mean `Setup`?",
    );
    assert_error(&format!("{PUMP}message.Status.request = 'Setup'"), "Setup", "never sent");
}

const SECOND_PUMP: &str = "\n[device.two]\nbus = 'a'\nprotocol = 'can'\ndbc = 'pump.dbc'\n";

#[test]
fn an_id_offset_lets_one_dbc_serve_two_nodes() {
    let config = load(&format!("{}{SECOND_PUMP}id-offset = 0x10", pump_with("safe = 0")));
    assert_eq!(hear(&config, 0x111, &[7]), ["two.Log.Code=7"]);
    assert_eq!((config.frames(), config.files.len()), (vec!["200#00000064".to_owned()], 2));
    assert!(config.warnings.is_empty());
}

#[test]
fn two_devices_with_the_same_dbc_and_ids_get_one_warning_and_only_one_may_send() {
    let shared = pump_with("safe = 0") + SECOND_PUMP;
    let config = load(&shared);
    assert_eq!(config.warnings.findings().len(), 1);
    assert!(
        config
            .warnings
            .to_string()
            .contains("`pump.Status` and `two.Status` collide: both have the id 0x100, and 2 more")
    );
    assert_eq!(hear(&config, 0x101, &[7]), ["pump.Log.Code=7", "two.Log.Code=7"]);
    let both = shared + "message.Command = { send = '1s', defaults = true }";
    assert_error(&both, "Command", "`pump.Command` and `two.Command` collide: both have the id 0x200");
}

#[test]
fn two_devices_that_are_given_the_same_id_collide() {
    let second = "id = 5\n[device.y]\nbus = 'a'\nprotocol = 'can'\nmessage.N.id = 5\n";
    assert_error(&message_with(second), "N", "`x.M` and `y.N` collide");
    assert_error(&message_with(&format!("{second}message.N.send = '1s'")), "N", "`x.M` and `y.N` collide");
    load(&message_with(&format!("{second}message.N.extended = true")));
}

#[test]
fn a_group_from_any_address_collides_with_each_of_its_ids() {
    let pair = |first: &str, second: &str| {
        message_with(&format!("{first}\n[device.y]\nbus = 'a'\nprotocol = 'can'\n[device.y.message.N]\n{second}"))
    };
    assert_error(&pair("pgn = 0xFF00", "id = 0x18FF0003"), "N", "collide");
    assert_error(&pair("id = 0x18FF0003", "pgn = 0xFF00"), "N", "collide");
    load(&pair("pgn = 0xFF00\nsource = 4", "pgn = 0xFF00\nsource = 3"));
}

const ENGINE: &str = "BU_: A\nBO_ 2364539904 EEC1: 8 A\n SG_ Rpm : 24|16@1+ (0.125,0) [0|8031.875] \"rpm\" A\n\
                      BO_ 2348810243 TSC1: 8 A\n SG_ Mode : 0|2@1+ (1,0) [0|3] \"\" A\n";

fn engine(more: &str) -> Config {
    attempt_with(format!("{PUMP}j1939 = true\n{more}"), &[("pump.dbc", ENGINE)]).unwrap()
}

#[test]
fn j1939_matches_by_pgn_and_knows_not_available() {
    let rpm = |low, high| [0, 0, 0, low, high, 0, 0, 0];
    assert_eq!(hear(&engine(""), 0x18F0_0417, &rpm(0x40, 0x1F)), ["pump.EEC1.Rpm=1000"]);
    assert_eq!(hear(&engine(""), 0x0CF0_0400, &rpm(0xFF, 0xFF)), ["pump.EEC1.Rpm=n/a"]);
    assert!(hear(&engine("source = 0"), 0x18F0_0417, &rpm(0, 0)).is_empty());
    let uncoded = engine("message.EEC1.fields.Rpm.invalid = []");
    assert_eq!(hear(&uncoded, 0x0CF0_0400, &rpm(0xFF, 0xFF)), ["pump.EEC1.Rpm=8191.875"]);
}

#[test]
fn j1939_frames_go_from_our_address_to_the_devices() {
    let config = engine(
        "source = 1\nown-address = 0xF9\nmessage.TSC1 = { send = '10ms', fixed.Mode = 1 }\nmessage.EEC1.poll = '1s'",
    );
    assert_eq!(config.frames(), ["0C0001F9#0100000000000000", "18EA01F9#04F000"]);
    assert_eq!(load(&message_with("pgn = 65280\nsource = 3\nsend = '1s'")).frames(), ["18FF0003#"]);
    assert_error(&message_with("pgn = 65280\nsend = '1s'"), "M]", "add `own-address");
    assert_error(&message_with("pgn = 65280\npoll = '1s'"), "1s", "add `own-address");
    assert_error(&message_with("pgn = 65280\npriority = 8"), "8", "from 0 to 7");
}

const FLAWED: &str = "BU_: A\nBO_ 1 Good: 1 A\n SG_ A : 0|8@1+ (1,0) [0|0] \"\" A\nBO_ 2 Bad: 1 A\n SG_ B : 0|99@1+ (1,0) [0|0] \"\" A\n";

#[test]
fn a_broken_message_is_an_error_only_if_it_is_used() {
    let files = [("pump.dbc", FLAWED)];
    assert_eq!(attempt_with(PUMP, &files).unwrap().warnings.findings()[0].file.as_deref(), Some("site/pump.dbc"));
    for usage in ["message.Bad.timeout = '1s'", "[signal.b]\nrule = 'pump.Bad.B'", "[signal.'pump.Bad.B']\nsafe = 0"] {
        let errors = errors_with(&format!("{PUMP}{usage}"), &files);
        assert!(errors.iter().any(|error| error.file.as_deref() == Some("site/pump.dbc")), "{usage}: {errors:?}");
    }
    attempt_with(format!("{PUMP}message.Bad = {{ id = 2, fields.B = {{ byte = 0, type = 'u8' }} }}"), &files).unwrap();
    assert_error_with(PUMP, &[("pump.dbc", "")], "pump.dbc", "has no messages");
}

#[test]
fn a_dbcs_warnings_do_not_drown_the_output() {
    let dbc: String = (0..50).map(|at| format!("BO_ {} M{at}: 8 A\n", 0x10000 + at)).collect();
    let warnings = attempt_with(PUMP, &[("pump.dbc", &dbc)]).unwrap().warnings;
    assert_eq!(warnings.findings().len(), 4);
    assert!(warnings.to_string().contains("47 more flaws"), "{warnings}");
}

#[test]
fn messages_of_one_name_all_decode_and_one_is_chosen_to_send() {
    let message = |id, signal| format!("BO_ {id} M: 1 A\n SG_ {signal} : 0|8@1+ (1,0) [0|0] \"\" A\n");
    let dbc = [message(1, "A"), message(2, "B"), message(3, "A")].concat();
    let files = [("pump.dbc", dbc.as_str())];
    let config = attempt_with(PUMP, &files).unwrap();
    assert_eq!([1, 2, 3].map(|id| hear(&config, id, &[9]).concat()), ["pump.M.A=9", "pump.M.B=9", "pump.M_003.A=9"]);
    let sending = format!("{PUMP}[device.pump.message.M]\nsend = '1s'\nfixed.B = 4\n");
    assert_error_with(&sending, &files, "M]", "`id = 0x001`, `id = 0x002` or `id = 0x003`");
    assert_eq!(attempt_with(sending + "id = 2", &files).unwrap().frames(), ["002#04"]);
}

#[test]
fn a_payload_down_to_min_length_refreshes_the_fields_that_it_reaches() {
    let fields = "id = 1\nfields.A = { byte = 0, type = 'u8' }\nfields.B = { byte = 1, type = 'u16le' }\n";
    let config = load(&message_with(&format!("{fields}min-length = 1")));
    assert_eq!(hear(&config, 1, &[7, 8]), ["x.M.A=7"]);
    assert_eq!(hear(&config, 1, &[7, 8, 0]), ["x.M.A=7", "x.M.B=8"]);
    assert_error(&message_with(&format!("{fields}min-length = 1\ncounter = 'B'")), "1", "from 3 to 3");
}
