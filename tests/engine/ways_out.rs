//! Rules 1 and 9: every output has a way out, and leaving is safe.

use tactd::engine::{DeviceState, State};
use tactd::ids::DeviceId;
use tactd::protocol::wire::Input;

use crate::rig::*;

const RULE: &str = "rule = 'target + 0 * meter.Reading.flow'\n";
const HOT: &str = "[signal.target]\n[interlock.hot]\nwhen = 'pump.Status.Temperature > 90'\n";

fn running(keys: &str) -> Rig {
    Rig::running(&plant(&format!("{RULE}{keys}"), HOT), "target", 100.0)
}

type Act = fn(&mut Rig);

const LOSSES: [Act; 2] = [
    |rig| {
        rig.hang();
        rig.release(ALICE);
    },
    |rig| {
        rig.silence(READING);
        rig.run(ms(50));
    },
];

const TRIP: Act = |rig| rig.feed(STATUS, 95);

const HARD_STOPS: [Act; 5] = [
    Rig::estop,
    Rig::exit,
    |rig| rig.freeze(ms(200)),
    |rig| {
        rig.input(PUMP_BUS, Input::Down);
        rig.input(PUMP_BUS, Input::Up);
    },
    |rig| {
        rig.silence(STATUS);
        rig.run(ms(55));
    },
];

#[test]
fn an_output_without_a_way_out_is_refused() {
    assert_says(&refusal_of(&plant("max = 5", "")), "`pump.Command.Speed` is an output, but has no safe value");
    assert_says(&refusal_of(&plant("on-loss = 'mute'\nsafe-rate = 5", "")), "no safe value to go to");
}

#[test]
fn the_first_and_last_values_sent_are_safe_ones() {
    let mut rig = Rig::new(&plant("rule = '50'\nmin = 10\nsafe = -1\nautostart = true", ""));
    assert_eq!((rig.sent[0].word(0), rig.speed(), rig.engine.has_exited()), (-1, 50, false));
    assert_eq!(rig.speeds_during(Rig::exit), [-1]);
    assert!(rig.engine.has_exited());
    assert_eq!(rig.speeds_over(50), NOTHING);
}

#[test]
fn the_exit_is_not_over_until_the_bus_has_sent_the_safe_value() {
    for flow in [Flow::Holds, Flow::Refuses] {
        let mut rig = running("safe = 0");
        rig.flow = flow;
        rig.exit();
        rig.run(ms(20));
        assert!(!rig.engine.has_exited());
        rig.flow = Flow::Sends;
        rig.run(ms(5));
        assert!(rig.engine.has_exited() && rig.speed() == 0);
    }
}

#[test]
fn a_stop_does_not_wait_for_a_slow_messages_turn() {
    for lose in LOSSES {
        let mut rig = Rig::running(&plant(FOLLOWS, TARGET).replace("send = \"5ms\"", "send = '1s'"), "target", 9.0);
        rig.run(ms(1000));
        assert_eq!(rig.speed(), 9);
        lose(&mut rig);
        assert_eq!(rig.speeds_over(5), [0]);
    }
}

#[test]
fn hold_keeps_the_last_good_value_through_a_loss() {
    for lose in LOSSES {
        let mut rig = running("on-loss = 'hold'\nsafe = 0");
        lose(&mut rig);
        rig.assert_steady(100, 500);
        assert_eq!((rig.state(SPEED), rig.value(SPEED)), (State::Stale, 100.0));
    }
}

#[test]
fn an_outage_a_stall_an_interlock_and_an_exit_never_hold() {
    for stop in HARD_STOPS.into_iter().chain([TRIP]) {
        for was_holding in [false, true] {
            let mut rig = running("on-loss = 'hold'\nsafe = 0");
            if was_holding {
                LOSSES[0](&mut rig);
                rig.run(ms(10));
            }
            stop(&mut rig);
            assert!(rig.speeds_over(100).iter().all(|speed| *speed == 0) && rig.speed() == 0);
        }
    }
}

#[test]
fn with_no_safe_value_they_mute_and_the_held_value_does_not_come_back() {
    for stop in HARD_STOPS.into_iter().chain([TRIP]) {
        let mut rig = running("on-loss = 'hold'");
        stop(&mut rig);
        assert_eq!(rig.speeds_over(50), NOTHING);
        rig.feed(STATUS, 20);
        rig.run(ms(10));
        rig.reset().unwrap();
        assert_eq!(rig.speeds_over(100), NOTHING);
    }
}

#[test]
fn mute_stops_all_of_a_devices_messages_but_its_polls() {
    let more = "[device.pump.message.Alive]\nid = 0x202\nlength = 0\nsend = '10ms'\n\
                [device.pump.message.Asked]\nid = 0x102\nlength = 1\npoll = '10ms'\nfields.x = { byte = 0, type = 'u8' }\n";
    let mut rig = Rig::cold(&plant("on-loss = 'mute'", more), &Default::default());
    rig.flow = Flow::Sends;
    let ids = |rig: &mut Rig| {
        let mut ids: Vec<_> = rig.frames_during(|rig| rig.run(ms(50))).iter().map(|sent| sent.id).collect();
        ids.sort();
        ids.dedup();
        ids
    };
    assert_eq!(ids(&mut rig), [0x102]);
    rig.keep(SPEED, 5.0);
    assert_eq!(ids(&mut rig), [0x102, COMMAND, 0x202]);
    rig.hang();
    rig.release(ALICE);
    assert_eq!(ids(&mut rig), [0x102]);
    rig.exit();
    assert!(rig.engine.has_exited());
}

#[test]
fn mute_with_a_safe_value_sends_it_at_start_and_for_an_interlock() {
    let mut rig = running("on-loss = 'mute'\nsafe = 0");
    assert_eq!(rig.sent[0].word(0), 0);
    LOSSES[0](&mut rig);
    assert_eq!(rig.speeds_over(50), NOTHING);
    rig.estop();
    rig.assert_steady(0, 50);
}

#[test]
fn a_devices_other_outputs_stop_while_it_is_muted() {
    let lamp = "[device.pump.message.Lamp]\nid = 0x202\nlength = 2\nsend = '5ms'\nfields.on = { byte = 0, type = 'i16le' }\n\
                [signal.'pump.Lamp.on']\nrule = '7'\nsafe = 0\nautostart = true";
    let mut rig = Rig::running(&plant("on-loss = 'mute'", lamp), SPEED, 5.0);
    assert_eq!(rig.last(0x202).word(0), 7);
    rig.hang();
    rig.release(ALICE);
    let frames = rig.frames_during(|rig| rig.run(ms(100)));
    assert_eq!(frames.iter().map(|sent| (sent.id, sent.word(0))).collect::<Vec<_>>(), [(0x202, 0)]);
    assert_eq!(rig.cause("pump.Lamp.on"), "device pump muted by another output");
}

#[test]
fn a_held_value_is_not_sent_again_when_its_device_is_unmuted() {
    let valve = "[device.pump.message.Valve]\nid = 0x202\nlength = 2\nsend = '5ms'\nfields.at = { byte = 0, type = 'i16le' }\n\
                 [signal.'pump.Valve.at']\non-loss = 'hold'\nsafe = 0";
    let mut rig = Rig::new(&plant("on-loss = 'mute'", valve));
    rig.set_all(ALICE, &[(SPEED, 5.0), ("pump.Valve.at", 70.0)]).unwrap();
    rig.run(ms(10));
    assert_eq!(rig.last(0x202).word(0), 70);
    rig.release(ALICE);
    rig.run(ms(10));
    rig.keep(SPEED, 5.0);
    rig.run(ms(10));
    assert_eq!((rig.speed(), rig.last(0x202).word(0)), (5, 0));
}

#[test]
fn a_device_that_speaks_only_when_spoken_to_is_not_offline_while_muted() {
    let mut rig = Rig::running(&plant("on-loss = 'mute'", ""), SPEED, 5.0);
    rig.hang();
    rig.release(ALICE);
    rig.silence(STATUS);
    rig.run(ms(1000));
    let pump = DeviceId::at(rig.engine.plan().spec().devices.iter().position(|device| device.name == "pump").unwrap());
    assert_eq!((rig.image().device(pump).state, rig.image().device(pump).muted), (DeviceState::Online, true));
    rig.keep(SPEED, 5.0);
    rig.assert_steady(5, 50);
    rig.run(ms(10));
    assert_eq!((rig.speeds_over(100), rig.image().device(pump).state), (vec![], DeviceState::Offline));
}

#[test]
fn safe_rate_softens_a_loss_and_an_interlock() {
    for stop in LOSSES.into_iter().chain([TRIP]) {
        let mut rig = running("safe = 0\nsafe-rate = 4000");
        stop(&mut rig);
        assert_eq!(rig.speeds_over(30), [80, 60, 40, 20, 0, 0]);
    }
    let mut rig = Rig::running(&plant(&format!("{RULE}safe = 0\nsafe-rate = 6000"), HOT), "target", -100.0);
    TRIP(&mut rig);
    assert_eq!((rig.speeds_over(20), rig.state(SPEED)), (vec![-70, -40, -10, 0], State::Safe));
}

#[test]
fn safe_rate_does_not_soften_anything_else() {
    for stop in HARD_STOPS {
        let mut rig = running("safe = 0\nsafe-rate = 1");
        stop(&mut rig);
        assert_eq!(rig.speed(), 0);
    }
}

#[test]
fn a_fault_in_one_field_stops_its_whole_message_unless_told_otherwise() {
    for (together, gear) in [(true, 0), (false, 3)] {
        let message = format!("{PLANT}together = {together}\nfields.Gear = {{ byte = 2, type = 'i16le' }}\n");
        let signals =
            format!("[signal.'{SPEED}']\n{FOLLOWS}\n{TARGET}[signal.'pump.Command.Gear']\nsafe = 0\nlease = '9s'");
        let mut rig = Rig::running(&(message + &signals), "target", 100.0);
        rig.set(BOB, "pump.Command.Gear", 3.0).unwrap();
        LOSSES[1](&mut rig);
        let frames = rig.frames_during(|rig| rig.run(ms(5)));
        assert_eq!(frames.iter().map(|sent| (sent.word(0), sent.word(1))).collect::<Vec<_>>(), [(0, gear)]);
    }
}

#[test]
fn a_field_that_nothing_accounts_for_is_refused() {
    let config = |keys: &str| {
        let gear = "fields.Gear = { byte = 2, type = 'u16le', offset = -40 }";
        format!("{PLANT}{gear}\n{keys}\n[signal.'{SPEED}']\nsafe = 0")
    };
    assert_says(&refusal_of(&config("")), "Gear");
    assert_eq!(Rig::new(&config("fixed = { Gear = 2 }")).last(COMMAND).word(1), 42);
    assert_eq!(Rig::new(&config("defaults = true")).last(COMMAND).word(1), 40);
    assert!(Rig::new(&PLANT.replace("send = \"5ms\"", "")).sent.is_empty());
}
