//! The socket and the commands that use it.

mod cli;
mod hostile;
mod methods;
mod order;
mod watch;

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{Client, Daemon, Site, SlcanPeer};

const COMMAND: u32 = 0x201;
const SPEED: &str = "drive.Command.Speed";
const TORQUE: &str = "drive.Command.Torque";

const CONFIG: &str = r#"
[cycle]
stall = "15s"

[bus.a]
slcan = "$SITE/can"

[device.drive]
bus = "a"
protocol = "can"

[device.drive.message.Status]
id = 0x181
length = 8
timeout = "30s"
fields.Serial = { byte = 0, type = "u64le" }

[device.drive.message.Command]
id = 0x201
length = 6
send = "10ms"
fields.Speed = { byte = 0, type = "i16le", unit = "rpm" }
fields.Torque = { byte = 2, type = "f32le", unit = "Nm" }

[signal."drive.Command.Speed"]
min = -10
max = 10
safe = 0
lease = "60s"

[signal."drive.Command.Torque"]
min = -10
max = 10
safe = 0
lease = "60s"

[signal.gain]
initial = 0.5

[signal.mode]
initial = 0
labels = { 0 = "IDLE", 1 = "RUN" }

[signal.double]
rule = "gain * 2"

[sequence.until_run]
steps = [{ wait = "mode == 1" }]
timeout = "60s"
"#;

/// A running daemon with a drive on its bus.
struct Rig {
    daemon: Daemon,
    can: SlcanPeer,
    site: Site,
}

impl Rig {
    fn new() -> Self {
        Self::with(CONFIG)
    }

    fn with(config: &str) -> Self {
        let site = Site::new(config);
        let can = SlcanPeer::new(&site.path("can"));
        let rig = Self { daemon: site.start(), can, site };
        rig.client().wait_for_status("/buses/a/state", "up");
        rig.client().wait_cycles(2);
        rig.wait_for_speed(0);
        rig
    }

    fn client(&self) -> Client {
        self.daemon.client()
    }

    #[track_caller]
    fn wait_for_speed(&self, speed: u8) {
        self.can.wait_for(COMMAND, &[speed, 0, 0, 0, 0, 0]);
    }

    /// Checks that the drive gets some more frames, and has had none but safe ones since `can.clear()`.
    #[track_caller]
    fn assert_stays_safe(&self) {
        let count = self.can.frames(COMMAND).len();
        crate::support::wait_until("more frames", || self.can.frames(COMMAND).len() > count + 5);
        assert!(self.can.frames(COMMAND).iter().all(|frame| frame.data == [0; 6]));
    }
}

/// A request's line. A null `id` makes it a notification.
fn line(id: impl Into<Value>, method: &str, params: Value) -> String {
    let mut request = json!({"jsonrpc": "2.0", "method": method, "params": params});
    if let id @ (Value::Number(_) | Value::String(_)) = id.into() {
        request["id"] = id;
    }
    format!("{request}\n")
}

fn set_line(id: impl Into<Value>, signal: &str, value: impl Into<Value>) -> String {
    line(id, "set", json!({"values": {signal: value.into()}}))
}

fn write(client: &Client, text: impl AsRef<[u8]>) {
    client.stream().write_all(text.as_ref()).unwrap();
}

/// A config with so many more settings, named `many.s0` and up.
fn with_settings(count: usize) -> String {
    (0..count).fold(CONFIG.to_owned(), |config, at| config + &format!("[signal.\"many.s{at}\"]\ninitial = {at}\n"))
}
