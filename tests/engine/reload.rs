//! Rule 10: a reload is all or nothing.

use tactd::control::cause::Cause;
use tactd::engine::{Carry, Command, Refusal, State};

use crate::rig::*;

/// A signal and an interlock that come first, and so shift every id.
fn shifted(toml: &str) -> String {
    format!("[signal.aaa]\n[interlock.aaa]\nwhen = 'aaa > 1'\n{toml}")
}

#[test]
fn values_leases_and_rule_state_go_on_without_a_break() {
    let config = |rate| {
        let speed = format!("rule = 'ramp(target, {rate}) + 0 * gain * meter.Reading.flow'\nsafe = 0");
        plant(
            &speed,
            "[signal.target]\n[signal.gain]\ninitial = 1\n[interlock.hot]\nwhen = 'pump.Status.Temperature > 90'",
        )
    };
    let mut rig = Rig::running(&config(1000), "target", 900.0);
    rig.set(BOB, "gain", 3.0).unwrap();
    rig.run(ms(85));
    rig.log();
    let speeds = rig.speeds_during(|rig| {
        rig.reload(&shifted(&config(2000))).unwrap();
        rig.run(ms(15));
    });
    assert_eq!((speeds, rig.value("gain"), rig.refused), (vec![110, 120, 130], 3.0, None));
    assert!(matches!(rig.set(BOB, "target", 1.0), Err(Refusal::Owned(..))));
    assert_eq!(rig.log(), ["interlock aaa clear"]);
    rig.hang();
    rig.run(ms(250));
    assert_eq!(rig.speed(), 0);
}

#[test]
fn an_input_whose_message_is_redrawn_serves_until_it_is_heard_or_stale() {
    let config = plant(FOLLOWS, TARGET);
    let mut rig = Rig::running(&config, "target", 40.0);
    rig.silence(READING);
    rig.reload(&config.replace("id = 0x301", "id = 0x305")).unwrap();
    rig.assert_steady(40, 50);
    rig.assert_steady(0, 50);
}

#[test]
fn an_output_that_is_removed_or_readdressed_gets_its_safe_value_first() {
    let config = plant("safe = 0\nlease = '10s'", "");
    let removed = PLANT.replace("send = \"5ms\"", "");
    for new in [removed, config.replace("0x201", "0x202"), config.replace("Speed = { byte = 0", "Speed = { byte = 2")] {
        let mut rig = Rig::running(&config, SPEED, 50.0);
        rig.hang();
        let frames = rig.frames_during(|rig| {
            rig.reload(&new).unwrap();
            rig.run(ms(50));
        });
        assert_eq!(frames[0].id, COMMAND);
        assert!(frames.iter().all(|sent| sent.data == [0; 4]), "{frames:?}");
    }
}

#[test]
fn the_swap_waits_for_that_safe_value_and_a_trip_meanwhile_calls_it_off() {
    let config = plant("safe = 0", "[interlock.hot]\nwhen = 'pump.Status.Temperature > 90'");
    let mut rig = Rig::running(&config, SPEED, 50.0);
    let mut new = engine_of(&plant("safe = 0", "").replace("0x201", "0x202"), &Default::default(), rig.now);
    let carry = Carry::new(rig.engine.plan(), new.plan());
    rig.flow = Flow::Refuses;
    rig.engine.begin_reload(rig.now, &carry).unwrap();
    rig.run(ms(20));
    assert!(!rig.engine.is_ready_to_reload());
    rig.flow = Flow::Sends;
    rig.run(ms(5));
    rig.assert_steady(0, 20);
    rig.feed(STATUS, 95);
    rig.run(ms(5));
    assert!(rig.engine.is_ready_to_reload() && new.take_over(rig.now, &mut rig.engine, &carry).is_err());
    rig.feed(STATUS, 20);
    rig.run(ms(5));
    rig.reset().unwrap();
    rig.release(ALICE);
    rig.assert_steady(50, 20);
}

#[test]
fn carried_values_are_checked_against_the_new_limits() {
    let config = |max| {
        plant(&format!("safe = 0\non-loss = 'hold'\nmax = {max}"), &format!("[signal.gain]\ninitial = 1\nmax = {max}"))
    };
    let mut rig = Rig::running(&config(100), SPEED, 80.0);
    rig.set(BOB, "gain", 80.0).unwrap();
    rig.reload(&config(90)).unwrap();
    rig.assert_steady(80, 20);
    rig.hang();
    rig.reload(&config(50)).unwrap();
    rig.assert_steady(0, 20);
    assert_eq!((rig.state("gain"), rig.value("gain")), (State::Good, 1.0));
    assert!(matches!(rig.set(ALICE, SPEED, 10.0), Err(Refusal::Locked(_, Cause::Reload))));
    assert_says(&rig.log().join("\n"), "the kept value of gain is outside its new limits");
}

#[test]
fn a_running_rule_is_clamped_to_its_new_limits_without_stopping() {
    let config = |max| plant(&format!("rule = 'target'\nsafe = 0\nmax = {max}"), "[signal.target]\nsafe = 70");
    let mut rig = Rig::running(&config(100), "target", 80.0);
    rig.hang();
    rig.release(ALICE);
    rig.run(ms(5));
    rig.reload(&config(50)).unwrap();
    rig.assert_steady(50, 20);
}

#[test]
fn a_value_on_its_way_to_safe_goes_on_unless_the_new_limits_forbid_it() {
    let config = |max| plant(&format!("safe = 0\nsafe-rate = 1000\nmax = {max}"), "");
    for (max, expected) in [(100, 70), (50, 0)] {
        let mut rig = Rig::running(&config(100), SPEED, 80.0);
        rig.hang();
        rig.release(ALICE);
        rig.run(ms(5));
        rig.reload(&config(max)).unwrap();
        rig.run(ms(5));
        assert_eq!(rig.speed(), expected);
    }
}

#[test]
fn a_new_safe_value_goes_out_and_a_new_way_out_is_taken() {
    let config = |way_out| plant(way_out, "").replace("send = \"5ms\"", "send = 'on-change'");
    let mut rig = Rig::new(&config("safe = 0"));
    assert_eq!(rig.speeds_during(|rig| rig.reload(&config("safe = 0")).unwrap()), NOTHING);
    assert_eq!(rig.speeds_during(|rig| rig.reload(&config("safe = 7")).unwrap()), [7]);
    rig.reload(&config("on-loss = 'mute'")).unwrap();
    rig.run(ms(5));
    assert!((0..2).any(|device| rig.image().device(tactd::ids::DeviceId(device)).muted));
}

#[test]
fn a_latch_and_a_lockout_survive_and_a_tripped_interlock_cannot_be_removed() {
    let config = plant("safe = 0", "[interlock.hot]\nwhen = 'pump.Status.Temperature > 90'");
    let mut rig = Rig::running(&config, SPEED, 50.0);
    rig.silence(STATUS);
    rig.run(ms(60));
    rig.feed(STATUS, 20);
    let refusal = rig.reload(&plant("safe = 0", "")).unwrap_err();
    assert_says(&rig.explain(refusal), "removes the interlock hot, which is tripped");
    rig.reload(&shifted(&config)).unwrap();
    rig.assert_steady(0, 20);
    assert_says(&rig.cause(SPEED), "could not be computed (pump.Status.Temperature stale)");
    rig.reset().unwrap();
    rig.assert_steady(0, 20);
    rig.reload(&plant("safe = 0", "")).unwrap();
    rig.command(ALICE, Command::Release(None)).unwrap();
    rig.assert_steady(50, 20);
}

#[test]
fn an_interlock_with_a_new_condition_waits_for_its_input_and_an_old_one_trips_for_its_loss() {
    let config = |input| plant("safe = 0", &format!("[interlock.x]\nwhen = '{input} > 90'"));
    for (input, expected) in [("meter.Reading.flow", "tripped"), ("2 * meter.Reading.flow", "waiting")] {
        let mut rig = Rig::new(&config("meter.Reading.flow"));
        rig.silence(READING);
        rig.run(ms(52));
        rig.reload(&config(input)).unwrap();
        assert_eq!(rig.interlock("x"), expected);
    }
}

#[test]
fn a_signal_that_is_now_held_another_way_starts_afresh() {
    let mut rig = Rig::new(&plant("safe = 0", "[signal.x]\ninitial = 5"));
    rig.reload(&plant("safe = 0", "[signal.x]")).unwrap();
    assert_eq!(rig.state("x"), State::Stale);
}

#[test]
fn a_reload_judges_by_the_carried_settings_and_makes_no_edge_of_them() {
    let config = plant(
        "safe = 0",
        "[signal.x]\ninitial = 0\n[interlock.hot]\nwhen = 'pump.Status.Temperature > 90'\nreset-when = 'x'",
    );
    let mut rig = Rig::new(&config);
    rig.set(BOB, "x", 1.0).unwrap();
    for temperature in [95, 20] {
        rig.feed(STATUS, temperature);
        rig.run(ms(10));
    }
    rig.reload(&format!("{config}\n[interlock.off]\nwhen = 'x == 0'\n[signal.y]\nrule = 'lowpass(x, 1s)'")).unwrap();
    assert_eq!((rig.interlock("hot"), rig.interlock("off"), rig.value("y")), ("tripped", "clear", 1.0));
}

#[test]
fn a_held_value_goes_on_only_within_the_new_limits() {
    let config = |max| plant(&format!("safe = 0\non-loss = 'hold'\nmax = {max}"), "");
    let mut rig = Rig::running(&config(100), SPEED, 80.0);
    rig.hang();
    rig.release(ALICE);
    for (max, expected) in [(90, 80), (50, 0)] {
        rig.reload(&config(max)).unwrap();
        rig.assert_steady(expected, 20);
    }
}

#[test]
fn a_reload_that_removes_nothing_waits_for_no_bus() {
    let config = plant("safe = 0", "");
    let mut rig = Rig::running(&config, SPEED, 50.0);
    rig.flow = Flow::Refuses;
    rig.estop();
    rig.reload(&config).unwrap();
    rig.flow = Flow::Sends;
    rig.assert_steady(0, 20);
}

#[test]
fn the_cause_of_a_trip_keeps_its_name_when_the_signals_are_renumbered() {
    let config = plant("safe = 0", "[interlock.full]\nwhen = 'meter.Reading.flow > 90'");
    let mut rig = Rig::new(&config);
    rig.silence(READING);
    rig.run(ms(60));
    let first =
        "[device.first]\nbus = 'b'\nprotocol = 'can'\nmessage.M = { id = 1, fields.x = { byte = 0, type = 'u8' } }";
    rig.reload(&format!("{first}\n{config}")).unwrap();
    assert_says(&rig.cause(SPEED), "could not be computed (meter.Reading.flow stale)");
}
