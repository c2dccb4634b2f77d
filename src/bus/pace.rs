//! When a line can take more, by arithmetic alone.

use std::time::Duration;

use crate::time::Time;

/// A line takes more while it holds no more than this much wire time, so that it need not fall idle between wake-ups.
pub(super) const WINDOW: Duration = Duration::from_millis(1);

/// Keeps a writer to the speed of its wire.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pacer {
    busy_until: Time,
}

impl Pacer {
    /// None if the line can take more, else when to come back.
    pub fn delay(self, now: Time) -> Option<Time> {
        (self.busy_until > now + WINDOW).then(|| self.busy_until - WINDOW / 2)
    }

    pub fn spend(&mut self, now: Time, wire_time: Duration) {
        self.busy_until = self.busy_until.max(now) + wire_time;
    }

    pub fn is_idle(self, now: Time) -> bool {
        self.busy_until <= now
    }
}

/// Spaces out the attempts on a kernel queue that is full and will not say when it has room.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backoff {
    stuck_since: Option<Time>,
    next: Time,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_micros(500);
    const LONGEST: Duration = Duration::from_millis(10);

    /// None if it is time for an attempt, else when it will be.
    pub fn delay(self, now: Time) -> Option<Time> {
        (self.next > now).then_some(self.next)
    }

    /// Notes a failed attempt, and returns the time of the next.
    pub fn fail(&mut self, now: Time) -> Time {
        let stuck_for = now - *self.stuck_since.get_or_insert(now);
        self.next = now + (stuck_for / 2).clamp(Self::SHORTEST, Self::LONGEST);
        self.next
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_that_comes_back_when_told_fills_the_wire_and_no_more() {
        let (mut pacer, mut now, mut sent) = (Pacer::default(), Time::ZERO, 0);
        while now < Time::ZERO + Duration::from_secs(1) {
            match pacer.delay(now) {
                Some(later) => now = later,
                None => {
                    pacer.spend(now, Duration::from_micros(250));
                    sent += 1;
                }
            }
        }
        assert!((4000..=4005).contains(&sent), "{sent}");
    }

    #[test]
    fn an_idle_line_saves_up_no_credit() {
        let (mut pacer, now) = (Pacer::default(), Time::ZERO + Duration::from_secs(60));
        pacer.spend(now, WINDOW * 2);
        assert!(pacer.delay(now).is_some());
    }

    #[test]
    fn a_queue_that_stays_full_is_tried_about_a_hundred_times_a_second() {
        let mut backoff = Backoff::default();
        let attempts = std::iter::successors(Some(Time::ZERO), |&now| Some(backoff.fail(now)));
        assert!((100..115).contains(&attempts.take_while(|&time| time < Time::ZERO + Duration::from_secs(1)).count()));
    }
}
