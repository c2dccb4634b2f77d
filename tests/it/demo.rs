//! `tactctl demo`.

use std::process::{Command, Stdio};

use nix::sys::signal::Signal;

use crate::support::{Client, Site, wait_until};

/// The demo, away from the checkout, with a folder for its temporary files.
fn demo(site: &Site, arguments: &[&str]) -> Command {
    std::fs::create_dir(site.path("tmp")).unwrap();
    let mut command = site.tactctl(&["demo"]);
    command.args(arguments).env("TMPDIR", site.path("tmp"));
    command
}

fn leftovers(site: &Site) -> usize {
    site.path("tmp").read_dir().unwrap().count()
}

#[test]
fn the_demo_settles_shows_the_program_dying_and_cleans_up() {
    let site = Site::new("");
    let output = demo(&site, &["--for", "4s"]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    for part in ["--socket", "The flow settled", "p99", "The pump was safe"] {
        assert!(text.contains(part), "{part} is not in:\n{text}");
    }
    assert!(!text.contains('\x1b'));
    assert_eq!(leftovers(&site), 0);
}

#[test]
fn the_demo_fails_if_it_ends_before_the_loop_has_settled() {
    let output = demo(&Site::new(""), &["--for", "100ms"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("did not settle"));
}

#[test]
fn with_no_end_the_demo_stays_up_for_other_programs() {
    let site = Site::new("");
    let log = std::fs::File::create(site.path("log")).unwrap();
    let mut command = demo(&site, &["--socket", site.socket().to_str().unwrap()]);
    let mut demo = site.start_unlogged(command.stdout(Stdio::from(log)));
    demo.wait_for_log("export TACTD_SOCKET=");

    let mut client = Client::connect(&site.socket());
    wait_until("the flow to follow another program", || {
        client.set("flow_target", 30).or_else(|_| client.ask("release")).unwrap();
        client.get("meter.flow")["value"].as_f64().is_some_and(|flow| (flow - 30.0).abs() < 0.5)
    });
    assert!(demo.end(Signal::SIGINT).success());
    assert_eq!(leftovers(&site), 0);
}
