//! `[signal]` and `[interlock]` tables.

use std::time::Duration;

use super::*;
use crate::control::spec::{OnLoss, Output, Source};
use crate::number::Number;

#[test]
fn a_signal_is_leased_unless_it_has_a_rule_or_an_initial_value() {
    let config = load(
        "[signal.a]\n[signal.b]\nlease = '1s'\n[signal.c]\ninitial = 0.4\nretain = true\n[signal.d.e]\nrule = 'a'",
    );
    assert!(matches!(config.signal("a").source, Source::Leased(lease) if lease == Duration::from_millis(250)));
    assert!(matches!(config.signal("b").source, Source::Leased(lease) if lease == Duration::from_secs(1)));
    assert!(
        matches!(config.signal("c").source, Source::Setting { initial, retain: true } if initial == Number::Float(0.4))
    );
    assert!(matches!(&config.signal("d.e").source, Source::Rule(rule) if rule.text == "a"));
}

#[test]
fn an_outputs_limits_are_the_dbcs_range_within_what_its_field_holds() {
    let config = load(
        &(pump_with("safe = 0\n[signal.'pump.Command.Trim']\nsafe = 0\n")
            + "[device.pump.message.Log]\nsend = '1s'\n[signal.pump.Log.Code]\nsafe = 0\nmax = 9"),
    );
    let limits = |name| [config.signal(name).min, config.signal(name).max].map(|limit| limit.unwrap().as_f64());
    assert_eq!(limits("pump.Command.Speed"), [0.0, 3000.0]);
    assert_eq!(limits("pump.Command.Trim"), [-100.0, 50.0]);
    assert_eq!(limits("pump.Log.Code"), [0.0, 9.0]);
}

#[test]
fn a_safe_value_need_only_fit_the_field() {
    assert_eq!(load(&pump_with("min = 100\nsafe = -1")).frames(), ["200#FEFF0064"]);
    assert_error(&pump_with("safe = 20000"), "20000", "the field holds -16384 to 16383.5");
}

#[test]
fn limits_that_are_wider_than_the_field_are_narrowed_with_a_warning() {
    let config = load(&pump_with("safe = 0\nmin = -20000\nmax = 20000"));
    let speed = config.signal("pump.Command.Speed");
    assert_eq!([speed.min, speed.max].map(|limit| limit.unwrap().as_f64()), [-16384.0, 16383.5]);
    assert!(config.warnings.to_string().contains("`max` is 20000, which does not fit"));
    assert_error(&pump_with("safe = 0\nmin = 20000\nmax = 30000"), "20000", "`min` is 20000, which does not fit");
}

#[test]
fn an_output_may_turn_off_at_once_and_together_for_its_message() {
    let flags = |keys| {
        let config = load(&pump_with(keys));
        (config.sent()[0].at_once, config.sent()[0].together)
    };
    assert_eq!(flags("safe = 0"), (true, true));
    assert_eq!(flags("safe = 0\nat-once = false"), (false, true));
    assert_eq!(flags("safe = 0\ntogether = false"), (true, false));
    assert_error(&pump_with("safe = 0\nat-once = true"), "true", "table of the message");
}

#[test]
fn an_initial_value_that_a_safe_one_overrides_is_warned_of() {
    assert!(load("[signal.a]\ninitial = 5\nsafe = 0").warnings.to_string().contains("starts at 0"));
    assert!(load("[signal.a]\ninitial = 0.0\nsafe = 0").warnings.is_empty());
}

#[test]
fn integers_are_exact_to_64_bits() {
    let toml =
        "id = 1\nsend = '1s'\nfields.A = { byte = 0, type = 'u64be' }\n[signal.'x.M.A']\nsafe = 0xFFFFFFFFFFFFFFFE";
    assert_eq!(load(&message_with(toml)).frames(), ["001#FFFFFFFFFFFFFFFE"]);
}

#[test]
fn a_label_stands_wherever_a_value_is_written() {
    let config = load(&pump_with(
        "safe = 0\n[signal.'pump.Command.Mode']\nsafe = 'SPEED'\n\
         [signal.mode]\nlabels = { MANUAL = 1, AUTO = 2 }\ninitial = 'AUTO'\nmin = 'MANUAL'\n[signal.on]\ninitial = true",
    ));
    assert_eq!(config.frames(), ["200#00000264"]);
    assert_eq!(config.signal("mode").min, Some(Number::Int(1)));
    assert!(matches!(config.signal("mode").source, Source::Setting { initial, .. } if initial == Number::Int(2)));
    assert_error(&pump_with("safe = 0\n[signal.'pump.Command.Mode']\nsafe = 'OF'"), "OF", "did you mean `OFF`?");
}

#[test]
fn an_output_keeps_how_it_stops_and_starts() {
    let output = |keys| load(&pump_with(keys)).signal("pump.Command.Speed").output.unwrap();
    assert_eq!(output("on-loss = 'mute'"), Output { on_loss: OnLoss::Mute, ..Output::default() });
    let held = output("on-loss = 'hold'\nsafe = 0\nsafe-rate = 50\nautostart = true");
    assert_eq!(held, Output { on_loss: OnLoss::Hold, safe_rate: Some(50.0), autostart: true });
}

#[test]
fn a_received_signal_may_have_a_safe_value_but_no_other_source() {
    let config = load(&format!("{PUMP}[signal.'pump.Status.Speed']\nsafe = 5\nunit = 'Hz'"));
    assert_eq!(config.signal("pump.Status.Speed").safe, Some(Number::Int(5)));
    assert_error(&format!("{PUMP}[signal.'pump.Command.Speed']\nrule = '1'"), "1", "give its message `send`");
}

#[test]
fn a_signal_that_contradicts_itself_is_refused() {
    assert_error("[signal.a]\nrule = '1'\ninitial = 2", "2", "both `rule` and `initial`");
    assert_error("[signal.a]\ninitial = 1\nlease = '1s'", "1s", "both `initial` and `lease`");
    assert_error("[signal.a]\nretain = true", "true", "only a setting");
    assert_error("[signal.a]\nmin = 2\nmax = 1", "2", "above its `max`");
    assert_error("[signal.a]\nmax = 1\ninitial = 2", "2", "outside `min` and `max`");
    assert_error("[signal.a]\nautostart = true", "true", "is not an output");
    assert_error(&pump_with("safe = 0\nsafe-rate = 0\n"), "0", "above zero");
    assert_error(&pump_with("on-loss = 'mut'"), "mut", "did you mean `mute`?");
    assert_error(&pump_with(""), "pump.Command.Speed", "has no safe value");
    assert_error("[signal.'a b']", "a b", "cannot be the name of a signal");
    assert_error("[signal.'interlock.a']", "interlock.a", "are taken");
}

#[test]
fn a_misspelt_field_is_not_taken_for_a_new_signal() {
    let strict = pump_with("safe = 0").replace("defaults = true", "fixed = { Mode = 0, Trim = 0 }");
    for wrong in ["pump.Command.Sped", "pump.Comand.Speed", "pmp.Command.Speed"] {
        assert_error(&strict.replace("pump.Command.Speed", wrong), wrong, "did you mean `pump.Command.Speed`?");
    }
    assert!(load(&format!("{PUMP}signal.hz.rule = 'pump.Status.Speed / 60'")).has_signal("pump.hz"));
}

fn interlock(keys: &str) -> String {
    pump_with(&format!(
        "safe = 0\n[signal.'pump.Command.Trim']\nsafe = 0\n[interlock.hot]\nwhen = 'pump.Status.Temperature > 90'\n{keys}"
    ))
}

#[test]
fn an_interlock_holds_the_outputs_that_its_globs_match_or_else_all() {
    let held = |keys| {
        let config = load(&interlock(keys));
        assert!(config.has_signal("interlock.hot"));
        config.plan.spec().interlocks[0]
            .outputs
            .iter()
            .map(|id| config.plan.signal(*id).name.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(held(""), ["pump.Command.Speed", "pump.Command.Trim"]);
    assert_eq!(held("outputs = ['pump.*', '*.Trim']"), ["pump.Command.Speed", "pump.Command.Trim"]);
    assert_eq!(held("outputs = '*.Trim'"), ["pump.Command.Trim"]);
}

#[test]
fn an_interlock_that_would_hold_less_than_it_says_is_refused() {
    assert_error(&interlock("outputs = ['pmp.*']"), "pmp.*", "did you mean `pump.*`?");
    assert_error(&interlock("outputs = ['pump.Status.*']"), "pump.Status", "matches no output");
    assert_error(&interlock("outputs = []"), "[]", "would hold nothing");
    assert_error(&interlock("").replace("interlock.hot", "interlock.estop"), "estop", "is built in");
    assert_error("[interlock.a]\n[signal.b]\nrule = 'interlock.a'", "[interlock.a]", "has no `when`");
}
