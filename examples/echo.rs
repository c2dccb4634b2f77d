//! A TCP echo server on the bare event loop: `cargo run --example echo -- 127.0.0.1:7777`. Ctrl-C stops it.
//!
//! It holds at most one read's worth for a client. While that waits to be written, the client is not read, so one that
//! never reads slows only itself.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use tactd::event_loop::{Event, EventLoop, Flow, Signal, Signals, Source};

const SIGNALS: u32 = 0;
const LISTENER: u32 = 1;
const FIRST_CLIENT: u32 = 2;
/// A client's reads in one turn.
const BUDGET: usize = 4;
/// The pause after a failed accept. No event says when there are descriptors again.
const RETRY: Duration = Duration::from_millis(100);

fn main() -> io::Result<()> {
    let signals = Signals::block(&[Signal::SIGINT, Signal::SIGTERM])?;
    let listener = TcpListener::bind(std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:0"))?;
    println!("echoing on {}", listener.local_addr()?);
    let event_loop = EventLoop::new(1024)?;
    let _signals = event_loop.registry().add(signals, SIGNALS)?;
    Server::new(event_loop, listener)?.run()
}

struct Server {
    event_loop: EventLoop,
    listener: Source<TcpListener>,
    clients: HashMap<u32, Client>,
    /// The tags of clients that have left.
    free_tags: Vec<u32>,
}

impl Server {
    fn new(event_loop: EventLoop, listener: TcpListener) -> io::Result<Self> {
        let listener = event_loop.registry().add(listener, LISTENER)?;
        Ok(Self { event_loop, listener, clients: HashMap::new(), free_tags: Vec::new() })
    }

    fn run(mut self) -> io::Result<()> {
        let mut buffer = [0; 16 * 1024];
        while self.event_loop.turn()? {
            while let Some(event) = self.event_loop.next_event() {
                match event {
                    Event::Ready(ready) if ready.tag == SIGNALS => self.event_loop.doorbell().stop(),
                    Event::Ready(ready) if ready.tag != LISTENER => self.serve(ready.tag, &mut buffer),
                    Event::Ready(_) | Event::Deadline => self.accept(),
                    Event::Tick(_) | Event::Doorbell => {}
                }
            }
        }
        Ok(())
    }

    /// One edge may stand for many connections.
    fn accept(&mut self) {
        loop {
            match self.listener.accept().and_then(|(stream, _)| self.admit(stream)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => return self.event_loop.set_deadline(Some(RETRY)),
            }
        }
    }

    fn admit(&mut self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let tag = self.free_tags.last().copied().unwrap_or(FIRST_CLIENT + self.clients.len() as u32);
        self.clients.insert(tag, Client { stream: self.event_loop.registry().add(stream, tag)?, unsent: Vec::new() });
        self.free_tags.pop();
        Ok(())
    }

    fn serve(&mut self, tag: u32, buffer: &mut [u8]) {
        match self.clients.get_mut(&tag).map(|client| client.echo(buffer)) {
            None | Some(Ok(Flow::Drained)) => {}
            Some(Ok(Flow::More)) => self.event_loop.again(tag),
            Some(Ok(Flow::Ended) | Err(_)) => {
                self.clients.remove(&tag);
                self.free_tags.push(tag);
            }
        }
    }
}

struct Client {
    stream: Source<TcpStream>,
    unsent: Vec<u8>,
}

impl Client {
    /// The end of the input is read only when all before it is written, so a half-close loses nothing.
    fn echo(&mut self, buffer: &mut [u8]) -> io::Result<Flow> {
        for _ in 0..BUDGET {
            let written = self.stream.write_some(&self.unsent)?;
            self.unsent.drain(..written);
            if !self.unsent.is_empty() {
                // The event that says "writable" brings us back here.
                return Ok(Flow::Drained);
            }
            match self.stream.read_some(buffer, 1, |bytes| self.unsent.extend_from_slice(bytes))? {
                Flow::More => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::More)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::Shutdown;
    use std::thread;

    use super::*;

    /// Runs `talk` on connections that were all made before the server's first turn.
    fn with_clients(count: usize, talk: impl FnOnce(&[TcpStream])) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let clients: Vec<_> = (0..count).map(|_| TcpStream::connect(listener.local_addr().unwrap()).unwrap()).collect();
        clients.iter().for_each(|client| client.set_read_timeout(Some(Duration::from_secs(30))).unwrap());
        let server = Server::new(EventLoop::new(count).unwrap(), listener).unwrap();
        let doorbell = server.event_loop.doorbell();
        let thread = thread::spawn(|| server.run());
        talk(&clients);
        doorbell.stop();
        thread.join().unwrap().unwrap();
    }

    fn assert_echoes(mut client: &TcpStream) {
        let mut reply = [0; 5];
        client.write_all(b"hello").and_then(|()| client.read_exact(&mut reply)).unwrap();
        assert_eq!(&reply, b"hello");
    }

    #[test]
    fn every_connection_behind_one_edge_is_accepted() {
        with_clients(50, |clients| clients.iter().for_each(assert_echoes));
    }

    #[test]
    fn a_client_that_reads_late_holds_up_nobody_and_gets_all_that_it_sent_before_its_half_close() {
        with_clients(2, |clients| {
            let (mut slow, mut sent, mut random) = (&clients[0], Vec::new(), fastrand::Rng::with_seed(1));
            let piece: Vec<u8> = (0..60_001).map(|_| random.u8(..)).collect();
            slow.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
            while let Ok(count) = slow.write(&piece) {
                sent.extend_from_slice(&piece[..count]);
            }
            slow.shutdown(Shutdown::Write).unwrap();
            assert_echoes(&clients[1]);

            let mut echoed = Vec::new();
            slow.read_to_end(&mut echoed).unwrap();
            assert!(echoed == sent, "{} of {} bytes", echoed.len(), sent.len());
        });
    }
}
