//! A message's `valid`: a condition on its own fields, tested as each payload arrives.

use super::spec::Received;
use crate::control::rules::{Compiler, Expression, Machine, Operand, Program, Register, Scope, Value};
use crate::control::spec::Signal;
use crate::problem::{Problem, Text};
use crate::protocol::field::Field;

#[derive(Debug)]
pub struct Validity {
    program: Program,
    /// By register.
    fields: Vec<Field>,
    result: Register,
}

impl Validity {
    pub fn new(text: &Text, received: &Received, signals: &[Signal]) -> Result<Self, Problem> {
        let expression = Expression::parse(text)?;
        expression.refuse_state("`valid`")?;
        let own = received.fields.iter().map(|field| {
            let signal = &signals[field.signal.index()];
            (signal.name.rsplit('.').next().unwrap_or_default(), signal, &field.field)
        });
        let (mut fields, mut operands) = (Vec::new(), Vec::new());
        for (name, span) in expression.names() {
            let Some((_, signal, field)) = own.clone().find(|(short, signal, _)| *short == name || signal.name == name)
            else {
                return Err(Problem::error(span, format!("this message has no field `{name}`"))
                    .help("`valid` reads only the fields of its own message")
                    .suggest(name, own.map(|(short, ..)| short)));
            };
            operands.push(Operand { labels: Some(&signal.labels), ..Operand::plain(Register::at(fields.len())) });
            fields.push(field.clone());
        }
        let mut compiler = Compiler::new(fields.len());
        let result = compiler.compile(&expression, &operands, &Scope::default())?;
        Ok(Self { program: compiler.finish(), fields, result })
    }

    pub fn machine(&self) -> Machine {
        Machine::new(&self.program)
    }

    pub fn holds(&self, machine: &mut Machine, payload: &[u8]) -> bool {
        for (at, field) in self.fields.iter().enumerate() {
            let number = if field.is_available(payload) { field.decode(payload).as_f64() } else { f64::NAN };
            machine.set(Register::at(at), Value::good(0.0).giving(number));
        }
        machine.run(&self.program, 0.0, &mut ());
        machine.get(self.result).truth() == Some(true)
    }
}
