//! Constants, shape arithmetic, and the operators that only rearrange.

use gearsmith_core::moves::{Condition, Integer};
use gearsmith_core::{DType, Dim, DimOp, Listed};

use super::Operator;
use crate::frontend::onnx::node::{Node, Outcome, Outputs, axes, one};
use crate::frontend::onnx::proto::AttributeType;
use crate::ir::builder::{Built, Tensor, check_length};
use crate::ir::dag::Unary;
use crate::ir::{Expr, Int};
use crate::source::TensorData;

pub(super) const OPERATORS: &[Operator] = &[
    ("Constant", "sparse tensors and strings", constant),
    ("ConstantOfShape", "", constant_of_shape),
    ("Shape", "", shape),
    ("Size", "", |it| Ok(vec![it.graph.int(&Expr::product(measured(it)?))])),
    ("Range", "", range),
    ("Reshape", "", reshape),
    ("Flatten", "", flatten),
    ("Squeeze", "", squeeze),
    ("Unsqueeze", "", unsqueeze),
    ("Transpose", "", transpose),
    ("Expand", "", |it| one(it.input(0)?.expand(&it.sizes(1)?))),
    ("Tile", "", tile),
    ("Concat", "", concat),
    ("DepthToSpace", "", |it| blocks(it, true)),
    ("SpaceToDepth", "", |it| blocks(it, false)),
];

fn constant<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let floats = |shape, values: &[f32]| TensorData::of_floats(DType::F32, shape, values.iter().copied());
    let ints = |shape, values: &[i64]| TensorData::of_ints(DType::I64, shape, values.iter().copied());
    let data = match node.attributes.unread.borrow_mut().pop() {
        Some(("value", it)) => {
            it.tensor.as_ref().ok_or("its value is no tensor")?.data().map_err(|cause| format!("its value {cause}"))?
        }
        Some(("value_float", it)) => floats(Vec::new(), &[it.float]),
        Some(("value_floats", it)) => floats(vec![it.floats.len()], &it.floats),
        Some(("value_int", it)) => ints(Vec::new(), &[it.int]),
        Some(("value_ints", it)) => ints(vec![it.ints.len()], &it.ints),
        _ => return Err("its kind of value is not supported".into()),
    };
    Ok(vec![node.graph.stored(data, false)])
}

fn constant_of_shape<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let value = match node.take("value", AttributeType::Tensor).and_then(|value| value.tensor.as_ref()) {
        Some(tensor) => node.graph.constant(tensor.data().map_err(|cause| format!("its value {cause}"))?),
        None => node.graph.float(0.0),
    };
    one(value.reshape(&[])?.expand(&node.sizes(0)?))
}

/// The shape of the input, which holds only if a call passes the operations that make it.
fn measured<'g>(node: &Node<'_, 'g>) -> Outcome<&'g [Expr]> {
    node.input(0).inspect(|x| x.must_be_valid()).map(|x| &x.shape[..])
}

fn shape<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (all, rank) = (measured(node)?, node.input(0)?.rank() as i64);
    let [start, end] = [node.int("start", 0), node.int("end", rank)]
        .map(|at| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize);
    let dims = &all[start..end.max(start)];
    Ok(vec![node.graph.ints(dims.iter().map(Int::from).collect(), vec![dims.len()], DType::I64)])
}

fn range<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let [start, limit, delta] = [node.input(0)?, node.input(1)?, node.input(2)?];
    node.ignore(&["stash_type"]);
    // Exporters make a range of floats from dims by casting those.
    let whole = |position: usize| {
        let x = node.input(position)?;
        let is_whole =
            !x.dtype.is_float() || x.scalar().is_some_and(|value| value.fract() == 0.0) || x.view().is_some();
        let ints = if x.dtype.is_float() { x.cast(DType::I64)?.sizes()? } else { Some(x.measured()?) };
        Ok::<_, String>(ints.filter(|ints| is_whole && ints.len() == 1).map(|mut ints| ints.remove(0)))
    };
    let step = delta.cast(DType::I64)?.ints().and_then(|_| whole(2).ok()??.known()).filter(|step| *step != 0);
    let count = match ([start, limit, delta].map(|x| x.scalar()), step) {
        ([Some(start), Some(limit), Some(delta)], _) => {
            Expr::constant((f64::from(limit - start) / f64::from(delta)).ceil() as usize)
        }
        (_, step) => match step.map(|step| Ok::<_, String>((step, whole(0)?, whole(1)?))).transpose()? {
            Some((step, Some(start), Some(limit))) => {
                let (span, stride) = (limit.minus(&start).times(&step.signum().into()), step.unsigned_abs() as usize);
                span.size().apply(DimOp::Add, &Expr::constant(stride - 1)).apply(DimOp::Div, &Expr::constant(stride))
            }
            _ => computed_count(limit.minus(start)?, delta)?.as_size(&node.outputs[0])?,
        },
    };
    let steps =
        node.graph.count(&count)?.cast(if start.dtype.is_float() { start.as_float()?.dtype } else { start.dtype })?;
    let scaled = if delta.is_all(|delta| delta == 1.0) { steps } else { steps.times(delta.reshape(&[])?)? };
    one(if start.is_all(|start| start == 0.0) { scaled } else { scaled.plus(start.reshape(&[])?)? }.cast(start.dtype))
}

/// How many steps it takes to cover a span.
fn computed_count<'g>(span: Tensor<'g>, step: Tensor<'g>) -> Built<'g> {
    let count = match span.dtype.is_float() {
        true => span.as_float()?.over(step)?.unary(Unary::Ceil)?.cast(DType::I64)?,
        false => span.plus(step)?.minus(step.clamp(-1.0, 1.0)?)?.over(step)?.cast(DType::I64)?,
    };
    count.combine(Integer::Max, 0.0)
}

/// The dims in a list that comes from data, where any may be −1 or 0.
fn dims_from_data<'g>(x: Tensor<'g>, list: Tensor<'g>, allows_zero: bool) -> Outcome<Vec<Expr>> {
    let (graph, given) = (x.graph, list.measured()?);
    let old = (0..given.len()).map(|dim| x.shape.get(dim).filter(|_| !allows_zero).map_or(0.into(), Int::from));
    let kept = list.not()?.select(graph.ints(old.collect(), vec![given.len()], list.dtype), list)?;
    let others = super::reductions::combined(kept.less(0.0)?.select(kept.number(1.0), kept)?, &[0], Integer::Mul)?;
    let rest = graph.int(&Expr::product(&x.shape)).over(others.combine(Integer::Max, 1.0)?)?;
    let dims = kept.less(0.0)?.select(rest, kept)?;
    let dim = |(index, dim): (usize, &Int)| match dim.known() {
        Some(1..) => Ok(dim.size()),
        _ => dims.at(0, index)?.as_size(list.name()),
    };
    given.iter().enumerate().map(dim).collect()
}

fn reshape<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, list, allows_zero) = (node.input(0)?, node.input(1)?, node.flag("allowzero", false));
    let Some(given) = list.sizes()? else { return one(x.reshape(&dims_from_data(x, list.flat()?, allows_zero)?)) };
    let open = given.iter().position(|dim| dim.known() == Some(-1));
    let dim = |(index, dim): (usize, &Int)| match dim.known() {
        _ if Some(index) == open => Ok(Expr::constant(1)),
        Some(0) if !allows_zero => {
            x.shape.get(index).cloned().ok_or_else(|| format!("`{}` has no dim {index} to keep", x.name()))
        }
        None if !allows_zero => computed_dim(node, node.graph.size(dim)?, x.shape.get(index)),
        _ => node.graph.size(dim),
    };
    let mut shape = given.iter().enumerate().map(dim).collect::<Outcome<Vec<_>>>()?;
    check_length(&shape)?;
    if let Some(open) = open.filter(|_| shape.len() <= gearsmith_core::limits::RANK) {
        let (mut own, mut others) = (x.shape.clone(), shape.clone());
        others.retain(|dim| own.iter().position(|it| it == dim).map(|index| own.remove(index)).is_none());
        shape[open] = Int::from(&Expr::product(&own)).over(&Expr::product(&others)).size();
    }
    one(x.reshape(&shape))
}

/// A new dim that follows from the input shapes. Where it is 0, it stands for the old dim.
///
/// An expression for that hides which dims are equal, and the fusions around a product depend on seeing those. So
/// ahead of a product, a call that would need the old dim is refused.
fn computed_dim(node: &Node<'_, '_>, size: Expr, old: Option<&Expr>) -> Outcome<Expr> {
    let is_zero = Expr::constant(1).apply(DimOp::Sub, &size);
    match old {
        Some(old) if !node.feeds_product && !old.vanishes_with(&size) && is_zero.range(&node.graph.ranges).1 > 0 => {
            Ok(size.apply(DimOp::Add, &is_zero.apply(DimOp::Mul, old)))
        }
        _ => {
            let old = old.cloned().unwrap_or(Expr::constant(1));
            node.graph.require((Condition::NewDim, [size.clone(), old])).map(|()| size)
        }
    }
}

fn flatten<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, given) = (node.input(0)?, node.int("axis", 1));
    let axis = if given == x.rank() as i64 { x.rank() } else { axes(&[given], x.rank())?[0] };
    one(x.reshape(&[&x.shape[..axis], &x.shape[axis..]].map(Expr::product)))
}

fn squeeze<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.input(0)?;
    let ranges = Vec::from_iter(x.shape.iter().map(|dim| dim.range(&node.graph.ranges)));
    let dropped = match node.list_or_input("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(given) => axes(&given, x.rank())?,
        None if ranges.iter().any(|&(least, most)| least < most && (least..=most).contains(&1)) => {
            return Err(format!("it names no axes, so its rank depends on which dims of {} are 1", Listed(&x.shape)));
        }
        None => (0..x.rank()).filter(|&dim| ranges[dim] == (1, 1)).collect(),
    };
    dropped
        .iter()
        .try_for_each(|&dim| node.graph.require((Condition::Squeezed, [x.shape[dim].clone(), Expr::constant(1)])))?;
    one(x.reshape(
        &(0..x.rank()).filter(|dim| !dropped.contains(dim)).map(|dim| x.shape[dim].clone()).collect::<Vec<_>>(),
    ))
}

fn unsqueeze<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, given) = (node.input(0)?, node.list_or_input("axes", 1)?.ok_or("it names no axes")?);
    let (mut added, mut shape) = (axes(&given, x.rank() + given.len())?, x.shape.clone());
    added.sort_unstable();
    added.into_iter().for_each(|axis| shape.insert(axis, Expr::constant(1)));
    one(x.reshape(&shape))
}

fn transpose<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.input(0)?;
    one(x.permute(&node.list("perm").map_or_else(|| Ok((0..x.rank()).rev().collect()), |order| axes(order, x.rank()))?))
}

fn tile<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (mut x, repeats) = (node.input(0)?, node.sizes(1)?);
    if repeats.len() != x.rank() {
        return Err(format!("it has {} repeats for rank {}", repeats.len(), x.rank()));
    }
    for (axis, count) in repeats.iter().enumerate() {
        let ([outer, inner], mut shape) = ([&x.shape[..axis], &x.shape[axis..]].map(Expr::product), x.shape.clone());
        shape[axis] = shape[axis].apply(DimOp::Mul, count);
        x = x
            .reshape(&[outer.clone(), Expr::constant(1), inner.clone()])?
            .expand(&[outer, count.clone(), inner])?
            .reshape(&shape)?;
    }
    Ok(vec![x])
}

fn concat<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let others = (1..node.inputs.len()).map(|position| node.input(position)).collect::<Outcome<Vec<_>>>()?;
    one(node.input(0)?.concat(&others, node.axis(0)?))
}

/// Between channels and blocks of pixels.
fn blocks<'g>(node: &Node<'_, 'g>, to_space: bool) -> Outputs<'g> {
    let (x, side) = (node.ranked(0, 4..=4)?, Expr::constant(node.required_count("blocksize")?));
    let order = if node.word("mode", &["DCR", "CRD"])? == "DCR" { [0, 3, 4, 1, 5, 2] } else { [0, 1, 4, 2, 5, 3] };
    let ([batch, channels, height, width], area) =
        ([0, 1, 2, 3].map(|dim| &x.shape[dim]), side.apply(DimOp::Mul, &side));
    let [(fewer, more), (lower, higher), (narrower, wider)] = [(channels, &area), (height, &side), (width, &side)]
        .map(|(dim, by)| (dim.apply(DimOp::Div, by), dim.apply(DimOp::Mul, by)));
    let back: [usize; 6] = std::array::from_fn(|dim| order.iter().position(|&own| own == dim).unwrap_or(dim));
    one(if to_space {
        let in_space = [batch, &fewer, height, &side, width, &side];
        x.reshape(&back.map(|dim| in_space[dim].clone()))?.permute(&order)?.reshape(&[
            batch.clone(),
            fewer,
            higher,
            wider,
        ])
    } else {
        let in_space = [batch, channels, &lower, &side, &narrower, &side].map(Expr::clone);
        x.reshape(&in_space)?.permute(&back)?.reshape(&[batch.clone(), more, lower, narrower])
    })
}
