//! Waits for the daemon, a time limit, Ctrl-C or a closed pipe, whichever comes first.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use tactd::api::Client;
use tactd::event_loop::{Signal, Signals};

use crate::output::Outcome;

/// What ended a wait.
#[derive(PartialEq)]
pub enum Wake {
    /// The daemon sent something, or closed the connection.
    Daemon,
    /// The time of this wait has passed.
    Time,
    /// The command is to end, with success.
    End,
}

/// The life of a command that goes on until it is stopped.
pub struct Session {
    signals: Signals,
    end: Option<Instant>,
}

impl Session {
    /// One that lasts at most `length`. From now on SIGINT and SIGTERM end it, not the process.
    pub fn start(length: Option<Duration>) -> Outcome<Self> {
        let signals = Signals::block(&[Signal::SIGINT, Signal::SIGTERM])?;
        Ok(Self { signals, end: length.and_then(|length| Instant::now().checked_add(length)) })
    }

    /// Waits until something happens, or `until`.
    pub fn wait(&self, client: &Client, until: Option<Instant>) -> Outcome<Wake> {
        let stdout = io::stdout();
        let mut fds = [
            PollFd::new(self.signals.as_fd(), PollFlags::POLLIN),
            // A pipe without a reader reports an error, whatever is asked for.
            PollFd::new(stdout.as_fd(), PollFlags::empty()),
            PollFd::new(client.as_fd(), PollFlags::POLLIN),
        ];
        let until = until.into_iter().chain(self.end).chain(client.has_buffered_input().then(Instant::now)).min();
        let timeout = until.map(|until| until.saturating_duration_since(Instant::now()).into());
        match ppoll(&mut fds, timeout, None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(io::Error::from(errno).into()),
        }
        let [signalled, unread, input] = fds.map(|fd| fd.any().unwrap_or(true));
        Ok(if signalled || unread || self.end.is_some_and(|end| end <= Instant::now()) {
            Wake::End
        } else if input || client.has_buffered_input() {
            Wake::Daemon
        } else {
            Wake::Time
        })
    }
}
