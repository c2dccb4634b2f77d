//! What each method answers.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::*;
use crate::support::wait_until;

#[test]
fn the_socket_is_open_to_its_group_alone_and_goes_with_the_daemon() {
    let mut rig = Rig::new();
    assert_eq!(rig.site.socket().metadata().unwrap().permissions().mode() & 0o777, 0o660);
    rig.daemon.end(nix::sys::signal::Signal::SIGTERM);
    assert!(!rig.site.socket().exists());
}

#[test]
fn a_file_in_the_sockets_place_is_not_removed() {
    let site = Site::new("[signal.gain]\ninitial = 1\n");
    std::fs::write(site.socket(), "precious").unwrap();
    let output = site.tactd().output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("not a socket"));
    assert_eq!(std::fs::read_to_string(site.socket()).unwrap(), "precious");
}

#[test]
fn list_describes_the_signals_that_match() {
    let rig = Rig::new();
    let mut client = rig.client();
    let all = client.ask("list").unwrap()["signals"].take();
    let speed = &all[SPEED];
    assert_eq!((speed["min"].as_f64(), speed["max"].as_f64()), (Some(-10.0), Some(10.0)));
    assert_eq!(
        (&speed["unit"], &speed["writable"], &speed["lease_ms"]),
        (&json!("rpm"), &json!(true), &json!(60000.0))
    );
    assert_eq!(all["mode"]["labels"], json!({"0": "IDLE", "1": "RUN"}));
    assert_eq!((&all["double"]["writable"], &all["double"]["min"]), (&json!(false), &Value::Null));
    let some = client.call("list", json!({"signals": ["drive.Command.*", SPEED]})).unwrap();
    assert_eq!(some["signals"].as_object().unwrap().keys().collect::<Vec<_>>(), [SPEED, TORQUE]);
}

#[test]
fn a_get_from_any_connection_sees_a_set_that_was_answered() {
    let rig = Rig::new();
    let (mut writer, mut reader) = (rig.client(), rig.client());
    for value in 1..200 {
        writer.set("gain", value).unwrap();
        assert_eq!(reader.get("gain")["value"].as_f64(), Some(value.into()));
    }
}

#[test]
fn integers_are_exact_to_64_bits_both_ways() {
    let rig = Rig::new();
    let mut client = rig.client();
    assert_eq!(client.get("drive.Status.Serial"), json!({"value": null, "state": "stale", "age_ms": null}));
    rig.can.repeat(0x181, &(u64::MAX - 1).to_le_bytes());
    client.wait_for_state("drive.Status.Serial", "good");
    assert_eq!(client.get("drive.Status.Serial")["value"], u64::MAX - 1);
    client.set("gain", i64::MIN + 1).unwrap();
    assert_eq!(client.get("gain")["value"], i64::MIN + 1);
}

#[test]
fn a_label_stands_for_its_number() {
    let rig = Rig::new();
    let mut client = rig.client();
    client.set("mode", "RUN").unwrap();
    let mode = client.get("mode");
    assert_eq!((mode["value"].as_f64(), &mode["label"]), (Some(1.0), &json!("RUN")));
    assert!(client.set("mode", "RNU").unwrap_err().contains("did you mean `RUN`?"));
}

#[test]
fn a_wrong_name_is_refused_with_the_nearest_and_changes_nothing() {
    let rig = Rig::new();
    let mut client = rig.client();
    for (method, params, right) in [
        ("get", json!({"signals": ["gain", "drvie.*"]}), "drive.*"),
        ("watch", json!({"signals": ["gian"]}), "gain"),
        ("set", json!({"values": {"gain": 7, "drive.Command.Sped": 1}}), SPEED),
        ("step", json!({"values": {"gain": 7}, "signals": ["duoble"]}), "double"),
        ("reset", json!({"interlocks": ["estpo"]}), "estop"),
        ("run", json!({"sequence": "until-run"}), "until_run"),
    ] {
        let message = client.call(method, params).unwrap_err();
        assert!(message.ends_with(&format!("did you mean `{right}`?")), "{message}");
    }
    assert_eq!(client.get("gain")["value"], 0.5);
}

#[test]
fn step_answers_with_what_the_next_cycle_made_of_its_values() {
    let rig = Rig::new();
    let (mut client, mut last) = (rig.client(), 0);
    for gain in 1..50 {
        let values = if gain % 10 == 0 { json!({}) } else { json!({"gain": gain}) };
        let result = client.call("step", json!({"values": values, "signals": ["double"]})).unwrap();
        assert_eq!(
            result["signals"]["double"]["value"].as_f64(),
            Some(2.0 * f64::from(gain - i32::from(gain % 10 == 0)))
        );
        assert!(result["cycle"].as_u64().unwrap() > last);
        last = result["cycle"].as_u64().unwrap();
    }
}

#[test]
fn a_refusal_names_the_program_that_holds_the_lease() {
    let rig = Rig::new();
    let (mut owner, mut other) = (rig.client(), rig.client());
    owner.set(SPEED, 1).unwrap();
    write(&other, set_line("mine", SPEED, 2));
    let reply = other.receive();
    let name = std::fs::read_to_string("/proc/self/comm").unwrap();
    let message = reply["error"]["message"].as_str().unwrap();
    assert!(message.contains(&format!("{} (pid {})", name.trim(), std::process::id())), "{message}");
    assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!("mine"), &json!(-32000)));
    assert_eq!(reply["error"]["data"], json!({"kind": "owned", "signal": SPEED}));
    assert_eq!(owner.call("release", json!({"signals": ["drive.*"]})), Ok(json!({})));
    other.set(SPEED, 2).unwrap();
}

#[test]
fn get_and_status_say_why_an_output_is_safe() {
    let rig = Rig::new();
    let mut client = rig.client();
    client.set(SPEED, 1).unwrap();
    client.wait_for_state(SPEED, "good");
    assert_eq!(client.status()["outputs"][SPEED], json!({"state": "good"}));
    client.ask("estop").unwrap();
    for report in [client.get(SPEED), client.status()["outputs"][SPEED].take()] {
        assert_eq!(report["state"], "safe");
        assert!(report["cause"].as_str().unwrap().contains("estop"), "{report}");
    }
}

#[test]
fn an_estop_that_was_answered_survives_a_kill() {
    let mut rig = Rig::new();
    rig.client().ask("estop").unwrap();
    rig.daemon.end(nix::sys::signal::Signal::SIGKILL);
    assert_eq!(rig.site.start().client().status()["interlocks"]["estop"]["state"], "tripped");
}

#[test]
fn an_estop_that_cannot_be_stored_acts_and_says_so() {
    let rig = Rig::new();
    let mut client = rig.client();
    client.set(SPEED, 1).unwrap();
    rig.wait_for_speed(1);
    let state = rig.site.path("state");
    wait_until("the state folder to be swapped for a file", || {
        std::fs::remove_dir_all(&state).is_ok() && std::fs::write(&state, "").is_ok()
    });
    assert!(client.ask("estop").unwrap_err().contains("would not survive a restart"));
    rig.wait_for_speed(0);
    std::fs::remove_file(&state).unwrap();
    std::fs::create_dir(&state).unwrap();
    assert_eq!(client.ask("estop"), Ok(json!({})));
}

#[test]
fn numbers_that_are_not_finite_are_refused_never_sent_and_renew_no_lease() {
    let rig = Rig::with(&CONFIG.replace("lease = \"60s\"", "lease = \"1s\""));
    let mut client = rig.client();
    client.call("set", json!({"values": {SPEED: 2, TORQUE: 2}})).unwrap();
    let commanded = [2, 0, 0, 0, 0, 0x40];
    rig.can.wait_for(COMMAND, &commanded);
    let start = Instant::now();
    while rig.can.last(COMMAND).unwrap() == commanded {
        assert!(start.elapsed() < Duration::from_secs(20), "the lease was renewed");
        for signal in [SPEED, TORQUE] {
            for value in ["NaN", "Infinity", "-Infinity", "1e999", "-1e999", r#""nan""#, r#""-inf""#] {
                write(&client, set_line(1, signal, "?").replace(r#""?""#, value));
                let reply = client.receive();
                assert!(reply["error"]["message"].as_str().unwrap().contains("finite"), "{reply}");
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(rig.can.frames(COMMAND).iter().all(|frame| frame.data == commanded || frame.data == [0; 6]));
}

#[test]
fn a_restart_does_not_bring_back_the_last_command() {
    let mut rig = Rig::new();
    let mut client = rig.client();
    client.set(SPEED, 5).unwrap();
    rig.wait_for_speed(5);
    drop(client);
    rig.wait_for_speed(0);
    rig.daemon.end(nix::sys::signal::Signal::SIGKILL);
    rig.can.clear();
    rig.daemon = rig.site.start();
    rig.assert_stays_safe();
}

#[test]
fn a_program_that_runs_on_through_a_fault_moves_nothing_until_it_releases() {
    let rig = Rig::new();
    let (mut program, mut operator) = (rig.client(), rig.client());
    program.set(SPEED, 1).unwrap();
    rig.wait_for_speed(1);
    operator.ask("estop").unwrap();
    rig.wait_for_speed(0);
    rig.can.clear();
    program.set(SPEED, 3).unwrap_err();
    operator.ask("reset").unwrap();
    assert!(program.set(SPEED, 4).unwrap_err().contains("release"));
    rig.assert_stays_safe();
    program.ask("release").unwrap();
    program.set(SPEED, 4).unwrap();
    rig.wait_for_speed(4);
}

#[test]
fn the_rust_client_speaks_every_method() {
    use tactd::api::{Client, ClientError, Snapshot};
    use tactd::number::Number;

    let rig = Rig::new();
    let mut client = Client::connect(rig.site.socket()).unwrap();
    assert_eq!(client.list(&["mode"]).unwrap().signals["mode"].labels.value("RUN"), Some(Number::Int(1)));
    client.watch(&["mode"], None).unwrap();
    assert_eq!(client.next_update::<Snapshot>().unwrap().signals["mode"].label.as_deref(), Some("IDLE"));
    let cycle = client.set(&[("mode", "RUN".into())]).unwrap();
    client.run("until_run").unwrap();
    assert_eq!(client.next_update::<Snapshot>().unwrap().signals["mode"].label.as_deref(), Some("RUN"));
    let stepped = client.step(&[("gain", 1.5.into())], &["double"]).unwrap();
    assert!(stepped.cycle > cycle && stepped.signals["double"].value == Some(3.0.into()));
    let Err(ClientError::Refused(error)) = client.set(&[("gain", f64::NAN.into())]) else { panic!("NaN was taken") };
    assert_eq!(error.data.kind, "not-finite");
    client.estop().unwrap();
    assert_eq!(client.get(&["interlock.estop"]).unwrap().signals["interlock.estop"].value, Some(Number::Int(1)));
    client.reset(Some(&["estop"])).unwrap();
    client.release().unwrap();
    client.reload().unwrap();
    let status = client.status().unwrap();
    assert_eq!((status.interlocks["estop"].state.as_str(), status.reloads), ("clear", 1));
}
