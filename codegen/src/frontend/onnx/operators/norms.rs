//! The normalisations. Their statistics are at least `f32`, whatever `stash_type` says.

use gearsmith_core::Dim;
use gearsmith_core::moves::Integer;

use super::Operator;
use super::indexing::surrounded;
use super::reductions::{mean, sum};
use crate::frontend::onnx::node::{Node, Outputs, axes, one};
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::Unary;
use crate::ir::{Expr, Literal};

pub(super) const OPERATORS: &[Operator] = &[
    ("BatchNormalization", "training", batch_norm),
    ("InstanceNormalization", "an open number of channels", instance_norm),
    ("GroupNormalization", "", group_norm),
    ("LayerNormalization", "", layer_norm),
    ("RMSNormalization", "", rms_norm),
    ("SimplifiedLayerNormalization", "", rms_norm),
    ("LpNormalization", "", lp_norm),
    ("MeanVarianceNormalization", "", |it| {
        let x = it.input(0)?.as_float()?;
        let axes = axes(it.list("axes").unwrap_or(&[0, 2, 3]), x.rank())?;
        let centred = x.minus(mean(x, &axes)?)?;
        one(centred.over(mean(centred.times(centred)?, &axes)?.unary(Unary::Sqrt)?.plus(it.float("epsilon", 1e-9))?))
    }),
    ("LRN", "a `size` over 4,096", across_channels),
];

fn epsilon(node: &Node<'_, '_>) -> Literal {
    node.ignore(&["stash_type"]);
    Literal::Float(node.float("epsilon", 1e-5))
}

fn batch_norm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.ranked(0, 2..=8)?;
    node.ignore(&["momentum"]);
    if node.flag("training_mode", false) {
        return Err("it is in training mode; export the model after `eval()`".into());
    }
    let [gamma, beta, mean, variance] = [1, 2, 3, 4].map(|position| node.ranked(position, 1..=1)?.as_float());
    let scale = gamma?.over(variance?.plus(node.float("epsilon", 1e-5))?.unary(Unary::Sqrt)?)?;
    let shift = beta?.minus(mean?.times(scale)?)?;
    one(x.times(scale.unsqueeze(1, x.rank() - 2)?)?.plus(shift.unsqueeze(1, x.rank() - 2)?))
}

fn grouped<'g>(node: &Node<'_, 'g>, groups: usize, [gamma, beta]: [Tensor<'g>; 2]) -> Built<'g> {
    let settings = [Literal::Int(groups as i64), epsilon(node), Literal::Bool(false)];
    node.input(0)?.kernel("group_norm_silu", &[Some(gamma), Some(beta)], &settings)
}

fn instance_norm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (gamma, beta) = (node.ranked(1, 1..=1)?, node.input(2)?);
    one(grouped(node, gamma.shape[0].known().ok_or("the number of channels must be fixed")?, [gamma, beta]))
}

fn group_norm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, groups) = (node.ranked(0, 2..=8)?, node.required_count("num_groups")?);
    // Before opset 21, there is a scale and a shift for each group.
    let for_channels = |position| {
        let (own, groups) = (node.ranked(position, 1..=1)?, Expr::constant(groups));
        let each = x.shape[1].apply(gearsmith_core::DimOp::Div, &groups);
        if own.shape[0] == groups {
            own.unsqueeze(1, 1)?.expand(&[groups, each])?.reshape(&x.shape[1..2])
        } else {
            Ok(own)
        }
    };
    one(grouped(node, groups, [for_channels(1)?, for_channels(2)?]))
}

fn layer_norm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, settings) = (node.input(0)?, [Literal::Int(node.axis(-1)? as i64), epsilon(node)]);
    let affine = [node.input(1)?, node.optional(2).unwrap_or(x.number(0.0))].map(Some);
    (0..3).map(|output| x.kernel_output("layer_norm", &affine, &settings, output)).collect()
}

fn rms_norm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, gamma, axis) = (node.input(0)?, node.input(1)?, node.axis(-1)?);
    if axis + 1 == x.rank() {
        return one(x.kernel("rms_norm", &[Some(gamma)], &[epsilon(node)]));
    }
    let rows = x.with_dims(axis..x.rank(), &[Expr::product(&x.shape[axis..])])?;
    one(rows.kernel("rms_norm", &[Some(x.number(1.0))], &[epsilon(node)])?.reshape(&x.shape)?.times(gamma))
}

fn lp_norm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, axis) = (node.input(0)?, node.axis(-1)?);
    let norm = match node.int("p", 2) {
        1 => sum(x.unary(Unary::Abs)?, &[axis])?,
        2 => sum(x.times(x)?, &[axis])?.unary(Unary::Sqrt)?,
        p => return Err(format!("`p` cannot be {p}")),
    };
    one(norm.combine(Integer::Equal, 0.0)?.select(x.number(0.0), x.over(norm)?))
}

fn across_channels<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, size) = (node.ranked(0, 2..=8)?.as_float()?, node.required_count("size")?);
    if size > 4096 {
        return Err(format!("its `size` is {size}, over the limit of 4096"));
    }
    let padded = surrounded(x, 1, [(size - 1) / 2, size / 2].map(Expr::constant).each_ref(), x.number(0.0))?;
    let square = |first| padded.slice(1, &Expr::constant(first), &x.shape[1], 1).and_then(|x| x.times(x));
    let squares = (1..size).try_fold(square(0)?, |sum, first| sum.plus(square(first)?))?;
    let base = squares.times(node.float("alpha", 1e-4) / size as f32)?.plus(node.float("bias", 1.0))?;
    one(x.over(base.combine(Integer::Pow, node.float("beta", 0.75))?))
}
