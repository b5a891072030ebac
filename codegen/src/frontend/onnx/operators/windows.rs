//! Convolution and pooling. A line is an image of height 1.

use gearsmith_core::contraction::{Convolution, Padding, Pooling, Statistic, Window};
use gearsmith_core::moves::Integer;
use gearsmith_core::{Contraction, DType, Dim};

use super::Given::{Int, Ints};
use super::indexing::surrounded;
use super::reductions::{combined, mean};
use super::{Operator, convolutions, taps};
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::ir::Expr;
use crate::ir::builder::{Affine, Built, Tensor};

pub(super) const OPERATORS: &[Operator] = &[
    ("Conv", "", |it| if it.input(0)?.rank() > 4 { convolutions::convolution(it) } else { convolution(it) }),
    ("ConvTranspose", "three dims with `output_shape` or `auto_pad`", |it| {
        if it.input(0)?.rank() > 4 { convolutions::transposed(it) } else { super::transposed::convolution(it) }
    }),
    ("CausalConvWithState", "", causal_convolution),
    ("MaxPool", "", |it| {
        if it.input(0)?.rank() > 4 || it.wants(1) || it.input(0)?.dtype == DType::F64 {
            taps::greatest(it)
        } else {
            pool(it, Statistic::Max)
        }
    }),
    ("AveragePool", "", |it| match it.input(0)?.rank() {
        5.. => taps::average(it),
        _ => pool(it, if it.flag("count_include_pad", false) { Statistic::PaddedMean } else { Statistic::Mean }),
    }),
    ("GlobalMaxPool", "", |it| one(combined(it.input(0)?, &Vec::from_iter(2..it.input(0)?.rank()), Integer::Max))),
    ("GlobalAveragePool", "", |it| one(mean(it.input(0)?, &Vec::from_iter(2..it.input(0)?.rank())))),
];

pub(super) fn image<'g>(node: &Node<'_, 'g>, position: usize) -> Built<'g> {
    let rank = node.ranked(0, 3..=4)?.rank();
    node.ranked(position, rank..=rank)?.unsqueeze(2, 4 - rank)
}

/// The result, with the rank of the input.
pub(super) fn like_the_input<'g>(node: &Node<'_, 'g>, y: Tensor<'g>) -> Outputs<'g> {
    one(y.with_dims(2..6 - node.input(0)?.rank(), &[]))
}

/// An attribute with `N / 2` lists of a number for each side, from `least`. A line has that for its height.
pub(super) fn sides<const N: usize>(node: &Node<'_, '_>, name: &str, least: usize) -> Outcome<Option<[usize; N]>> {
    let (Some(given), count) = (node.list(name), node.input(0)?.rank() - 2) else { return Ok(None) };
    if given.len() != count * N / 2 || given.iter().any(|&size| !(least as i64..1 << 24).contains(&size)) {
        return Err(format!("`{name}` cannot be {given:?}"));
    }
    Ok(Some(std::array::from_fn(
        |index| if count == 2 || index % 2 == 1 { given[index * count / 2] as usize } else { least },
    )))
}

pub(super) fn window(node: &Node<'_, '_>, ceil_mode: bool) -> Outcome<Window> {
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

pub(super) fn convolution_of(node: &Node<'_, '_>) -> Outcome<Contraction> {
    let (groups, window) = (node.count("group", 1)?, window(node, false)?);
    Ok(Contraction::Convolution(Convolution { window, groups, kernel: sides(node, "kernel_shape", 1)?, direct: false }))
}

fn convolution<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, w) = (image(node, 0)?, image(node, 1)?);
    like_the_input(node, x.contract(convolution_of(node)?, &[Some(w), node.optional(2)])?)
}

/// Each channel of a line by itself, after the samples that the last call has left.
fn causal_convolution<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, w, dilation) = (node.ranked(0, 3..=3)?, node.ranked(1, 3..=3)?, node.int("dilation", 1));
    let [channels, _, taps @ 1..=usize::MAX] = w.fixed_shape().unwrap_or_default()[..] else {
        return Err("its weights must have fixed dims, and a tap".into());
    };
    let history = Expr::constant((taps - 1).saturating_mul(node.positive("dilation", dilation)?));
    let past = node.optional(3).map_or_else(|| x.number(0.0).cast(x.dtype), Ok)?;
    let samples = past.expand(&[&x.shape[..2], std::slice::from_ref(&history)].concat())?.concat(&[x], 2)?;
    let given = [("group", Int(channels as i64)), ("dilations", Ints(&[dilation]))];
    // One more sample keeps the window within them when there are no new ones.
    let padded = surrounded(samples, 2, [&Expr::default(), &Expr::constant(1)], x.number(0.0))?;
    let y = node.call("Conv", [Some(padded), Some(w), node.optional(2)], &given)?.slice(
        2,
        &Expr::default(),
        &x.shape[2],
        1,
    )?;
    let y =
        if node.word("activation", &["none", "silu", "swish"])? == "none" { y } else { y.kernel("silu", &[], &[])? };
    Ok(vec![y, samples.slice(2, &x.shape[2], &history, 1)?])
}

fn pool<'g>(node: &Node<'_, 'g>, statistic: Statistic) -> Outputs<'g> {
    let (x, window) = (image(node, 0)?, window(node, node.flag("ceil_mode", false))?);
    node.ignore(&["storage_order"]);
    let kernel = sides(node, "kernel_shape", 1)?.ok_or("its attribute `kernel_shape` is missing")?;
    if window.pads_cover(kernel) {
        return Err("its pads are as large as its window".into());
    }
    let own = Contraction::Pooling(Pooling { window, kernel, statistic });
    if !x.dtype.is_byte() {
        return like_the_input(node, x.contract(own, &[])?);
    }
    let whole = Affine { scale: node.graph.float(1.0), zero: node.graph.float(0.0) };
    like_the_input(node, x.widened()?.contract(own, &[])?.quantize(whole, node.span(0)?)?)
}
