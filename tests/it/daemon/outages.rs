//! Buses that come and go.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use super::*;
use crate::support::{PATIENCE, wait_for};

#[test]
fn a_missing_bus_is_reported_once_and_costs_nothing_until_it_comes() {
    let site = Site::new(SKID);
    let _meter = ModbusPeer::new(&site.path("rs485"));
    let daemon = site.start();
    let mut client = daemon.client();
    assert_eq!(client.status()["buses"]["a"]["state"], "down");
    assert!(client.set(SPEED, 100).is_err());

    sleep(Duration::from_secs(1));
    let keepers_ns: u64 = threads(daemon.pid(), "tactd-bus").map(|id| proc_field(id, "schedstat", "")).sum();
    assert!(keepers_ns < 100_000_000, "{keepers_ns} ns");
    assert_eq!(daemon.log().matches(site.path("can").to_str().unwrap()).count(), 1);

    let can = SlcanPeer::new(&site.path("can"));
    can.wait_for(COMMAND, &[7]);
    client.ask("release").unwrap();
    client.set(SPEED, 100).unwrap();
    can.wait_for(COMMAND, &[100]);
}

#[test]
fn a_cable_that_is_plugged_back_in_starts_nothing_and_leaks_nothing() {
    let skid = Skid::new(SKID);
    let (daemon, mut client) = skid.run();
    let Skid { mut can, site, meter: _meter } = skid;
    let open_files = || std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().count();
    let before = open_files();
    for _ in 0..3 {
        drop(can);
        client.wait_for_status("/buses/a/state", "down");
        assert_eq!(client.status()["buses"]["b"]["state"], "up");
        can = SlcanPeer::new(&site.path("can"));
        wait_until("frames again", || can.frames(COMMAND).len() > 5);
        assert!(can.frames(COMMAND).iter().all(|frame| frame.data == [7]));
    }
    wait_until("as many open files as before", || open_files() <= before);
}

#[test]
fn a_listening_bus_serves_more_connections_in_turn_than_it_holds_at_once() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let site = Site::new(&format!(
        r#"
        bus.scada.listen = "{address}"
        signal.gain.initial = 42
        [device.scada]
        bus = "scada"
        protocol = "modbus-server"
        address = 1
        registers.gain = {{ holding = 0, type = "u16", signal = "gain" }}
        "#
    ));
    let daemon = site.start();
    assert_eq!(daemon.client().status()["buses"]["scada"]["state"], "down");
    drop(taken);
    daemon.client().wait_for_status("/buses/scada/state", "up");

    let mut kept = Vec::new();
    for _ in 0..40 {
        let mut stream = wait_for("the listener", || TcpStream::connect(address).ok());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&[0, 9, 0, 0, 0, 6, 1, 3, 0, 0, 0, 1]).unwrap();
        let mut reply = [0; 11];
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(reply, [0, 9, 0, 0, 0, 5, 1, 3, 2, 0, 42]);
        kept.push(stream);
    }
}
