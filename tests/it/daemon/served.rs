//! What a Modbus client does, as programs see it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::*;

#[test]
fn a_write_that_was_acknowledged_shows_without_waiting_for_the_cycle() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let site = Site::new(&format!(
        "[cycle]\nperiod = '1s'\nstall = '60s'\n[bus.s]\nlisten = '{address}'\n[signal.gain]\ninitial = 0\n\
         [device.plc]\nbus = 's'\nprotocol = 'modbus-server'\n\
         registers.gain = {{ holding = 0, signal = 'gain', write = true }}"
    ));
    let daemon = site.start();
    let mut client = daemon.client();
    client.wait_for_status("/buses/s/state", "up");
    let mut scada = TcpStream::connect(address).unwrap();
    scada.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    for value in 1..=20 {
        let (request, mut reply) = ([0, value, 0, 0, 0, 6, 1, 6, 0, 0, 0, value], [0; 12]);
        scada.write_all(&request).unwrap();
        scada.read_exact(&mut reply).unwrap();
        assert_eq!(reply, request);
        assert_eq!(client.get("gain")["value"].as_f64(), Some(value.into()));
    }
}
