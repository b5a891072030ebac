//! The trigonometric and hyperbolic functions that are no primitives. Each is within 1e-6 of its value, relatively.

use std::f32::consts::{FRAC_PI_2, LN_2};

use gearsmith_core::DType;
use gearsmith_core::moves::{Interpreted, Real};

use super::Operator;
use crate::frontend::onnx::node::{Node, Outputs, one};
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::Unary::{Abs, Cos, Exp, ExpM1, Ln, Ln1p, Sin, Sqrt};

pub(super) const OPERATORS: &[Operator] = &[
    ("Tan", "", |it| wide(it, Real::Tan, |x| x.unary(Sin)?.over(x.unary(Cos)?))),
    ("Asin", "", |it| odd(it, Real::Asin, |x| atan(x.over(from_one(x)?.times(x.plus(1.0)?)?.unary(Sqrt)?)?))),
    ("Acos", "", |it| wide(it, Real::Acos, |x| atan(from_one(x)?.over(x.plus(1.0)?)?.unary(Sqrt)?)?.times(2.0))),
    ("Atan", "", |it| odd(it, Real::Atan, atan)),
    ("Sinh", "", |it| odd(it, Real::Sinh, sinh)),
    ("Cosh", "", |it| {
        wide(it, Real::Cosh, |x| half_exp(x.unary(Abs)?).and_then(|half| half.plus(x.number(0.25).over(half)?)))
    }),
    ("Asinh", "", |it| odd(it, Real::Asinh, |x| area(x, x.plus(x.times(x)?.over(hypotenuse(x)?.plus(1.0)?)?)?))),
    ("Acosh", "", |it| {
        wide(it, Real::Acosh, |x| {
            area(x, x.minus(1.0)?.unary(Sqrt)?.times(x.plus(1.0)?.unary(Sqrt)?)?.plus(x.minus(1.0)?)?)
        })
    }),
    ("Atanh", "", |it| odd(it, Real::Atanh, |x| x.times(2.0)?.over(from_one(x)?)?.unary(Ln1p)?.times(0.5))),
];

fn wide<'g>(node: &Node<'_, 'g>, real: Real, function: impl Fn(Tensor<'g>) -> Built<'g>) -> Outputs<'g> {
    let x = node.input(0)?;
    // This refuses integers.
    x.unary(Abs)?;
    one(if x.dtype == DType::F64 {
        x.interpret(Interpreted::Real(real), &[], x.dtype)
    } else {
        function(x.as_float()?)
    })
}

/// An odd function, from its values above 0.
fn odd<'g>(node: &Node<'_, 'g>, real: Real, function: impl Fn(Tensor<'g>) -> Built<'g>) -> Outputs<'g> {
    wide(node, real, |x| {
        let y = function(x.unary(Abs)?)?;
        x.number(0.0).less(x)?.select(y, x.less(0.0)?.select(y.times(-1.0)?, x)?)
    })
}

fn from_one(x: Tensor<'_>) -> Built<'_> {
    x.number(1.0).minus(x)
}

fn hypotenuse(x: Tensor<'_>) -> Built<'_> {
    x.times(x)?.plus(1.0)?.unary(Sqrt)
}

/// The arctangent, for `x` from 0 on. Halving the angle twice leaves so little that five terms of its series are
/// enough.
fn atan(x: Tensor<'_>) -> Built<'_> {
    let is_steep = x.number(1.0).less(x)?;
    let reduced = is_steep.select(x.number(1.0).over(x)?, x)?;
    let t = (0..2).try_fold(reduced, |t, _| t.over(hypotenuse(t)?.plus(1.0)?))?;
    let series = [-7.0, 5.0, -3.0, 1.0]
        .iter()
        .try_fold(t.number(4.0 / 9.0), |sum, odd| t.times(t)?.times(sum)?.plus(4.0 / odd))?;
    is_steep.select(x.number(FRAC_PI_2).minus(t.times(series)?)?, t.times(series)?)
}

/// `exp(x) / 2`, which is finite for longer than `exp(x)` is.
fn half_exp(x: Tensor<'_>) -> Built<'_> {
    let root = x.times(0.5)?.unary(Exp)?;
    root.times(0.5)?.times(root)
}

fn sinh(x: Tensor<'_>) -> Built<'_> {
    let excess = x.unary(ExpM1)?;
    x.less(20.0)?.select(excess.plus(excess.over(excess.plus(1.0)?)?)?.times(0.5)?, half_exp(x)?)
}

/// `ln(1 + excess)`, which for a large `x` is `ln(2x)`.
fn area<'g>(x: Tensor<'g>, excess: Tensor<'g>) -> Built<'g> {
    x.less(1e6)?.select(excess.unary(Ln1p)?, x.unary(Ln)?.plus(LN_2)?)
}
