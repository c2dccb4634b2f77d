//! A reload is all or nothing.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::*;

fn reload(skid: &Skid, client: &mut Client, config: &str) -> Result<Value, String> {
    skid.site.configure(config);
    client.ask("reload")
}

#[test]
fn outputs_leases_and_settings_run_on_through_a_reload() {
    let skid = Skid::new(SKID);
    let (daemon, mut client) = skid.run();
    client.set("gain", 2).unwrap();
    skid.can.clear();
    let writes = skid.meter.writes(VALVE).len();
    reload(&skid, &mut client, &format!("[signal.double]\nrule = \"gain * 2\"\n{SKID}")).unwrap();
    client.wait_cycles(5);
    assert_eq!(client.get("double")["value"], 4.0);
    assert!(skid.can.frames(COMMAND).iter().all(|frame| frame.data == [100]));
    assert!(!skid.meter.writes(VALVE)[writes..].contains(&3));
    assert!(daemon.client().set(SPEED, 1).is_err());
    client.set(SPEED, 101).unwrap();
}

#[test]
fn reloads_skip_no_cycle_and_no_frame() {
    let skid = Skid::new(SKID);
    let (daemon, mut client) = skid.run();
    let mut unsent = || {
        let status = client.status();
        status["cycle"]["count"].as_i64().unwrap() - status["buses"]["a"]["tx"].as_i64().unwrap()
    };
    let before = unsent();
    let mut other = daemon.client();
    for _ in 0..20 {
        other.ask("reload").unwrap();
    }
    let lost = unsent() - before;
    assert!(lost.abs() <= 1, "{lost} frames fewer than cycles: {}", other.status());
}

#[test]
fn a_broken_config_changes_nothing_by_socket_or_by_sighup() {
    let skid = Skid::new(SKID);
    let (daemon, mut client) = skid.run();
    skid.can.clear();
    let refusal = reload(&skid, &mut client, &SKID.replace("safe = 7", "saef = 7")).unwrap_err();
    assert!(refusal.contains("tactd.toml:") && refusal.contains("saef"), "{refusal}");

    skid.site.configure(&SKID.replace("baud", "buad"));
    daemon.signal(Signal::SIGHUP);
    daemon.wait_for_log("buad");
    assert!(skid.can.frames(COMMAND).iter().all(|frame| frame.data == [100]));

    skid.site.configure(&SKID.replace("max = 200", "max = 250"));
    daemon.signal(Signal::SIGHUP);
    wait_until("the new limit", || client.set(SPEED, 250).is_ok());
}

#[test]
fn an_output_that_is_readdressed_gets_its_safe_value_at_the_old_address() {
    let skid = Skid::new(SKID);
    let (_daemon, mut client) = skid.run();
    reload(&skid, &mut client, &SKID.replace("0x201", "0x202").replace("holding = 10", "holding = 11")).unwrap();
    assert_eq!(skid.outputs(), (7, 3));
    skid.can.wait_for(0x202, &[7]);
}

#[test]
fn a_bus_that_moves_is_left_safe_and_closed_and_the_new_one_is_opened() {
    let skid = Skid::new(SKID);
    let (daemon, mut client) = skid.run();
    client.call("release", json!({"signals": ["meter.valve"]})).unwrap();
    let mut other = daemon.client();
    other.set("meter.valve", 60).unwrap();
    wait_until("the valve to move", || skid.outputs().1 == 60);
    let moved = SlcanPeer::new(&skid.site.path("can2"));
    reload(&skid, &mut client, &SKID.replace("$SITE/can", "$SITE/can2")).unwrap();
    assert_eq!(skid.outputs(), (7, 60));
    assert_eq!(client.status()["buses"]["a"]["state"], "up");
    moved.wait_for(COMMAND, &[7]);

    let old = std::fs::read_link(skid.site.path("can")).unwrap();
    wait_until("the old tty to be closed", || {
        let mut files = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap().map(Result::unwrap);
        !files.any(|file| std::fs::read_link(file.path()).is_ok_and(|target| target == old))
    });
}

#[test]
fn a_tty_is_reopened_for_a_new_baud_rate() {
    let skid = Skid::new(SKID);
    let (_daemon, mut client) = skid.run();
    reload(&skid, &mut client, &SKID.replace("115200", "57600")).unwrap();
    skid.meter.set(0, &[500]);
    wait_until("a reading at the new rate", || client.get("meter.flow")["value"] == 5.0);
    assert_eq!(skid.outputs().1, 3);
}

#[test]
fn buses_are_added_in_front_and_removed_while_the_others_run_on() {
    let skid = Skid::new(SKID);
    let (daemon, mut client) = skid.run();
    let spare = SlcanPeer::new(&skid.site.path("spare"));
    skid.can.clear();
    reload(&skid, &mut client, &format!("[bus.0]\nslcan = \"$SITE/spare\"\n{SKID}")).unwrap();
    spare.send(0x123, &[1]);
    skid.meter.set(0, &[500]);
    wait_until("the new bus's frame", || client.status()["buses"]["0"]["rx"] == 1);
    wait_until("the old bus's reading", || client.get("meter.flow")["value"] == 5.0);

    reload(&skid, &mut client, SKID).unwrap();
    assert!(client.status()["buses"].get("0").is_none());
    wait_until("the bus's thread to end", || threads(daemon.pid(), "tactd-bus").count() == 2);
    assert!(skid.can.frames(COMMAND).iter().all(|frame| frame.data == [100]));
}

#[test]
fn a_new_period_takes_effect() {
    let skid = Skid::new(SKID);
    let (_daemon, mut client) = skid.run();
    reload(&skid, &mut client, &SKID.replace("\"5ms\"", "\"100ms\"")).unwrap();
    let mut step =
        || client.call("step", json!({"values": {"gain": 1}, "signals": ["gain"]})).unwrap()["time"].as_f64();
    let times: Vec<_> = (0..6).map(|_| step().unwrap()).collect();
    assert!(times[5] - times[0] > 0.35, "{times:?}");
}

#[test]
fn a_tripped_interlock_cannot_be_removed() {
    let skid = Skid::new(&format!("{SKID}[interlock.high]\nwhen = \"gain > 1\""));
    let (_daemon, mut client) = skid.run();
    client.set("gain", 2).unwrap();
    client.wait_for_status("/interlocks/high/state", "tripped");
    assert!(reload(&skid, &mut client, SKID).unwrap_err().contains("high"));

    client.set("gain", 0).unwrap();
    client.wait_cycles(2);
    client.ask("reset").unwrap();
    client.ask("reload").unwrap();
}

#[test]
fn safe_follows_the_last_reload_that_was_accepted() {
    let skid = Skid::new(SKID);
    let (mut daemon, mut client) = skid.run();
    reload(&skid, &mut client, &SKID.replace("safe = 7", "safe = 8")).unwrap();
    reload(&skid, &mut client, &SKID.replace("safe = 7", "safe = 9\nbroken")).unwrap_err();
    daemon.end(Signal::SIGKILL);
    assert_eq!(finish(skid.site.tactd().arg("--safe")).0, Some(0));
    assert_eq!(skid.outputs(), (8, 3));
}

#[test]
fn a_config_that_is_slow_to_read_delays_neither_an_estop_nor_the_exit() {
    let skid = Skid::new(SKID);
    let (mut daemon, mut client) = skid.run();
    std::fs::remove_file(skid.site.path("tactd.toml")).unwrap();
    nix::unistd::mkfifo(&skid.site.path("tactd.toml"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    client.send("reload", Value::Null);
    daemon.client().ask("estop").unwrap();
    assert_eq!(daemon.end(Signal::SIGTERM).code(), Some(0));
}
