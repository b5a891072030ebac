//! The operators whose results are as long as their data says.

use gearsmith_core::moves::{Algorithm, Integer};
use gearsmith_core::{DType, Dim, DimOp, Move};

use super::Given::Int;
use super::Operator;
use crate::frontend::onnx::node::{Node, Outcome, Outputs, axis, one};
use crate::ir::builder::{Built, Tensor};
use crate::ir::{Expr, Op};

pub(super) const OPERATORS: &[Operator] = &[
    ("NonZero", "", |it| {
        let x = it.input(0)?.unsqueeze(0, usize::from(it.input(0)?.rank() == 0))?;
        let each = coordinates(x.cast(DType::Bool)?.flat()?.true_places(&it.outputs[0])?, &x.shape, 0)?;
        one(each[0].concat(&each[1..], 0))
    }),
    ("Compress", "", |it| {
        let (x, axis) = along_or_flat(it)?;
        one(x.gather(axis, it.ranked(1, 1..=1)?.cast(DType::Bool)?.true_places(&it.outputs[0])?))
    }),
    ("Unique", "an `axis`, beside other dims that are open or have over 64 elements", unique),
    ("NonMaxSuppression", "", suppress),
];

fn along_or_flat<'g>(node: &Node<'_, 'g>) -> Outcome<(Tensor<'g>, usize)> {
    let x = node.input(0)?;
    node.optional_int("axis").map_or_else(|| Ok((x.flat()?, 0)), |given| Ok((x, axis(given, x.rank())?)))
}

/// For each dim of a shape, where some of its elements lie. Each list gets a dim of 1 at `new`.
fn coordinates<'g>(mut places: Tensor<'g>, shape: &[Expr], new: usize) -> Outcome<Vec<Tensor<'g>>> {
    let mut each = Vec::new();
    for dim in shape[1..].iter().rev() {
        let length = places.graph.int(&dim.apply(DimOp::Max, &Expr::constant(1)));
        each.push(places.combine(Integer::Rem, length)?);
        places = places.over(length)?;
    }
    each.into_iter().chain([places]).rev().map(|x| x.unsqueeze(new, 1)).collect()
}

/// The order that sorts a vector, and keeps that of equal elements.
fn ascending(x: Tensor<'_>) -> Built<'_> {
    x.moved(Move::Top { axis: 0, largest: false, last: false }, &[], &x.shape)
}

fn unique<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let ((x, axis), graph, [zero, one]) = (along_or_flat(node)?, node.graph, [0, 1].map(Expr::constant));
    let (length, others) = (&x.shape[axis], Vec::from_iter((0..x.rank()).filter(|&dim| dim != axis)));
    let width = Expr::product(&Vec::from_iter(others.iter().map(|&dim| x.shape[dim].clone())));
    let rows = x.permute(&[&[axis], &others[..]].concat())?.reshape(&[length.clone(), width.clone()])?;
    let width = width
        .known()
        .filter(|width| (1..=64).contains(width))
        .ok_or("its other dims must be fixed, and have 1 to 64 elements")?;
    let by_column = |order: Tensor<'g>, column| order.gather(0, ascending(rows.at(1, column)?.gather(0, order)?)?);
    let order = (0..width).rev().try_fold(graph.count(length)?, by_column)?;

    let (sorted, places) = (rows.gather(0, order)?, graph.count(length)?);
    let is_same = sorted.combine(Integer::Equal, sorted.gather(0, places.minus(1.0)?)?)?;
    let is_same = super::reductions::combined(is_same, &[1], Integer::Min)?.flat()?;
    let is_new = is_same.not()?.combine(Integer::Or, places.combine(Integer::Equal, 0.0)?)?;
    let starts = is_new.true_places(&node.outputs[0])?;
    let ends = starts.concat(&[graph.int(length).flat()?], 0)?.slice(0, &one, &starts.shape[0], 1)?;
    let groups = node.call("CumSum", [is_new.cast(DType::I64)?, graph.int(&zero)], &[])?.minus(1.0)?;
    let (mut firsts, mut counts) = (order.gather(0, starts)?, ends.minus(starts)?);
    let mut inverse = node.call("ScatterElements", [places, order, groups], &[("axis", Int(0))])?;
    if !node.flag("sorted", true) {
        let by_first = ascending(firsts)?;
        (firsts, counts) = (firsts.gather(0, by_first)?, counts.gather(0, by_first)?);
        inverse = ascending(by_first)?.gather(0, inverse)?;
    }
    Ok(vec![x.gather(axis, firsts)?, firsts, inverse, counts])
}

fn suppress<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let limit = |position: usize, default: f32| {
        node.unless_empty(position).unwrap_or(node.graph.float(default)).cast(DType::F32)?.reshape(&[Expr::constant(1)])
    };
    let limits = limit(2, 0.0)?.concat(&[limit(3, 0.0)?, limit(4, f32::NAN)?], 0)?;
    let own = Move::Algorithm(Algorithm::Suppress { centred: node.flag("center_point_box", false) });
    let kept = node.graph.add(Op::Move(own, Vec::new()), &[node.input(0)?, node.input(1)?, limits], DType::I64)?;
    let places = node.graph.int(-1).less(kept)?.flat()?.true_places(&node.outputs[0])?;
    let (each, boxes) = (coordinates(places, &kept.shape, 1)?, kept.flat()?.gather(0, places)?);
    one(each[0].concat(&[each[1], boxes.unsqueeze(1, 1)?], 1))
}
