//! The expression language: text in, one flat program out, and the machine that runs it.

mod compile;
mod demand;
mod function;
mod machine;
mod stateful;
mod syntax;
mod token;
mod value;

pub use compile::{Compiler, Operand, Owner, Scope};
pub use demand::{Demand, Mode};
pub use machine::{Machine, Program, Signals};
pub use syntax::Expression;
pub use value::{Flaw, FlawKind, Register, Value};

use crate::problem::{Problem, Text};

/// The value of an expression without state, whose names `lookup` knows.
pub fn evaluate(text: &Text, lookup: impl Fn(&str) -> Option<f64>) -> Result<f64, Problem> {
    let expression = Expression::parse(text)?;
    expression.refuse_state("a number")?;
    let mut compiler = Compiler::new(0);
    let mut constants = Vec::new();
    for (name, span) in expression.names() {
        let value = lookup(name).ok_or_else(|| Problem::error(span, format!("there is no parameter `{name}`")))?;
        constants.push(Operand::plain(compiler.constant(value)));
    }
    let result = compiler.compile(&expression, &constants, &Scope::default())?;
    compiler.value_of(result).ok_or_else(|| Problem::error(text.span, "this is not a constant"))
}
