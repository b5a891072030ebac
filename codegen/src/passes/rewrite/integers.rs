//! Contractions of quantised tensors, which become contractions of their integers.

use gearsmith_core::contraction::Bits;
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, DType, Move};

use super::pattern::Match;
use crate::ir::builder::{Affine, Tensor, UNSIGNED};
use crate::ir::dag::Binary;
use crate::ir::{Map, Op, precision};

/// The bytes that a tensor stands for, if they have one scale and one zero point.
fn bytes<'g>(x: Tensor<'g>) -> Option<(Tensor<'g>, Affine<'g>)> {
    match (&x.op, &x.inputs[..]) {
        (Op::Map(Map::Dequantize), &[bytes, scale, zero]) => {
            let fits = bytes.dtype.is_byte() && bytes.shape == x.shape && scale.is_single() && zero.is_single();
            fits.then(|| (x.taken().inputs[0], Affine { scale, zero }))
        }
        _ => {
            let (view, inner) = x.view().filter(|_| x.dtype.is_float())?;
            // A cast of the model's own to 16 bits is meant to round.
            let is_own_node = x.labels.first().map(|it| &it.name) != inner.labels.first().map(|it| &it.name);
            let rounds = view == Rearrangement::Cast && x.dtype.size() < 4 && is_own_node;
            let (bytes, affine) = bytes(inner).filter(|_| !rounds)?;
            let bytes = if view == Rearrangement::Cast {
                bytes
            } else {
                x.graph.add(x.op.clone(), &[bytes], bytes.dtype).ok()?
            };
            Some((bytes, affine))
        }
    }
}

/// Exact sums that are only cast to floats are a contraction like any other, which the rules for weights know.
pub(super) fn sums_as_floats<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (Rearrangement::Cast, sums) = root.view()? else { return None };
    let (&Op::Contract(own), &[x, w, _, scale, zero], DType::I32) = (&sums.op, &sums.inputs[..], sums.dtype) else {
        return None;
    };
    sums.alone().filter(|_| root.dtype.is_float())?;
    x.dequantize(Affine { scale, zero }).and_then(|x| x.contract(own, &[Some(w)])?.cast(root.dtype)).ok()
}

/// Such sums are then multiplied by the scale of the bytes, which each call finds, times those of the weights.
pub(super) fn scale_of_bytes<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    root.either(Binary::Mul, |sums, scales| {
        let (&Op::Contract(own), &[x, w]) = (&sums.op, &sums.inputs[..]) else { return None };
        let (x, Affine { zero, .. }) = bytes(x).filter(|(_, affine)| affine.scale.scalar() == Some(1.0))?;
        sums.alone().filter(|_| root.shape == sums.shape && w.data().is_some())?;
        scales.either(Binary::Mul, |scale, others| {
            let scale = scale.reshape(&[]).ok().filter(|_| scale.is_single() && others.data().is_some())?;
            x.dequantize(Affine { scale, zero }).and_then(|x| x.contract(own, &[Some(w)])?.times(others)).ok()
        })
    })
}

/// What meets a weight that has a range from calibration is rounded with the one scale that spans that.
pub(super) fn static_scale<'g>(it: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (&Op::Contract(own), &[x, w, ..]) = (&root.op, &root.inputs[..]) else { return None };
    let [least, most] =
        it.options.range(w.name.get()?).filter(|_| w.data().is_some_and(|data| data.can_be_rounded()))?;
    let is_kept = it.options.keeps_precision(&root.labels, &root.op.name()) || !x.dtype.is_float();
    precision::format(&own, &w.data()?.shape, Bits::Eight, None, it.options.quantizes_first_layer())
        .filter(|_| !is_kept)?;
    let scale = Some((most - least) / 255.0).filter(|scale| scale.is_normal())?;
    let [scale, zero] = [scale, (-least / scale).round()].map(|value| root.graph.float(value));
    let rounded = |scale: f32| x.times(1.0 / scale)?.quantize(Affine { scale: x.number(1.0), zero }, UNSIGNED);
    let bytes = rounded_pixels(x, Affine { scale, zero }).or_else(|| rounded(scale.scalar()?).ok())?;
    bytes.contract_bytes(own, Affine { scale, zero }, &root.inputs[1..], root.dtype).ok()
}

/// The bytes of an image that is made from a camera's, with no floats in between.
fn rounded_pixels<'g>(x: Tensor<'g>, Affine { scale, zero }: Affine<'g>) -> Option<Tensor<'g>> {
    match (&x.op, &x.inputs[..]) {
        (Op::Move(Move::Pixels { rounds: false }, sizes), &[bytes, settings]) if x.dtype == DType::F32 => {
            let op = Op::Move(Move::Pixels { rounds: true }, sizes.clone());
            x.graph.add(op, &[bytes, settings, scale, zero], DType::U8).ok()
        }
        (Op::Move(Move::View(Rearrangement::Permute(_)), _), &[inner]) => {
            x.graph.add(x.op.clone(), &[rounded_pixels(inner, Affine { scale, zero })?], DType::U8).ok()
        }
        _ => None,
    }
}

pub(super) fn pixels<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (Op::Map(Map::Quantize(UNSIGNED)), &[x, scale, zero]) = (&root.op, &root.inputs[..]) else { return None };
    let is_plain = root.dtype == DType::U8 && root.shape == x.shape && scale.is_single() && zero.is_single();
    is_plain.then(|| rounded_pixels(x, Affine { scale, zero }))?
}

pub(super) fn contraction<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (Op::Contract(own), true) = (&root.op, root.inputs.first()?.dtype.is_float()) else { return None };
    let takes_bytes = match own {
        Contraction::Attention(_) => false,
        Contraction::Pooling(_) => true,
        Contraction::Convolution(own) if own.is_depthwise(&root.inputs[1].data()?.shape) => true,
        _ => root.inputs[1].data()?.format_as_published(own, true).is_some(),
    };
    let (x, affine) = bytes(root.inputs[0]).filter(|_| takes_bytes)?;
    x.contract_bytes(*own, affine, &root.inputs[1..], root.dtype).ok()
}

/// What was computed from integers has been rounded already, so one more rounding spares it a division.
pub(super) fn requantize<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    fn is_computed(x: Tensor<'_>, depth: usize) -> bool {
        let passes_on = x.op.is_map() || x.view().is_some();
        matches!(x.op, Op::Contract(_) if x.inputs[0].dtype == DType::U8)
            || (x.op == Op::Map(Map::Dequantize) && depth > 0)
            || (passes_on && depth < 4 && x.inputs.iter().any(|input| is_computed(input, depth + 1)))
    }
    let (Op::Map(Map::Quantize(_)), &[x, scale, zero]) = (&root.op, &root.inputs[..]) else { return None };
    let inverse = is_computed(x, 0).then(|| scale.scalar())??.recip();
    let scaled =
        x.times(inverse).ok().filter(|scaled| inverse.is_normal() && inverse != 1.0 && scaled.shape == root.shape)?;
    root.graph.add(root.op.clone(), &[scaled, root.graph.float(1.0), zero], root.dtype).ok()
}
