//! The classic mistakes of an epoll loop, one test each, and then the order of service.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::thread::JoinHandleExt;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Instant;

use nix::sys::pthread::{Pthread, pthread_kill};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, raise, sigaction};

use super::*;

const TAG: u32 = 7;
const PATIENCE: Duration = Duration::from_secs(20);

/// A loop, one of its sources, and the other end of that.
fn rig() -> (EventLoop, Source<UnixStream>, UnixStream) {
    let event_loop = EventLoop::new(8).unwrap();
    let (near, far) = UnixStream::pair().unwrap();
    near.set_read_timeout(Some(PATIENCE)).unwrap();
    let source = event_loop.registry().add(near, TAG).unwrap();
    (event_loop, source, far)
}

fn events(event_loop: &mut EventLoop) -> Vec<Event> {
    assert!(event_loop.turn().unwrap());
    std::iter::from_fn(|| event_loop.next_event()).collect()
}

fn readable(tag: u32) -> Event {
    Event::Ready(Ready { tag, readable: true, writable: false, hung_up: false })
}

/// The next turn has nothing to serve, and sleeps until the backstop.
#[track_caller]
fn assert_sleeps(event_loop: &mut EventLoop) {
    let start = Instant::now();
    assert_eq!(events(event_loop), []);
    assert!(start.elapsed() >= Duration::from_millis(BACKSTOP_MS.into()));
}

#[test]
fn input_behind_one_edge_is_all_read_over_several_turns() {
    let (mut event_loop, source, mut far) = rig();
    far.write_all(&[1; 1000]).unwrap();
    let (mut total, mut turns) = (0, 0);
    while events(&mut event_loop) == [readable(TAG)] {
        turns += 1;
        if source.read_some(&mut [0; 16], 4, |bytes| total += bytes.len()) == Ok(Flow::More) {
            event_loop.again(TAG);
        }
    }
    assert_eq!((total, turns), (1000, 16));
}

#[test]
fn a_blocking_descriptor_does_not_block_the_loop() {
    let (_event_loop, source, _far) = rig();
    let start = Instant::now();
    assert_eq!(source.read_some(&mut [0; 16], 4, |_| {}), Ok(Flow::Drained));
    assert!(start.elapsed() < PATIENCE / 2);
}

#[test]
fn the_doorbell_falls_silent_once_it_is_answered() {
    let mut event_loop = EventLoop::new(0).unwrap();
    (0..3).for_each(|_| event_loop.doorbell().ring());
    assert_eq!(events(&mut event_loop), [Event::Doorbell]);
    assert_sleeps(&mut event_loop);
}

#[test]
fn a_closed_source_is_silent_though_its_duplicate_lives() {
    let (mut event_loop, source, mut far) = rig();
    let _duplicate = source.try_clone().unwrap();
    drop(source);
    far.write_all(b"x").unwrap();
    assert_sleeps(&mut event_loop);
}

#[test]
fn a_signal_handler_that_interrupts_the_wait_is_no_error() {
    extern "C" fn ignore(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(ignore), SaFlags::empty(), SigSet::empty());
    // SAFETY: The handler does nothing.
    unsafe { sigaction(Signal::SIGURG, &action) }.unwrap();

    let mut event_loop = EventLoop::new(0).unwrap();
    let waiter = thread::spawn(move || (0..20).try_for_each(|_| event_loop.turn().map(drop)));
    while !waiter.is_finished() {
        let _ = pthread_kill(waiter.as_pthread_t() as Pthread, Signal::SIGURG);
        thread::sleep(Duration::from_millis(1));
    }
    waiter.join().unwrap().unwrap();
}

#[test]
fn a_ring_while_the_queues_are_being_read_is_not_lost() {
    let mut event_loop = EventLoop::new(0).unwrap();
    event_loop.doorbell().ring();
    event_loop.turn().unwrap();
    assert_eq!(event_loop.next_event(), Some(Event::Doorbell));
    event_loop.doorbell().ring();
    assert_eq!(event_loop.next_event(), None);
    assert_eq!(events(&mut event_loop), [Event::Doorbell]);
}

#[test]
fn threads_that_send_at_once_lose_no_item_and_no_wake_up() {
    const THREADS: usize = 4;
    const ROUNDS: u32 = 1000;
    let mut event_loop = EventLoop::new(0).unwrap();
    // No thread sends again until all of a round has arrived, so a later ring cannot make up for a lost one.
    let round_start = Arc::new(Barrier::new(THREADS + 1));
    let mut receivers = [(); THREADS].map(|()| {
        let ((mut sender, receiver), round_start) = (queue::<u32, 2>(event_loop.doorbell()), round_start.clone());
        thread::spawn(move || {
            for round in 0..ROUNDS {
                round_start.wait();
                sender.send(round).unwrap();
            }
        });
        receiver
    });

    for round in 0..ROUNDS {
        round_start.wait();
        let (start, mut items) = (Instant::now(), Vec::new());
        while items.len() < THREADS {
            assert!(start.elapsed() < PATIENCE, "a wake-up was lost");
            if events(&mut event_loop) == [Event::Doorbell] {
                items.extend(receivers.iter_mut().filter_map(Receiver::pop));
            }
        }
        assert_eq!(items, [round; THREADS]);
    }
}

#[test]
fn writability_is_reported_only_while_a_write_waits() {
    let (mut event_loop, mut source, mut far) = rig();
    let mut bytes = vec![0; 4 << 20];
    let written = source.write_some(&bytes).unwrap();
    assert!(written < bytes.len());
    assert_sleeps(&mut event_loop);

    far.read_exact(&mut bytes[..written]).unwrap();
    assert!(matches!(events(&mut event_loop)[..], [Event::Ready(Ready { writable: true, .. })]));

    // Each byte that the far end reads wakes the socket's writers.
    assert_eq!(source.write_some(b"x"), Ok(1));
    far.read_exact(&mut [0]).unwrap();
    assert_sleeps(&mut event_loop);
}

#[test]
fn unread_input_does_not_keep_the_loop_awake() {
    let (mut event_loop, _source, mut far) = rig();
    far.write_all(b"x").unwrap();
    assert_eq!(events(&mut event_loop), [readable(TAG)]);
    assert_sleeps(&mut event_loop);
}

#[test]
fn the_tick_comes_first_and_a_source_once_a_turn() {
    let (mut event_loop, _source, mut far) = rig();
    far.write_all(b"x").unwrap();
    [TAG, 3].into_iter().for_each(|tag| event_loop.again(tag));
    event_loop.doorbell().ring();
    event_loop.set_deadline(Some(Duration::ZERO));
    event_loop.set_grid(PATIENCE, Duration::ZERO);
    let events = events(&mut event_loop);
    assert!(matches!(events[0], Event::Tick(Tick { expirations: 1, .. })));
    assert_eq!(events[1..], [Event::Deadline, Event::Doorbell, readable(3), readable(TAG)]);
}

#[test]
fn ticks_and_sources_take_turns_when_both_are_always_due() {
    let mut event_loop = EventLoop::new(8).unwrap();
    (0..3).for_each(|tag| event_loop.again(tag));
    event_loop.set_grid(Duration::from_nanos(1), Duration::ZERO);
    event_loop.turn().unwrap();
    let is_tick = std::iter::from_fn(|| {
        thread::sleep(Duration::from_micros(1));
        event_loop.next_event().map(|event| matches!(event, Event::Tick(_)))
    });
    assert_eq!(is_tick.take(10).collect::<Vec<_>>(), [true, false, true, false, true, false, true]);
}

#[test]
fn ticks_stay_on_the_grid_through_a_stall_and_wake_the_loop_once_each() {
    const PERIOD: Duration = Duration::from_millis(2);
    let mut event_loop = EventLoop::new(0).unwrap();
    event_loop.set_grid(PERIOD, Duration::from_micros(50));
    let (mut ticks, mut turns) = (Vec::new(), 0);
    while ticks.len() < 50 {
        turns += 1;
        if let [Event::Tick(tick)] = events(&mut event_loop)[..] {
            ticks.push(tick);
            thread::sleep(if ticks.len() == 10 { PERIOD * 10 } else { Duration::ZERO });
        }
    }
    for pair in ticks.windows(2) {
        let step = (pair[1].time - pair[1].late) - (pair[0].time - pair[0].late);
        assert_eq!(step, PERIOD * pair[0].expirations as u32);
    }
    assert!(ticks[10].expirations >= 10 && turns <= 60, "{:?} in {turns} turns", ticks[10]);
    assert!(ticks.iter().any(|tick| tick.expirations == 1), "only the backstop woke the loop");
}

#[test]
fn endless_input_does_not_keep_a_loop_that_ticks_from_sleeping() {
    let sleeps = || getrusage(UsageWho::RUSAGE_THREAD).unwrap().voluntary_context_switches();
    let mut event_loop = EventLoop::new(1).unwrap();
    event_loop.set_grid(Duration::from_millis(5), Duration::ZERO);
    let (start, before) = (Instant::now(), sleeps());
    while sleeps() < before + 50 {
        assert!(start.elapsed() < PATIENCE, "the loop never sleeps");
        event_loop.again(TAG);
        assert!(events(&mut event_loop).contains(&readable(TAG)));
    }
}

#[test]
fn a_deadline_comes_once_and_never_early() {
    let mut event_loop = EventLoop::new(0).unwrap();
    let start = Instant::now();
    event_loop.set_deadline(Some(Duration::from_millis(3)));
    assert_eq!(events(&mut event_loop), [Event::Deadline]);
    assert!(start.elapsed() >= Duration::from_millis(3));
    assert_sleeps(&mut event_loop);

    event_loop.set_deadline(Some(Duration::MAX));
    assert_sleeps(&mut event_loop);
}

#[test]
fn more_sources_than_one_wait_reports_are_all_served() {
    let mut event_loop = EventLoop::new(0).unwrap();
    let ring = |tag| event_loop.registry().add(nix::sys::eventfd::EventFd::from_value(1).unwrap(), tag).unwrap();
    let sources: Vec<_> = (0..BATCH as u32 + 10).map(ring).collect();
    let served = [events(&mut event_loop), events(&mut event_loop)].concat();
    assert_eq!(served, (0..sources.len() as u32).map(readable).collect::<Vec<_>>());
}

#[test]
fn a_blocked_signal_arrives_as_an_event() {
    let mut event_loop = EventLoop::new(0).unwrap();
    let signals = event_loop.registry().add(Signals::block(&[Signal::SIGUSR2]).unwrap(), TAG).unwrap();
    raise(Signal::SIGUSR2).unwrap();
    assert_eq!(events(&mut event_loop), [readable(TAG)]);
    assert_eq!([signals.pop(), signals.pop()], [Some(Signal::SIGUSR2), None]);
}

#[test]
fn another_thread_stops_the_loop() {
    let mut event_loop = EventLoop::new(0).unwrap();
    let doorbell = event_loop.doorbell();
    thread::spawn(move || doorbell.stop()).join().unwrap();
    assert!(!event_loop.turn().unwrap());
}

#[test]
fn a_queue_drops_what_it_holds_with_its_last_end() {
    let item = Arc::new(());
    let (mut sender, receiver) = queue::<_, 2>(EventLoop::new(0).unwrap().doorbell());
    assert!(sender.send(item.clone()).is_ok() && sender.send(item.clone()).is_err());
    drop(sender);
    assert_eq!(Arc::strong_count(&item), 2);
    drop(receiver);
    assert_eq!(Arc::strong_count(&item), 1);
}
