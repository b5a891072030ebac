//! The operators that combine the elements along some axes, or rank them.

use gearsmith_core::moves::{Indexing, Integer};
use gearsmith_core::{DType, Dim, DimOp, Move};

use super::Operator;
use super::elementwise::magnitude;
use super::indexing::{places, surrounded};
use crate::frontend::onnx::node::{Node, Outputs, axes, axis, one};
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::Unary;
use crate::ir::{Expr, Literal};

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    ("ReduceSum", "", |it| reduce(it, sum)),
    ("ReduceMean", "", |it| reduce(it, mean)),
    ("ReduceMax", "", |it| reduce(it, |x, axes| combined(x, axes, Integer::Max))),
    ("ReduceMin", "", |it| reduce(it, |x, axes| combined(x, axes, Integer::Min))),
    ("ReduceProd", "", |it| reduce(it, |x, axes| combined(x, axes, Integer::Mul))),
    ("ReduceL1", "", |it| reduce(it, |x, axes| sum(magnitude(x)?, axes))),
    ("ReduceL2", "", |it| of_floats(it, |x, axes| sum(x.times(x)?, axes)?.unary(Unary::Sqrt))),
    ("ReduceSumSquare", "", |it| reduce(it, |x, axes| sum(x.times(x)?, axes))),
    ("ReduceLogSum", "", |it| of_floats(it, |x, axes| sum(x, axes)?.unary(Unary::Ln))),
    ("ReduceLogSumExp", "", |it| of_floats(it, log_sum_exp)),
    ("ArgMax", "", |it| extreme_index(it, true)),
    ("ArgMin", "", |it| extreme_index(it, false)),
    ("TopK", "", top_k),
    ("CumSum", "", |it| cumulative(it, Integer::Add, 0.0)),
    ("CumProd", "", |it| cumulative(it, Integer::Mul, 1.0)),
    ("Softmax", "", |it| by_rows(it, |x, axis| x.kernel("softmax", &[], &[Literal::Int(axis as i64)]))),
    ("LogSoftmax", "", |it| by_rows(it, |x, axis| x.kernel("log_softmax", &[], &[Literal::Int(axis as i64)]))),
    ("Hardmax", "", |it| by_rows(it, hardmax)),
];

/// Reduces some axes, and keeps them as dims of 1.
type Reduction = for<'g> fn(Tensor<'g>, &[usize]) -> Built<'g>;

fn reduce<'g>(node: &Node<'_, 'g>, reduction: Reduction) -> Outputs<'g> {
    let (x, given) = (node.input(0)?, node.list_or_input("axes", 1)?.unwrap_or_default());
    let mut reduced = if node.flag("noop_with_empty_axes", false) || !given.is_empty() {
        axes(&given, x.rank())?
    } else {
        (0..x.rank()).collect()
    };
    reduced.sort_unstable();
    one(dropping(node, reduction(x, &reduced)?, &reduced))
}

/// Integers are reduced as `f64`.
fn of_floats<'g>(node: &Node<'_, 'g>, reduction: Reduction) -> Outputs<'g> {
    let (x, mut inputs) = (node.input(0)?, node.inputs.clone());
    if x.dtype.is_float() {
        return reduce(node, reduction);
    }
    inputs[0] = Some(x.cast(DType::F64)?);
    one(reduce(&node.with_inputs(inputs), reduction)?[0].cast(x.dtype))
}

fn dropping<'g>(node: &Node<'_, 'g>, x: Tensor<'g>, axes: &[usize]) -> Built<'g> {
    let dropped = if node.flag("keepdims", true) { &[] } else { axes };
    dropped.iter().rev().try_fold(x, |x, &axis| x.with_dims(axis..axis + 1, &[]))
}

pub(super) fn combined<'g>(x: Tensor<'g>, axes: &[usize], op: Integer) -> Built<'g> {
    axes.iter().rev().try_fold(x, |x, &axis| match (op, x.dtype.is_float()) {
        (Integer::Add, true) => x.reduce("reduce_sum", axis),
        (Integer::Max, true) => x.reduce("reduce_max", axis),
        (Integer::Min, true) => x.reduce("reduce_min", axis),
        _ => x.moved(Move::Scan { axis, op, running: false }, &[], &[]),
    })
}

pub(super) fn sum<'g>(x: Tensor<'g>, axes: &[usize]) -> Built<'g> {
    combined(x, axes, Integer::Add)
}

pub(super) fn mean<'g>(x: Tensor<'g>, axes: &[usize]) -> Built<'g> {
    let count = x.graph.int(&Expr::product(&axes.iter().map(|&axis| x.shape[axis].clone()).collect::<Vec<_>>()));
    match (axes, x.dtype.is_float()) {
        ([], _) => Ok(x),
        (&[axis], true) => x.reduce("reduce_mean", axis),
        // A mean of means would round several times, and could miss a mean that is a whole number.
        (_, true) => sum(x.as_float()?, axes)?.over(count.cast(x.as_float()?.dtype)?),
        (_, false) => sum(x, axes)?.over(count.combine(Integer::Max, 1.0)?),
    }
}

fn log_sum_exp<'g>(x: Tensor<'g>, axes: &[usize]) -> Built<'g> {
    // A finite shift leaves infinities, and empty rows, their own answers.
    let most = if x.dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
    let shift = combined(x, axes, Integer::Max)?.clamp(x.real(-most), x.real(most))?;
    sum(x.minus(shift)?.unary(Unary::Exp)?, axes)?.unary(Unary::Ln)?.plus(shift)
}

fn extreme_index<'g>(node: &Node<'_, 'g>, largest: bool) -> Outputs<'g> {
    let (axis, last) = (node.axis(0)?, node.flag("select_last_index", false));
    one(dropping(node, node.input(0)?.moved(Move::Top { axis, largest, last }, &[], &[Expr::constant(1)])?, &[axis]))
}

fn top_k<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, axis, largest) = (node.input(0)?, node.axis(-1)?, node.flag("largest", true));
    node.ignore(&["sorted"]);
    let indexes = x.moved(Move::Top { axis, largest, last: false }, &[], &[node.size(1)?])?;
    Ok(vec![x.moved(Move::Gather(Indexing::Elements(axis)), &[indexes], &[])?, indexes])
}

fn cumulative<'g>(node: &Node<'_, 'g>, op: Integer, identity: f32) -> Outputs<'g> {
    let (x, given) =
        (node.input(0)?, node.numbers(1)?.and_then(|list| list.first().copied()).ok_or("it names no axis")?);
    let (axis, is_reversed) = (axis(given, x.rank())?, node.flag("reverse", false));
    let turned = |x: Tensor<'g>| if is_reversed { x.reversed(axis) } else { Ok(x) };
    let mut terms = turned(x)?;
    if node.flag("exclusive", false) {
        let (zero, first) = (Expr::default(), x.shape[axis].apply(DimOp::Min, &Expr::constant(1)));
        terms = surrounded(terms, axis, [&first, &zero], x.number(identity))?.slice(axis, &zero, &x.shape[axis], 1)?;
    }
    let dtype = if x.dtype == DType::Bool { DType::I64 } else { x.dtype };
    one(turned(terms.cast(dtype)?.moved(Move::Scan { axis, op, running: true }, &[], &[])?))
}

fn hardmax(x: Tensor<'_>, axis: usize) -> Built<'_> {
    let best = x.moved(Move::Top { axis, largest: true, last: false }, &[], &[Expr::constant(1)])?;
    places(x, axis)?.combine(Integer::Equal, best)?.cast(x.dtype)
}

fn by_rows<'g>(node: &Node<'_, 'g>, function: fn(Tensor<'g>, usize) -> Built<'g>) -> Outputs<'g> {
    let (x, axis) = (node.input(0)?, node.axis(if node.opset < 13 { 1 } else { -1 })?);
    // Before opset 13, a row is all the dims from the axis on.
    let rows = if node.opset < 13 { x.with_dims(axis..x.rank(), &[Expr::product(&x.shape[axis..])])? } else { x };
    one(function(rows, axis)?.reshape(&x.shape))
}
