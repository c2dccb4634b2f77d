//! Drives a whole engine with a fuzzer's bytes, on a simulated clock.

use std::sync::Arc;
use std::time::Duration;

use tactd::engine::{Engine, Plan, Stored};
use tactd::ids::{BusId, SignalId};
use tactd::protocol::wire::{Input, Packet, Peer};
use tactd::time::Time;

/// The plan of a config that must be right.
pub fn plan(toml: &str) -> Arc<Plan> {
    tactd::config::parse(toml).unwrap_or_else(|report| panic!("{report}")).plan
}

/// Reads and explains every signal, as a client could.
pub fn read_all(engine: &mut Engine) {
    let image = engine.image();
    for signal in (0..engine.plan().spec().signals.len()).map(SignalId::at) {
        std::hint::black_box((image.read(signal), image.cause(signal)));
    }
    while let Some(event) = engine.next_event() {
        std::hint::black_box(engine.plan().explain_event(&event));
    }
}

/// Plays `script` into the plan's first bus. Each piece of it is a byte of flags, a length, and so many bytes.
///
/// A fuzzer seldom hits on a checksum, so a flag has `wrap` make a whole frame of a piece. `wrap` also gets what the
/// engine last sent.
pub fn play(plan: &Arc<Plan>, mut script: &[u8], wrap: impl Fn(&[u8], &[u8]) -> Vec<u8>) {
    let (bus, mut now, mut last_sent) = (BusId(0), Time::ZERO, Vec::new());
    let mut engine = Engine::new(Arc::clone(plan), &Stored::default(), now);
    engine.input(now, bus, Input::Up);
    while let [flags, length, rest @ ..] = script {
        let (piece, rest) = rest.split_at(rest.len().min((*length).into()));
        script = rest;
        now += Duration::from_micros([0, 100, 2_000, 5_000, 20_000, 60_000, 90_000, 500_000][usize::from(flags & 7)]);
        engine.cycle(now);
        engine.transmit(now, bus, &mut |packet| {
            let is_taken = flags & 8 == 0;
            if let (true, Packet::Bytes(_, bytes)) = (is_taken, packet) {
                last_sent = bytes.to_vec();
            }
            is_taken
        });
        let peer = Peer(flags >> 4 & 1);
        match flags >> 5 {
            0..=2 => engine.input(now, bus, Input::Bytes(peer, piece)),
            3..=5 => engine.input(now, bus, Input::Bytes(peer, &wrap(piece, &last_sent))),
            6 => engine.input(now, bus, Input::Connected(peer)),
            _ => [Input::Down, Input::Up].into_iter().for_each(|input| engine.input(now, bus, input)),
        }
    }
    read_all(&mut engine);
}
