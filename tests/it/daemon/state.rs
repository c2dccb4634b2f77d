//! Latches and retained settings outlive the daemon.

use std::fs;

use nix::sys::signal::Signal;

use super::*;

#[test]
fn an_estop_that_was_answered_survives_sigkill_and_so_does_its_reset() {
    let skid = Skid::new(SKID);
    let (mut daemon, mut client) = skid.run();
    client.ask("estop").unwrap();
    daemon.end(Signal::SIGKILL);
    assert_eq!(finish(skid.site.tactd().arg("--safe")).0, Some(0));

    let mut daemon = skid.site.start();
    let mut client = daemon.client();
    assert_eq!(client.status()["interlocks"]["estop"]["state"], "tripped");
    assert!(client.set(SPEED, 100).unwrap_err().contains("estop"));
    client.ask("reset").unwrap();
    daemon.end(Signal::SIGTERM);

    assert_eq!(skid.site.start().client().status()["interlocks"]["estop"]["state"], "clear");
}

#[test]
fn a_retained_setting_comes_back_exact_after_sigterm_and_after_sigkill() {
    let skid = Skid::new(SKID);
    let mut daemon = skid.site.start();
    let mut client = daemon.client();
    for step in 1..=100 {
        client.set("gain", f64::from(step) / 3.0).unwrap();
    }
    daemon.end(Signal::SIGTERM);

    let mut daemon = skid.site.start();
    let mut client = daemon.client();
    assert_eq!(client.get("gain")["value"], 100.0 / 3.0);
    client.set("gain", 0.25).unwrap();
    client.set("gain", u64::MAX).unwrap();
    let path = skid.site.path("state/tactd.state");
    wait_until("the last value on disk", || fs::read_to_string(&path).unwrap().contains(&u64::MAX.to_string()));
    daemon.end(Signal::SIGKILL);

    assert_eq!(skid.site.start().client().get("gain")["value"], u64::MAX);
}

#[test]
fn unreadable_state_starts_with_estop_tripped_until_it_is_reset() {
    let skid = Skid::new(SKID);
    skid.site.start().end(Signal::SIGTERM);
    fs::write(skid.site.path("state/tactd.state"), b"\0\xFF garbage").unwrap();

    let mut daemon = skid.site.start();
    daemon.wait_for_log("tactd.state");
    daemon.end(Signal::SIGKILL);
    let daemon = skid.site.start();
    let mut client = daemon.client();
    assert_eq!(client.status()["interlocks"]["estop"]["state"], "tripped");
    client.ask("reset").unwrap();
    client.set(SPEED, 100).unwrap();
}

#[test]
fn an_estop_that_cannot_be_stored_acts_and_says_so_and_is_stored_later() {
    let skid = Skid::new(SKID);
    let (_daemon, mut client) = skid.run();
    let obstacle = skid.site.path("state/tactd.state.new");
    fs::create_dir(&obstacle).unwrap();
    for _ in 0..2 {
        assert!(client.ask("estop").unwrap_err().contains("tactd.state"));
    }
    skid.can.wait_for(COMMAND, &[7]);

    fs::remove_dir(&obstacle).unwrap();
    wait_until("the latch to be stored", || client.ask("estop").is_ok());
    assert!(fs::read_to_string(skid.site.path("state/tactd.state")).unwrap().contains("estop"));
}
