//! The operators that pick some elements, or put some in place.

use gearsmith_core::moves::{Condition, Indexing, Integer};
use gearsmith_core::{DType, Dim, DimOp, Move};

use super::Operator;
use crate::frontend::onnx::node::{Node, Outcome, Outputs, axes, axes_or_all, axis, one};
use crate::ir::builder::{Built, Tensor};
use crate::ir::{Expr, Int};

pub(super) const OPERATORS: &[Operator] = &[
    ("Slice", "", slice),
    ("Split", "", split),
    ("Pad", "", pad),
    ("Trilu", "", trilu),
    ("Gather", "", gather),
    ("GatherElements", "", |it| {
        one(it.input(0)?.moved(Move::Gather(Indexing::Elements(it.axis(0)?)), &[it.input(1)?], &[]))
    }),
    ("GatherND", "indices whose last dim is open", gather_nd),
    ("ScatterElements", "the `reduction` `mean`", |it| scatter(it, Indexing::Elements(it.axis(0)?))),
    ("ScatterND", "the `reduction` `mean`", |it| scatter(it, Indexing::Tuples(0))),
    ("TensorScatter", "", into_cache),
    ("OneHot", "", one_hot),
    ("EyeLike", "", |it| {
        let (x, dtype) = (it.ranked(0, 2..=2)?, it.dtype_or_own()?);
        one(diagonals(x, &x.shape[0], &x.shape[1])?.combine(Integer::Equal, it.graph.int(it.int("k", 0)))?.cast(dtype))
    }),
    ("ReverseSequence", "", reverse_sequence),
    ("CenterCropPad", "", crop_or_pad),
];

fn slice<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (mut x, starts, ends) = (node.input(0)?, node.known_list(1)?, node.known_list(2)?);
    let sliced = axes(&node.numbers(3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), x.rank())?;
    let steps = node.numbers(4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [ends.len(), sliced.len(), steps.len()] != [starts.len(); 3] || steps.contains(&0) {
        return Err("it needs a start, an end and a step other than 0 for each axis".into());
    }
    for (index, axis) in sliced.into_iter().enumerate() {
        let (length, ranges) = (Int::from(&x.shape[axis]), &node.graph.ranges);
        let (step, last) = (steps[index].clamp(-(1 << 48), 1 << 48), length.minus(&1.into()));
        let within = |at: &Int, least: i64, most: &Int| match at.known() {
            // Some exporters write "to the end" in 32 bits.
            Some(0x7fff_ffff | 0x1_0000_0000_0000..) => most.clone(),
            _ => {
                let counted = at.is_less(&0.into(), ranges).select(&at.plus(&length), at);
                counted.extreme(DimOp::Max, &least.into(), ranges).extreme(DimOp::Min, most, ranges)
            }
        };
        let (first, end) = match step > 0 {
            true => (within(&starts[index], 0, &length), within(&ends[index], 0, &length)),
            false => (within(&starts[index], 0, &last), within(&ends[index], -1, &last)),
        };
        let (span, stride) = (end.minus(&first).times(&step.signum().into()).size(), step.unsigned_abs() as usize);
        let count = span.apply(DimOp::Add, &Expr::constant(stride - 1)).apply(DimOp::Div, &Expr::constant(stride));
        x = x.slice(axis, &first.size(), &count, step as isize)?;
    }
    Ok(vec![x])
}

fn split<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, axis, parts) = (node.input(0)?, node.axis(0)?, node.int("num_outputs", node.outputs.len() as i64));
    let (length, given) =
        (&x.shape[axis], node.list("split").map(|list| list.iter().map(|&size| size.into()).collect()));
    let given = given.or(node.known(1)?);
    let is_given = given.is_some();
    let counts = match given {
        Some(counts) => counts.iter().map(|count| node.graph.size(count)).collect::<Outcome<Vec<_>>>()?,
        None if parts != node.outputs.len() as i64 || parts == 0 => {
            return Err(format!("it cannot have {parts} outputs"));
        }
        None => {
            let others = Expr::constant(parts as usize - 1);
            let each = length.apply(DimOp::Add, &others).apply(DimOp::Div, &Expr::constant(parts as usize));
            // From opset 18 on, the last part may be shorter.
            let rest = Int::from(length).minus(&(&each.apply(DimOp::Mul, &others)).into());
            let last = if node.opset < 18 { each.clone() } else { node.graph.size(&rest)? };
            [vec![each; parts as usize - 1], vec![last]].concat()
        }
    };
    let mut first = Expr::default();
    if counts.len() != node.outputs.len() {
        return Err(format!("it has {} parts for {} outputs", counts.len(), node.outputs.len()));
    }
    let part = |count: &Expr| {
        let next = first.apply(DimOp::Add, count);
        x.slice(axis, &std::mem::replace(&mut first, next), count, 1)
    };
    let parts = counts.iter().map(part).collect();
    // The rest is what the other parts leave, so it needs no check of its own.
    if is_given || node.opset < 18 {
        node.graph.require((Condition::Parts, [first, length.clone()]))?;
    }
    parts
}

fn pad<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (mut x, pads, mode) =
        (node.input(0)?, node.known_list(1)?, node.word("mode", &["constant", "edge", "reflect", "wrap"])?);
    let padded = axes_or_all(node.numbers(3)?.as_deref(), x.rank())?;
    if pads.len() != 2 * padded.len() {
        return Err(format!("it has {} pads for {} axes", pads.len(), padded.len()));
    }
    let value = node.unless_empty(2).unwrap_or(x.number(0.0)).reshape(&[])?;
    for (index, &axis) in padded.iter().enumerate() {
        let sides = [&pads[index], &pads[index + padded.len()]];
        let ([before, after], [head, tail]) = (sides.map(Int::size), sides.map(|side| side.negated().size()));
        let cropped = |x: Tensor<'g>| {
            let rest = Int::from(&x.shape[axis]).minus(&(&head.apply(DimOp::Add, &tail)).into());
            x.slice(axis, &head, &node.graph.size(&rest)?, 1)
        };
        x = match mode {
            "constant" => cropped(surrounded(x, axis, [&before, &after], value)?),
            _ => continued(cropped(x)?, axis, [&before, &after], mode),
        }?;
    }
    Ok(vec![x])
}

/// Pads an axis with a scalar. `sides` are the counts before and after.
pub(super) fn surrounded<'g>(x: Tensor<'g>, axis: usize, sides: [&Expr; 2], value: Tensor<'g>) -> Built<'g> {
    let side = |count: &Expr| {
        let shape = [&x.shape[..axis], std::slice::from_ref(count), &x.shape[axis + 1..]].concat();
        (count.known() != Some(0)).then(|| value.cast(x.dtype)?.expand(&shape))
    };
    let parts = [side(sides[0]), Some(Ok(x)), side(sides[1])].into_iter().flatten().collect::<Outcome<Vec<_>>>()?;
    parts[0].concat(&parts[1..], axis)
}

fn continued<'g>(x: Tensor<'g>, axis: usize, [before, after]: [&Expr; 2], mode: &str) -> Built<'g> {
    if [before, after].map(Expr::known) == [Some(0); 2] {
        return Ok(x);
    }
    let (graph, length) = (x.graph, &x.shape[axis]);
    let places = graph.count(&length.apply(DimOp::Add, before).apply(DimOp::Add, after))?.minus(graph.int(before))?;
    let last = graph.int(length).minus(1.0)?;
    let indexes = match mode {
        "edge" => places.clamp(0.0, last)?,
        "wrap" => places.combine(Integer::Mod, graph.int(length).combine(Integer::Max, 1.0)?)?,
        _ => {
            let period = last.times(2.0)?.combine(Integer::Max, 1.0)?;
            let phase = places.combine(Integer::Mod, period)?;
            phase.combine(Integer::Min, period.minus(phase)?)?
        }
    };
    x.gather(axis, indexes)
}

/// For each row and column, how far the column lies to the right of the diagonal.
pub(super) fn diagonals<'g>(like: Tensor<'g>, rows: &Expr, columns: &Expr) -> Built<'g> {
    like.graph.count(columns)?.minus(like.graph.count(rows)?.unsqueeze(1, 1)?)
}

fn trilu<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, edge) = (node.ranked(0, 2..=8)?, node.optional(1).unwrap_or(node.graph.int(0)).reshape(&[])?);
    let diagonals = diagonals(x, &x.shape[x.rank() - 2], &x.shape[x.rank() - 1])?;
    let is_outside = if node.flag("upper", true) { diagonals.less(edge) } else { edge.less(diagonals) }?;
    one(is_outside.select(x.number(0.0), x))
}

fn gather<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, indexes, axis) = (node.input(0)?, node.input(1)?, node.axis(0)?);
    // One fixed slice of what the build does not know needs no copy.
    match indexes
        .ints()
        .filter(|_| indexes.rank() == 0 && x.data().is_none() && x.assumed().is_none())
        .and_then(|ints| ints[0].known())
    {
        Some(index @ 0..) => one(x.at(axis, index as usize)),
        _ => one(x.gather(axis, indexes)),
    }
}

fn gather_nd<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let shared = usize::try_from(node.int("batch_dims", 0)).or(Err("`batch_dims` is negative"))?;
    if node.input(1)?.shape.last().is_some_and(|dim| dim.known().is_none()) {
        return Err("the last dim of its indices must be fixed".into());
    }
    one(node.input(0)?.moved(Move::Gather(Indexing::Tuples(shared)), &[node.input(1)?], &[]))
}

fn scatter<'g>(node: &Node<'_, 'g>, indexing: Indexing) -> Outputs<'g> {
    let own = match node.word("reduction", &["none", "add", "mul", "min", "max"])? {
        "none" => Move::Scatter(indexing),
        "add" => Move::Accumulate { indexing, op: Integer::Add },
        "mul" => Move::Accumulate { indexing, op: Integer::Mul },
        "min" => Move::Accumulate { indexing, op: Integer::Min },
        _ => Move::Accumulate { indexing, op: Integer::Max },
    };
    one(node.input(0)?.moved(own, &[node.input(1)?, node.input(2)?], &[]))
}

/// The integers below the length of an axis, along that axis.
pub(super) fn places(x: Tensor<'_>, axis: usize) -> Built<'_> {
    x.graph.count(&x.shape[axis])?.unsqueeze(1, x.rank() - 1 - axis)
}

fn into_cache<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (cache, axis) = (node.ranked(0, 2..=8)?, node.axis(-2)?);
    let (new, length) = (node.ranked(1, cache.rank()..=cache.rank())?, node.graph.int(&cache.shape[axis]));
    let firsts =
        node.optional(2).map_or(Ok(node.graph.int(0)), |firsts| firsts.flat()?.unsqueeze(1, cache.rank() - 1))?;
    let places = places(new, axis)?.plus(firsts)?;
    let places = if node.word("mode", &["linear", "circular"])? == "linear" {
        places
    } else {
        places.combine(Integer::Mod, length)?
    };
    one(cache.moved(Move::Scatter(Indexing::Elements(axis)), &[places.expand(&new.shape)?, new], &[]))
}

fn one_hot<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, values, graph) = (node.input(0)?.cast(DType::I64)?, node.ranked(2, 1..=1)?, node.graph);
    let depth = graph.size(&node.input(1)?.cast(DType::I64)?.reshape(&[])?.measured()?[0])?;
    let axis = axis(node.int("axis", -1), x.rank() + 1)?;
    let wanted = x.less(0.0)?.select(x.plus(graph.int(&depth))?, x)?.unsqueeze(axis, 1)?;
    let is_hot = graph.count(&depth)?.unsqueeze(1, x.rank() - axis)?.combine(Integer::Equal, wanted)?;
    one(is_hot.select(values.at(0, 1)?, values.at(0, 0)?)?.cast(values.dtype))
}

fn reverse_sequence<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.ranked(0, 2..=8)?;
    let (batch, time) = (axis(node.int("batch_axis", 1), 2)?, axis(node.int("time_axis", 0), 2)?);
    let (lengths, places) = (node.ranked(1, 1..=1)?.unsqueeze(1, x.rank() - 1 - batch)?, places(x, time)?);
    let indexes = places.less(lengths)?.select(lengths.minus(places)?.minus(1.0)?, places)?;
    one(x.moved(Move::Gather(Indexing::Elements(time)), &[indexes.expand(&x.shape)?], &[]))
}

fn crop_or_pad<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, sizes, two) = (node.input(0)?, node.sizes(1)?, Expr::constant(2));
    let sides = axes_or_all(node.list("axes"), x.rank())?;
    if sides.len() != sizes.len() {
        return Err(format!("it has {} sizes for {} axes", sizes.len(), sides.len()));
    }
    one(sides.into_iter().zip(&sizes).try_fold(x, |x, (axis, size)| {
        let (added, dropped) = (size.apply(DimOp::Sub, &x.shape[axis]), x.shape[axis].apply(DimOp::Sub, size));
        let padded = surrounded(x, axis, [&added.apply(DimOp::Div, &two), &added], x.number(0.0))?;
        padded.slice(axis, &dropped.apply(DimOp::Div, &two), size, 1)
    }))
}
