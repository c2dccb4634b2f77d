//! The registers that a `modbus` device is sent. Those that have the same addresses are one *word*, and go together.

use schemars::JsonSchema;
use serde::Deserialize;

use super::client::RegisterKeys;
use super::register::{Block, Placed, check_bits_apart};
use crate::config::builder::Builder;
use crate::config::device::Device;
use crate::config::field::FieldDef;
use crate::config::sequence::SendStep;
use crate::config::value::{At, Repeat, Value};
use crate::config::wording::unknown;
use crate::engine::spec::{Address, Schedule, Sent};
use crate::ids::TxId;
use crate::number::Number;
use crate::problem::{Problem, Span};
use crate::protocol::layout::Layout;
use crate::protocol::modbus::client::{Plan, Target, Write};
use crate::protocol::modbus::{Function, Table};

/// How a register is written.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Writing {
    /// `true` writes it on change, and a period repeats that. `false` marks one that only sequences write.
    write: Option<At<Repeat>>,
    /// The value that it always has when its address is written.
    fixed: Option<At<Value>>,
    /// The function that writes it: 5, 6, 15 or 16. Default: the device's.
    write_function: Option<At<Vec<u8>>>,
    /// Whether a `set` writes it without waiting for the cycle. Default: true.
    at_once: Option<At<bool>>,
    /// Whether a fault in one output at its address is a fault of all. Default: true.
    together: Option<At<bool>>,
}

impl Writing {
    /// Whether it is written without a sequence.
    pub fn is_on(&self) -> bool {
        self.write.is_some_and(|write| write.value != Repeat::No)
    }
}

type Register = Placed<RegisterKeys>;

/// Whether a register goes to the device, and so is not polled.
pub fn is_outgoing(b: &Builder, device: &Device, register: &Register) -> bool {
    let keys = &register.keys.own;
    keys.write.is_some() || keys.fixed.is_some() || b.is_sent_by_sequence(&device.qualify(&register.def.name))
}

/// Reports a key for writing on a register that is read.
pub fn check_unused(b: &mut Builder, def: &FieldDef, keys: &Writing) {
    if let Some(span) = At::place(&keys.write_function).or(At::place(&keys.at_once)).or(At::place(&keys.together)) {
        let problem = Problem::error(span, format!("`{}` is read, not written", def.name));
        b.report(problem.help("remove this key, or add `write = true`"));
    }
}

/// The functions that a `write-function` names.
pub fn functions(b: &mut Builder, written: &Option<At<Vec<u8>>>) -> Option<Vec<Function>> {
    let Some(codes) = written else { return Some(Vec::new()) };
    let function = |code: &u8| Function::from_code(*code).filter(|function| !matches!(function, Function::Read(_)));
    codes.iter().map(function).collect::<Option<_>>().or_else(|| {
        let problem = Problem::error(codes.span, "this is not a function that writes");
        b.fail(problem.help("registers are written by 6 or 16, and coils by 5 or 15"))
    })
}

/// Adds the messages of one word, if it is written. `usual` are the device's write functions.
pub fn lower(
    b: &mut Builder,
    device: &Device,
    plan: &mut Plan,
    unit: usize,
    usual: &[Function],
    registers: &[Register],
) -> Option<()> {
    let outgoing: Vec<_> = registers.iter().filter(|register| is_outgoing(b, device, register)).collect();
    let names: Vec<_> = registers.iter().map(|register| device.qualify(&register.def.name)).collect();
    let steps: Vec<_> = (names.iter().enumerate())
        .flat_map(|(at, name)| b.take_steps(name).into_iter().map(move |step| (at, step)))
        .collect();
    let Some(first) = outgoing.first() else { return Some(()) };
    let Block { address, count, .. } = first.block;
    let target = Target { unit, function: function(b, usual, &outgoing)?, address, count };
    let fixed =
        registers.iter().map(|it| it.keys.own.fixed.as_ref().map_or(Some(None), |at| it.def.value(b, at).map(Some)));
    let word = Word { device, registers, fixed: fixed.collect::<Option<_>>()?, unit: plan.units[unit].address };

    let is_driven = registers.iter().any(|register| register.keys.own.is_on());
    if is_driven {
        plan.writes.push(Write { target, message: word.driven(b, &names)? });
    } else if let Some(fixed) =
        outgoing.iter().find_map(|it| it.keys.own.fixed.as_ref().filter(|_| it.keys.own.write.is_none()))
        && steps.is_empty()
    {
        b.report(Problem::warning(fixed.span, "this value is never written").help("add `write = true`"));
    }
    let mut by_sequence = None;
    for (at, step) in &steps {
        let payload = word.step(b, *at, step)?;
        let sent = word.sent(&names[*at], payload.clone(), Schedule::BySequence);
        let message = *by_sequence.get_or_insert_with(|| b.send(sent));
        b.resolve_step(step, message, payload);
    }
    plan.writes.extend(by_sequence.map(|message| Write { target, message }));
    for register in outgoing {
        let name = device.qualify(&register.def.name);
        if b.signal_id(&name).is_none() {
            b.dormant(name);
        }
    }
    Some(())
}

fn function(b: &mut Builder, usual: &[Function], outgoing: &[&Register]) -> Option<Function> {
    let (Block { table, count, .. }, def) = (outgoing[0].block, &outgoing[0].def);
    if matches!(table, Table::Discrete | Table::Input) {
        let problem = Problem::error(def.span, format!("`{}` cannot be written", def.name));
        return b.fail(problem.help("only a `holding` register or a `coil` can"));
    }
    let own = outgoing.iter().map(|register| &register.keys.own.write_function).find(|own| own.is_some());
    let own = functions(b, own.unwrap_or(&None))?;
    let chosen = if own.is_empty() { usual } else { &own }.iter().find(|function| function.table() == table);
    match (chosen, count) {
        (None, 1) if own.is_empty() => Some(Function::WriteOne(table)),
        (None, _) if own.is_empty() => Some(Function::WriteMany(table)),
        (Some(function @ Function::WriteMany(_)), _) | (Some(function), 1) => Some(*function),
        _ => {
            let problem = Problem::error(def.span, format!("its `write-function` cannot write `{}`", def.name));
            b.fail(problem.help("a coil takes 5 or 15, one register 6 or 16, and a value of several registers 16"))
        }
    }
}

struct Word<'a> {
    device: &'a Device,
    unit: u8,
    registers: &'a [Register],
    /// By position in `registers`.
    fixed: Vec<Option<Number>>,
}

impl Word<'_> {
    fn is_output(&self, at: usize) -> bool {
        self.registers[at].keys.own.is_on() && self.fixed[at].is_none()
    }

    fn sent(&self, name: &str, template: Vec<u8>, schedule: Schedule) -> Sent {
        let all = |key: fn(&Writing) -> Option<At<bool>>| {
            self.registers.iter().all(|register| key(&register.keys.own).is_none_or(|flag| flag.value))
        };
        Sent {
            name: name.into(),
            device: self.device.id,
            address: Address::Stream(self.registers[0].block.key(self.unit)),
            layout: Layout::plain(template.len()),
            template,
            outputs: Vec::new(),
            schedule,
            at_once: all(|keys| keys.at_once),
            together: all(|keys| keys.together),
        }
    }

    /// Adds the message that carries its outputs and fixed values.
    fn driven(&self, b: &mut Builder, names: &[String]) -> Option<TxId> {
        let first = self.registers.iter().position(|register| register.keys.own.is_on())?;
        let periods = self.registers.iter().filter_map(|register| match register.keys.own.write?.value {
            Repeat::Every(period) => Some(period),
            _ => None,
        });
        let schedule = periods.min().map_or(Schedule::OnChange, Schedule::OnChangeAndEvery);
        let mut sent = self.sent(&names[first], self.payload(b, &self.fixed, None)?, schedule);
        let mut constants = Vec::new();
        for (at, (Placed { def, .. }, name)) in self.registers.iter().zip(names).enumerate() {
            if let Some(value) = self.fixed[at] {
                constants.push(b.fixed(name.clone(), def, value));
            } else if self.is_output(at) {
                sent.outputs.push((b.output(name.clone(), def), def.field.clone()));
            }
        }
        let message = b.send(sent);
        b.fixed.extend(constants.into_iter().map(|signal| (message, signal)));
        Some(message)
    }

    /// The payload of a step that names the register at `named`, which its values may also call `value`.
    fn step(&self, b: &mut Builder, named: usize, step: &SendStep) -> Option<Vec<u8>> {
        if let Some(at) = (0..self.registers.len()).find(|at| self.is_output(*at)) {
            let name = self.device.qualify(&self.registers[at].def.name);
            let problem =
                Problem::error(step.span, format!("`{name}` is an output, so no sequence can write its address"));
            return b.fail(problem.help("drive it with `set` or a rule, or take `write` off it"));
        }
        let names = || self.registers.iter().map(|register| register.def.name.as_str());
        let mut values = self.fixed.clone();
        for (name, written) in &step.values.0 {
            let at = names().position(|known| known == name.text).or((name.text == "value").then_some(named));
            let at = at.or_else(|| b.fail(unknown("register", name, names().chain(["value"]))))?;
            values[at] = Some(self.registers[at].def.sendable(b, written)?);
        }
        self.payload(b, &values, Some(step.span))
    }

    /// The word with `values` in it. Every bit that has a name must have a value, or be an output's.
    fn payload(&self, b: &mut Builder, values: &[Option<Number>], step: Option<Span>) -> Option<Vec<u8>> {
        let block = self.registers[0].block;
        let mut payload = vec![0; block.table.bytes(block.count)];
        let mut claimed = payload.clone();
        let defs = || self.registers.iter().map(|register| &register.def);
        let given: Vec<_> = defs().enumerate().filter(|(at, _)| values[*at].is_some() || self.is_output(*at)).collect();
        check_bits_apart(b, &given.iter().map(|(_, def)| *def).collect::<Vec<_>>())?;
        for (at, def) in given {
            def.field.set_raw(u64::MAX, &mut claimed);
            values[at].inspect(|value| def.field.encode(*value, &mut payload));
        }
        // A name for the whole word is a way to read it back, and gives no bit a meaning.
        let is_view = |def: &FieldDef| def.field.bits() as usize == 8 * claimed.len() && def.field.raw(&claimed) != 0;
        let is_missing = |def: &&FieldDef| def.field.raw(&claimed).count_ones() < def.field.bits() && !is_view(def);
        let Some(missing) = defs().find(is_missing) else { return Some(payload) };
        let message = format!("nothing says what to write in `{}`", self.device.qualify(&missing.name));
        b.fail(match step {
            Some(span) => Problem::error(span, message).help(format!("add `values = {{ {} = VALUE }}`", missing.name)),
            None => Problem::error(missing.span, message)
                .help("its address is written whole: give it `write = true`, or `fixed = VALUE`"),
        })
    }
}
