//! NMEA 0183.

use super::rig::{Rig, assert_refused, ms, on_uart};

pub const GPS: &str = "[device.gps]\nbus = 'line'\nprotocol = 'nmea'\n";
pub const RTK: &str =
    "$GNGGA,120000.00,1030.12345678,S,02015.87654321,W,4,24,0.55,1234.567,M,-12.345,M,1.0,0123*7A\r\n";
const KNOT: f64 = 1852.0 / 3600.0;

pub fn sentence(text: &str) -> String {
    format!("${text}*{:02X}\r\n", text.bytes().fold(0, |sum, byte| sum ^ byte))
}

fn after(keys: &str, text: &str) -> Rig {
    let mut rig = Rig::new(&on_uart(9600, &format!("{GPS}{keys}")));
    rig.hear(text.as_bytes());
    rig.run(ms(5));
    rig
}

#[test]
fn an_empty_field_is_never_zero_and_costs_no_other() {
    let rig = after("", "$GNGGA,120001.00,,,,,0,03,,,M,,M,,*57\r\n");
    assert_eq!((rig.good("gps.GGA.quality"), rig.good("gps.GGA.satellites")), (Some(0.0), Some(3.0)));
    assert_eq!((rig.state("gps.GGA.latitude"), rig.state("gps.GGA.longitude")), ("invalid", "invalid"));

    let rig = after("", "$GNGGA,120002.00,1030.0000,S,02015.0000,W,1,03,2.5,,M,,M,,*4C\r\n");
    assert_eq!((rig.good("gps.GGA.latitude"), rig.good("gps.GGA.longitude")), (Some(-10.5), Some(-20.25)));
    assert_eq!(rig.state("gps.GGA.altitude"), "invalid");
}

#[test]
fn a_long_sentence_keeps_its_precision_after_a_line_with_no_end() {
    let rig = after("", &format!("$GNGGA,{}{RTK}", "1".repeat(10_000)));
    rig.assert_near("gps.GGA.latitude", -10.502_057_613);
    rig.assert_near("gps.GGA.longitude", -20.264_609_053_5);
    assert_eq!((rig.good("gps.GGA.altitude"), rig.good("gps.GGA.time")), (Some(1234.567), Some(43_200.0)));
    assert_eq!((rig.bus().rx, rig.bus().errors), (1, 1));
}

#[test]
fn each_sentence_gives_its_fields_in_degrees_metres_and_seconds() {
    let cases: [(&str, &[(&str, f64)]); 11] = [
        (
            "GPRMC,123519,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W",
            &[("RMC.latitude", 48.1173), ("RMC.speed", 22.4 * KNOT), ("RMC.year", 1994.0), ("RMC.variation", -3.1)],
        ),
        ("GPVTG,054.7,T,034.4,M,005.5,N,010.2,K", &[("VTG.course", 54.7), ("VTG.speed", 5.5 * KNOT)]),
        ("GPVTG,054.7,034.4,005.5,010.2", &[("VTG.magnetic_course", 34.4), ("VTG.speed", 5.5 * KNOT)]),
        ("GPVTG,,T,,M,,N,36.0,K,A", &[("VTG.speed", 10.0)]),
        ("GNGSA,A,3,04,05,,09,12,,,24,,,,,2.5,1.3,2.1,1", &[("GSA.fix", 3.0), ("GSA.pdop", 2.5), ("GSA.vdop", 2.1)]),
        (
            "GPGST,172814.0,0.006,0.023,0.020,273.6,0.024,0.021,0.031",
            &[("GST.rms", 0.006), ("GST.altitude_error", 0.031)],
        ),
        ("HEHDT,274.07,T", &[("HDT.heading", 274.07)]),
        ("GPZDA,201530.50,04,07,2002,00,00", &[("ZDA.time", 72_930.5), ("ZDA.month", 7.0), ("ZDA.year", 2002.0)]),
        ("SDDPT,12.3,-0.5", &[("DPT.depth", 12.3), ("DPT.offset", -0.5)]),
        ("WIMWV,214.8,R,18.0,K,A", &[("MWV.angle", 214.8), ("MWV.speed", 5.0)]),
        ("WIMWV,20.0,T,2.0,N,A", &[("MWV_T.angle", 20.0), ("MWV_T.speed", 2.0 * KNOT)]),
    ];
    for (text, values) in cases {
        let rig = after("", &sentence(text));
        values.iter().for_each(|(name, value)| rig.assert_near(&format!("gps.{name}"), *value));
    }
}

#[test]
fn a_value_that_its_sentence_disowns_or_that_cannot_be_is_invalid() {
    for (text, name) in [
        ("GPRMC,123519,V,4807.038,N,01131.000,E,0.0,0.0,230394,,", "RMC.latitude"),
        ("GPGGA,123519,4807.038,N,01131.000,E,0,00,99.9,545.4,M,,M,,", "GGA.altitude"),
        ("GPGGA,123519,4807.038,,01131.000,E,1,08,0.9,545.4,M,,M,,", "GGA.latitude"),
        ("GPGGA,123519,4867.038,N,01131.000,E,1,08,0.9,545.4,M,,M,,", "GGA.latitude"),
        ("GPGGA,123519,9107.038,N,01131.000,E,1,08,0.9,545.4,M,,M,,", "GGA.latitude"),
        ("GPVTG,0.0,T,,M,0.0,N,0.0,K,N", "VTG.course"),
        ("WIMWV,214.8,R,18.0,K,V", "MWV.speed"),
        ("HEHDT,1e2,T", "HDT.heading"),
        ("HEHDT", "HDT.heading"),
    ] {
        assert_eq!(after("", &sentence(text)).state(&format!("gps.{name}")), "invalid", "{text}");
    }
}

#[test]
fn damage_costs_only_the_sentence_that_it_hit() {
    let (first, second) = (sentence("HEHDT,111.0,T"), sentence("SDDPT,12.3,0.5"));
    for at in 0..first.len() - 2 {
        for damage in ["", "$", "\0", "7", "\n"].into_iter().filter(|damage| **damage != first[at..=at]) {
            let rig = after("", &[&first[..at], damage, first[at + 1..].trim_end(), &second].concat());
            assert_eq!(
                (rig.read("gps.HDT.heading").0, rig.good("gps.DPT.depth")),
                (None, Some(12.3)),
                "{at} {damage:?}"
            );
        }
    }
}

#[test]
fn other_talkers_makers_own_sentences_and_unchecked_ones_are_left_out() {
    let heading = |keys: &str, text: &str| after(keys, text).good("gps.HDT.heading");
    assert_eq!(heading("talker = 'HE'", &(sentence("HEHDT,1,T") + &sentence("GPHDT,2,T"))), Some(1.0));
    assert_eq!(heading("", &sentence("PXHDT,1,T")), None);
    assert_eq!(heading("", "$HEHDT,1,T\r\n"), None);
    assert_eq!(heading("require-checksum = false", "$HEHDT,1,T\r\n$HEHDT,2,T*00\r\n"), Some(1.0));
}

#[test]
fn a_sentence_takes_its_own_timeout_and_condition() {
    let keys = "[device.gps.message.GGA]\ntimeout = '100ms'\nvalid = 'quality == 5'";
    let mut rig = after(keys, RTK);
    assert_eq!(rig.state("gps.GGA.latitude"), "invalid");
    rig.run(ms(110));
    assert_eq!(rig.state("gps.GGA.latitude"), "stale");
    assert_refused(&on_uart(9600, &format!("{GPS}[device.gps.message.GAG]")), "`GGA`");
}
