//! `LSTM`, `GRU` and `RNN`: one product for the inputs of all steps, and then the steps.

use gearsmith_core::moves::{Algorithm, Recurrence};
use gearsmith_core::{Contraction, DType, Dim, DimOp, Move};

use super::Operator;
use crate::frontend::onnx::node::{Node, Outputs};
use crate::frontend::onnx::proto::AttributeType;
use crate::ir::Expr;
use crate::ir::builder::Tensor;

const FORMS: &str = "other activations than the usual ones";

pub(super) const OPERATORS: &[Operator] = &[
    ("LSTM", "`input_forget`, and other activations than the usual ones", |it| match it.flag("input_forget", false) {
        true => Err("`input_forget` is not supported".into()),
        false => layer(it, Recurrence::Lstm),
    }),
    ("GRU", FORMS, |it| layer(it, Recurrence::Gru { resets_after: it.flag("linear_before_reset", false) })),
    ("RNN", "other activations than `Tanh` and `Relu`", |it| layer(it, Recurrence::Rnn { relu: false })),
];

fn layer<'g>(node: &Node<'_, 'g>, mut cell: Recurrence) -> Outputs<'g> {
    let (graph, is_batch_first) = (node.graph, node.flag("layout", false));
    let direction = node.word("direction", &["forward", "reverse", "bidirectional"])?;
    let given = node.take("activations", AttributeType::Strings).map_or(&[][..], |it| &it.texts);
    let are = |usual: &[&str]| {
        given.iter().zip(usual.iter().cycle()).all(|(own, usual)| own.eq_ignore_ascii_case(usual.as_bytes()))
    };
    node.ignore(&["hidden_size", "activation_alpha", "activation_beta"]);
    match cell {
        Recurrence::Lstm if are(&["Sigmoid", "Tanh", "Tanh"]) => {}
        Recurrence::Gru { .. } if are(&["Sigmoid", "Tanh"]) => {}
        Recurrence::Rnn { .. } if are(&["Tanh"]) || are(&["Relu"]) => cell = Recurrence::Rnn { relu: !are(&["Tanh"]) },
        _ => return Err("its activations are not supported".into()),
    }
    let by_step = |x: Tensor<'g>| if is_batch_first { x.permute(&[1, 0, 2]) } else { Ok(x) };
    let (x, w, r) = (by_step(node.ranked(0, 3..=3)?)?, node.ranked(1, 3..=3)?, node.ranked(2, 3..=3)?);
    let ([steps, batch], [directions, sums, units]) =
        ([0, 1].map(|dim| &x.shape[dim]), [0, 1, 2].map(|dim| &r.shape[dim]));
    if directions.known() != Some(1 + usize::from(direction == "bidirectional")) {
        return Err(format!("it is {direction}, but `{}` has {directions} directions", r.name()));
    }
    let (zero, one) = (graph.float(0.0), Expr::constant(1));
    let zeros = |count: usize| zero.expand(&[directions.clone(), Expr::constant(count), units.clone()]);
    let by_gate = |position: usize, count: usize| match node.optional(position) {
        Some(x) => x.cast(DType::F32)?.reshape(&[directions.clone(), Expr::constant(count), units.clone()]),
        None => zeros(count),
    };
    let gates =
        |x: Tensor<'g>, first: usize, count: usize| x.slice(1, &Expr::constant(first), &Expr::constant(count), 1);
    let (biases, count) = (by_gate(3, 2 * cell.gates())?, cell.gates());
    // A GRU's reset gate may scale its last recurrent bias.
    let (added, vectors) = match cell {
        Recurrence::Gru { .. } => {
            (gates(biases, 3, 2)?.concat(&[zeros(1)?], 1)?, gates(biases, 5, 1)?.concat(&[zeros(2)?], 1)?)
        }
        _ => (gates(biases, count, count)?, by_gate(7, 3)?),
    };
    let bound = graph.float(node.float("clip", f32::INFINITY)).expand(&zeros(1)?.shape)?;
    let columns = directions.apply(DimOp::Mul, sums);
    let bias = gates(biases, 0, count)?.plus(added)?.reshape(std::slice::from_ref(&columns))?;
    let given = x.contract(Contraction::OF_TABLE, &[Some(w.with_dims(0..2, &[columns])?), Some(bias)])?;

    let state = [one.clone(), directions.clone(), batch.clone(), units.clone()];
    let first = |position: usize| match node.optional(position) {
        Some(_) => by_step(node.ranked(position, 3..=3)?)?.cast(DType::F32)?.unsqueeze(0, 1),
        None => zero.expand(&state),
    };
    let others = [
        r.permute(&[0, 2, 1])?,
        vectors.concat(&[bound], 1)?,
        first(5)?.concat(&[first(6)?], 0)?,
        node.optional(4).map_or_else(|| graph.int(steps).expand(std::slice::from_ref(batch)), Ok)?,
    ];
    let own = Move::Algorithm(Algorithm::Recur { cell, backwards: direction == "reverse" });
    let all = given.with_dims(2..3, &[directions.clone(), sums.clone()])?.moved(own, &others, &[])?;
    let last = |index: usize| {
        by_step(all.slice(0, &steps.apply(DimOp::Add, &Expr::constant(index)), &one, 1)?.with_dims(0..1, &[])?)
    };
    let each = all.slice(0, &Expr::default(), steps, 1)?;
    Ok(vec![if is_batch_first { each.permute(&[2, 0, 1, 3])? } else { each }, last(0)?, last(1)?])
}
