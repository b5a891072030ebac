//! The functions and constants of the row form, in terms of primitives.

use std::f64::consts;

use crate::ir::dag::{Base, Binary, Dag, Fold, Id, Op, Unary, pow, recip};

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    Unary(Unary),
    Binary(Binary),
    Reduce(Fold),
    Mean,
    /// The number of arguments, and the function that builds it from primitives.
    Composed(usize, fn(&mut Dag, &[Id]) -> Id),
}

/// Each function, and the `f32` method that means the same, if there is one.
pub(super) const FUNCTIONS: &[(&str, Option<&str>, Builtin)] = &[
    ("abs", Some("abs"), Builtin::Unary(Unary::Abs)),
    ("ceil", Some("ceil"), Builtin::Unary(Unary::Ceil)),
    ("clamp", Some("clamp"), Builtin::Composed(3, clamp)),
    ("copysign", Some("copysign"), Builtin::Binary(Binary::CopySign)),
    ("cos", Some("cos"), Builtin::Unary(Unary::Cos)),
    ("erf", None, Builtin::Unary(Unary::Erf)),
    ("erfc", None, Builtin::Unary(Unary::Erfc)),
    ("exp", Some("exp"), Builtin::Unary(Unary::Exp)),
    ("exp2", Some("exp2"), Builtin::Composed(1, exp2)),
    ("exp_m1", Some("exp_m1"), Builtin::Unary(Unary::ExpM1)),
    ("floor", Some("floor"), Builtin::Unary(Unary::Floor)),
    ("len", None, Builtin::Composed(1, |dag, _| dag.add(Op::Length))),
    ("ln", Some("ln"), Builtin::Unary(Unary::Ln)),
    ("ln_1p", Some("ln_1p"), Builtin::Unary(Unary::Ln1p)),
    ("log", None, Builtin::Unary(Unary::Ln)),
    ("log10", Some("log10"), Builtin::Unary(Unary::Log(Base::Ten))),
    ("log2", Some("log2"), Builtin::Unary(Unary::Log(Base::Two))),
    ("max", None, Builtin::Reduce(Fold::Max)),
    ("maximum", Some("max"), Builtin::Binary(Binary::Maximum)),
    ("mean", None, Builtin::Mean),
    ("min", None, Builtin::Reduce(Fold::Min)),
    ("minimum", Some("min"), Builtin::Binary(Binary::Minimum)),
    ("mul_add", Some("mul_add"), Builtin::Composed(3, |dag, x| dag.add(Op::MulAdd([x[0], x[1], x[2]])))),
    ("pow", None, Builtin::Composed(2, pow)),
    ("powf", Some("powf"), Builtin::Composed(2, pow)),
    ("quick_max", None, Builtin::Reduce(Fold::QuickMax)),
    ("recip", Some("recip"), Builtin::Composed(1, |dag, x| recip(dag, x[0]))),
    ("round_ties_even", Some("round_ties_even"), Builtin::Unary(Unary::RoundTiesEven)),
    ("rsqrt", None, Builtin::Composed(1, rsqrt)),
    ("sigmoid", None, Builtin::Unary(Unary::Sigmoid)),
    ("sin", Some("sin"), Builtin::Unary(Unary::Sin)),
    ("sqrt", Some("sqrt"), Builtin::Unary(Unary::Sqrt)),
    ("sum", None, Builtin::Reduce(Fold::Sum)),
    ("tanh", Some("tanh"), Builtin::Unary(Unary::Tanh)),
    ("trunc", Some("trunc"), Builtin::Unary(Unary::Trunc)),
];

/// What `f32::` and `std::f32::consts::` offer.
pub(super) const CONSTANTS: &[(&str, f64)] = &[
    ("E", consts::E),
    ("EPSILON", f32::EPSILON as f64),
    ("FRAC_1_PI", consts::FRAC_1_PI),
    ("FRAC_1_SQRT_2", consts::FRAC_1_SQRT_2),
    ("FRAC_2_PI", consts::FRAC_2_PI),
    ("FRAC_2_SQRT_PI", consts::FRAC_2_SQRT_PI),
    ("FRAC_PI_2", consts::FRAC_PI_2),
    ("FRAC_PI_4", consts::FRAC_PI_4),
    ("INFINITY", f64::INFINITY),
    ("LN_10", consts::LN_10),
    ("LN_2", consts::LN_2),
    ("LOG10_E", consts::LOG10_E),
    ("LOG2_E", consts::LOG2_E),
    ("MAX", f32::MAX as f64),
    ("MIN", f32::MIN as f64),
    ("MIN_POSITIVE", f32::MIN_POSITIVE as f64),
    ("NAN", f64::NAN),
    ("NEG_INFINITY", f64::NEG_INFINITY),
    ("PI", consts::PI),
    ("SQRT_2", consts::SQRT_2),
    ("TAU", consts::TAU),
];

impl Builtin {
    pub fn arity(self) -> usize {
        match self {
            Self::Unary(_) | Self::Reduce(_) | Self::Mean => 1,
            Self::Binary(_) => 2,
            Self::Composed(arity, _) => arity,
        }
    }

    pub fn reduces(self) -> bool {
        matches!(self, Self::Reduce(_) | Self::Mean)
    }

    pub fn apply(self, dag: &mut Dag, arguments: &[Id]) -> Id {
        match self {
            Self::Unary(op) => dag.add(Op::Unary(op, arguments[0])),
            Self::Binary(op) => dag.binary(op, arguments[0], arguments[1]),
            Self::Reduce(fold) => dag.add(Op::Reduce(fold, arguments[0])),
            Self::Mean => mean(dag, arguments),
            Self::Composed(_, compose) => compose(dag, arguments),
        }
    }
}

fn clamp(dag: &mut Dag, arguments: &[Id]) -> Id {
    let raised = dag.binary(Binary::Maximum, arguments[0], arguments[1]);
    dag.binary(Binary::Minimum, raised, arguments[2])
}

fn exp2(dag: &mut Dag, x: &[Id]) -> Id {
    let two = dag.constant(2.0);
    dag.binary(Binary::Pow, two, x[0])
}

fn mean(dag: &mut Dag, x: &[Id]) -> Id {
    let (sum, length) = (dag.add(Op::Reduce(Fold::Sum, x[0])), dag.add(Op::Length));
    dag.binary(Binary::Div, sum, length)
}

fn rsqrt(dag: &mut Dag, x: &[Id]) -> Id {
    let root = dag.add(Op::Unary(Unary::Sqrt, x[0]));
    recip(dag, root)
}
