//! Sequences of tensors. The build knows their lengths, so nothing is left of them in the graph.

use gearsmith_core::{Dim, DimOp};

use crate::frontend::onnx::node::{Node, Outcome, axis};
use crate::frontend::onnx::proto::AttributeType;
use crate::frontend::onnx::scope::Named;
use crate::ir::Expr;
use crate::ir::builder::{Built, Tensor};

pub(in crate::frontend::onnx) const OPERATORS: [&str; 8] = [
    "SequenceEmpty",
    "SequenceConstruct",
    "SplitToSequence",
    "SequenceLength",
    "SequenceAt",
    "SequenceInsert",
    "SequenceErase",
    "ConcatFromSequence",
];

pub(super) fn import<'a, 'g>(kind: &str, node: &Node<'a, 'g>, first: Option<&Named<'a, 'g>>) -> Outcome<Named<'a, 'g>> {
    let mut items = match (kind, first) {
        ("SequenceEmpty" | "SequenceConstruct" | "SplitToSequence", _) => Vec::new(),
        (_, Some(Named::Sequence(items))) => items.to_vec(),
        _ => return Err("its first input must be a sequence".into()),
    };
    let place = |position: usize, default: i64, count: usize| {
        let given = node.numbers(position)?.and_then(|list| list.first().copied()).unwrap_or(default);
        let place = usize::try_from(if given < 0 { given + items.len() as i64 } else { given }).ok();
        place
            .filter(|&place| place < count)
            .ok_or_else(|| format!("a sequence of {} has no place {given}", items.len()))
    };
    match kind {
        "SequenceEmpty" => node.ignore(&["dtype"]),
        "SequenceConstruct" => {
            items = (0..node.inputs.len()).map(|position| node.input(position)).collect::<Outcome<_>>()?
        }
        "SplitToSequence" => items = split(node)?,
        "SequenceLength" => return Ok(Named::Tensor(node.graph.int(items.len() as i64))),
        "SequenceAt" => return Ok(Named::Tensor(items[place(1, 0, items.len())?])),
        "SequenceInsert" => items.insert(place(2, items.len() as i64, items.len() + 1)?, node.input(1)?),
        "SequenceErase" => _ = items.remove(place(1, -1, items.len())?),
        _ => {
            return joined(&items, node.required("axis", AttributeType::Int)?.int, node.flag("new_axis", false))
                .map(Named::Tensor);
        }
    }
    Ok(Named::Sequence(items.into()))
}

fn split<'g>(node: &Node<'_, 'g>) -> Outcome<Vec<Tensor<'g>>> {
    let (x, axis, keeps_dim) = (node.input(0)?, node.axis(0)?, node.flag("keepdims", true));
    let counts = match node.optional(1) {
        Some(list) if list.rank() > 0 => node.sizes(1)?,
        _ => {
            let each = node.positive("split", node.numbers(1)?.map_or(1, |each| each[0]))?;
            let length = x.shape[axis].known().filter(|length| length / each <= gearsmith_core::limits::NODES);
            let length =
                length.ok_or("the dim that it splits must be fixed, since it sets the length of a sequence")?;
            (0..length).step_by(each).map(|first| Expr::constant(each.min(length - first))).collect()
        }
    };
    let mut first = Expr::default();
    let part = |count: &Expr| {
        let next = first.apply(DimOp::Add, count);
        let part = x.slice(axis, &std::mem::replace(&mut first, next), count, 1)?;
        if keeps_dim || node.optional(1).is_some() { Ok(part) } else { part.with_dims(axis..axis + 1, &[]) }
    };
    let parts = counts.iter().map(part).collect();
    node.graph.require((gearsmith_core::moves::Condition::Parts, [first, x.shape[axis].clone()])).and(parts)
}

pub(super) fn joined<'g>(parts: &[Tensor<'g>], along: i64, is_new: bool) -> Built<'g> {
    let (rank, added) = (parts.first().ok_or("it has no tensors to join")?.rank(), usize::from(is_new));
    if parts.iter().any(|part| part.rank() != rank) {
        return Err("it joins tensors of different ranks".into());
    }
    let along = axis(along, rank + added)?;
    let parts = parts.iter().map(|part| part.unsqueeze(along, added)).collect::<Outcome<Vec<_>>>()?;
    parts[0].concat(&parts[1..], along)
}
