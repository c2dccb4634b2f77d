//! The loop's clock, and the timerfd that wakes it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

/// A wake-up that moves by less than this is left alone: arming the timer again would take about as long.
const TOLERANCE: Duration = Duration::from_micros(2);
/// A later wake-up is armed in steps, so that it always fits a `time_t`.
const HORIZON: Duration = Duration::from_secs(3600);

/// The time on `CLOCK_MONOTONIC`, which no change of the date moves.
#[inline]
pub fn now() -> Duration {
    nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux always has a monotonic clock").into()
}

/// A one-shot timer on absolute times. It is watched edge-triggered and never read: arming it clears it.
#[derive(Debug)]
pub(super) struct Timer {
    fd: TimerFd,
    armed: Duration,
}

impl Timer {
    pub fn new() -> io::Result<Self> {
        let fd = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        Ok(Self { fd, armed: Duration::ZERO })
    }

    /// Makes sure of a wake-up at `time`. False if that has passed.
    pub fn wake_at(&mut self, time: Duration) -> io::Result<bool> {
        let now = now();
        if time <= now {
            return Ok(false);
        }
        if self.armed <= now || self.armed.abs_diff(time) > TOLERANCE {
            self.armed = time.min(now + HORIZON);
            self.fd.set(Expiration::OneShot(self.armed.into()), TimerSetTimeFlags::TFD_TIMER_ABSTIME)?;
        }
        Ok(true)
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
