//! Windows over any number of sides, as gathers of their taps. That is slower than the kernels for one or two sides.

use gearsmith_core::moves::{Indexing, Integer};
use gearsmith_core::{DType, Dim, DimOp, Move};

use super::Operator;
use super::reductions::{combined, sum};
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::frontend::onnx::proto::AttributeType;
use crate::ir::builder::{Built, Tensor, check_length};
use crate::ir::dag::Unary::Abs;
use crate::ir::{self, Expr};

pub(super) const OPERATORS: &[Operator] = &[
    ("LpPool", "", |it| norm(it, |x| sums(x, &Windows::of(it, x)?))),
    ("GlobalLpPool", "", |it| norm(it, |x| sum(x, &Vec::from_iter(2..x.rank())))),
    ("MaxUnpool", "", unpool),
    ("Col2Im", "", fold),
    ("DeformConv", "other than two dims", super::convolutions::deformed),
];

/// The attributes of a window, with a number for each side.
pub(super) struct Windows {
    pub kernel: Vec<i64>,
    pub strides: Vec<i64>,
    pub dilations: Vec<i64>,
    /// The padding before each side, and then that after each.
    pub pads: Vec<i64>,
    pub auto_pad: &'static str,
    ceil_mode: bool,
}

/// The taps along one side, as `[windows, taps]`.
pub(super) struct Taps<'g> {
    /// Where each lies, and the nearest place to that in the image.
    pub wanted: Tensor<'g>,
    pub places: Tensor<'g>,
    /// Whether each lies in the image, and whether in that or its padding.
    pub is_inside: Tensor<'g>,
    pub is_padded: Tensor<'g>,
}

impl Windows {
    fn of(node: &Node<'_, '_>, x: Tensor<'_>) -> Outcome<Self> {
        Self::new(node, node.required("kernel_shape", AttributeType::Ints)?.ints.clone(), x.rank().saturating_sub(2))
    }

    pub fn new(node: &Node<'_, '_>, kernel: Vec<i64>, sides: usize) -> Outcome<Self> {
        let checked = |name: &str, list: Vec<i64>, count: usize, least: i64| {
            let fits = sides > 0 && list.len() == count && list.iter().all(|size| (least..1 << 24).contains(size));
            if fits { Ok(list) } else { Err(format!("`{name}` cannot be {list:?}")) }
        };
        let list = |name: &str, count: usize, least: i64| {
            checked(name, node.list(name).map_or(vec![least; count], Vec::from), count, least)
        };
        Ok(Self {
            kernel: checked("kernel_shape", kernel, sides, 1)?,
            strides: list("strides", sides, 1)?,
            dilations: list("dilations", sides, 1)?,
            pads: list("pads", 2 * sides, 0)?,
            auto_pad: node.word("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?,
            ceil_mode: node.flag("ceil_mode", false),
        })
    }

    pub fn taps<'g>(&self, like: Tensor<'g>, side: usize, length: &Expr) -> Outcome<Taps<'g>> {
        let (graph, size) = (like.graph, |size: i64| Expr::constant(size as usize));
        let (stride, span) = (size(self.strides[side]), size((self.kernel[side] - 1) * self.dilations[side] + 1));
        let rounded_up = |dim: &Expr| dim.apply(DimOp::Add, &size(self.strides[side] - 1)).apply(DimOp::Div, &stride);
        let reach = rounded_up(length).apply(DimOp::Mul, &stride).apply(DimOp::Add, &span).apply(DimOp::Sub, &stride);
        let lacking = reach.apply(DimOp::Sub, length);
        let [fewer, more] = [0, 1].map(|odd| lacking.apply(DimOp::Add, &size(odd)).apply(DimOp::Div, &size(2)));
        let [before, after] = match self.auto_pad {
            "NOTSET" => [side, side + self.kernel.len()].map(|at| size(self.pads[at])),
            "VALID" => [0, 0].map(size),
            "SAME_UPPER" => [fewer, more],
            _ => [more, fewer],
        };
        let ends = length.apply(DimOp::Add, &before).apply(DimOp::Add, &after).apply(DimOp::Add, &stride);
        let ends = graph.size(&ir::Int::from(&ends).minus(&(&span).into()))?;
        // No window begins in the padding after the image.
        let count = match self.ceil_mode && self.auto_pad == "NOTSET" {
            true => rounded_up(&ends).apply(DimOp::Min, &rounded_up(&length.apply(DimOp::Add, &before))),
            false => ends.apply(DimOp::Div, &stride),
        };
        let starts = graph.count(&count)?.times(graph.int(&stride))?.minus(graph.int(&before))?.unsqueeze(1, 1)?;
        let wanted = starts.plus(graph.count(&size(self.kernel[side]))?.times(graph.int(self.dilations[side]))?)?;
        let places = wanted.clamp(0.0, graph.int(length).minus(1.0)?)?;
        let is_padded = wanted.less(graph.int(&length.apply(DimOp::Add, &after)))?;
        Ok(Taps { wanted, places, is_inside: places.combine(Integer::Equal, wanted)?, is_padded })
    }
}

impl<'g> Taps<'g> {
    /// `x` with the windows and their taps in place of an axis, and `fill` outside the image.
    pub fn of(&self, x: Tensor<'g>, axis: usize, fill: f32) -> Built<'g> {
        self.is_inside.unsqueeze(2, x.rank() - 1 - axis)?.select(x.gather(axis, self.places)?, x.number(fill))
    }
}

fn sums<'g>(x: Tensor<'g>, windows: &Windows) -> Built<'g> {
    (2..x.rank()).try_fold(x.as_float()?, |x, axis| {
        let all = windows.taps(x, axis - 2, &x.shape[axis])?.of(x, axis, 0.0)?;
        sum(all, &[axis + 1])?.with_dims(axis + 1..axis + 2, &[])
    })
}

fn norm<'g>(node: &Node<'_, 'g>, sum: impl Fn(Tensor<'g>) -> Built<'g>) -> Outputs<'g> {
    let power = node.count("p", 2)? as f32;
    one(sum(node.input(0)?.unary(Abs)?.as_float()?.combine(Integer::Pow, power)?)?
        .combine(Integer::Pow, node.input(0)?.real(f64::from(power).recip())))
}

pub(super) fn average<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, counts_pads) = (node.input(0)?, node.flag("count_include_pad", false));
    let windows = Windows::of(node, x)?;
    one((2..x.rank()).try_fold(sums(x, &windows)?, |y, axis| {
        let taps = windows.taps(x, axis - 2, &x.shape[axis])?;
        let counts = sum(if counts_pads { taps.is_padded } else { taps.is_inside }.as_float()?, &[1])?;
        y.over(counts.flat()?.unsqueeze(1, x.rank() - 1 - axis)?)
    }))
}

/// The greatest of each window, and the index of the first such element in the whole input.
pub(super) fn greatest<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, graph, is_by_columns) = (node.input(0)?, node.graph, node.flag("storage_order", false));
    let (windows, sides) = (Windows::of(node, x)?, Vec::from_iter(2..x.rank()));
    let order = Vec::from_iter(
        [0, 1].into_iter().chain(sides.iter().map(|&side| if is_by_columns { x.rank() + 1 - side } else { side })),
    );
    let numbered = graph.count(&Expr::product(&x.shape))?.reshape(&x.permute(&order)?.shape)?.permute(&order)?;
    let (mut y, mut indexes) = (x.as_float()?, numbered);
    for axis in sides.into_iter().rev() {
        let taps = windows.taps(x, axis - 2, &x.shape[axis])?;
        let (all, places) = (taps.of(y, axis, f32::NEG_INFINITY)?, indexes.gather(axis, taps.places)?);
        let best = all.moved(Move::Top { axis: axis + 1, largest: true, last: false }, &[], &[Expr::constant(1)])?;
        indexes = places
            .moved(Move::Gather(Indexing::Elements(axis + 1)), &[best], &[])?
            .with_dims(axis + 1..axis + 2, &[])?;
        y = combined(all, &[axis + 1], Integer::Max)?.with_dims(axis + 1..axis + 2, &[])?;
    }
    Ok(vec![y.cast(x.dtype)?, indexes])
}

fn unpool<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, graph) = (node.input(0)?, node.graph);
    let (own, mut shape) = (Windows::of(node, x)?, x.shape.clone());
    for (side, length) in shape[2..].iter_mut().enumerate() {
        let added = own.kernel[side] - own.strides[side] - own.pads[side] - own.pads[side + own.kernel.len()];
        *length = graph.size(&ir::Int::from(&*length).times(&own.strides[side].into()).plus(&added.into()))?;
    }
    let shape = node.optional(2).map_or(Ok(shape), |_| node.sizes(2))?;
    check_length(&shape)?;
    let zeros = x.number(0.0).cast(x.dtype)?.expand(&[Expr::product(&shape)])?;
    one(zeros.moved(Move::Scatter(Indexing::Elements(0)), &[node.input(1)?.flat()?, x.flat()?], &[])?.reshape(&shape))
}

/// Each tap is added to its pixel. Those in the padding go to one more, which is dropped.
fn fold<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, graph, image) = (node.ranked(0, 3..=3)?, node.graph, node.sizes(1)?);
    check_length(&image)?;
    let own = Windows::new(node, node.numbers(2)?.unwrap_or_default(), image.len())?;
    let (mut places, mut is_inside, two) =
        (graph.int(0).unsqueeze(0, 2)?, graph.int(1).cast(DType::Bool)?.unsqueeze(0, 2)?, [1, 0]);
    for (side, length) in image.iter().enumerate() {
        let taps = own.taps(x, side, length)?;
        let joined = |outer: Tensor<'g>, op: Integer, inner: Tensor<'g>| {
            let all = outer.unsqueeze(2, 1)?.unsqueeze(1, 1)?.combine(op, inner.permute(&two)?.unsqueeze(1, 1)?)?;
            all.reshape(&[&all.shape[..2], &all.shape[2..]].map(Expr::product))
        };
        places = joined(places.times(graph.int(length))?, Integer::Add, taps.places)?;
        is_inside = joined(is_inside, Integer::And, taps.is_inside)?;
    }
    let (pixels, channels) = (Expr::product(&image), x.shape[1].apply(DimOp::Div, &places.shape[0]));
    let places = is_inside.select(places, graph.int(&pixels))?.flat()?;
    let shape = [x.shape[0].clone(), channels, pixels.apply(DimOp::Add, &Expr::constant(1))];
    let (zeros, terms) =
        (x.number(0.0).cast(x.dtype)?.expand(&shape)?, x.reshape(&[&shape[..2], &places.shape].concat())?);
    let y = zeros.moved(Move::Accumulate { indexing: Indexing::Slices(2), op: Integer::Add }, &[places, terms], &[])?;
    one(y.slice(2, &Expr::default(), &pixels, 1)?.with_dims(2..3, &image))
}
