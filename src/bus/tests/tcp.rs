//! Both ends of TCP, on loopback.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::*;

fn client() -> (Rig, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let rig = Rig::open(&Settings::Tcp { address: listener.local_addr().unwrap().to_string() });
    (rig, listener.accept().unwrap().0)
}

struct Server {
    rig: Rig,
    address: std::net::SocketAddr,
}

impl Server {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        Self { rig: Rig::new(Port::new(listen::Listener::new(listener).unwrap())), address }
    }

    fn dial(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    fn connect(&mut self) -> (TcpStream, Peer) {
        self.rig.now += Duration::from_millis(1);
        let stream = self.dial();
        let [Heard::Other(Input::Connected(peer))] = self.rig.hear(1)[..] else { panic!("no connection") };
        (stream, peer)
    }

    fn assert_serves(&mut self, (stream, peer): &mut (TcpStream, Peer)) {
        stream.write_all(b"?").unwrap();
        assert_eq!(self.rig.hear(1), [Heard::Bytes(*peer, b"?".into())]);
        assert!(self.rig.send(Packet::Bytes(*peer, b"!")));
        let mut reply = [0];
        stream.read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"!");
    }
}

#[test]
fn a_client_hears_the_last_bytes_and_then_the_close() {
    let (mut rig, mut far) = client();
    assert!(rig.send(Packet::Bytes(Peer(0), b"ping")));
    rig.flush();
    far.read_exact(&mut [0; 4]).and_then(|()| far.write_all(b"pong")).unwrap();
    drop(far);
    assert_eq!(rig.hear(2), [Heard::Bytes(Peer(0), b"pong".into()), DOWN]);
}

#[test]
fn a_client_that_hangs_up_is_down_and_asks_to_be_replaced() {
    let (mut rig, _far) = client();
    assert!(!rig.send(Packet::HangUp(Peer(0))));
    assert_eq!((rig.hear(1), rig.port.has_failed()), (vec![DOWN], true));
}

#[test]
fn a_client_takes_no_more_while_the_kernel_holds_a_backlog() {
    let (mut rig, far) = client();
    let (start, mut taken) = (Instant::now(), 0);
    // The far end reads nothing, so its window closes.
    while rig.now < Time::ZERO + Duration::from_secs(100) && start.elapsed() < PATIENCE {
        taken += if rig.send(Packet::Bytes(Peer(0), &[0; 1000])) { 1000 } else { 0 };
        rig.flush();
        rig.now += Duration::from_millis(10);
    }
    let arrived = far.peek(&mut vec![0; taken]).unwrap();
    assert!(taken - arrived <= 1064 && taken < 10_000_000, "{arrived} of {taken}");
}

#[test]
fn a_request_before_a_half_close_gets_its_reply() {
    let mut server = Server::new();
    let (mut stream, peer) = server.connect();
    stream.write_all(b"?").and_then(|()| stream.shutdown(Shutdown::Write)).unwrap();
    server.rig.hear(1);
    assert!(server.rig.send(Packet::Bytes(peer, b"!")));
    server.rig.settle();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert_eq!(reply, "!");
}

#[test]
fn idle_connections_push_out_one_another_and_not_a_peer_that_polls() {
    let mut server = Server::new();
    let mut poller = server.connect();
    server.assert_serves(&mut poller);
    let mut idle: Vec<_> = (0..3 * Peer::LIMIT).map(|_| server.connect()).collect();
    let mut newcomer = server.connect();
    server.assert_serves(&mut newcomer);
    server.assert_serves(&mut poller);
    assert_eq!(idle[0].0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn when_all_have_spoken_the_longest_silent_gives_up_its_place() {
    let mut server = Server::new();
    let mut peers: Vec<_> = (0..Peer::LIMIT).map(|_| server.connect()).collect();
    for peer in peers.iter_mut().rev() {
        server.rig.now += Duration::from_millis(1);
        server.assert_serves(peer);
    }
    assert_eq!(server.connect().1, peers[Peer::LIMIT - 1].1);
}

#[test]
fn a_peer_that_does_not_read_is_cut_off_and_holds_up_nobody() {
    let mut server = Server::new();
    let ((mut deaf, peer), mut other) = (server.connect(), server.connect());
    assert!((0..10_000).all(|_| server.rig.send(Packet::Bytes(peer, &[0; 1000]))));
    server.assert_serves(&mut other);
    assert!(deaf.read_to_end(&mut Vec::new()).is_ok_and(|count| count < 10_000_000));
}

#[test]
fn hanging_up_closes_that_connection_and_no_other() {
    let mut server = Server::new();
    let ((mut stream, peer), mut other) = (server.connect(), server.connect());
    assert!((0..2).all(|_| server.rig.send(Packet::HangUp(peer))));
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    server.assert_serves(&mut other);
}

#[test]
fn requests_that_waited_through_a_stall_are_thrown_away_even_on_a_new_connection() {
    let mut server = Server::new();
    let (mut old, mut new) = (server.connect(), server.dial());
    old.0.write_all(b"stale").and_then(|()| new.write_all(b"stale")).unwrap();
    server.rig.discard();
    let [Heard::Other(Input::Connected(peer))] = server.rig.hear(1)[..] else { panic!("no connection") };
    server.assert_serves(&mut old);
    server.assert_serves(&mut (new, peer));
}

#[test]
fn dropping_a_server_closes_its_connections() {
    let mut server = Server::new();
    let (mut stream, _) = server.connect();
    drop(server);
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}
