//! Windows and Fourier transforms. A transform is a product with its matrix, so its time grows with the square of its length.

use std::f64::consts::{PI, TAU};

use gearsmith_core::moves::{Condition, Integer};
use gearsmith_core::{DType, Dim, DimOp};

use super::Operator;
use crate::frontend::onnx::node::{Node, Outputs, axis, one};
use crate::ir::Expr;
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::Unary::{Cos, Sin};

pub(super) const OPERATORS: &[Operator] = &[
    ("HannWindow", "", |it| window(it, [0.5, 0.5, 0.0])),
    ("HammingWindow", "", |it| match it.opset {
        ..29 => window(it, [25.0 / 46.0, 21.0 / 46.0, 0.0]),
        _ => window(it, [it.float("alpha", 0.54), it.float("beta", 0.46), 0.0].map(f64::from)),
    }),
    ("BlackmanWindow", "", |it| window(it, [0.42, 0.5, 0.08])),
    ("DFT", "", dft),
    ("STFT", "", stft),
];

fn window<'g>(node: &Node<'_, 'g>, [a, b, c]: [f64; 3]) -> Outputs<'g> {
    let (graph, length) = (node.graph, node.size(0)?);
    let dtype = node.dtype_or("output_datatype", DType::F32)?;
    let places = graph.count(&length)?.cast(if dtype == DType::F64 { dtype } else { DType::F32 })?;
    let [a, b, c, turn] = [a, b, c, TAU].map(|value| places.real(value));
    let period = graph.int(&length).cast(places.dtype)?.minus(f32::from(!node.flag("periodic", true)))?;
    let angle = places.times(turn)?.over(period)?;
    let y = angle.times(2.0)?.unary(Cos)?.times(c)?.minus(angle.unary(Cos)?.times(b)?)?.plus(a)?;
    one(y.cast(dtype))
}

/// `sin(2π · turns / period)`, which is exactly 0 where it should be.
fn sine<'g>(turns: Tensor<'g>, period: Tensor<'g>, dtype: DType) -> Built<'g> {
    let twice = turns.combine(Integer::Mod, period)?.times(2.0)?;
    let is_zero = twice.combine(Integer::Mod, period)?.not()?;
    let centred = period.less(twice)?.select(twice.minus(period.times(2.0)?)?, twice)?.cast(dtype)?;
    let sine = centred.over(period.cast(dtype)?)?.times(centred.real(PI))?.unary(Sin)?;
    is_zero.select(sine.number(0.0), sine)
}

/// Of `[…, terms, 1 or 2]`, the first `count` sums of a transform with a `period`, as `[…, count, 2]`.
fn transform<'g>(x: Tensor<'g>, period: &Expr, count: &Expr, is_inverse: bool) -> Built<'g> {
    let (graph, last) = (x.graph, x.rank() - 1);
    let parts = x.shape[last]
        .known()
        .filter(|parts| (1..=2).contains(parts))
        .ok_or("the last dim of its input must be 1 or 2")?;
    let terms = x.shape[last - 1].apply(DimOp::Min, period);
    let (turns, period) =
        (graph.count(&terms)?.unsqueeze(1, 3)?.times(graph.count(count)?.unsqueeze(1, 1)?)?, graph.int(period));
    // In quarter turns: the cosine is one ahead of the sine.
    let sign = if is_inverse { 1 } else { -1 };
    let quarters = graph.list(&[1, 0, 2, 1][..2 * parts]).reshape(&Expr::constants(&[parts, 1, 2]))?;
    let matrix = sine(
        turns.times(graph.int(4 * sign))?.plus(quarters.times(period)?)?,
        period.times(4.0)?,
        x.as_float()?.dtype,
    )?;
    let [rows, columns] = [(&terms, parts), (count, 2)].map(|(dim, by)| dim.apply(DimOp::Mul, &Expr::constant(by)));
    let left =
        x.slice(last - 1, &Expr::default(), &terms, 1)?.with_dims(last - 1..last + 1, std::slice::from_ref(&rows))?;
    left.as_float()?
        .matmul(matrix.reshape(&[rows, columns])?)?
        .with_dims(last - 1..last, &[count.clone(), Expr::constant(2)])
}

/// The sums of a real signal that the others do not mirror.
fn one_side(length: &Expr) -> Expr {
    length.apply(DimOp::Div, &Expr::constant(2)).apply(DimOp::Add, &Expr::constant(1))
}

fn dft<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, graph, default) =
        (node.ranked(0, 2..=7)?, node.graph, if node.opset < 20 { node.int("axis", 1) } else { -2 });
    let along = axis(node.numbers(2)?.and_then(|list| list.first().copied()).unwrap_or(default), x.rank())?;
    let (is_inverse, is_one_sided, last) = (node.flag("inverse", false), node.flag("onesided", false), x.rank() - 1);
    if along == last {
        return Err("its axis cannot be the last".into());
    }
    let mut order = Vec::from_iter(0..x.rank());
    order.swap(along, last - 1);
    let (x, own) = (x.permute(&order)?, &x.shape[along]);
    let mirrored = own.apply(DimOp::Sub, &Expr::constant(1)).apply(DimOp::Mul, &Expr::constant(2));
    let length = node
        .optional(1)
        .map_or(Ok(if is_inverse && is_one_sided { mirrored } else { own.clone() }), |_| node.size(1))?;
    let y = match (is_inverse, is_one_sided) {
        (false, true) => transform(x, &length, &one_side(&length), false)?,
        // Each sum that has a mirror image counts twice.
        (true, true) => {
            let terms = own.apply(DimOp::Min, &one_side(&length));
            let twice = graph.count(&terms)?.times(2.0)?.combine(Integer::Mod, graph.int(&length))?.unsqueeze(1, 1)?;
            let weighted =
                x.slice(last - 1, &Expr::default(), &terms, 1)?.times(twice.select(x.number(2.0), x.number(1.0))?)?;
            transform(weighted, &length, &length, true)?.slice(last, &Expr::default(), &Expr::constant(1), 1)?
        }
        _ => transform(x, &length, &length, is_inverse)?,
    };
    one(if is_inverse { y.over(graph.int(&length).cast(DType::F32)?)? } else { y }.permute(&order))
}

fn stft<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, graph, step) = (node.ranked(0, 2..=3)?, node.graph, node.size(1)?);
    let (x, window) =
        (x.unsqueeze(x.rank(), 3 - x.rank())?, node.optional(2).map(|_| node.ranked(2, 1..=1)).transpose()?);
    let length = window.map_or_else(|| node.size(3), |window| Ok(window.shape[0].clone()))?;
    graph.require((Condition::Divisor, [step.clone(), Expr::default()]))?;
    let spare = graph.size(&crate::ir::Int::from(&x.shape[1]).minus(&(&length).into()))?;
    let starts =
        graph.count(&spare.apply(DimOp::Div, &step).apply(DimOp::Add, &Expr::constant(1)))?.times(graph.int(&step))?;
    let frames = x.gather(1, starts.unsqueeze(1, 1)?.plus(graph.count(&length)?)?)?;
    let frames = window.map_or(Ok(frames), |window| frames.times(window.unsqueeze(1, 1)?))?;
    let count = if node.flag("onesided", true) { one_side(&length) } else { length.clone() };
    // PyTorch exports an `atan2` that gives −π for an imaginary part of 0, where its own gives π. The least float mends that.
    one(transform(frames, &length, &count, false)?.plus(graph.floats(&[0.0, f32::MIN_POSITIVE])))
}
