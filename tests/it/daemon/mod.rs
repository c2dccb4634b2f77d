//! The daemon's life: starting, running, losing buses, reloading, storing and leaving.

mod closed_loop;
mod leaving;
mod outages;
mod privileges;
mod reload;
mod served;
mod state;
mod timers;

use std::process::{Command, Output};

use crate::support::{Client, Daemon, ModbusPeer, Site, SlcanPeer, wait_until};

const COMMAND: u32 = 0x201;
const STATUS: u32 = 0x181;
const VALVE: u16 = 10;
const SPEED: &str = "pump.Command.Speed";

/// A pump on SLCAN and a valve on Modbus, each set directly by a program. No safe value is zero.
const SKID: &str = r#"
[cycle]
period = "5ms"
stall = "10s"

[bus.a]
slcan = "$SITE/can"

[bus.b]
uart = "$SITE/rs485"
baud = 115200

[device.pump]
bus = "a"
protocol = "can"

[device.pump.message.Command]
id = 0x201
length = 1
send = "5ms"
fields.Speed = { byte = 0, type = "u8" }

[device.meter]
bus = "b"
protocol = "modbus"
address = 1
poll = "20ms"
reply-timeout = "500ms"
timeout = "10s"

[device.meter.registers]
flow = { input = 0, type = "u16", scale = 0.01 }
valve = { holding = 10, type = "u16", write = true }

[signal."pump.Command.Speed"]
safe = 7
max = 200
lease = "60s"

[signal."meter.valve"]
safe = 3
lease = "60s"

[signal.gain]
initial = 0.5
retain = true
"#;

/// A site with both cables plugged in.
struct Skid {
    can: SlcanPeer,
    meter: ModbusPeer,
    site: Site,
}

impl Skid {
    fn new(config: &str) -> Self {
        let site = Site::new(config);
        Self { can: SlcanPeer::new(&site.path("can")), meter: ModbusPeer::new(&site.path("rs485")), site }
    }

    /// Starts the daemon, and a program that has the pump at 100 and the valve at 50.
    fn run(&self) -> (Daemon, Client) {
        self.drive(self.site.start())
    }

    fn drive(&self, daemon: Daemon) -> (Daemon, Client) {
        let mut client = daemon.client();
        client.wait_for_state("meter.flow", "good");
        client.set(SPEED, 100).unwrap();
        client.set("meter.valve", 50).unwrap();
        self.can.wait_for(COMMAND, &[100]);
        wait_until("the valve to open", || self.meter.writes(VALVE).last() == Some(&50));
        (daemon, client)
    }

    /// The last values on the wire: the pump's and the valve's.
    fn outputs(&self) -> (u8, u16) {
        (self.can.last(COMMAND).unwrap()[0], *self.meter.writes(VALVE).last().unwrap())
    }
}

/// Runs a program that is expected to end by itself, and gives its exit status and standard error.
fn finish(command: &mut Command) -> (Option<i32>, String) {
    let Output { status, stderr, .. } = command.output().unwrap();
    (status.code(), String::from_utf8(stderr).unwrap())
}

/// A field of one of a process's files in /proc, such as `VmLck:` in `status`.
fn proc_field(pid: u32, file: &str, name: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// The ids of a process's threads that have this name.
fn threads(pid: u32, name: &str) -> impl Iterator<Item = u32> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(Result::unwrap);
    tasks
        .filter(move |task| std::fs::read_to_string(task.path().join("comm")).is_ok_and(|comm| comm.trim() == name))
        .map(|task| task.file_name().to_str().unwrap().parse().unwrap())
}
