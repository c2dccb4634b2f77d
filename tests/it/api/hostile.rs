//! Clients that misbehave, and cannot hurt the daemon or each other.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::*;
use crate::support::wait_until;

/// A figure of the daemon's from /proc, in kB.
fn memory(daemon: &Daemon, figure: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(figure)).unwrap();
    line.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap()
}

/// The share of a core that the daemon's socket thread takes over half a second.
fn socket_load(daemon: &Daemon) -> f64 {
    let tasks = fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap().map(|task| task.unwrap().path());
    let task = { tasks }.find(|task| fs::read_to_string(task.join("comm")).unwrap().trim() == "tactd-socket").unwrap();
    let ticks = || -> f64 {
        let stat = fs::read_to_string(task.join("stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum()
    };
    let (before, start) = (ticks(), Instant::now());
    thread::sleep(Duration::from_millis(500));
    (ticks() - before) / 100.0 / start.elapsed().as_secs_f64()
}

fn wait_for_clients(client: &mut Client, count: usize) {
    wait_until("the number of clients", || client.status()["clients"] == count);
}

#[test]
fn ten_thousand_idle_connections_take_under_2_kb_each_and_no_time() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let count = usize::try_from(most).unwrap_or(usize::MAX).saturating_sub(2000).clamp(200, 10_000);
    let rig = Rig::new();
    let mut client = rig.client();
    let before = memory(&rig.daemon, "VmRSS");
    let connect = |_| {
        let mut stream = UnixStream::connect(rig.site.socket()).unwrap();
        stream.write_all(line(1, "get", json!({"signals": ["gain"]})).as_bytes()).unwrap();
        stream
    };
    let idle: Vec<_> = (0..count).map(connect).collect();
    wait_for_clients(&mut client, count + 1);
    let grown = memory(&rig.daemon, "VmRSS").saturating_sub(before);
    assert!(grown < 2 * count as u64, "{grown} kB");
    wait_until("the socket thread to rest", || socket_load(&rig.daemon) < 0.03);
    client.set(SPEED, 1).unwrap();
    drop(idle);
    wait_for_clients(&mut client, 1);
    rig.wait_for_speed(1);
}

#[test]
fn garbage_gets_an_error_for_each_line_and_the_connection_goes_on() {
    let rig = Rig::new();
    let (mut client, mut random) = (rig.client(), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let noise = (0..random.usize(1..400)).map(|_| random.u8(..)).filter(|byte| *byte != b'\n');
        write(&client, noise.chain(*b"\xFF\n").collect::<Vec<_>>());
        let reply = client.receive();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&Value::Null, &json!(-32700)));
    }
    assert_eq!(client.get("gain")["value"], 0.5);
}

#[test]
fn a_line_without_end_is_refused_and_holds_no_memory() {
    let rig = Rig::new();
    let mut client = rig.client();
    let before = memory(&rig.daemon, "VmRSS");
    (0..64).for_each(|_| write(&client, vec![b'['; 1 << 20]));
    assert!(client.receive()["error"]["message"].as_str().unwrap().contains("2 MiB"));
    assert!(memory(&rig.daemon, "VmHWM") < before + 10_000);
    write(&client, "\n");
    assert_eq!(client.get("gain")["value"], 0.5);
}

#[test]
fn all_connections_together_hold_bounded_memory() {
    let rig = Rig::new();
    let mut owner = rig.client();
    owner.set(SPEED, 1).unwrap();
    let (before, most_of_a_line) = (memory(&rig.daemon, "VmRSS"), vec![b' '; 2_000_000]);
    let hoarders: Vec<_> = (0..100).map(|_| rig.client()).collect();
    for hoarder in &hoarders {
        // It may be cut off while it writes.
        let _ = hoarder.stream().write_all(&most_of_a_line);
    }
    wait_until("hoarders to be cut off", || owner.status()["clients"].as_u64().unwrap() < 40);
    assert!(memory(&rig.daemon, "VmHWM") < before + 100_000);
    owner.set(SPEED, 2).unwrap();
}

#[test]
fn a_client_that_asks_and_never_reads_is_slowed_and_loses_no_reply() {
    let rig = Rig::with(&with_settings(500));
    let (mut deaf, before) = (rig.client(), memory(&rig.daemon, "VmRSS"));
    write(&deaf, (1..=500).map(|id| line(id, "get", json!({}))).collect::<String>());
    wait_until("the socket thread to rest", || socket_load(&rig.daemon) < 0.03);
    assert!(memory(&rig.daemon, "VmRSS") < before + 8000);
    rig.client().set(SPEED, 1).unwrap();
    assert!((1..=500).all(|id| deaf.receive()["id"] == id));
}

#[test]
fn floods_are_paced_and_hold_up_neither_another_client_nor_its_estop() {
    let rig = Rig::new();
    let is_over = AtomicBool::new(false);
    let flood = || {
        let (client, start, mut sent) = (rig.client(), Instant::now(), 0);
        while !is_over.load(Ordering::Relaxed) && start.elapsed() < Duration::from_secs(20) {
            write(&client, set_line(Value::Null, "gain", 1).repeat(100));
            sent += 100;
        }
        sent
    };
    let start = Instant::now();
    thread::scope(|scope| {
        let floods: Vec<_> = (0..4).map(|_| scope.spawn(flood)).collect();
        let mut client = rig.client();
        for speed in (1..=10).cycle().take(100) {
            client.set(SPEED, speed).unwrap();
        }
        rig.wait_for_speed(10);
        client.ask("estop").unwrap();
        rig.wait_for_speed(0);
        assert!(floods.iter().all(|flood| !flood.is_finished()), "the client was served only after the floods");
        is_over.store(true, Ordering::Relaxed);
        let sent: u32 = floods.into_iter().map(|flood| flood.join().unwrap()).sum();
        let in_the_kernel = 4.0 * 5000.0;
        assert!(f64::from(sent) < 20_000.0 * start.elapsed().as_secs_f64() + in_the_kernel);
    });
}

#[test]
fn at_the_limit_of_open_files_old_connections_stay_and_a_newcomer_can_still_stop_the_machine() {
    let site = Site::new(CONFIG);
    let tactd = site.tactd();
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -n 80 && exec \"$@\"", "sh"]).arg(tactd.get_program()).args(tactd.get_args());
    let daemon = site.start_with(&mut limited);
    let mut first = daemon.client();
    first.status();
    let mut leaked: Vec<_> = (0..200).map(|_| daemon.client()).collect();
    assert!(leaked[100].receive()["error"]["message"].as_str().unwrap().contains("limit of 40 connections"));
    assert_eq!(daemon.client().ask("estop"), Ok(json!({})));
    assert_eq!(first.ask("reload"), Ok(json!({})));
    assert!(socket_load(&daemon) < 0.1);
    drop(leaked);
    wait_for_clients(&mut first, 1);
}

#[test]
fn when_no_file_can_be_opened_at_all_it_does_not_spin_and_accepts_again_later() {
    let rig = Rig::new();
    let limit_files = |count: libc::rlim_t| {
        let limit = libc::rlimit { rlim_cur: count, rlim_max: getrlimit(Resource::RLIMIT_NOFILE).unwrap().1 };
        // SAFETY: The new limit is a valid struct, and the old one is not asked for.
        let result =
            unsafe { libc::prlimit(rig.daemon.pid() as i32, libc::RLIMIT_NOFILE, &limit, std::ptr::null_mut()) };
        assert_eq!(result, 0);
    };
    let mut first = rig.client();
    wait_for_clients(&mut first, 1);
    limit_files(3);
    let mut late = rig.client();
    let id = late.send("status", Value::Null);
    assert!(socket_load(&rig.daemon) < 0.1);
    assert_eq!(first.status()["clients"], 1);
    limit_files(200);
    assert_eq!(late.reply(id).unwrap()["clients"], 2);
}
