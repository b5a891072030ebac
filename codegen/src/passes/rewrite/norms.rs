//! The norms. Each is first recognised bare, and then takes in the scale and the shift that follow it.

use gearsmith_core::Dim;
use gearsmith_core::moves::Rearrangement;

use super::pattern::{Factors, Match};
use crate::ir::Literal;
use crate::ir::builder::Tensor;
use crate::ir::dag::{Binary, Unary};

pub(super) fn layer_norm<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let bare = |centred: Tensor<'g>, epsilon| {
        let [x, mean] = centred.operands_of(Binary::Sub)?;
        let affine = [1.0, 0.0].map(|value| Some(x.number(value)));
        (mean.rows_of("reduce_mean")? == x)
            .then(|| x.kernel("layer_norm", &affine, &[Literal::Int(-1), epsilon]).ok())?
    };
    over_its_root_mean_square(root, bare).or_else(|| affine(root, "layer_norm", Some))
}

pub(super) fn rms_norm<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let bare = |x: Tensor<'g>, epsilon| x.kernel("rms_norm", &[Some(x.number(1.0))], &[epsilon]).ok();
    over_its_root_mean_square(root, bare).or_else(|| affine(root, "rms_norm", Some))
}

pub(super) fn group_norm<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    const KIND: &str = "group_norm_silu";
    let between_reshapes = || {
        let (Rearrangement::Reshape, norm) = root.view()? else { return None };
        let (inputs, settings) = norm.alone()?.call_of(KIND)?;
        let (Rearrangement::Reshape, x) = inputs[0]?.taken().view()? else { return None };
        let is_bare = inputs[1]?.is_all(|gamma| gamma == 1.0) && inputs[2]?.is_all(|beta| beta == 0.0);
        let has_groups = x.shape.get(1)?.known()?.is_multiple_of(norm.shape[1].known()?) && x.shape[0] == norm.shape[0];
        (is_bare && has_groups && x.shape == root.shape).then(|| x.kernel(KIND, &[None, None], &settings).ok())?
    };
    let activated = || {
        let (inputs, settings) = root.call_of("silu")?.0[0]?.alone()?.call_of(KIND)?;
        (settings[2] == Literal::Bool(false)).then_some(())?;
        inputs[0]?.kernel(KIND, &inputs[1..], &[settings[0], settings[1], Literal::Bool(true)]).ok()
    };
    between_reshapes().or_else(activated).or_else(|| affine(root, KIND, |other| other.along(&root.shape, 1)))
}

/// `x / sqrt(mean(x²) + epsilon)` among the factors of a product, where `bare` makes a norm of `x` and `epsilon`.
fn over_its_root_mean_square<'g>(
    root: Tensor<'g>,
    bare: impl Fn(Tensor<'g>, Literal) -> Option<Tensor<'g>>,
) -> Option<Tensor<'g>> {
    let factors = Some(Factors::of(root)).filter(|factors| factors.scale == 1.0)?;
    let power = |x: Tensor<'g>, exponent: f32| {
        x.operands_of(Binary::Pow).filter(|[_, own]| own.scalar() == Some(exponent)).map(|[base, _]| base)
    };
    let divisors = factors
        .over
        .iter()
        .filter_map(|&factor| Some(((factor, true), factor.operand_of(Unary::Sqrt).or_else(|| power(factor, 0.5))?)));
    divisors.chain(factors.times.iter().filter_map(|&factor| Some(((factor, false), power(factor, -0.5)?)))).find_map(
        |(factor, sum)| {
            let (squares, epsilon) =
                sum.either(Binary::Add, |mean, epsilon| Some((mean.rows_of("reduce_mean")?, epsilon.scalar()?)))?;
            let x = power(squares, 2.0).or_else(|| squares.either(Binary::Mul, |a, b| (a == b).then_some(a)))?;
            factors
                .times
                .contains(&x)
                .then(|| factors.around(bare(x, Literal::Float(epsilon))?, [factor, (x, false)]).ok())?
        },
    )
}

/// A product with a norm that has no scale or shift yet, or a sum with one that has no shift. `operand` gives the other
/// side in the form that the norm takes.
fn affine<'g>(root: Tensor<'g>, kind: &str, operand: impl Fn(Tensor<'g>) -> Option<Tensor<'g>>) -> Option<Tensor<'g>> {
    [(Binary::Mul, 1), (Binary::Add, 2)].into_iter().find_map(|(op, place)| {
        root.either(op, |norm, other| {
            let (mut inputs, settings) = norm.alone()?.call_of(kind)?;
            let is_unused = |place: usize| {
                inputs[place].is_none_or(|given| given.scalar() == Some(if place == 1 { 1.0 } else { 0.0 }))
            };
            let is_open = place < inputs.len()
                && (place..inputs.len()).all(is_unused)
                && !settings.contains(&Literal::Bool(true));
            (is_open && root.shape == norm.shape).then_some(())?;
            inputs[place] = Some(operand(other)?);
            inputs[0]?.kernel(kind, &inputs[1..], &settings).ok()
        })
    })
}
