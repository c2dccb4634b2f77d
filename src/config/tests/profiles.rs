//! Profiles, their parameters, and how a config amends them.

use super::*;
use crate::config::profile::BUILT_IN;
use crate::control::spec::Source;
use crate::engine::spec::Step;
use crate::number::Number;

const DRIVE: &str = r#"protocol = "can"
timeout = "100ms"
params = { node = 0, gear = 1 }
[message.State]
id = "node * 32 + 1"
valid = "Code != node"
fields.Code = { byte = 0, type = "u8", labels = { READY = 8 } }
fields.Speed = { byte = 1, type = "i16le", scale = "1 / gear" }
[message.Drive]
id = "node * 32 + 0x0D"
send = false
fields.Speed = { byte = 0, type = "i8" }
fields.Boost = { byte = 1, type = "i8" }
[message.Enable]
id = "node * 32 + 7"
send = false
fields.Node = { byte = 0, type = "u8" }
[signal]
"Drive.Speed" = { safe = 0, max = "10 * gear" }
"Drive.Boost" = { safe = 1 }
rpm.rule = "clamp(State.Speed, -gear, max(gear, 60)) * 60"
[sequence.enable]
steps = [{ send = "Enable", values = { Node = "node" } }, { wait = "20ms" }, { wait = "State.Code == 'READY'" }]
"#;

const LEFT: &str = "[bus.a]\ncan = 'can0'\n[device.left]\nbus = 'a'\nprofile = 'lib/drive.toml'\n";
const FILES: [(&str, &str); 1] = [("lib/drive.toml", DRIVE)];

fn left(more: &str) -> Config {
    attempt_with(format!("{LEFT}{more}"), &FILES).unwrap()
}

#[test]
fn a_profile_alone_sends_nothing_but_for_its_sequences() {
    let config = left("params = { node = 3, gear = 2 }");
    assert_eq!(config.frames(), ["067#03"]);
    assert!(config.has_signal("left.State.Speed") && !config.has_signal("left.Drive.Speed"));
    assert_eq!(config.carrier("left.State.Code").valid.as_ref().unwrap().text, "Code != (3)");
}

#[test]
fn a_profile_cannot_turn_on_send() {
    let with = |keys| attempt_with(LEFT, &[("lib/drive.toml", &DRIVE.replacen("send = false", keys, 1))]).unwrap();
    let (eager, silent) = (with("send = '5ms'"), with("fixed.Boost = 1"));
    assert!(eager.warnings.to_string().contains("only the config turns on `send`") && silent.warnings.is_empty());
    for config in [eager, silent] {
        assert_eq!(config.frames(), ["007#00"]);
        assert!(!config.has_signal("left.Drive.Speed"));
    }
}

#[test]
fn its_signals_and_sequences_are_named_under_the_device_and_mean_its_own() {
    let config = left("params.gear = 2\n[signal.gear]");
    let Source::Rule(rule) = &config.signal("left.rpm").source else { panic!("no rule") };
    assert_eq!(rule.text, "clamp(left.State.Speed, -(2), max((2), 60)) * 60");
    let sequence = &config.plan.spec().sequences[0];
    assert_eq!(sequence.name, "left.enable");
    assert!(
        matches!(&sequence.steps[..], [_, Step::Pause(_), Step::Until(it)] if it.text == "left.State.Code == 'READY'")
    );
}

#[test]
fn the_config_amends_it_key_by_key() {
    let config = left(
        "params.gear = 2\nmessage.Drive.send = '10ms'\n[signal.speed]\n[signal.'left.Drive.Speed']\nrule = 'speed'\nmin = -5\n\
         [sequence.'left.enable']\non = 'exit'",
    );
    let speed = config.signal("left.Drive.Speed");
    assert_eq!([speed.min, speed.max, speed.safe], [-5, 20, 0].map(|value| Some(Number::Int(value))));
    assert_eq!(config.frames(), ["007#00", "00D#0001"]);
    assert!(config.plan.spec().sequences[0].on_exit);
}

#[test]
fn fixing_a_field_overrides_the_profiles_table_for_it() {
    let config = left("message.Drive = { send = '10ms', fixed.Boost = 9 }");
    assert!(config.signal("left.Drive.Boost").output.is_none());
    assert_eq!(config.frames()[1], "00D#0009");
}

#[test]
fn two_devices_share_a_profile_unless_their_ids_collide() {
    let right = "[device.right]\nbus = 'a'\nprofile = 'lib/drive.toml'\n";
    let config = left(&format!("{right}params.node = 1"));
    assert_eq!((config.frames(), config.files.len()), (vec!["007#00".into(), "027#01".into()], 2));
    assert_error_with(&format!("{LEFT}{right}"), &FILES, "right]", "`left.State` and `right.State` collide");
}

#[test]
fn a_dbc_is_found_beside_the_profile_that_names_it() {
    let files = [("lib/drive.toml", "protocol = 'can'\ndbc = 'own.dbc'"), ("lib/own.dbc", DBC)];
    assert!(attempt_with(LEFT, &files).unwrap().has_signal("left.Status.Speed"));
}

#[test]
fn a_wrong_use_of_a_profile_is_refused() {
    let refused = |more: &str, at, says| assert_error_with(&format!("{LEFT}{more}"), &FILES, at, says);
    refused("params.nod = 1", "nod", "did you mean `node`?");
    refused("params.node = 'three'", "three", "must be a number");
    refused(
        "params.node = 64\nmessage.Drive.id = 1\nmessage.Enable.id = 2\nmessage.State.extended = false",
        "node * 32 + 1",
        "does not fit in 11 bits",
    );
    refused("[signal.'left.Drive.Speed']\nmin = 0", "left.Drive.Speed", "its message needs `send`");
    assert_error(&LEFT.replace("lib/drive.toml", "odriv"), "odriv", "did you mean `odrive`?");
    assert_error(LEFT, "lib/drive.toml", "cannot read site/lib/drive.toml");
}

#[test]
fn a_mistake_in_a_profile_is_shown_there() {
    let refused =
        |from, to, at, says| assert_error_with(LEFT, &[("lib/drive.toml", &DRIVE.replacen(from, to, 1))], at, says);
    refused("steps =", "on = 'exit'\nsteps =", "exit", "only the config may set `on`");
    refused("1 / gear", "1 / gaer", "gaer", "gaer");
    refused("\"Drive.Boost\"", "\"State.Cod\"", "State.Cod", "did you mean `left.State.Code`?");
}

#[test]
fn every_built_in_profile_loads_and_has_no_output_until_the_config_says_so() {
    assert!(!BUILT_IN.is_empty());
    for (name, text) in BUILT_IN {
        let bus = if text.contains("protocol = \"can\"") { "can = 'can0'" } else { "uart = 'tty'\nbaud = 115200" };
        let config = load(&format!("[bus.a]\n{bus}\n[device.x]\nbus = 'a'\nprofile = '{name}'"));
        assert!(config.warnings.is_empty(), "{name}: {}", config.warnings);
        assert!(config.sent().iter().all(|sent| sent.outputs.is_empty()), "{name}");
    }
}
