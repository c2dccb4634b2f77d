//! The recent past of the signals that are plotted.

use std::collections::VecDeque;

use tactd::api::Snapshot;

/// How far back the plot goes, in seconds.
pub const WINDOW: f64 = 10.0;
/// The most signals that are plotted at once.
pub const MOST: usize = 4;

pub struct Trace {
    pub name: String,
    /// Times, each with the value unless that was stale or invalid.
    points: VecDeque<(f64, Option<f64>)>,
}

impl Trace {
    fn new(name: &str) -> Self {
        Self { name: name.into(), points: VecDeque::new() }
    }

    /// Its unbroken stretches, with times counted from `now`.
    pub fn stretches(&self, now: f64) -> Vec<Vec<(f64, f64)>> {
        let points: Vec<_> = self.points.iter().map(|&(time, value)| Some((time - now, value?))).collect();
        let stretches = points.split(Option::is_none).filter(|stretch| !stretch.is_empty());
        stretches.map(|stretch| stretch.iter().flatten().copied().collect()).collect()
    }
}

/// The signals that the user chose, or while there are none, the one at the cursor.
#[derive(Default)]
pub struct Traces {
    chosen: Vec<Trace>,
    previewed: Option<Trace>,
}

impl Traces {
    /// Adds a signal, in place of the oldest if there is no room.
    pub fn choose(&mut self, name: &str) {
        if self.position(name).is_none() {
            self.chosen.drain(..self.chosen.len().saturating_sub(MOST - 1));
            self.chosen.push(self.previewed.take().filter(|trace| trace.name == name).unwrap_or(Trace::new(name)));
        }
    }

    /// Takes a signal away. False if it was not chosen.
    pub fn dismiss(&mut self, name: &str) -> bool {
        let Some(at) = self.position(name) else { return false };
        self.previewed = Some(self.chosen.remove(at));
        true
    }

    pub fn preview(&mut self, name: Option<&str>) {
        let name = name.filter(|_| self.chosen.is_empty());
        if self.previewed.as_ref().map(|trace| trace.name.as_str()) != name {
            self.previewed = name.map(Trace::new);
        }
    }

    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.chosen.retain(|trace| exists(&trace.name));
    }

    /// A chosen signal's place among the traces.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.chosen.iter().position(|trace| trace.name == name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Trace> {
        self.chosen.iter().chain(&self.previewed)
    }

    pub fn record(&mut self, snapshot: &Snapshot) {
        for trace in self.chosen.iter_mut().chain(&mut self.previewed) {
            let value = snapshot.signals.get(&trace.name).and_then(|sample| sample.usable());
            trace.points.push_back((snapshot.time, value.map(|value| value.as_f64())));
            let old = trace.points.partition_point(|(time, _)| *time < snapshot.time - WINDOW);
            trace.points.drain(..old);
        }
    }
}
