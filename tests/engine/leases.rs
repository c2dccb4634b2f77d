//! Rules 3, 4 and 7: a command is leased, a bad one changes nothing, and a good one goes out at once.

use std::time::Duration;

use tactd::control::cause::Cause;
use tactd::engine::{Command, Refusal, State};

use crate::rig::*;

fn direct() -> String {
    plant("safe = 0\nmin = -10\nmax = 100", "[signal.other]\n[signal.gain]\ninitial = 1\nmax = 2")
}

#[test]
fn the_first_connection_owns_a_signal_and_others_are_told_who() {
    let mut rig = Rig::running(&direct(), SPEED, 50.0);
    let refusal = rig.set(BOB, SPEED, 10.0).unwrap_err();
    assert_says(&rig.explain(refusal), "cannot set pump.Command.Speed: client 1 holds it");
    rig.release(BOB);
    rig.command(BOB, Command::Disconnect).unwrap();
    rig.assert_steady(50, 20);
    rig.hang();
    rig.release(ALICE);
    rig.set(BOB, SPEED, 10.0).unwrap();
    assert_eq!(rig.speed(), 10);
}

#[test]
fn a_lease_ends_when_its_time_passes_and_no_sooner() {
    let mut rig = Rig::running(&direct(), SPEED, 50.0);
    rig.hang();
    rig.assert_steady(50, 245);
    rig.assert_steady(0, 5);
    assert_eq!((rig.state(SPEED), rig.cause(SPEED)), (State::Safe, "lease on pump.Command.Speed expired".into()));
}

#[test]
fn each_lease_runs_out_in_its_own_time() {
    let mut rig = Rig::new(&plant("safe = 0", "[signal.short]\nlease = '20ms'\n[signal.long]\nlease = '100ms'"));
    rig.set(BOB, "long", 1.0).unwrap();
    rig.set(ALICE, "short", 1.0).unwrap();
    rig.run(ms(95));
    assert_eq!((rig.state("short"), rig.state("long")), (State::Stale, State::Good));
    rig.run(ms(5));
    assert_eq!((rig.state("long"), rig.value("long")), (State::Stale, 1.0));
}

#[test]
fn a_lease_that_ran_out_between_two_cycles_is_not_renewed() {
    let mut rig = Rig::new(&plant("safe = 0\nlease = '22ms'", ""));
    rig.set(ALICE, SPEED, 5.0).unwrap();
    rig.run(ms(23));
    assert!(matches!(rig.set(ALICE, SPEED, 5.0), Err(Refusal::Locked(_, Cause::Expired(_)))));
    assert_eq!(rig.speed(), 0);
}

#[test]
fn a_release_or_a_closed_connection_stops_the_output_at_once() {
    for command in [Command::Release(None), Command::Disconnect] {
        let mut rig = Rig::running(&direct(), SPEED, 50.0);
        assert_eq!(rig.speeds_during(|rig| rig.command(ALICE, command).unwrap()), [0]);
    }
}

#[test]
fn a_release_may_name_its_signals() {
    let mut rig = Rig::new(&direct());
    rig.set_all(ALICE, &[(SPEED, 5.0), ("other", 1.0)]).unwrap();
    rig.command(ALICE, Command::Release(Some(&[rig.id("other")]))).unwrap();
    assert_eq!((rig.state(SPEED), rig.state("other")), (State::Good, State::Stale));
}

#[test]
fn a_connection_that_lost_one_lease_loses_all_until_it_releases() {
    let mut rig = Rig::new(&direct());
    rig.set(ALICE, "other", 1.0).unwrap();
    rig.keep(SPEED, 50.0);
    rig.run(ms(250));
    rig.assert_steady(0, 100);
    assert_says(&rig.explain(rig.refused.unwrap()), "lost its leases (lease on other expired); call `release`");
    assert_says(&rig.log().join("\n"), "a program lost its leases: lease on other expired");
    rig.set(ALICE, "gain", 2.0).expect("a setting needs no lease");
    rig.release(ALICE);
    rig.assert_steady(50, 20);
}

#[test]
fn one_connections_loss_leaves_anothers_leases_alone() {
    let mut rig = Rig::running(&direct(), SPEED, 50.0);
    rig.set(BOB, "other", 1.0).unwrap();
    rig.assert_steady(50, 300);
    assert!(rig.set(BOB, "other", 1.0).is_err());
}

#[test]
fn a_bad_value_changes_nothing_and_renews_no_lease() {
    let mut rig = Rig::running(&direct(), SPEED, 50.0);
    rig.hang();
    for bad in [100.5, -11.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        assert!(matches!(rig.set_all(ALICE, &[("gain", 2.0), (SPEED, bad)]), Err(Refusal::OutOfRange(..))));
        assert!(rig.set_all(ALICE, &[(SPEED, 60.0), ("gain", 3.0)]).is_err());
        rig.assert_steady(50, 45);
    }
    assert_eq!(rig.value("gain"), 1.0);
    assert!(matches!(rig.set(ALICE, "other", f64::INFINITY), Err(Refusal::OutOfRange(..))));
    rig.run(ms(25));
    assert_eq!(rig.speed(), 0);
}

#[test]
fn the_limits_themselves_are_allowed_and_a_refusal_gives_them() {
    let mut rig = Rig::new(&direct());
    rig.set(ALICE, SPEED, 100.0).unwrap();
    rig.set(ALICE, SPEED, -10.0).unwrap();
    let refusal = rig.set(ALICE, SPEED, 101.0).unwrap_err();
    assert_eq!(
        rig.explain(refusal),
        "cannot set pump.Command.Speed: 101 is out of range; send a value from -10 to 100"
    );
}

#[test]
fn only_leased_signals_and_settings_can_be_set() {
    let mut rig = Rig::new(&plant(FOLLOWS, TARGET));
    for name in [SPEED, "meter.Reading.flow", "pump.Status.Temperature", "interlock.estop"] {
        assert_eq!(rig.set(ALICE, name, 0.0), Err(Refusal::NotWritable(rig.id(name))));
    }
}

#[test]
fn a_setting_keeps_its_value_without_its_connection() {
    let mut rig = Rig::new(&direct());
    rig.set(ALICE, "gain", 2.0).unwrap();
    rig.command(ALICE, Command::Disconnect).unwrap();
    rig.estop();
    rig.run(ms(1000));
    assert_eq!((rig.state("gain"), rig.value("gain")), (State::Good, 2.0));
}

#[test]
fn a_set_goes_out_at_once_but_at_most_once_a_millisecond() {
    let mut rig = Rig::new(&direct());
    let start = rig.now;
    let frames = rig.frames_during(|rig| {
        for speed in 1..=20 {
            rig.set(ALICE, SPEED, speed.into()).unwrap();
            rig.run(Duration::from_micros(150));
        }
    });
    let frames: Vec<_> = frames.iter().map(|sent| (sent.at - start, sent.word(0))).collect();
    assert_eq!(frames, [(ms(0), 1), (ms(1), 7), (ms(2), 14), (ms(3), 20)]);
}

#[test]
fn a_set_that_changes_nothing_sends_nothing_more() {
    let mut rig = Rig::running(&direct(), SPEED, 50.0);
    rig.run(ms(2));
    assert_eq!(rig.speeds_during(|rig| rig.set(ALICE, SPEED, 50.2).unwrap()), NOTHING);
    assert_eq!(rig.speeds_over(100).len(), 20);
}

#[test]
fn a_set_waits_for_the_cycle_if_a_rule_reads_it_or_the_message_says_so() {
    let counted = "counter = 'Count'\nfields.Count = { byte = 2, type = 'u8' }";
    for (message, rest) in [("at-once = false", ""), (counted, ""), ("", "[signal.y]\nrule = 'pump.Command.Speed'")] {
        let mut rig = Rig::new(&format!("{PLANT}{message}\n[signal.'{SPEED}']\nsafe = 0\n{rest}"));
        assert_eq!(rig.speeds_during(|rig| rig.set(ALICE, SPEED, 5.0).unwrap()), NOTHING);
        assert_eq!(rig.speeds_over(5), [5]);
    }
}

#[test]
fn no_frame_carries_half_of_a_set() {
    let signals =
        format!("[signal.'{SPEED}']\nsafe = 0\n[signal.'pump.Command.Gear']\nsafe = 0\n[signal.y]\nrule = '{SPEED}'");
    let mut rig = Rig::new(&format!("{PLANT}fields.Gear = {{ byte = 2, type = 'i16le' }}\n{signals}"));
    let frames = rig.frames_during(|rig| {
        rig.set_all(ALICE, &[("pump.Command.Gear", 2.0), (SPEED, 5.0)]).unwrap();
        rig.run(ms(5));
        rig.set(ALICE, "pump.Command.Gear", 3.0).unwrap();
    });
    assert_eq!(frames.iter().map(|sent| (sent.word(0), sent.word(1))).collect::<Vec<_>>(), [(5, 2), (5, 3)]);
}

#[test]
fn an_on_change_message_goes_at_start_and_then_only_on_change() {
    let mut rig = Rig::new(&plant(FOLLOWS, TARGET).replace("send = \"5ms\"", "send = 'on-change'"));
    assert_eq!(rig.speed(), 0);
    rig.keep("target", 7.0);
    assert_eq!(rig.speeds_over(500), [7]);
    rig.hang();
    assert_eq!(rig.speeds_over(500), [0]);
}
