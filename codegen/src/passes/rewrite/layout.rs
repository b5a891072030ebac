//! Moves that can go, and the layout of images.

use gearsmith_core::contraction::{Convolution, Pooling};
use gearsmith_core::moves::{Indexing, Rearrangement};
use gearsmith_core::{Contraction, DType, Move, Role};

use super::pattern::Match;
use crate::ir::builder::Tensor;
use crate::ir::operator::AttributeKind;
use crate::ir::{Literal, Op, Setting};

const TO_NHWC: [usize; 4] = [0, 2, 3, 1];
/// Also where each dim of NCHW lies in NHWC.
const TO_NCHW: [usize; 4] = [0, 3, 1, 2];

/// PyTorch swaps the last two dims between a reshape to three and one back.
pub(super) fn tidy<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (Rearrangement::Reshape, swapped) = root.view()? else { return None };
    let (Rearrangement::Permute([0, 2, 1, 3, ..]), flat) = swapped.view()? else { return None };
    let (Rearrangement::Reshape, x) = flat.view()? else { return None };
    let keeps_both = flat.rank() == 3 && !flat.may_be_invalid() && x.shape.ends_with(&flat.shape[1..]);
    x.transposed().ok().filter(|result| keeps_both && result.shape == root.shape)
}

/// Every step widens what it loads. This comes after the fusions, whose results take the dtype of their inputs.
pub(super) fn widening<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (Rearrangement::Cast, x) = root.view()? else { return None };
    (root.dtype == DType::F32 && x.dtype.is_float()).then_some(x)
}

/// Puts each window between two transpositions, and moves the second past whatever follows, until it meets the next
/// window's first and both vanish.
pub(super) fn channels_last<'g>(it: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    match root.rank() {
        _ if it.options.prefer_nhwc() == Some(false) => return None,
        3 => return map_of_lines(root),
        4 => {}
        _ => return None,
    }
    let turned = |window| gearsmith_core::contraction::Window { channels_last: true, ..window };
    let (op, images) = match root.op {
        Op::Contract(Contraction::Convolution(own)) if !own.window.channels_last => {
            (Op::Contract(Contraction::Convolution(Convolution { window: turned(own.window), ..own })), 1)
        }
        Op::Contract(Contraction::Pooling(own)) if !own.window.channels_last => {
            (Op::Contract(Contraction::Pooling(Pooling { window: turned(own.window), ..own })), 1)
        }
        _ => in_nhwc(root).filter(|(_, images)| root.inputs[..*images].iter().any(is_turned))?,
    };
    let input = |(position, &x): (usize, &Tensor<'g>)| match position < images && (!x.is_scalar() || x.rank() == 4) {
        true => x.unsqueeze(0, 4 - x.rank())?.permute(&TO_NHWC),
        false => Ok(x),
    };
    let inputs = root.inputs.iter().enumerate().map(input).collect::<Result<Vec<_>, _>>().ok()?;
    root.graph.add(op, &inputs, root.dtype).and_then(|y| y.permute(&TO_NCHW)).ok()
}

fn is_turned(x: &Tensor<'_>) -> bool {
    x.rank() == 4 && matches!(x.view(), Some((Rearrangement::Permute([0, 3, 1, 2, ..]), _)))
}

/// Likewise for a map after a window of one side, whose lines are images of height 1.
fn map_of_lines<'g>(root: Tensor<'g>) -> Option<Tensor<'g>> {
    let is_line = |x: &Tensor<'g>| match x.view() {
        Some((Rearrangement::Reshape, image)) if is_turned(&image) => {
            x.shape == [0, 1, 3].map(|dim| image.shape[dim].clone())
        }
        _ => false,
    };
    let input = |&x: &Tensor<'g>| match x.is_scalar() && x.rank() < 3 {
        true => Ok(x),
        false => x.unsqueeze(0, 3 - x.rank())?.unsqueeze(2, 1)?.permute(&TO_NHWC),
    };
    let inputs = (root.op.is_plain_map() && root.inputs.iter().any(is_line)).then(|| root.inputs.iter().map(input))?;
    let y = root.graph.add(root.op.clone(), &inputs.collect::<Result<Vec<_>, _>>().ok()?, root.dtype);
    y.and_then(|y| y.permute(&TO_NCHW)?.with_dims(2..3, &[])).ok()
}

/// The same operation on NHWC, and how many of its inputs are images.
fn in_nhwc(root: Tensor<'_>) -> Option<(Op, usize)> {
    let (all, moved) = (root.inputs.len(), |own, sizes: &[_]| Op::Move(own, sizes.into()));
    Some(match &root.op {
        op if op.is_plain_map() || matches!(op, Op::Move(Move::View(Rearrangement::Cast), _)) => (op.clone(), all),
        &Op::Move(Move::Concat { axis, parts }, _) => (moved(Move::Concat { axis: TO_NCHW[axis], parts }, &[]), all),
        &Op::Move(Move::View(Rearrangement::Slice { axis, step }), ref sizes) => {
            (moved(Move::View(Rearrangement::Slice { axis: TO_NCHW[axis], step }), sizes), 1)
        }
        &Op::Move(Move::Gather(Indexing::Slices(axis)), _) if root.inputs[1].rank() == 1 => {
            (moved(Move::Gather(Indexing::Slices(TO_NCHW[axis])), &[]), 1)
        }
        Op::Kernel(kernel)
            if root.op.tile().is_none() && all == 1 && kernel.operator.inputs[0].role != Role::Channel =>
        {
            let (place, mut kernel) = (kernel.operator.attribute(|kind| kind == AttributeKind::Axis)?, kernel.clone());
            let axis = TO_NCHW[kernel.settings[place].int()?.rem_euclid(4) as usize];
            kernel.settings[place] = Setting::Fixed(Literal::Int(axis as i64));
            (Op::Kernel(kernel), 1)
        }
        _ => return None,
    })
}
