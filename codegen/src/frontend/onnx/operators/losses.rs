//! The losses of a classifier.

use gearsmith_core::DType;
use gearsmith_core::moves::Integer;

use super::Given::Int;
use super::Operator;
use super::reductions::sum;
use crate::frontend::onnx::node::{Node, one};
use crate::ir::builder::{Built, Tensor};

pub(super) const OPERATORS: &[Operator] = &[
    ("NegativeLogLikelihoodLoss", "", |it| one(loss(it, it.ranked(0, 2..=8)?))),
    ("SoftmaxCrossEntropyLoss", "", |it| {
        let logarithms = it.call("LogSoftmax", [it.ranked(0, 2..=8)?], &[("axis", Int(1))])?;
        Ok(vec![loss(it, logarithms)?, logarithms])
    }),
];

fn loss<'g>(node: &Node<'_, 'g>, logarithms: Tensor<'g>) -> Built<'g> {
    let labels = node.ranked(1, logarithms.rank() - 1..=logarithms.rank() - 1)?.cast(DType::I64)?;
    let is_ignored = match node.optional_int("ignore_index") {
        Some(label) => labels.combine(Integer::Equal, node.graph.int(label))?,
        None => labels.less(labels)?,
    };
    let ([zero, one], labels) =
        ([0.0, 1.0].map(|it| node.graph.float(it)), is_ignored.select(labels.number(0.0), labels)?);
    let picked = node
        .call("GatherElements", [logarithms, labels.unsqueeze(1, 1)?], &[("axis", Int(1))])?
        .reshape(&labels.shape)?;
    let weights = node.optional(2).map_or(Ok(one), |weights| weights.gather(0, labels)?.as_float())?;
    let losses = is_ignored.select(zero, picked.as_float()?.times(-1.0)?.times(weights)?)?;
    let total = |x: Tensor<'g>| sum(x.flat()?, &[0])?.reshape(&[]);
    match node.word("reduction", &["mean", "sum", "none"])? {
        "mean" => total(losses)?.over(total(is_ignored.select(zero, weights)?)?),
        "sum" => total(losses),
        _ => Ok(losses),
    }
}
