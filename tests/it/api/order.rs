//! What comes before what: replies, `estop`, the end of a connection, stalls and reloads.

use std::io::Read;
use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::*;
use crate::support::wait_until;

const RUN: fn() -> Value = || json!({"sequence": "until_run"});

fn wait_until_running(rig: &Rig) {
    rig.daemon.wait_for_log("until_run started");
}

#[test]
fn pipelined_requests_are_carried_out_and_answered_in_order_and_notifications_never() {
    let rig = Rig::new();
    let mut client = rig.client();
    let round = |at: u64| {
        let (get, wrong) = (line(at, "get", json!({"signals": ["gain"]})), line(Value::Null, "fly", json!({})));
        set_line(Value::Null, "gain", at) + &wrong + "\r\n" + &get
    };
    write(&client, (0..3000).map(round).collect::<String>());
    for at in 0..3000 {
        let reply = client.receive();
        assert_eq!((&reply["id"], reply["result"]["signals"]["gain"]["value"].as_u64()), (&json!(at), Some(at)));
    }
}

#[test]
fn requests_before_a_half_close_are_answered_and_then_its_leases_end() {
    let rig = Rig::new();
    let mut client = rig.client();
    write(&client, set_line(1, SPEED, 3) + &line(2, "run", RUN()) + line(3, "step", json!({})).trim_end());
    client.stream().shutdown(Shutdown::Write).unwrap();
    rig.wait_for_speed(3);
    wait_until_running(&rig);
    rig.client().set("mode", 1).unwrap();
    for id in 1..=3 {
        client.reply(id).unwrap();
    }
    assert_eq!(client.stream().read(&mut [0]).unwrap(), 0);
    rig.wait_for_speed(0);
}

#[test]
fn what_outlasts_a_connection_counts_even_if_it_closed_at_once() {
    let rig = Rig::new();
    rig.daemon.signal(Signal::SIGSTOP);
    write(&rig.client(), set_line(1, SPEED, 3) + &set_line(2, "gain", 9) + &line(3, "estop", json!({})));
    rig.daemon.signal(Signal::SIGCONT);
    rig.client().wait_for_status("/interlocks/estop/state", "tripped");
    assert_eq!(rig.client().get("gain")["value"], 9);
    wait_until("the setting that the estop overtook", || rig.client().get("gain")["value"] == 9);
}

#[test]
fn a_connection_that_closes_while_it_waits_is_noticed_and_its_backlog_starts_nothing() {
    let rig = Rig::new();
    let mut client = rig.client();
    client.set(SPEED, 3).unwrap();
    write(&client, line(2, "run", RUN()) + &set_line(Value::Null, SPEED, 7).repeat(1000));
    rig.wait_for_speed(3);
    wait_until_running(&rig);
    drop(client);
    rig.wait_for_speed(0);
    rig.daemon.wait_for_log("its caller went away");
    rig.client().wait_cycles(10);
    assert!(rig.can.frames(COMMAND).iter().all(|frame| frame.data[0] != 7));
}

#[test]
fn an_estop_goes_past_a_waiting_run_and_what_it_passed_cannot_undo_it() {
    let rig = Rig::with(&CONFIG.replace("[sequence.until_run]", "[sequence.until_run]\nwhile-tripped = true"));
    let (mut client, mut other) = (rig.client(), rig.client());
    client.set(SPEED, 3).unwrap();
    let passed = line(3, "reset", json!({})) + &line(4, "release", json!({})) + &set_line(5, SPEED, 7);
    write(&client, line(2, "run", RUN()) + &passed + &set_line(6, "gain", 2));
    rig.wait_for_speed(3);
    wait_until_running(&rig);
    write(&client, line(7, "estop", json!({})));
    rig.wait_for_speed(0);
    rig.can.clear();

    other.ask("reset").unwrap();
    other.set("mode", 1).unwrap();
    let replies: Vec<Value> = (2..=7).map(|_| client.receive()).collect();
    assert!(replies.iter().zip(2..).all(|(reply, id)| reply["id"] == id));
    let kinds: Vec<_> = replies.iter().map(|reply| reply["error"]["data"]["kind"].as_str()).collect();
    assert_eq!(kinds, [None, Some("overtaken"), Some("overtaken"), Some("overtaken"), None, None]);
    assert_eq!(other.status()["interlocks"]["estop"]["state"], "clear", "the estop acted twice");
    assert!(client.set(SPEED, 7).unwrap_err().contains("release"));
    rig.assert_stays_safe();
}

#[test]
fn a_reset_that_waits_on_one_connection_cannot_undo_an_estop_from_another() {
    let rig = Rig::new();
    let (mut client, mut other) = (rig.client(), rig.client());
    write(&client, line(1, "run", RUN()) + &line(2, "reset", json!({})));
    wait_until_running(&rig);
    other.ask("estop").unwrap();
    assert!(client.reply(1).unwrap_err().contains("aborted"));
    assert!(client.reply(2).unwrap_err().contains("estop"));
    assert_eq!(other.status()["interlocks"]["estop"]["state"], "tripped");
}

#[test]
fn an_estop_acts_even_if_its_connection_never_reads() {
    let rig = Rig::with(&with_settings(2000));
    let client = rig.client();
    write(&client, line(1, "get", json!({})).repeat(200) + &line(2, "estop", json!({})));
    rig.client().wait_for_status("/interlocks/estop/state", "tripped");
}

#[test]
fn requests_that_waited_anywhere_through_a_stall_are_refused_even_after_a_release() {
    let rig = Rig::with(&CONFIG.replace("stall = \"15s\"", "stall = \"1500ms\""));
    let requests = line(1, "release", json!({})) + &set_line(2, SPEED, 7);
    let (mut in_daemon, mut torn, mut in_kernel) = (rig.client(), rig.client(), rig.client());
    write(&in_daemon, line(9, "run", RUN()) + &requests);
    let (front, back) = requests.split_at(requests.len() - 10);
    write(&torn, front);
    in_kernel.status();
    wait_until_running(&rig);

    rig.daemon.signal(Signal::SIGSTOP);
    thread::sleep(Duration::from_millis(1700));
    write(&in_kernel, &requests);
    let mut in_backlog = rig.client();
    write(&in_backlog, &requests);
    rig.daemon.signal(Signal::SIGCONT);
    rig.client().wait_cycles(5);
    write(&torn, back);

    for client in [&mut in_daemon, &mut torn, &mut in_kernel, &mut in_backlog] {
        let message = client.reply(2).unwrap_err();
        assert!(message.contains("stall") && message.contains(SPEED), "{message}");
    }
    rig.assert_stays_safe();
    in_backlog.ask("release").unwrap();
    in_backlog.set(SPEED, 2).unwrap();
    rig.wait_for_speed(2);
}

#[test]
fn sets_that_are_under_way_in_a_reload_reach_the_signal_that_they_name() {
    let config = |padding: usize| {
        let others: String = (0..padding).map(|at| format!("[signal.a{at}]\ninitial = -1\n")).collect();
        CONFIG.replace("[signal.gain]", &(others + "[signal.gain]"))
    };
    let rig = Rig::with(&config(1));
    let mut operator = rig.client();
    thread::scope(|scope| {
        let reloads = scope.spawn(|| {
            for round in 0..30 {
                rig.site.configure(&config(1 + round % 3));
                operator.ask("reload").unwrap();
                let others = operator.call("get", json!({"signals": ["a*"]})).unwrap();
                assert_eq!(others["signals"].as_object().unwrap().len(), 1 + round % 3);
                assert!(
                    others["signals"].as_object().unwrap().values().all(|other| other["value"].as_f64() == Some(-1.0))
                );
            }
        });
        let mut client = rig.client();
        for value in (0..).take_while(|_| !reloads.is_finished()) {
            client.set("gain", value).unwrap();
            assert_eq!(client.get("gain")["value"], value);
        }
    });
}

#[test]
fn a_reload_ends_a_waiting_run_and_a_bad_one_says_where() {
    let rig = Rig::new();
    let (mut client, mut operator) = (rig.client(), rig.client());
    let run = client.send("run", RUN());
    wait_until_running(&rig);
    rig.site.configure(&CONFIG.replace("gain * 2", "gian * 2"));
    assert!(operator.ask("reload").unwrap_err().contains("tactd.toml:"));
    rig.site.configure(CONFIG.split("[sequence").next().unwrap());
    operator.ask("reload").unwrap();
    let message = client.reply(run).unwrap_err();
    assert!(message.contains("until_run") && message.contains("reload"), "{message}");
    wait_until("the old sequence to be unknown", || client.call("run", RUN()).unwrap_err().contains("unknown"));
}
