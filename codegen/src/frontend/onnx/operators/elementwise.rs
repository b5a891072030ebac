//! Arithmetic, logic, activations and casts.

use gearsmith_core::DType;
use gearsmith_core::moves::{Integer, Interpreted};

use super::Operator;
use crate::frontend::onnx::node::{Node, Outputs, one};
use crate::ir::Literal;
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::{Base, Compare, Unary};

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    ("Add", "", |it| fold(it, Integer::Add)),
    ("Sub", "", |it| fold(it, Integer::Sub)),
    ("Mul", "", |it| fold(it, Integer::Mul)),
    ("Div", "", |it| fold(it, Integer::Div)),
    ("Mod", "", |it| fold(it, if it.flag("fmod", false) { Integer::Rem } else { Integer::Mod })),
    ("Pow", "", pow),
    ("Min", "", |it| fold(it, Integer::Min)),
    ("Max", "", |it| fold(it, Integer::Max)),
    ("Sum", "", |it| fold(it, Integer::Add)),
    ("Mean", "", |it| one(fold(it, Integer::Add)?[0].over(it.inputs.len() as f32))),
    ("Neg", "", |it| one(negated(it.input(0)?))),
    ("Abs", "", abs),
    ("Sign", "", sign),
    ("Reciprocal", "", |it| one(it.graph.float(1.0).over(it.input(0)?))),
    ("Sqrt", "", |it| unary(it, Unary::Sqrt)),
    ("Exp", "", |it| unary(it, Unary::Exp)),
    ("Log", "", |it| unary(it, Unary::Log(Base::E))),
    ("Expm1", "", |it| unary(it, Unary::ExpM1)),
    ("Log1p", "", |it| unary(it, Unary::Ln1p)),
    ("Erf", "", |it| unary(it, Unary::Erf)),
    ("Sin", "", |it| unary(it, Unary::Sin)),
    ("Cos", "", |it| unary(it, Unary::Cos)),
    ("Floor", "", |it| unary(it, Unary::Floor)),
    ("Ceil", "", |it| unary(it, Unary::Ceil)),
    ("Round", "", |it| unary(it, Unary::RoundTiesEven)),
    ("Clip", "", clip),

    ("Equal", "", |it| fold(it, Integer::Equal)),
    ("Less", "", |it| fold(it, Integer::Less)),
    ("Greater", "", |it| one(it.input(1)?.less(it.input(0)?))),
    ("LessOrEqual", "", |it| one(at_most(it.input(0)?, it.input(1)?))),
    ("GreaterOrEqual", "", |it| one(at_most(it.input(1)?, it.input(0)?))),
    ("IsNaN", "", |it| one(it.input(0)?.compare(Compare::Ne, it.input(0)?))),
    ("IsInf", "", is_inf),
    ("And", "", |it| fold(it, Integer::And)),
    ("Or", "", |it| fold(it, Integer::Or)),
    ("Xor", "", |it| fold(it, Integer::Xor)),
    ("Not", "", |it| one(it.input(0)?.not())),
    ("BitwiseAnd", "", |it| fold(it, Integer::And)),
    ("BitwiseOr", "", |it| fold(it, Integer::Or)),
    ("BitwiseXor", "", |it| fold(it, Integer::Xor)),
    ("BitwiseNot", "", |it| one(it.input(0)?.combine(Integer::Xor, -1.0))),
    ("BitShift", "", shift),
    ("Where", "", |it| one(it.input(0)?.select(it.input(1)?, it.input(2)?))),

    ("Relu", "", |it| if it.input(0)?.dtype.is_float() { kernel(it, "relu", &[]) } else { one(it.input(0)?.combine(Integer::Max, 0.0)) }),
    ("LeakyRelu", "", |it| kernel(it, "leaky_relu", &[it.float("alpha", 0.01)])),
    ("PRelu", "", |it| one(below(it.input(0)?, it.input(0)?.times(it.input(1)?)?))),
    ("ThresholdedRelu", "", thresholded_relu),
    ("Shrink", "", shrink),
    ("Elu", "", |it| kernel(it, "elu", &[it.float("alpha", 1.0)])),
    ("Selu", "", |it| one(kernel(it, "elu", &[it.float("alpha", 1.673_263_2)])?[0].times(it.float("gamma", 1.050_701)))),
    ("Celu", "", celu),
    ("Gelu", "", gelu),
    ("Sigmoid", "", |it| unary(it, Unary::Sigmoid)),
    ("Tanh", "", |it| unary(it, Unary::Tanh)),
    ("HardSigmoid", "", |it| kernel(it, "hardsigmoid", &[it.float("alpha", 0.2), it.float("beta", 0.5)])),
    ("HardSwish", "", |it| kernel(it, "hardswish", &[])),
    ("Swish", "", |it| kernel(it, "quick_gelu", &[it.float("alpha", 1.0)])),
    ("SwiGLU", "", |it| one(kernel(it, "quick_gelu", &[it.float("alpha", 1.0)])?[0].times(it.input(1)?))),
    ("GeGLU", "", |it| one(gelu(it)?[0].times(it.input(1)?))),
    ("Softplus", "", |it| kernel(it, "softplus", &[])),
    ("Softsign", "", |it| one(it.input(0)?.over(it.input(0)?.unary(Unary::Abs)?.plus(1.0)?))),
    ("Mish", "", |it| kernel(it, "mish", &[])),

    ("Cast", "", |it| cast(it, it.dtype("to")?)),
    ("CastLike", "", |it| cast(it, it.input(1)?.dtype)),
    ("BitCast", "", bit_cast),
    ("Identity", "", |it| one(it.input(0))),
    ("Dropout", "training", dropout),
];

fn fold<'g>(node: &Node<'_, 'g>, op: Integer) -> Outputs<'g> {
    one((1..node.inputs.len()).try_fold(node.input(0)?, |result, next| result.combine(op, node.input(next)?)))
}

fn unary<'g>(node: &Node<'_, 'g>, op: Unary) -> Outputs<'g> {
    one(node.input(0)?.unary(op))
}

fn kernel<'g>(node: &Node<'_, 'g>, kind: &str, scalars: &[f32]) -> Outputs<'g> {
    one(node.input(0)?.kernel(kind, &[], &scalars.iter().copied().map(Literal::Float).collect::<Vec<_>>()))
}

fn pow<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (base, exponent) = (node.input(0)?, node.input(1)?);
    let float = if [base, exponent].iter().any(|x| x.dtype == DType::F64) { DType::F64 } else { DType::F32 };
    let as_float = |x: Tensor<'g>| if x.dtype.is_float() { Ok(x) } else { x.cast(float) };
    one(match (base.dtype.is_float(), exponent.dtype.is_float()) {
        (false, false) => base.combine(Integer::Pow, exponent),
        (true, _) => base.combine(Integer::Pow, as_float(exponent)?),
        // A whole exponent must give the exact power, which a float could miss by a hair.
        (false, true) => {
            let is_whole = exponent.combine(Integer::Equal, exponent.unary(Unary::Abs)?.unary(Unary::Floor)?)?;
            let exact = base.combine(Integer::Pow, exponent.unary(Unary::Abs)?.cast(DType::I64)?)?;
            is_whole.select(exact, as_float(base)?.combine(Integer::Pow, exponent)?.cast(base.dtype)?)
        }
    })
}

/// A count that is negative, or the width or more, shifts every bit out.
fn shift<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, count) = (node.input(0)?, node.input(1)?.cast(DType::I64)?);
    let count = count.less(0.0)?.select(count.number(64.0), count.combine(Integer::Min, 64.0)?)?;
    let op = if node.word("direction", &["LEFT", "RIGHT"])? == "LEFT" { Integer::Shl } else { Integer::Shr };
    // In two steps, since each goes by six bits of its count.
    let half = count.combine(Integer::Shr, 1.0)?;
    let wide = if x.dtype == DType::U64 { x } else { x.cast(DType::I64)? };
    one(wide.combine(op, half)?.combine(op, count.minus(half)?)?.cast(x.dtype))
}

fn shrink<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node
        .input(0)
        .and_then(|x| if x.dtype.is_float() || x.dtype.is_byte() { x.as_float() } else { x.cast(DType::F64) })?;
    let (bias, limit) = (node.float("bias", 0.0), node.float("lambd", 0.5));
    let above = x.number(limit).less(x)?.select(x.minus(bias)?, x.number(0.0))?;
    one(x.less(-limit)?.select(x.plus(bias)?, above)?.cast(node.input(0)?.dtype))
}

fn negated(x: Tensor<'_>) -> Built<'_> {
    if x.dtype.is_float() { x.unary(Unary::Neg) } else { x.number(0.0).minus(x) }
}

/// `other` where `x` is negative, and else `x`.
fn below<'g>(x: Tensor<'g>, other: Tensor<'g>) -> Built<'g> {
    x.less(0.0)?.select(other, x)
}

pub(super) fn magnitude(x: Tensor<'_>) -> Built<'_> {
    if x.dtype.is_float() { x.unary(Unary::Abs) } else { below(x, negated(x)?) }
}

fn abs<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    one(magnitude(node.input(0)?))
}

fn sign<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.input(0)?;
    one(x.number(0.0).less(x)?.select(x.number(1.0), below(x, x.number(-1.0))?))
}

fn clip<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let bound = |x: Tensor<'g>, (position, op)| node.optional(position).map_or(Ok(x), |bound| x.combine(op, bound));
    one([(1, Integer::Max), (2, Integer::Min)].into_iter().try_fold(node.input(0)?, bound))
}

fn at_most<'g>(a: Tensor<'g>, b: Tensor<'g>) -> Built<'g> {
    if a.dtype.is_float() { a.compare(Compare::Le, b) } else { b.less(a)?.not() }
}

fn is_inf<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.input(0)?;
    one(match (node.flag("detect_negative", true), node.flag("detect_positive", true)) {
        (true, true) => x.unary(Unary::Abs)?.compare(Compare::Eq, f32::INFINITY),
        (true, false) => x.compare(Compare::Eq, f32::NEG_INFINITY),
        (false, true) => x.compare(Compare::Eq, f32::INFINITY),
        (false, false) => x.less(f32::NEG_INFINITY),
    })
}

fn thresholded_relu<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.input(0)?;
    one(x.number(node.float("alpha", 1.0)).less(x)?.select(x, x.number(0.0)))
}

fn celu<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, alpha) = (node.input(0)?, node.float("alpha", 1.0));
    one(below(x, x.over(alpha)?.unary(Unary::ExpM1)?.times(alpha)?))
}

fn gelu<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let erf = node.word("approximate", &["none", "tanh"])? == "none";
    one(node.input(0)?.kernel("gelu", &[], &[Literal::Approximate { erf }]))
}

fn cast<'g>(node: &Node<'_, 'g>, dtype: DType) -> Outputs<'g> {
    // These concern floats of 8 bits alone.
    node.ignore(&["saturate", "round_mode"]);
    one(node.input(0)?.cast(dtype))
}

fn bit_cast<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, dtype) = (node.input(0)?, node.dtype("to")?);
    if x.dtype.size() != dtype.size() {
        return Err(format!("`{}` is {}, which has not the size of {dtype}", x.name(), x.dtype));
    }
    one(x.copied(x.dtype)?.interpret(Interpreted::Reinterpret, &[], dtype)?.copied(dtype))
}

fn dropout<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let x = node.input(0)?;
    node.ignore(&["seed", "ratio"]);
    let is_zero = |position: usize| node.optional(position).map(|x| x.is_all(|value| value == 0.0));
    if is_zero(2) == Some(false) && is_zero(1) != Some(true) {
        return Err("it may be in training mode; export the model after `eval()`".into());
    }
    Ok(vec![x, node.graph.int(1).cast(DType::Bool)?.expand(&x.shape)?])
}
