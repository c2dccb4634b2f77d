//! `[bus]` tables, and each bus's load.

use super::*;
use crate::bus::{Filter, Settings};

#[test]
fn each_kind_of_bus_becomes_its_settings() {
    let config = load(
        "[bus.s]\nslcan = 'adapter'\nbitrate = 500000\n[bus.'any name']\nuart = '/dev/ttyS1'\nbaud = 100000\n\
         format = '8E2'\nrs485 = true\n[bus.t]\ntcp = 'plc:502'\n[bus.l]\nlisten = '[::1]:502'",
    );
    let expected = [
        Settings::Slcan { path: "site/adapter".into(), bitrate: Some(500_000), baud: None },
        Settings::Uart { path: "/dev/ttyS1".into(), baud: 100_000, format: "8E2".parse().unwrap(), rs485: true },
        Settings::Tcp { address: "plc:502".into() },
        Settings::Listen { address: "[::1]:502".into() },
    ];
    assert_eq!(config.buses, expected);
}

#[test]
fn a_bus_that_cannot_be_opened_as_written_is_refused() {
    assert_error("[bus.a]\nbaud = 9600", "a]", "joined to nothing");
    assert_error("[bus.a]\ncan = 'can0'\nuart = 'tty'", "tty", "both `can` and `uart`");
    assert_error("[bus.a]\nslcan = ''", "'", "names nothing");
    assert_error("[bus.a]\ncan = '/dev/ttyACM0'", "/dev", "an adapter on a tty is `slcan`");
    assert_error("[bus.a]\ncan = 'can0'\nbaud = 9600", "9600", "`baud` means nothing on a `can` bus");
    assert_error("[bus.a]\nuart = 'tty'\nbaud = 0", "0", "cannot be 0");
    assert_error("[bus.a]\nuart = 'tty'\nbaud = 9600\nformat = '8X1'", "8X1", "parity N, E or O");
    assert_error("[bus.a]\nslcan = 'tty'\nbitrate = 400000", "400000", "`500000`");
    assert_error("[bus.a]\ntcp = 'plc'", "plc", "not a host and a port");
    assert_error("[bus.a]\ncan = 'can0'\n[bus.b]\ncan = 'can0'", "b]", "`a` and `b` are both can0");
}

#[test]
fn a_line_without_a_rate_runs_at_115200_with_a_warning() {
    let config = load("[bus.a]\nuart = 'tty'");
    assert!(matches!(config.buses[0], Settings::Uart { baud: 115_200, .. }));
    assert!(config.warnings.to_string().contains("has no `baud`"));
}

#[test]
fn a_device_needs_a_bus_that_suits_it() {
    assert_error("[device.x]\nbus = 'a'\nprotocol = 'can'", "a'", "add a `[bus.a]` table");
    assert_error("[device.x]\nprotocol = 'can'", "[device.x]", "has no `bus`");
    assert_error(&PUMP.replace("can = 'can0'", "tcp = 'plc:1'"), "a'", "a bus with `can` or `slcan`");
    assert_error(&PUMP.replace("device.pump", "device.'a.b'"), "a.b", "cannot be the name of a device");
    assert_error(&PUMP.replace("device.pump", "device.interlock"), "interlock", "is taken");
}

fn filters(toml: &str) -> Option<Vec<Filter>> {
    let Settings::SocketCan { filters, .. } = load(toml).buses.remove(0) else { panic!("not SocketCAN") };
    filters
}

#[test]
fn the_kernel_passes_the_ids_that_are_received_and_those_whose_sending_it_confirms() {
    let ids: Vec<u32> = filters(&pump_with("safe = 0")).unwrap().iter().map(|filter| filter.id).collect();
    assert_eq!(ids, [0x100, 0x101, 0x200, 0x201]);
    assert_eq!(filters(&PUMP.replace("'can0'", "'can0'\nfilter = false")), None);
    assert_eq!(filters("[bus.a]\ncan = 'can0'"), None);
}

#[test]
fn other_filters_do_not_make_it_another_bus() {
    let endpoint = |toml: &str| load(toml).plan.spec().buses[0].endpoint.clone();
    assert_eq!(endpoint(PUMP), endpoint("[bus.b]\ncan = 'can0'"));
    assert_ne!(endpoint(PUMP), endpoint("[bus.a]\ncan = 'can1'"));
}

fn at_125k(message: &str) -> String {
    message_with(&format!("id = 1\nlength = 8\n{message}")).replace("'can0'", "'can0'\nbitrate = 125000")
}

#[test]
fn the_load_counts_every_stuff_bit() {
    // A frame of 8 bytes has at most 135 bits, and a remote frame 55.
    let load_of = |message| load(&at_125k(message)).loads[0].unwrap();
    assert!((load_of("send = '10ms'").sends - 135.0 / 1250.0).abs() < 1e-9);
    assert!((load_of("poll = '10ms'").polls - 190.0 / 1250.0).abs() < 1e-9);
    assert_eq!(load(PUMP).loads, [None]);
}

#[test]
fn sends_that_cannot_fit_are_refused_and_polls_only_warned_of() {
    let fast = "\n[cycle]\nperiod = '1ms'";
    assert_error(&(at_125k("send = '1ms'") + fast), "a]", "a load of 108%");
    assert!(load(&(at_125k("poll = '1ms'") + fast)).warnings.to_string().contains("they will slow down"));
    let on_change =
        at_125k("send = 'on-change'\nfields.A = { byte = 0, type = 'u8' }\n[signal.'x.M.A']\nsafe = 0") + fast;
    assert!(load(&on_change).warnings.to_string().contains("all its traffic at the worst"));
}
