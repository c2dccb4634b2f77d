//! Updates.

use serde_json::{Value, json};

use super::*;

fn watching(rig: &Rig, params: Value) -> Client {
    let mut client = rig.client();
    client.send("watch", params);
    assert_eq!(client.receive()["result"], json!({}));
    client
}

fn update(client: &mut Client) -> Value {
    let mut notification = client.receive();
    assert_eq!((&notification["method"], notification.get("id")), (&json!("update"), None));
    notification["params"].take()
}

fn names(update: &Value) -> Vec<&str> {
    update["signals"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_watch_gives_every_signal_at_once_and_then_at_each_change() {
    let rig = Rig::new();
    let (mut watcher, mut writer) = (watching(&rig, json!({"signals": ["gain", "mode"]})), rig.client());
    assert_eq!(names(&update(&mut watcher)), ["gain", "mode"]);
    for value in [1, 1, 2, 3] {
        writer.set("gain", value).unwrap();
        writer.wait_cycles(2);
    }
    for value in [1, 2, 3] {
        let update = update(&mut watcher);
        assert_eq!(names(&update), ["gain", "mode"]);
        assert_eq!(update["signals"]["gain"]["value"], value);
    }
}

#[test]
fn a_watch_with_a_period_gives_every_signal_at_once_and_then_at_that_period() {
    let rig = Rig::new();
    let mut slow = watching(&rig, json!({"signals": ["gain"], "every_ms": 3_600_000}));
    assert_eq!(names(&update(&mut slow)), ["gain"]);
    let mut watcher = watching(&rig, json!({"signals": ["gain", "mode"], "every_ms": 50}));
    let updates: Vec<Value> = (0..21).map(|_| update(&mut watcher)).collect();
    assert!(updates.iter().all(|update| names(update) == ["gain", "mode"]));
    let mut gaps: Vec<f64> =
        updates.windows(2).map(|pair| pair[1]["time"].as_f64().unwrap() - pair[0]["time"].as_f64().unwrap()).collect();
    gaps.sort_by(f64::total_cmp);
    assert!((0.04..0.08).contains(&gaps[10]), "{gaps:?}");
}

#[test]
fn a_second_watch_replaces_the_first_and_an_empty_one_ends_it() {
    let rig = Rig::new();
    let mut client = watching(&rig, json!({"signals": ["gain"], "every_ms": 5}));
    client.call("watch", json!({"signals": ["mode"], "every_ms": 5})).unwrap();
    assert!((0..5).all(|_| names(&update(&mut client)) == ["mode"]));
    client.call("watch", json!({"signals": []})).unwrap();
    rig.client().wait_cycles(5);
    let id = client.send("status", Value::Null);
    assert_eq!(client.receive()["id"], id);
}

#[test]
fn a_watch_goes_on_after_a_half_close() {
    let rig = Rig::new();
    let mut watcher = watching(&rig, json!({"signals": ["gain"], "every_ms": 5}));
    watcher.stream().shutdown(std::net::Shutdown::Write).unwrap();
    assert!((0..20).all(|_| names(&update(&mut watcher)) == ["gain"]));
}

#[test]
fn a_watch_follows_its_globs_through_a_reload() {
    let rig = Rig::with(&with_settings(1));
    let mut watcher = watching(&rig, json!({"signals": ["many.*", "double"]}));
    assert_eq!(names(&update(&mut watcher)), ["double", "many.s0"]);
    rig.site.configure(&with_settings(2).replace("[signal.double]", "[signal.twice]"));
    rig.client().ask("reload").unwrap();
    assert_eq!(names(&update(&mut watcher)), ["many.s0", "many.s1"]);
    rig.client().set("many.s1", 7).unwrap();
    assert_eq!(update(&mut watcher)["signals"]["many.s1"]["value"], 7);
}

#[test]
fn a_client_that_stops_reading_gets_the_newest_values_and_the_number_it_lost() {
    let rig = Rig::new();
    let wish = json!({"signals": ["gain", "mode"]});
    let (mut sleeper, mut reader, mut writer) = (watching(&rig, wish.clone()), watching(&rig, wish), rig.client());
    update(&mut sleeper);
    update(&mut reader);
    for value in 1..=3000 {
        writer.set("gain", value).unwrap();
        assert_eq!(update(&mut reader)["signals"]["gain"]["value"], value);
    }
    let (mut got, mut lost) = (0, 0);
    let last = loop {
        let update = update(&mut sleeper);
        match update["lost"].as_u64() {
            Some(count) => lost += count,
            None => got += 1,
        }
        if update["signals"]["gain"]["value"] == 3000 {
            break update;
        }
    };
    assert_eq!((names(&last), got + lost), (vec!["gain", "mode"], 3000));
    assert!(lost > 0);
}

#[test]
fn hundreds_of_watchers_all_hear_of_a_change() {
    let rig = Rig::new();
    let wish = |at: usize| json!({"signals": vec!["gain"; 1 + at % 7]});
    let mut watchers: Vec<_> = (0..300).map(|at| watching(&rig, wish(at))).collect();
    assert!(watchers.iter_mut().all(|watcher| update(watcher)["signals"]["gain"]["value"] == 0.5));
    rig.client().set("gain", 2).unwrap();
    assert!(watchers.iter_mut().all(|watcher| update(watcher)["signals"]["gain"]["value"] == 2));
}
