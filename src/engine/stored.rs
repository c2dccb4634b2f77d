//! What outlives a restart: latches and retained settings, by name.

use super::Core;
use super::plan::Plan;
use crate::control::event::Event;
use crate::control::plan::Tenure;
use crate::control::{Latch, Trip};
use crate::ids::InterlockId;
use crate::number::Number;
use crate::time::Time;

/// What outlives a restart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored {
    /// The interlocks that are tripped.
    pub tripped: Vec<String>,
    /// The retained settings.
    pub settings: Vec<(String, Number)>,
}

impl Stored {
    /// What to start with when the stored state cannot be read: any latch may be lost, so `estop` stands for them.
    pub fn unreadable() -> Self {
        Self { tripped: vec!["estop".to_owned()], settings: Vec::new() }
    }

    /// `settings` has a value for each of [`Plan::retained`].
    pub(super) fn new(plan: &Plan, latches: &[Latch], settings: &[Option<Number>]) -> Self {
        let tripped = plan.interlock_names().filter(|(id, _)| latches[id.index()].is_tripped());
        let name =
            |writable: usize| plan.signal(plan.control.signal(plan.control.writables[writable].register)).name.clone();
        Self {
            tripped: tripped.map(|(_, name)| name.to_owned()).collect(),
            settings: plan
                .retained()
                .zip(settings)
                .filter_map(|(writable, value)| Some((name(writable), (*value)?)))
                .collect(),
        }
    }
}

impl Plan {
    /// The writables that outlive a restart.
    pub(super) fn retained(&self) -> impl Iterator<Item = usize> {
        let writables = self.control.writables.iter().enumerate();
        writables.filter(|(_, writable)| matches!(writable.tenure, Tenure::Kept { retain: true, .. })).map(|(at, _)| at)
    }
}

impl Core {
    pub(super) fn restore(&mut self, plan: &Plan, now: Time, stored: &Stored) {
        for name in &stored.tripped {
            // Taking a tripped interlock out of the config while the daemon is away does not reset it.
            let interlock =
                plan.interlock_names().find(|(_, known)| known == name).map_or(InterlockId::ESTOP, |(id, _)| id);
            self.control.trip(&plan.control, now, interlock, Trip::Stored);
        }
        for (name, value) in &stored.settings {
            if let Some(signal) = plan.names().find(name)
                && let Some(writable) = plan.control.writable_of(signal)
                && let Tenure::Kept { retain: true, .. } = plan.control.writables[writable].tenure
                && !self.control.restore(&plan.control, now, writable, *value)
            {
                self.control.events.push(Event::Discarded(signal));
            }
        }
    }
}
