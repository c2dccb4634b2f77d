//! A folder with a config in it, and the built programs running there.

use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{Client, wait_for, wait_until};

/// A temporary folder for a daemon's config, cables, socket, state and log.
pub struct Site(TempDir);

impl Site {
    /// A site with this config. See [`Site::configure`].
    pub fn new(config: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        site.configure(config);
        site
    }

    /// Replaces the config. `$SITE` in it stands for the folder.
    pub fn configure(&self, config: &str) {
        fs::write(self.path("tactd.toml"), config.replace("$SITE", self.0.path().to_str().unwrap())).unwrap();
    }

    /// A name within the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The daemon's socket.
    pub fn socket(&self) -> PathBuf {
        self.path("tactd.sock")
    }

    /// `tactd`, with this site's config, socket and state directory.
    pub fn tactd(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tactd"));
        command.arg("--config").arg(self.path("tactd.toml")).arg("--socket").arg(self.socket());
        command.arg("--state-dir").arg(self.path("state")).stdin(Stdio::null());
        command
    }

    /// `tactctl`, pointed at this site's socket.
    pub fn tactctl(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tactctl"));
        command.args(arguments).env("TACTD_SOCKET", self.socket()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Starts the daemon and waits for its socket.
    #[track_caller]
    pub fn start(&self) -> Daemon {
        self.start_with(&mut self.tactd())
    }

    /// Starts a variant of [`Site::tactd`] and waits for its socket.
    #[track_caller]
    pub fn start_with(&self, command: &mut Command) -> Daemon {
        self.start_unlogged(command.stderr(File::create(self.path("log")).unwrap()))
    }

    /// Likewise, but leaves its standard error as `command` has it.
    #[track_caller]
    pub fn start_unlogged(&self, command: &mut Command) -> Daemon {
        let mut daemon = Daemon { child: command.spawn().unwrap(), socket: self.socket(), log: self.path("log") };
        wait_until("the daemon's socket", || {
            assert!(daemon.is_running(), "the daemon did not start");
            UnixStream::connect(self.socket()).is_ok()
        });
        daemon
    }
}

/// A running `tactd`. Dropping it kills it, and shows its log if the test is failing.
pub struct Daemon {
    child: Child,
    socket: PathBuf,
    log: PathBuf,
}

impl Daemon {
    /// A new connection.
    pub fn client(&self) -> Client {
        Client::connect(&self.socket)
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Whether it has not exited.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Waits for it to exit.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the daemon to exit", || self.child.try_wait().unwrap())
    }

    /// Sends it a signal and waits for it to exit.
    #[track_caller]
    pub fn end(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.wait()
    }

    /// What it has logged.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Waits until it has logged `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("`{text}` in the log"), || self.log().contains(text));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.log());
        }
    }
}
