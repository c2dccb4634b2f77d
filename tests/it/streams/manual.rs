//! The examples in the manual do what it says.

use tactd::engine::Command;
use tactd::ids::SequenceId;

use super::nmea::{RTK, sentence};
use super::rig::{Rig, hex, ms, rtu, sound_reply};

fn example(page: &str, nth: usize) -> String {
    let toml = page.split("```toml").nth(nth + 1).and_then(|rest| rest.split("```").next()).unwrap();
    assert_eq!(super::rig::findings(toml), "");
    toml.into()
}

#[test]
fn the_modbus_client_reads_its_meter_and_runs_its_drive() {
    let mut rig = Rig::with(&example(include_str!("../../../docs/modbus.md"), 0), |request| {
        vec![(ms(12), if request[0] == 1 { rtu("01 04 06 00 00 41 48 00 D7") } else { sound_reply(request) })]
    });
    rig.run(ms(200));
    assert_eq!((rig.good("meter.flow"), rig.good("meter.temperature")), (Some(12.5), Some(21.5)));
    rig.set("drive.run", 1.0);
    rig.set("drive.frequency", 25.0);
    rig.command(Command::Run(SequenceId(0))).unwrap();
    rig.run(ms(200));
    for write in ["02 06 20 00 00 10", "02 06 20 00 00 11", "02 06 20 01 09 C4", "02 06 20 02 00 02"] {
        assert!(rig.frames().contains(&rtu(write)), "{write}");
    }
    assert!(matches!(rig.engine.next_finished(), Some((_, Ok(())))));
}

#[test]
fn the_modbus_server_takes_a_setpoint_and_serves_what_follows_from_it() {
    let mut rig = Rig::new(&example(include_str!("../../../docs/modbus.md"), 1));
    rig.ask(&hex("00 01 00 00 00 0B 01 10 00 00 00 02 04 42 20 00 00"));
    assert_eq!(rig.ask(&hex("00 02 00 00 00 06 01 04 00 00 00 01")), hex("00 02 00 00 00 05 01 04 02 02 58"));
}

#[test]
fn the_receiver_gives_a_height_only_with_an_rtk_fix() {
    let mut rig = Rig::new(&example(include_str!("../../../docs/nmea.md"), 0));
    rig.ask(RTK.as_bytes());
    rig.assert_near("height", 1232.767);
    rig.ask(sentence("GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,").as_bytes());
    assert_eq!(rig.state("height"), "invalid");
}

#[test]
fn the_motor_controller_is_polled_and_commanded() {
    let mut rig = Rig::with(&example(include_str!("../../../docs/frames.md"), 0), |frame| {
        Vec::from_iter((frame[2] == 4).then(|| (ms(3), hex("02 09 04 00 FB 00 00 00 00 00 64 D4 7A 03"))))
    });
    rig.settle();
    rig.set("esc.Set_Current.current", 1.0);
    assert_eq!(rig.frames(), [hex("02 05 06 00 00 03 E8 E4 F0 03")]);
    rig.assert_near("esc.Values.temperature", 25.1);
    rig.assert_near("esc.Values.current", 1.0);
}
