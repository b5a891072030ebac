//! The formula of a node, traced for one choice of its attributes and cut into passes.

use std::rc::Rc;

use gearsmith_core::{Role, limits};

use super::formula::{Formula, Port, Wire};
use super::loosen::loosen;
use super::passes::{Keep, Passes};
use crate::Backend;
use crate::diagnostics::Diagnostics;
use crate::ir::operator::{AttributeKind, Statics};
use crate::ir::{Choice, Entry, Inferred, ValueId, dag};

/// A node's formula, whatever the gear.
pub(super) struct Cut {
    pub name: String,
    pub statics: Statics,
    pub formula: Rc<Formula>,
    pub wires: Vec<Wire>,
    /// Its passes where intermediates can stay in registers or the local buffer.
    pub local: Passes,
}

/// `None` unless the node is in the row form. `open` has the shapes of the fallback. It fails on a limit of kernels.
pub(super) fn cut(
    entry: &Entry,
    index: usize,
    (backend, choice): (Backend, usize),
    open: &Inferred,
) -> Result<Option<Rc<Cut>>, Diagnostics> {
    let (mut node, bit) = (entry.graph.nodes[index].clone(), |wanted| entry.choice(choice, wanted));
    node.renumber(|value| (bit(Choice::Present(value)) != Some(false)).then_some(value));
    let Some(kernel) = node.op.kernel() else { return Ok(None) };
    let argument = |index| bit(Choice::Argument(index)) == Some(true);
    let statics = kernel.statics(argument);
    let Some(traced) = kernel.operator.trace(&statics) else { return Ok(None) };
    let traced = if node.is_quick(&entry.options) { loosen(&traced) } else { traced };

    let is_alone = node.operands().filter(|(_, role)| role.is_elementwise()).count() == 1;
    let port = |(value, role): (ValueId, Role)| {
        let fills =
            |frame: &gearsmith_core::Frame<_>| role == Role::Row && open.shapes[value].as_ref() == Some(&frame.shape);
        Port {
            value,
            role,
            dtype: entry.graph.values[value].dtype_on(backend),
            broadcast: !is_alone && !open.frames[index].as_ref().is_some_and(fills),
        }
    };
    let [reads, writes] = [Vec::from_iter(node.operands().map(port)), Vec::from_iter(node.results().map(port))];
    let (formula, wires) = Formula::new(&traced, &kernel.spread_inputs(&reads), &kernel.spread_outputs(&writes));
    let within = |what: &str, count: usize, limit: usize| {
        let message = format!("this kernel needs {count} {what}, over the limit of {limit}");
        let (place, help) = (&kernel.operator.name.place, "chain two kernels in a `[graph.*]`");
        if count > limit { Err(Diagnostics::at(place, message).help(help)) } else { Ok(()) }
    };
    // Each reduction may make a pass, and each pass goes through the formula.
    within("reductions", formula.nodes(|op| matches!(op, dag::Op::Reduce(..))).count(), limits::REDUCTIONS)?;
    within("running totals", formula.nodes(|op| matches!(op, dag::Op::Scan(..))).count(), limits::SCANS)?;
    within("tensor operands", formula.operands.len(), limits::OPERANDS)?;
    // Its one schedule takes rows of any length, for which there is no local room.
    let local = Passes::new(&formula, if formula.needs_span() { Keep::Nowhere } else { Keep::Locally });
    let values = Passes::new(&formula, Keep::Nowhere).values.len().max(local.values.len());
    within("per-row values", values, limits::ROW_VALUES)?;

    let form =
        kernel.setting(AttributeKind::Approximate).map_or("", |it| if it.bit(argument) { "_erf" } else { "_tanh" });
    Ok(Some(Rc::new(Cut { name: format!("{}{form}", node.kind), statics, formula: formula.into(), wires, local })))
}
