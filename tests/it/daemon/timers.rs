//! Pauses of the whole process.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;

const SENSOR: &str = r#"
[device.pump.message.Status]
id = 0x181
length = 1
timeout = "never"
fields.Temperature = { byte = 0, type = "u8" }
"#;

/// Stops the daemon, and waits until its cycle thread has stopped too.
fn pause(daemon: &Daemon) {
    daemon.signal(Signal::SIGSTOP);
    let cycle = threads(daemon.pid(), "tactd-cycle").next().unwrap();
    wait_until("the pause", || std::fs::read_to_string(format!("/proc/{cycle}/status")).unwrap().contains("(stopped)"));
}

#[test]
fn missed_cycles_are_counted_and_not_made_up_and_the_grid_does_not_drift() {
    let skid = Skid::new(&SKID.replace("\"5ms\"", "\"10ms\"").replacen("lease = \"60s\"", "lease = \"1s\"", 1));
    let daemon = skid.site.start();
    let mut client = daemon.client();
    client.set(SPEED, 100).unwrap();
    skid.can.wait_for(COMMAND, &[100]);
    let start = client.status();
    pause(&daemon);
    let before = skid.can.frames(COMMAND).len();
    sleep(Duration::from_millis(1200));
    daemon.signal(Signal::SIGCONT);
    client.wait_cycles(50);

    // One frame may have been on its way to the wire when the process stopped.
    assert!(skid.can.frames(COMMAND)[before + 1..].iter().all(|frame| frame.data == [7]));
    let after = client.status();
    let [count, missed, sent, time] = ["/cycle/count", "/cycle/missed", "/buses/a/tx", "/time"]
        .map(|at| after.pointer(at).unwrap().as_f64().unwrap() - start.pointer(at).unwrap().as_f64().unwrap());
    assert!(missed >= 118.0 && (sent - count).abs() <= 1.0, "{start} {after}");
    assert!((count + missed - time * 100.0).abs() <= 2.0, "{start} {after}");
}

#[test]
fn what_waited_in_buffers_through_a_stall_is_thrown_away() {
    let skid = Skid::new(&format!("{}{SENSOR}", SKID.replace("stall = \"10s\"", "stall = \"1s\"")));
    let (daemon, _client) = skid.run();
    let mut late = daemon.client();
    skid.can.send(STATUS, &[20]);
    late.wait_for_state("pump.Status.Temperature", "good");

    pause(&daemon);
    (0..400).for_each(|_| skid.can.send(STATUS, &[99]));
    let request = late.send("set", json!({"values": {"gain": 9}}));
    sleep(Duration::from_millis(1200));
    daemon.signal(Signal::SIGCONT);

    assert!(late.reply(request).unwrap_err().contains("stall"));
    skid.can.wait_for(COMMAND, &[7]);
    late.wait_cycles(20);
    assert_eq!(
        (late.get("gain")["value"].take(), late.get("pump.Status.Temperature")["value"].take()),
        (json!(0.5), json!(20))
    );
    skid.can.send(STATUS, &[21]);
    wait_until("fresh input", || late.get("pump.Status.Temperature")["value"] == 21);
}
