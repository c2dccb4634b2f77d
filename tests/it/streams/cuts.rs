//! Every parser gives the same result however its input is cut into reads, and whatever is in it.

use fastrand::Rng;
use tactd::engine::spec::Traffic;
use tactd::ids::{DeviceId, RxId, SignalId, TxId};
use tactd::number::Number;
use tactd::protocol::exchange::{Delivery, Due, Exchange, Notice};
use tactd::protocol::link::{Link, Protocol};
use tactd::protocol::wire::{Packet, Peer};
use tactd::time::Time;

use super::frames::{ACK, UBX, VALUE, VESC, device};
use super::nmea::{GPS, RTK, sentence};
use super::rig::{hex, ms, on_uart, rtu, unit};
use super::server;

/// Everything that a protocol says, in order.
#[derive(Debug, Default, PartialEq)]
struct Transcript {
    calls: Vec<String>,
    sent: Vec<String>,
    frames: usize,
    errors: usize,
}

impl Exchange for Transcript {
    fn receive(&mut self, message: RxId, payload: &[u8]) -> bool {
        self.calls.push(format!("{message:?} {payload:?}"));
        true
    }

    fn invalidate(&mut self, message: RxId, code: u8) {
        self.calls.push(format!("{message:?} exception {code}"));
    }

    fn answered(&mut self, device: DeviceId, answered: bool) {
        self.calls.push(format!("{device:?} {answered}"));
    }

    fn due(&self, _: TxId) -> Option<Due> {
        None
    }

    fn encode(&mut self, _: TxId) -> &[u8] {
        unreachable!("nothing is due")
    }

    fn taken(&mut self, _: TxId) {
        unreachable!("nothing is due")
    }

    fn settled(&mut self, _: TxId, _: Delivery) {
        unreachable!("nothing is due")
    }

    fn read(&self, signal: SignalId) -> Option<Number> {
        Some(Number::Int(signal.0.into()))
    }

    fn write(&mut self, values: &[(SignalId, Number)]) -> bool {
        self.calls.push(format!("{values:?}"));
        true
    }

    fn count_frame(&mut self) {
        self.frames += 1;
    }

    fn count_error(&mut self) {
        self.errors += 1;
    }

    fn notice(&mut self, notice: Notice) {
        self.calls.push(format!("{notice:?}"));
    }
}

fn play<'a>(protocol: &Protocol, reads: impl Iterator<Item = &'a [u8]>) -> Transcript {
    let (mut link, mut transcript, mut sent) = (Link::new(protocol), Transcript::default(), Vec::new());
    let mut transmit = |link: &mut Link, transcript: &mut Transcript, now: Time| {
        let mut send = |packet: Packet| {
            sent.push(format!("{packet:?}"));
            true
        };
        while link.transmit(protocol, now, transcript, &mut send) <= now {}
    };
    let now = Time::ZERO + ms(1000);
    transmit(&mut link, &mut transcript, now);
    for read in reads {
        link.receive(protocol, now, Peer::default(), read, &mut transcript);
        transmit(&mut link, &mut transcript, now);
    }
    transmit(&mut link, &mut transcript, now + ms(600));
    Transcript { sent, ..transcript }
}

/// Some of `frames`, whole, cut short, with a wrong bit, and with noise between them.
fn stream(rng: &mut Rng, frames: &[Vec<u8>]) -> Vec<u8> {
    let mut stream = Vec::new();
    for _ in 0..rng.usize(1..25) {
        let mut frame = rng.choice(frames).unwrap().clone();
        let at = rng.usize(..frame.len());
        match rng.u8(..8) {
            0 => frame.truncate(at),
            1 => frame[at] ^= 1 << rng.u8(..8),
            2 => rng.fill(&mut frame[at..]),
            _ => {}
        }
        stream.extend(frame);
    }
    stream
}

fn check(toml: &str, frames: &[Vec<u8>]) {
    let config = tactd::config::parse(toml).unwrap_or_else(|report| panic!("{report}"));
    let Traffic::Stream(protocol) = &config.plan.spec().buses[0].traffic else { panic!("not a stream") };
    let mut found = 0;
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let stream = stream(rng, frames);
        let whole = play(protocol, [&stream[..]].into_iter());
        assert_eq!(play(protocol, stream.chunks(1)), whole, "seed {seed}");
        assert_eq!(play(protocol, stream.chunk_by(|_, _| rng.u8(..12) > 0)), whole, "seed {seed}");
        found += whole.frames;
    }
    assert!(found > 100, "only {found} frames were found");
}

#[test]
fn sentences_and_two_framings_on_one_port() {
    let toml = on_uart(9600, &format!("{GPS}{UBX}{}", device(VESC, &format!("id = 6\n{VALUE}"))));
    let vesc = hex("02 05 06 00 00 03 E8 E4 F0 03");
    check(&toml, &[RTK.into(), sentence("HEHDT,1.5,T").into(), hex(ACK), hex("B5 62 01 07 20 00"), vesc]);
}

#[test]
fn stuffed_frames_among_sentences() {
    for (encoding, wire) in [("cobs", "02 07 03 C0 C7 00"), ("slip", "C0 07 00 DB DC C7 C0")] {
        let framed = device(&format!("encoding = '{encoding}'\nchecksum = 'xor'"), VALUE);
        check(&on_uart(9600, &format!("{GPS}{framed}")), &[hex(wire), RTK.into()]);
    }
}

#[test]
fn frames_that_only_their_end_delimits() {
    check(&on_uart(9600, &device("start = 2\nend = '0D 0A'", VALUE)), &[hex("02 01 02 0D 0A"), hex("02 02 0D 0D 0A")]);
}

#[test]
fn frames_that_a_gap_keeps_in_step() {
    let framed = device("start = 15\nlength = 4\nend = 0\ngap = '3ms'", VALUE);
    check(&on_uart(100_000, &framed), &[hex("0F 01 02 00"), hex("0F 00 0F 00")]);
}

#[test]
fn modbus_replies() {
    let meter = unit("meter", 1, "poll = '1h'\nreply-timeout = '1h'", "a = { holding = 0x200 }");
    let frames = ["01 03 02 00 07", "01 03 02 00 00 01", "02 03 02 00 08", "01 83 02", "01 04 02 00 09"];
    check(&on_uart(9600, &meter), &frames.map(rtu));
    let frames = ["00 01 00 00 00 05 01 03 02 00 07", "00 09 00 00 00 05 01 03 02 00 08", "00 01 00 00 00 03 01 83 02"];
    check(&format!("[bus.line]\ntcp = 'device:502'\n{meter}"), &frames.map(hex));
}

#[test]
fn modbus_requests() {
    let requests =
        ["01 03 00 00 00 05", "01 06 00 02 00 0A", "01 10 00 00 00 02 04 3F C0 00 00", "01 0F 00 00 00 02 01 01"];
    check(&on_uart(9600, server::DEVICE), &requests.map(rtu));
    check(&server::listening(), &requests.map(hex).map(|body| [vec![0, 1, 0, 0, 0, body.len() as u8], body].concat()));
}
