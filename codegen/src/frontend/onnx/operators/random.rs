//! The random operators. Their numbers come from the session's `seed`, whatever a node's own says.

use std::f32::consts::TAU;

use gearsmith_core::moves::Algorithm;
use gearsmith_core::{DType, Move};

use super::Operator;
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::frontend::onnx::proto::AttributeType;
use crate::ir::builder::Built;
use crate::ir::dag::Unary::{Cos, Ln, Sqrt};
use crate::ir::{Expr, Op};

pub(super) const OPERATORS: &[Operator] = &[
    ("RandomUniform", "", uniform),
    ("RandomUniformLike", "", uniform),
    ("RandomNormal", "", normal),
    ("RandomNormalLike", "", normal),
    ("Bernoulli", "", |it| one(draw(it, &it.input(0)?.shape)?.less(it.input(0)?)?.cast(it.dtype_or_own()?))),
];

fn shape(node: &Node<'_, '_>) -> Outcome<Vec<Expr>> {
    let given =
        || node.required("shape", AttributeType::Ints)?.ints.iter().map(|&dim| node.graph.size(&dim.into())).collect();
    node.optional(0).map_or_else(given, |x| Ok(x.shape.clone()))
}

fn draw<'g>(node: &Node<'_, 'g>, shape: &[Expr]) -> Built<'g> {
    node.ignore(&["seed"]);
    let own = Move::Algorithm(Algorithm::Random { number: node.graph.draws.replace(node.graph.draws.get() + 1) });
    node.graph.add(Op::Move(own, shape.into()), &[], DType::F32)
}

fn uniform<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (low, high) = (node.float("low", 0.0), node.float("high", 1.0));
    one(draw(node, &shape(node)?)?.times(high - low)?.plus(low)?.cast(node.dtype_or_own()?))
}

/// By Box and Muller's method.
fn normal<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let shape = shape(node)?;
    let (radius, angle) = (draw(node, &shape)?.unary(Ln)?.times(-2.0)?.unary(Sqrt)?, draw(node, &shape)?.times(TAU)?);
    let scaled = radius.times(angle.unary(Cos)?)?.times(node.float("scale", 1.0))?;
    one(scaled.plus(node.float("mean", 0.0))?.cast(node.dtype_or_own()?))
}
