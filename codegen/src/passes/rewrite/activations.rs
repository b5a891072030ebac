//! GELU, SiLU and the gates.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::pattern::{Factors, Match, is_about};
use crate::ir::Literal;
use crate::ir::builder::Tensor;
use crate::ir::dag::{Binary, Unary};

pub(super) fn gelu<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let factors = Some(Factors::of(root)).filter(|factors| factors.scale == 0.5)?;
    let slope = FRAC_2_PI.sqrt();
    let forms = [(Unary::Erf, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]), (Unary::Tanh, [0.0, slope, 0.0, 0.044715 * slope])];
    let pairs = factors.times.iter().flat_map(|&step| factors.times.iter().map(move |&x| (step, x)));
    pairs.flat_map(|pair| forms.map(|form| (pair, form))).find_map(|((step, x), (function, wanted))| {
        let inner =
            step.either(Binary::Add, |one, other| other.operand_of(function).filter(|_| one.scalar() == Some(1.0)))?;
        inner.cubic_in(x, 0)?.into_iter().zip(wanted).all(|(own, wanted)| is_about(own, wanted)).then_some(())?;
        let gelu = x.kernel("gelu", &[], &[Literal::Approximate { erf: function == Unary::Erf }]);
        factors.around(gelu.ok()?, [(step, false), (x, false)]).ok()
    })
}

pub(super) fn silu<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    root.either(Binary::Mul, |x, other| other.operand_of(Unary::Sigmoid).filter(|inner| *inner == x))?
        .kernel("silu", &[], &[])
        .ok()
}

pub(super) fn gate<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    root.either(Binary::Mul, |linear, activated| {
        let gates = [("gelu", "geglu"), ("silu", "swiglu"), ("relu", "reglu")];
        let ((inputs, form), kind) =
            gates.into_iter().find_map(|(function, gate)| Some((activated.alone()?.call_of(function)?, gate)))?;
        let ((x, axis, is_left), other) = (inputs[0]?.half()?, linear.half()?);
        let dim = if axis + 1 == x.rank() { -1 } else { axis as i64 };
        let settings = [&[Literal::Int(dim)], &form[..], &[Literal::Bool(is_left)]].concat();
        (other == (x, axis, !is_left)).then(|| x.kernel(kind, &[], &settings).ok())?
    })
}
