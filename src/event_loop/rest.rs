//! The pauses of a loop that has more input than time.
//!
//! A real-time thread that never sleeps starves the other threads of its core, until the kernel stops it for tens of
//! milliseconds at once. Short pauses between two ticks give them their share and cost no tick.

use std::time::Duration;

/// How long the loop may stay awake.
const STAMINA: Duration = Duration::from_millis(1);
/// How long it rests then, unless a tick comes first.
const LONGEST: Duration = Duration::from_micros(200);
/// A shorter wait is no rest. This makes the rests longer than the twentieth of the time that the kernel claims.
const SHORTEST: Duration = Duration::from_micros(100);

#[derive(Debug, Default)]
pub(super) struct Rest {
    awake_since: Duration,
}

impl Rest {
    /// How long to sleep now, if that is due and there is room for it before `limit`.
    pub fn due(&self, now: Duration, limit: Duration) -> Option<Duration> {
        let room = limit.saturating_sub(now);
        (now.saturating_sub(self.awake_since) >= STAMINA && room >= SHORTEST).then(|| room.min(LONGEST))
    }

    /// The thread did nothing but wait between these times.
    pub fn waited(&mut self, from: Duration, to: Duration) {
        if to.saturating_sub(from) >= SHORTEST {
            self.awake_since = to;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rests in one second of turns that work and then wait for so many microseconds.
    fn rested(work: u64, wait: u64) -> Duration {
        let (mut rest, mut now, mut total) = (Rest::default(), Duration::ZERO, Duration::ZERO);
        while now < Duration::from_secs(1) {
            now += Duration::from_micros(work);
            let pause = rest.due(now, Duration::MAX).unwrap_or_default();
            let woke = now + pause + Duration::from_micros(wait);
            rest.waited(now, woke);
            (now, total) = (woke, total + pause);
        }
        total
    }

    #[test]
    fn only_a_loop_that_never_waits_for_long_is_made_to_rest() {
        assert!((150..170).contains(&rested(10, 2).as_millis()));
        assert_eq!(rested(500, 100), Duration::ZERO);
    }

    #[test]
    fn a_rest_never_runs_into_a_tick() {
        let due = |room| Rest::default().due(STAMINA, STAMINA + room);
        assert_eq!([SHORTEST / 2, SHORTEST, STAMINA].map(due), [None, Some(SHORTEST), Some(LONGEST)]);
    }
}
