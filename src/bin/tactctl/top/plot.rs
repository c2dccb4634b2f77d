//! The live plot: one chart for each unit, side by side.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Stylize};
use ratatui::symbols::Marker;
use ratatui::text::Span;
use ratatui::widgets::{Axis, Chart, Dataset, GraphType};
use tactd::text::printable;

use super::model::Model;
use super::screen::section;
use super::traces::{MOST, Trace, WINDOW};
use crate::show;

/// How each trace is drawn. The shapes differ, so that colour is not needed.
const PENS: [(Marker, &str, Color); MOST] = [
    (Marker::Braille, "⠶", Color::Cyan),
    (Marker::Custom('-'), "-", Color::Yellow),
    (Marker::Dot, "•", Color::Magenta),
    (Marker::Custom('x'), "x", Color::Green),
];

/// The sign of the trace at this place, in its colour.
pub fn sign(at: usize) -> Span<'static> {
    let (_, sign, colour) = PENS[at % MOST];
    sign.fg(colour)
}

pub fn draw(frame: &mut Frame<'_>, area: Rect, model: &Model) {
    let mut by_unit: Vec<(&str, Vec<(usize, &Trace)>)> = Vec::new();
    for (at, trace) in model.traces.iter().enumerate() {
        let unit = model.listing.unit(&trace.name);
        match by_unit.iter_mut().find(|(known, _)| *known == unit) {
            Some((_, traces)) => traces.push((at, trace)),
            None => by_unit.push((unit, vec![(at, trace)])),
        }
    }
    let areas = Layout::horizontal(by_unit.iter().map(|_| Constraint::Fill(1))).spacing(1).split(area);
    for (area, (unit, traces)) in areas.iter().zip(&by_unit) {
        chart(frame, *area, unit, traces, model.snapshot.time);
    }
}

fn chart(frame: &mut Frame<'_>, area: Rect, unit: &str, traces: &[(usize, &Trace)], now: f64) {
    let stretches: Vec<_> = traces.iter().map(|(at, trace)| (PENS[at % MOST], trace.stretches(now))).collect();
    let values = stretches.iter().flat_map(|(_, stretches)| stretches).flatten().map(|(_, value)| *value);
    let bounds = bounds(values);
    // The first is drawn last, and so on top.
    let datasets = stretches.iter().rev().flat_map(|((marker, _, colour), stretches)| {
        stretches.iter().map(|it| Dataset::default().marker(*marker).fg(*colour).graph_type(GraphType::Line).data(it))
    });
    let mut title = Vec::new();
    for (at, trace) in traces {
        title.extend([sign(*at), format!(" {} ", printable(&trace.name)).into()]);
    }
    title.push(format!("({}{}{WINDOW} s)", printable(unit), if unit.is_empty() { "" } else { ", " }).not_bold());
    let chart = Chart::new(datasets.collect())
        .block(section(title))
        .x_axis(Axis::default().bounds([-WINDOW, 0.0]))
        .y_axis(Axis::default().bounds(bounds).labels(bounds.map(|bound| show::number(bound.into()))));
    frame.render_widget(chart, area);
}

/// Round numbers around `values`, so that the scale rests while they move a little.
fn bounds(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let span = if high > low { (high - low).max(high.abs() * 1e-9) } else { high.abs().max(1.0) };
    let step = 10f64.powf(span.log10().floor()) / 2.0;
    let (low, high) = ((low / step).floor() * step, (high / step).ceil() * step);
    match high - low {
        0.0 => [low - step, high + step],
        span if span > 0.0 && span.is_finite() => [low + 0.0, high + 0.0],
        _ => [0.0, 1.0],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_is_round_and_never_empty() {
        assert_eq!(bounds([0.0, 61.3].into_iter()), [0.0, 65.0]);
        assert_eq!(bounds([40.0].into_iter()), [35.0, 45.0]);
        assert_eq!(bounds([].into_iter()), [0.0, 1.0]);
        assert_eq!(bounds([f64::MIN, f64::MAX].into_iter()), [0.0, 1.0]);
    }
}
