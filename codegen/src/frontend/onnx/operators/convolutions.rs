//! The convolutions whose taps are gathered first: those of three sides, and the deformable one.

use gearsmith_core::moves::Integer;
use gearsmith_core::{Dim, DimOp};

use super::Given::{self, Int, Ints, Word};
use super::sampling::{total, weighted};
use super::taps::{Taps, Windows};
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::ir::builder::Tensor;
use crate::ir::dag::Unary::Floor;
use crate::ir::{self, Expr};

impl Windows {
    fn of_weight(node: &Node<'_, '_>, sides: usize) -> Outcome<Self> {
        let w = node.ranked(1, sides + 2..=sides + 2)?;
        node.ignore(&["kernel_shape"]);
        let kernel: Vec<usize> = Expr::all_known(&w.shape[2..]).ok_or("the sides of its weight must be fixed")?;
        Self::new(node, kernel.iter().map(|&side| side as i64).collect(), sides)
    }

    /// Runs an operator of three sides as one of two. The taps along the depth become its channels.
    fn by_slices<'g>(
        &self,
        node: &Node<'_, 'g>,
        kind: &str,
        (taps, w): (Taps<'g>, Tensor<'g>),
        more: &[(&str, Given<'_>)],
    ) -> Outputs<'g> {
        let slices = taps.of(node.input(0)?, 2, 0.0)?.permute(&[0, 2, 1, 3, 4, 5])?;
        let images =
            slices.with_dims(0..4, &[Expr::product(&slices.shape[..2]), Expr::product(&slices.shape[2..4])])?;
        let given = [
            ("group", Int(node.int("group", 1))),
            ("strides", Ints(&self.strides[1..])),
            ("dilations", Ints(&self.dilations[1..])),
            ("pads", Ints(&[1, 2, 4, 5].map(|at| self.pads[at]))),
            ("auto_pad", Word(self.auto_pad)),
        ];
        let y = node.call(kind, [Some(images), Some(w), node.optional(2)], &[&given, more].concat())?;
        one(y.with_dims(0..1, &slices.shape[..2])?.permute(&[0, 2, 1, 3, 4]))
    }
}

pub(super) fn convolution<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, own, w) = (node.ranked(0, 5..=5)?, Windows::of_weight(node, 3)?, node.input(1)?);
    let w = w.with_dims(1..3, &[Expr::product(&w.shape[1..3])])?;
    own.by_slices(node, "Conv", (own.taps(x, 0, &x.shape[2])?, w), &[])
}

pub(super) fn transposed<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, own, graph) = (node.ranked(0, 5..=5)?, Windows::of_weight(node, 3)?, node.graph);
    let (&[extra @ 0..0x100_0000, ref rest @ ..], "NOTSET") =
        (node.list("output_padding").unwrap_or(&[0; 3]), own.auto_pad)
    else {
        return Err("its `auto_pad` or its `output_padding` is not supported with three dims".into());
    };
    let (stride, depth) = (graph.int(own.strides[0]), &x.shape[2]);
    let added = (own.kernel[0] - 1) * own.dilations[0] + 1 + extra - own.strides[0] - own.pads[0] - own.pads[3];
    let length = graph.size(&ir::Int::from(depth).times(&own.strides[0].into()).plus(&added.into()))?;
    let taps = graph.count(&Expr::constant(own.kernel[0] as usize))?.times(graph.int(own.dilations[0]))?;
    // Among the slices of the input, once those are spread out by the stride.
    let wanted = graph.count(&length)?.plus(graph.int(own.pads[0]))?.unsqueeze(1, 1)?.minus(taps)?;
    let places = wanted.over(stride)?.clamp(0.0, graph.int(depth).minus(1.0)?)?;
    let (is_inside, w) =
        (places.times(stride)?.combine(Integer::Equal, wanted)?, node.input(1)?.permute(&[0, 2, 1, 3, 4])?);
    let (taps, w) =
        (Taps { wanted, places, is_inside, is_padded: is_inside }, w.with_dims(0..2, &[Expr::product(&w.shape[..2])])?);
    own.by_slices(node, "ConvTranspose", (taps, w), &[("output_padding", Ints(rest))])
}

/// Each tap is read between the pixels, and becomes a channel of a pointwise convolution.
pub(super) fn deformed<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, own, w) = (node.ranked(0, 4..=4)?, Windows::of_weight(node, 2)?, node.input(1)?);
    let groups = Expr::constant(node.count("offset_group", 1)?);
    let images = x.with_dims(0..2, &[x.shape[0].apply(DimOp::Mul, &groups), x.shape[1].apply(DimOp::Div, &groups)])?;
    let [rows, columns] = [0, 1].map(|side| own.taps(x, side, &x.shape[2 + side])?.wanted.as_float()?.transposed());
    let (rows, columns, kernel) = (rows?, columns?, [&images.shape[..1], &w.shape[2..]].concat());
    let sides = [rows.shape[1].clone(), columns.shape[1].clone()];
    // With as many elements, and sides that broadcast, it has the sides of the result.
    let by_tap = |position: usize, dims: &[Expr]| {
        let x = node.ranked(position, 4..=4)?.as_float()?.with_dims(0..2, dims)?;
        x.reshape(&[dims, &sides].concat()).map(|fitted| fitted.must_be_valid()).map(|()| x)
    };
    let offsets = by_tap(2, &[&kernel[..], &[Expr::constant(2)]].concat())?;
    let between = |side: usize, regular: Tensor<'g>| {
        let place = offsets.at(3, side)?.plus(regular)?;
        let (below, past) = (place.unary(Floor)?, place.minus(place.unary(Floor)?)?);
        Ok::<_, String>(vec![(below, past.number(1.0).minus(past)?), (below.plus(1.0)?, past)])
    };
    let taps = [between(0, rows.unsqueeze(2, 1)?.unsqueeze(1, 1)?)?, between(1, columns.unsqueeze(1, 1)?)?];
    let mut terms =
        total(&weighted(images, node.graph.count(&images.shape[0])?.unsqueeze(1, 4)?, &taps)?, Integer::Add)?;
    if node.optional(4).is_some() {
        terms = terms.times(by_tap(4, &kernel)?.unsqueeze(5, 1)?)?;
    }
    let channels = x.shape[1].apply(DimOp::Mul, &Expr::product(&w.shape[2..]));
    let terms = terms.permute(&[0, 5, 1, 2, 3, 4])?.with_dims(0..4, &[x.shape[0].clone(), channels])?;
    let w = w.with_dims(1..4, &[Expr::product(&w.shape[1..])])?.unsqueeze(2, 2)?;
    one(node.call("Conv", [Some(terms), Some(w), node.optional(3)], &[("group", Int(node.int("group", 1)))]))
}
