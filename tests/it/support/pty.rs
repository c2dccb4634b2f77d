//! A serial cable: a pty whose far end has a fixed name, as udev would give it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

/// The test's end of a cable. Dropping it pulls the plug.
pub struct Pty {
    master: PtyMaster,
    /// Keeps the master readable while no daemon has the far end open.
    _slave: File,
    link: PathBuf,
}

impl Pty {
    /// Plugs in a cable whose far end is at `link`.
    pub fn new(link: &Path) -> Self {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let name = ptsname_r(&master).unwrap();
        let slave = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&name).unwrap();
        let mut settings = tcgetattr(&slave).unwrap();
        cfmakeraw(&mut settings);
        tcsetattr(&slave, SetArg::TCSANOW, &settings).unwrap();
        symlink(name, link).unwrap();
        Self { master, _slave: slave, link: link.into() }
    }

    /// Adds to `into` all that has arrived, waiting up to `millis` for the first of it.
    pub fn read(&self, into: &mut Vec<u8>, millis: u16) {
        let _ = poll(&mut [PollFd::new(self.master.as_fd(), PollFlags::POLLIN)], millis);
        let _ = (&self.master).read_to_end(into);
    }

    /// Writes bytes. As on a wire, what the far end has no room for is lost.
    pub fn write(&self, bytes: &[u8]) {
        let _ = (&self.master).write_all(bytes);
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.link);
    }
}

/// A thread that plays a device on a cable, over state that the test shares.
pub(super) struct Player<State> {
    pub pty: Arc<Pty>,
    state: Arc<Mutex<State>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    play: fn(&mut State, &Pty),
}

impl<State: Default + Send + 'static> Player<State> {
    /// Calls `play` when input arrives, and at least every 5 ms.
    pub fn start(link: &Path, play: fn(&mut State, &Pty)) -> Self {
        let mut player =
            Self { pty: Pty::new(link).into(), state: Arc::default(), stop: Arc::default(), thread: None, play };
        let (pty, state, stop) = (player.pty.clone(), player.state.clone(), player.stop.clone());
        player.thread = Some(thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                let _ = poll(&mut [PollFd::new(pty.master.as_fd(), PollFlags::POLLIN)], 5u8);
                play(&mut state.lock().unwrap(), &pty);
            }
        }));
        player
    }

    /// The state, with everything in it that the daemon has written so far.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap();
        (self.play)(&mut state, &self.pty);
        state
    }
}

impl<State> Drop for Player<State> {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
