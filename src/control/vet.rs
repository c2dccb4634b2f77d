//! Refuses a config in which an output could not stop, could start unasked, or could never start.

use std::time::Duration;

use super::build::{Parts, Resolved};
use super::graph::Graph;
use super::plan::Plan;
use super::spec::{OnLoss, Signal, Source};
use super::{Control, Trip};
use crate::ids::{InterlockId, SignalId};
use crate::problem::Problem;
use crate::time::Time;

pub fn signals(signals: &[Signal], problems: &mut Vec<Problem>) {
    for signal in signals {
        let mut refuse = |what: &str, help: &str| {
            problems.push(Problem::error(signal.span, format!("`{}` {what}", signal.name)).help(help));
        };
        match signal.output {
            Some(output) if signal.safe.is_none() && output.on_loss == OnLoss::Safe => refuse(
                "is an output, but has no safe value",
                "add `safe = 0`, or `on-loss = \"mute\"` to let the device's own watchdog stop it",
            ),
            Some(output) if signal.safe.is_none() && output.safe_rate.is_some() => {
                refuse("has a `safe-rate`, but no safe value to go to", "add `safe`, or remove `safe-rate`");
            }
            _ => {}
        }
        if signal.is_command() && matches!(signal.source, Source::Setting { retain: true, .. }) {
            refuse(
                "has a safe value, so it is a command, and a command cannot be retained",
                "remove `retain`, so that a restart starts nothing; or remove `safe`",
            );
        }
    }
}

pub fn rule_loop(signals: &[Signal], ring: &[SignalId]) -> Problem {
    const SHOWN: usize = 8;
    let name = |id: &SignalId| signals[id.index()].name.as_str();
    let mut names: Vec<_> = ring.iter().take(SHOWN).map(name).collect();
    names.extend((ring.len() > SHOWN).then_some("..."));
    names.push(names[0]);
    let first = &signals[ring[0].index()];
    let span = if let Source::Rule(text) = &first.source { text.span } else { first.span };
    Problem::error(span, format!("these rules form a loop: {}", names.join(" reads ")))
        .help(format!("read one of them as of the last cycle: `prev({}, 0)`", names[0]))
}

pub fn outputs(signals: &[Signal], plan: &Plan, problems: &mut Vec<Problem>) {
    for output in plan.outputs.iter().filter(|output| output.commands.is_empty() && !output.spec.autostart) {
        let signal = &signals[plan.signal(output.register).index()];
        problems.push(
            Problem::error(
                signal.span,
                format!("no command feeds the output `{}`, so it would never start", signal.name),
            )
            .help("add `autostart = true` to let it run whenever it has no fault, or make it read a leased signal"),
        );
    }
}

/// Refuses an output that mutes its device until another of that device's has a value, which then it never has.
pub fn mutes(signals: &[Signal], plan: &Plan, graph: &Graph, problems: &mut Vec<Problem>) {
    for output in plan.outputs.iter().filter(|output| output.safe.is_none() || output.spec.on_loss == OnLoss::Mute) {
        let id = plan.signal(output.register);
        let needed = graph.upstream([id], |read| read != id && signals[read.index()].safe.is_some());
        let mut others = needed.into_iter().skip(1).filter_map(|read| Some(&plan.outputs[plan.output_of(read)?]));
        if let Some(other) = others.find(|other| other.device == output.device && other.safe.is_none()) {
            let (signal, other) = (&signals[id.index()], &signals[plan.signal(other.register).index()].name);
            let what =
                format!("`{}` mutes its device while it waits for `{other}`, so neither would start", signal.name);
            let help = format!("let both read the same command, or give `{other}` a safe value");
            problems.push(Problem::error(signal.span, what).help(help));
        }
    }
}

/// Refuses an interlock that its own tripping would keep true, whatever the devices say. `rules` is by signal.
pub fn interlocks<'a>(
    parts: &Parts,
    plan: &Plan,
    graph: &Graph,
    rules: &[Option<Resolved>],
    conditions: impl Iterator<Item = &'a Resolved<'a>>,
    problems: &mut Vec<Problem>,
) {
    let mut at_rest = None;
    for (at, (interlock, when)) in parts.interlocks.iter().zip(conditions).enumerate() {
        let id = InterlockId::at(at + 1);
        let holds = |output: usize| plan.outputs[output].interlocks.contains(&id);
        let is_held = |signal| plan.output_of(signal).is_some_and(holds);
        let is_pinned = |signal: SignalId| match parts.signals[signal.index()].source {
            _ if plan.output_of(signal).is_some() => is_held(signal),
            Source::Rule(_) | Source::Fixed(_) => true,
            Source::Interlock(other) => other == id,
            _ => {
                plan.writable_of(signal).is_some_and(|command| plan.writables[command].feeds.iter().copied().any(holds))
            }
        };
        let upstream = graph.upstream(when.signals(), is_held);
        let mut free = upstream.iter().filter(|signal| !is_pinned(**signal)).peekable();
        let mut truth =
            || at_rest.get_or_insert_with(|| all_tripped(plan)).value(plan.interlocks[id.index()].when).truth();
        let is_stuck = if free.peek().is_none() {
            truth() != Some(false)
        } else {
            // No device is heard in that state, so what is true there needs none of them, but for a `good`.
            let mut expressions = upstream.iter().filter_map(|signal| rules[signal.index()].as_ref()).chain([when]);
            free.all(|signal| matches!(parts.signals[signal.index()].source, Source::Device))
                && !expressions.any(|rule| rule.expression.probes())
                && truth() == Some(true)
        };
        if is_stuck {
            problems.push(
                Problem::error(interlock.when.span, format!("the interlock `{}` could never be reset", interlock.name))
                    .help("its condition stays true while its outputs are safe and their commands are refused"),
            );
        }
    }
}

/// The state that `plan` settles in, long after every interlock has tripped.
fn all_tripped(plan: &Plan) -> Control {
    let mut control = Control::new(plan, Time::ZERO);
    for interlock in 0..plan.interlocks.len() {
        control.trip(plan, Time::ZERO, InterlockId::at(interlock), Trip::Condition);
    }
    for _ in 0..3 {
        control.cycle(plan, Time::ZERO, Duration::from_secs(1 << 30));
    }
    control
}
