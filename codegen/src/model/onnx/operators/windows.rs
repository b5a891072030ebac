//! Convolution and pooling. A line is an image of height 1.

use gearsmith_core::contraction::{Convolution, Padding, Pooling, Statistic, Window};
use gearsmith_core::moves::Integer;
use gearsmith_core::{Contraction, DType, Dim, DimOp};

use super::Operator;
use super::indexing::surrounded;
use super::reductions::{combined, mean};
use crate::graph::Expr;
use crate::model::graph::{Built, Tensor};
use crate::model::int::Int;
use crate::model::onnx::node::{Node, Outcome, Outputs, one};

pub(super) const OPERATORS: &[Operator] = &[
    ("Conv", "three dims", convolution),
    ("ConvTranspose", "three dims", transposed_convolution),
    ("MaxPool", "three dims, and the output `Indices`", |it| pool(it, Statistic::Max)),
    ("AveragePool", "three dims", |it| {
        pool(it, if it.flag("count_include_pad", false) { Statistic::PaddedMean } else { Statistic::Mean })
    }),
    ("GlobalMaxPool", "", |it| one(combined(it.input(0)?, &Vec::from_iter(2..it.input(0)?.rank()), Integer::Max))),
    ("GlobalAveragePool", "", |it| one(mean(it.input(0)?, &Vec::from_iter(2..it.input(0)?.rank())))),
];

fn image<'g>(node: &Node<'_, 'g>, position: usize) -> Built<'g> {
    let rank = node.ranked(0, 3..=4)?.rank();
    node.ranked(position, rank..=rank)?.unsqueeze(2, 4 - rank)
}

/// The result, with the rank of the input.
fn like_the_input<'g>(node: &Node<'_, 'g>, y: Tensor<'g>) -> Outputs<'g> {
    one(y.with_dims(2..6 - node.input(0)?.rank(), &[]))
}

/// An attribute with `N / 2` lists of a number for each side, from `least`. A line has that for its height.
fn sides<const N: usize>(node: &Node<'_, '_>, name: &str, least: usize) -> Outcome<Option<[usize; N]>> {
    let (Some(given), count) = (node.list(name), node.input(0)?.rank() - 2) else { return Ok(None) };
    if given.len() != count * N / 2 || given.iter().any(|&size| !(least as i64..1 << 24).contains(&size)) {
        return Err(format!("`{name}` cannot be {given:?}"));
    }
    Ok(Some(std::array::from_fn(
        |index| if count == 2 || index % 2 == 1 { given[index * count / 2] as usize } else { least },
    )))
}

fn window(node: &Node<'_, '_>, ceil_mode: bool) -> Outcome<Window> {
    let (pads, mode) = (
        sides(node, "pads", 0)?.unwrap_or_default(),
        node.word("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?,
    );
    let padding = match mode {
        "NOTSET" => Padding::Explicit(pads),
        "VALID" => Padding::Explicit([0; 4]),
        "SAME_UPPER" => Padding::SameUpper,
        _ => Padding::SameLower,
    };
    let (strides, dilations) =
        (sides(node, "strides", 1)?.unwrap_or([1; 2]), sides(node, "dilations", 1)?.unwrap_or([1; 2]));
    Ok(Window { strides, dilations, padding, ceil_mode: ceil_mode && mode == "NOTSET", channels_last: false })
}

fn convolution<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, w, groups) = (image(node, 0)?, image(node, 1)?, node.positive("group", node.int("group", 1))?);
    let own = Convolution { window: window(node, false)?, groups, kernel: sides(node, "kernel_shape", 1)? };
    like_the_input(node, x.contract(Contraction::Convolution(own), &[Some(w), node.optional(2)])?)
}

fn pool<'g>(node: &Node<'_, 'g>, statistic: Statistic) -> Outputs<'g> {
    let (x, window, _) = (image(node, 0)?, window(node, node.flag("ceil_mode", false))?, node.take("storage_order"));
    let kernel = sides(node, "kernel_shape", 1)?.ok_or("its attribute `kernel_shape` is missing")?;
    if matches!(window.padding, Padding::Explicit(pads) if (0..4).any(|side| pads[side] >= window.span(side % 2, kernel[side % 2])))
    {
        return Err("its pads are as large as its window".into());
    }
    let floats = if x.dtype == DType::U8 { x.cast(DType::F32)? } else { x };
    like_the_input(
        node,
        floats.contract(Contraction::Pooling(Pooling { window, kernel, statistic }), &[])?.cast(x.dtype)?,
    )
}

/// A convolution for each phase of the stride, all in one, whose channels are then spread over the pixels. Unlike a
/// convolution of an image with zeros between its pixels, it multiplies next to none of them.
fn transposed_convolution<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, mut w, groups) = (image(node, 0)?, image(node, 1)?, node.positive("group", node.int("group", 1))?);
    let (given, _, zero) = (window(node, false)?, node.take("kernel_shape"), Expr::default());
    let [channels, each, height, width] = w.fixed_shape().ok_or("its weights must have fixed dims")?[..] else {
        unreachable!("it is an image")
    };
    let (kernel, strides, number) = ([height, width], given.strides, Expr::constant);
    let taps = [0, 1].map(|side| given.span(side, kernel[side]).div_ceil(strides[side]));
    for side in 0..2 {
        let (axis, spread) = (2 + side, kernel[side] * given.dilations[side]);
        w = surrounded(
            w.unsqueeze(axis + 1, 1)?,
            axis + 1,
            [&zero, &number(given.dilations[side] - 1)],
            w.number(0.0),
        )?;
        w = w.with_dims(axis..axis + 2, &[number(spread)])?.slice(
            axis,
            &zero,
            &number(given.span(side, kernel[side])),
            1,
        )?;
        w = surrounded(
            w,
            axis,
            [&zero, &number(taps[side] * strides[side] - given.span(side, kernel[side]))],
            w.number(0.0),
        )?;
    }
    let phases = w.reshape(&[groups, channels / groups, each, taps[0], strides[0], taps[1], strides[1]].map(number))?;
    let filters = [groups * each * strides[0] * strides[1], channels / groups, taps[0], taps[1]].map(number);
    let w = phases.reversed(3)?.reversed(5)?.permute(&[0, 2, 4, 6, 1, 3, 5])?.reshape(&filters)?;
    let padding = Padding::Explicit([0, 1, 0, 1].map(|side| taps[side] - 1));
    let window = Window { strides: [1; 2], dilations: [1; 2], padding, ..given };
    let y = x.contract(Contraction::Convolution(Convolution { window, groups, kernel: None }), &[Some(w)])?;

    let [rows, columns] = [0, 1].map(|side| y.shape[2 + side].apply(DimOp::Mul, &number(strides[side])));
    let y = y.with_dims(1..2, &[groups * each, strides[0], strides[1]].map(number))?.permute(&[0, 4, 2, 5, 3, 1])?;
    let mut y = y.with_dims(1..5, &[rows, columns])?.permute(&[0, 3, 1, 2])?;
    let (extra, wanted) =
        (sides::<2>(node, "output_padding", 0)?.unwrap_or_default(), sides::<2>(node, "output_shape", 1)?);
    for side in 0..2 {
        let (axis, int, ranges) = (2 + side, |size: usize| Int::from(size as i64), &node.graph.ranges);
        let spread = Int::from(&x.shape[axis]).times(&int(strides[side]));
        let whole = spread.minus(&int(strides[side])).plus(&int(given.span(side, kernel[side]) + extra[side]));
        let (first, length) = match (given.padding, wanted) {
            (Padding::Explicit(pads), None) => (number(pads[side]), whole.minus(&int(pads[side] + pads[side + 2]))),
            (padding, _) => {
                let length = wanted.map_or(spread, |wanted| int(wanted[side]));
                let excess = whole
                    .minus(&length)
                    .extreme(DimOp::Max, &int(0), ranges)
                    .plus(&int((padding != Padding::SameUpper).into()));
                (excess.over(&number(2)).size(), length)
            }
        };
        let lacking = length.plus(&(&first).into()).minus(&(&y.shape[axis]).into()).size();
        y = surrounded(y, axis, [&zero, &lacking], y.number(0.0))?.slice(axis, &first, &length.size(), 1)?;
    }
    like_the_input(node, node.optional(2).map_or(Ok(y), |_| y.plus(node.ranked(2, 1..=1)?.unsqueeze(1, 2)?))?)
}
