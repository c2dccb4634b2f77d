//! A JSON-RPC client, a line at a time.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};

use super::{PATIENCE, wait_until};

/// One connection to a daemon.
pub struct Client {
    stream: BufReader<UnixStream>,
    last_id: u64,
}

impl Client {
    /// Connects to a socket that is listening.
    pub fn connect(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { stream: BufReader::new(stream), last_id: 0 }
    }

    /// The connection, for writing anything at all.
    pub fn stream(&self) -> &UnixStream {
        self.stream.get_ref()
    }

    /// Sends a request and returns its id. Null `params` are left out.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let mut request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method});
        if !params.is_null() {
            request["params"] = params;
        }
        self.stream().write_all(format!("{request}\n").as_bytes()).unwrap();
        self.last_id
    }

    /// The next reply or notification.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let mut line = String::new();
        assert_ne!(self.stream.read_line(&mut line).unwrap(), 0, "the daemon closed the connection");
        serde_json::from_str(&line).unwrap()
    }

    /// The result of request `id`, or its error's message. Lines before it are skipped.
    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Result<Value, String> {
        loop {
            let mut reply = self.receive();
            if reply["id"] == id {
                return match reply["error"]["message"].as_str() {
                    Some(message) => Err(message.into()),
                    None => Ok(reply["result"].take()),
                };
            }
        }
    }

    /// Makes a request and waits for its reply.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let id = self.send(method, params);
        self.reply(id)
    }

    /// Makes a request that has no params.
    #[track_caller]
    pub fn ask(&mut self, method: &str) -> Result<Value, String> {
        self.call(method, Value::Null)
    }

    /// Sets one signal.
    #[track_caller]
    pub fn set(&mut self, signal: &str, value: impl Into<Value>) -> Result<Value, String> {
        self.call("set", json!({"values": {signal: value.into()}}))
    }

    /// One signal's `value`, `state` and so on.
    #[track_caller]
    pub fn get(&mut self, signal: &str) -> Value {
        self.call("get", json!({"signals": [signal]})).unwrap()["signals"][signal].take()
    }

    /// The daemon's status.
    #[track_caller]
    pub fn status(&mut self) -> Value {
        self.ask("status").unwrap()
    }

    /// Waits until a signal is in `state`.
    #[track_caller]
    pub fn wait_for_state(&mut self, signal: &str, state: &str) {
        wait_until(&format!("{signal} to be {state}"), || self.get(signal)["state"] == state);
    }

    /// Waits until the status has `value` at a JSON pointer, such as `/buses/a/state`.
    #[track_caller]
    pub fn wait_for_status(&mut self, pointer: &str, value: &str) {
        wait_until(&format!("{pointer} to be {value}"), || self.status().pointer(pointer).is_some_and(|v| v == value));
    }

    /// Waits until `count` more cycles have run.
    #[track_caller]
    pub fn wait_cycles(&mut self, count: u64) {
        let mut cycle = || self.status()["cycle"]["count"].as_u64().unwrap();
        let end = cycle() + count;
        wait_until("cycles to pass", || cycle() >= end);
    }
}
