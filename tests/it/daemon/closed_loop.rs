//! A PID across both buses, against a simulated pump.

use std::thread::sleep;
use std::time::Duration;

use super::*;

const PID: &str = r#"
rule = "pid(flow_target, meter.flow, kp = 0.5, ki = 8)"
min = 0
max = 200

[signal.flow_target]
min = 0
max = 100
lease = "60s"

[device.pump.message.Status]
id = 0x181
length = 1
timeout = "10s"
fields.Temperature = { byte = 0, type = "u8" }

[interlock.overheat]
when = "pump.Status.Temperature > 90"
"#;

/// Runs the pump, which gives 0.5 L/min for each unit of speed after a lag, until it has held 40 L/min for a while.
fn settled_loop() -> (Skid, Daemon, Client) {
    let skid = Skid::new(&SKID.replace("max = 200\nlease = \"60s\"\n", PID));
    skid.can.repeat(STATUS, &[20]);
    let daemon = skid.site.start();
    let mut client = daemon.client();
    client.wait_for_state("meter.flow", "good");
    client.wait_for_status("/interlocks/overheat/state", "clear");
    client.set("flow_target", 40).unwrap();

    let (mut flow, mut steady) = (0.0, 0);
    wait_until("the flow to settle", || {
        sleep(Duration::from_millis(5));
        flow += 0.2 * (0.5 * f64::from(skid.can.last(COMMAND).map_or(0, |data| data[0])) - flow);
        skid.meter.set(0, &[(flow * 100.0) as u16]);
        steady = if (flow - 40.0).abs() < 1.0 { steady + 1 } else { 0 };
        steady == 30
    });
    (skid, daemon, client)
}

#[test]
fn a_pid_holds_the_flow_until_its_program_dies() {
    let (skid, daemon, client) = settled_loop();
    let mut observer = daemon.client();
    assert_eq!(skid.can.frames(COMMAND)[0].data, [7]);
    assert!((observer.get("meter.flow")["value"].as_f64().unwrap() - 40.0).abs() < 2.0);

    drop(client);
    skid.can.wait_for(COMMAND, &[7]);
    skid.can.clear();
    observer.wait_cycles(20);
    assert!(skid.can.frames(COMMAND).iter().all(|frame| frame.data == [7]));
    assert_eq!(observer.get(SPEED)["state"], "safe");
}

#[test]
fn an_interlock_stops_the_loop_and_is_logged_once() {
    let (skid, daemon, mut client) = settled_loop();
    skid.can.repeat(STATUS, &[95]);
    skid.can.wait_for(COMMAND, &[7]);
    assert!(client.set("flow_target", 40).unwrap_err().contains("overheat"));

    let trips =
        || daemon.log().lines().filter(|line| line.contains("overheat") && line.contains("Temperature")).count();
    wait_until("the trip in the log", || trips() > 0);
    client.wait_cycles(40);
    assert_eq!(trips(), 1);
}

#[test]
fn status_counts_cycles_and_times_them() {
    let skid = Skid::new(SKID);
    let (_daemon, mut client) = skid.run();
    client.wait_cycles(20);
    let status = client.status();
    for name in ["late_us", "work_us"] {
        let times = ["p50", "p90", "p99", "max"].map(|key| status["cycle"][name][key].as_f64().unwrap());
        assert!(times.is_sorted() && times[3] > 0.0, "{name}: {times:?}");
    }
    assert!(status["buses"]["a"]["tx"].as_u64().unwrap() >= 20);
}
