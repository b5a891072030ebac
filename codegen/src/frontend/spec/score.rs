//! A user's kernel as the score function of attention.

use std::rc::Rc;

use gearsmith_core::{DType, Role, limits};

use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::attributes;
use crate::ir::dag::{self, Dag, Id, Traced};
use crate::ir::operator::{AttributeKind, Form, Input, Operator};
use crate::ir::{Kernel, Literal, Setting};
use crate::source::Text;

/// The inputs after the score, which may be any of these.
const PLACES: [&str; 3] = ["head", "query", "key"];

/// Its DAG, with the inputs of a [`Node::score`](crate::ir::Node::score) and no scalars. `None` comes with an error.
pub(super) fn function(
    operator: Rc<Operator>,
    attrs: Table,
    name: &Text,
    diagnostics: &mut Diagnostics,
) -> Option<Traced> {
    let is_float = |dtype: Option<DType>| dtype.is_none_or(DType::is_float);
    let slot = |(position, input): (usize, &Input)| match position {
        0 => is_float(input.dtype).then_some(0),
        _ if input.dtype.is_some_and(|dtype| dtype.size() == 1) => None,
        _ => Some(1 + PLACES.iter().position(|place| *place == input.name.value.trim_start_matches('_'))?),
    };
    let is_map =
        matches!(operator.form, Form::Row { reduces: false, .. }) && operator.roles().all(|role| role == Role::Row);
    let has_one_result = matches!(&operator.outputs[..], [only] if is_float(only.dtype));
    let slots: Option<Vec<usize>> = operator.inputs.iter().enumerate().map(slot).collect();
    let Some(slots) = slots.filter(|_| is_map && has_one_result) else {
        diagnostics
            .error(&name.place, format!("`{}` is no score function: that is a map from a score to a score", name.value))
            .help("after the score it may take `head`, `query` and `key`, each a `Row<i32>` or a `Row`");
        return None;
    };

    let attrs = Value { kind: Kind::Table(attrs), place: name.place.clone() };
    let (settings, _) = attributes::settle(&operator, Some(&attrs), &[], &name.place, diagnostics)?;
    let kernel = Kernel::new(operator, settings, 0..slots.len(), [0]);
    let scalars = Vec::from_iter(kernel.settings_of(AttributeKind::is_scalar));
    let written = kernel.operator.trace_as_written(&kernel.statics(|_| false))?;
    let (mut dag, mut new) = (Dag::default(), Vec::<Id>::new());
    for node in &written.dag.nodes {
        let op = node.op.with_operands(|operand| new[operand]);
        let id = dag.add(match (op.input(), &op) {
            (Some((input, _)), _) => op.reading(slots[input], None),
            (_, &(dag::Op::Scalar(index) | dag::Op::IntScalar(index))) => match scalars[index].1 {
                Setting::Fixed(Literal::Float(value)) => dag::Op::Constant(f64::from(value).to_bits()),
                other => dag::Op::IntConstant(other.int()?),
            },
            _ => op,
        });
        dag.nodes[id].name.clone_from(&node.name);
        new.push(id);
    }
    let traced = dag::narrow(&Traced { dag, outputs: vec![new[written.outputs[0]]] }, Some(limits::SCORED));
    if traced.dag.needs_span() {
        diagnostics
            .error(&name.place, format!("`{}` computes with integers that a score function has no room for", name.value))
            .help("it may add, subtract and compare its indexes, and divide them by constants; for the rest, use `as f32`");
        return None;
    }
    Some(traced)
}
