//! A kernel as a DAG of scalar primitives. A back end needs to know these and nothing else.

use std::collections::HashMap;

use gearsmith_core::DType;
use gearsmith_core::moves::Integer;

/// A node's position. Operands come before what uses them.
pub(crate) type Id = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// The bits of an `f64`, so that arithmetic on constants rounds only once.
    Constant(u64),
    /// A scalar attribute.
    Scalar(usize),
    /// The number of elements in a row.
    Length,
    /// An element of an input, or with `part = (index, count)` of one part of it.
    Element {
        input: usize,
        part: Option<(u8, u8)>,
    },
    /// An input that has a value per row.
    PerRow {
        input: usize,
    },
    Unary(Unary, Id),
    Binary(Binary, [Id; 2]),
    /// `a * b + c`.
    MulAdd([Id; 3]),
    Compare(Compare, [Id; 2]),
    And([Id; 2]),
    Or([Id; 2]),
    Not(Id),
    /// A mask, the value where it holds, and the value elsewhere.
    Select([Id; 3]),
    Reduce(Fold, Id),
    /// An element of an input that holds integers or booleans.
    IntElement {
        input: usize,
        dtype: DType,
    },
    /// It has 64 bits whatever its operands have, unless it compares them.
    Integer(Integer, [Id; 2]),
    /// Booleans, the integer where one holds, and the integer elsewhere.
    IntSelect([Id; 3]),
    /// As Rust's `as`, to or from integers. A boolean is whatever is not 0.
    Cast(Type, Id),
}

/// What a node's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// An `f32`, however it is stored.
    Float,
    /// The outcome of comparing floats, which has no place in memory.
    Mask,
    /// Within the range of this dtype, which is no float.
    Int(DType),
}

impl Type {
    pub fn of(dtype: DType) -> Self {
        if dtype.is_float() { Self::Float } else { Self::Int(dtype) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundTiesEven,
    /// The nearest value between these bounds. NaN gives the lower.
    Within([i32; 2]),
    Exp,
    /// Within 2e-4.
    QuickExp,
    ExpM1,
    Ln,
    /// Slower than `Ln`, but rounded only once.
    Log(Base),
    Ln1p,
    Tanh,
    Sigmoid,
    Erf,
    Erfc,
    Sin,
    Cos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    #[cfg(feature = "onnx")]
    E,
    Two,
    Ten,
}

impl Base {
    /// What turns a natural logarithm into one to this base.
    pub fn factor(self) -> f64 {
        match self {
            #[cfg(feature = "onnx")]
            Self::E => 1.0,
            Self::Two => std::f64::consts::LOG2_E,
            Self::Ten => std::f64::consts::LOG10_E,
        }
    }
}

/// `Maximum` and `Minimum` propagate NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Maximum,
    Minimum,
    Pow,
    CopySign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compare {
    Lt,
    Le,
    Eq,
    Ne,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    Sum,
    Max,
    /// The maximum of a row without NaN, and any value of a row with one.
    QuickMax,
    Min,
}

/// How often a node's value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Level {
    Row,
    Element,
}

impl Op {
    pub fn operands(&self) -> &[Id] {
        match self {
            Self::Constant(_) | Self::Scalar(_) | Self::Length | Self::Element { .. } | Self::PerRow { .. } => &[],
            Self::IntElement { .. } => &[],
            Self::Unary(_, id) | Self::Not(id) | Self::Reduce(_, id) | Self::Cast(_, id) => std::slice::from_ref(id),
            Self::Binary(_, ids) | Self::Compare(_, ids) | Self::And(ids) | Self::Or(ids) | Self::Integer(_, ids) => {
                ids
            }
            Self::MulAdd(ids) | Self::Select(ids) | Self::IntSelect(ids) => ids,
        }
    }

    pub fn with_operands(&self, new: impl Fn(Id) -> Id) -> Self {
        match *self {
            Self::Constant(_) | Self::Scalar(_) | Self::Length | Self::Element { .. } | Self::PerRow { .. } => {
                self.clone()
            }
            Self::Unary(op, id) => Self::Unary(op, new(id)),
            Self::Binary(op, ids) => Self::Binary(op, ids.map(new)),
            Self::MulAdd(ids) => Self::MulAdd(ids.map(new)),
            Self::Compare(op, ids) => Self::Compare(op, ids.map(new)),
            Self::And(ids) => Self::And(ids.map(new)),
            Self::Or(ids) => Self::Or(ids.map(new)),
            Self::Not(id) => Self::Not(new(id)),
            Self::Select(ids) => Self::Select(ids.map(new)),
            Self::Reduce(fold, id) => Self::Reduce(fold, new(id)),
            Self::IntElement { .. } => self.clone(),
            Self::Integer(op, ids) => Self::Integer(op, ids.map(new)),
            Self::IntSelect(ids) => Self::IntSelect(ids.map(new)),
            Self::Cast(ty, id) => Self::Cast(ty, new(id)),
        }
    }

    pub fn ty(&self) -> Type {
        match *self {
            Self::Constant(_) | Self::Scalar(_) | Self::Length | Self::Element { .. } | Self::PerRow { .. } => {
                Type::Float
            }
            Self::Unary(..) | Self::Binary(..) | Self::MulAdd(_) | Self::Select(_) | Self::Reduce(..) => Type::Float,
            Self::Compare(..) | Self::And(_) | Self::Or(_) | Self::Not(_) => Type::Mask,
            Self::Integer(Integer::Less | Integer::Equal, _) => Type::Int(DType::Bool),
            Self::Integer(..) | Self::IntSelect(_) => Type::Int(DType::I64),
            Self::IntElement { dtype, .. } => Type::Int(dtype),
            Self::Cast(ty, _) => ty,
        }
    }

    /// Whether an operand may have this type.
    fn takes(&self, position: usize, ty: Type) -> bool {
        match self {
            Self::Integer(..) | Self::IntSelect(_) => matches!(ty, Type::Int(_)),
            Self::Cast(..) => ty != Type::Mask,
            Self::And(_) | Self::Or(_) | Self::Not(_) => ty == Type::Mask,
            Self::Select(_) if position == 0 => ty == Type::Mask,
            _ => ty == Type::Float,
        }
    }

    /// Vector instructions, roughly.
    pub fn cost(&self) -> usize {
        use Unary::{
            Abs, Ceil, Cos, Erf, Erfc, Exp, ExpM1, Floor, Ln, Ln1p, Neg, RoundTiesEven, Sigmoid, Sin, Sqrt, Tanh, Trunc,
        };
        match self {
            Self::Constant(_) | Self::Scalar(_) | Self::Length | Self::PerRow { .. } => 0,
            Self::Unary(Neg | Abs | Floor | Ceil | Trunc | RoundTiesEven, _) => 1,
            Self::Unary(Unary::Within(_), _) => 2,
            Self::Unary(Sqrt, _) | Self::Binary(Binary::Div, _) => 6,
            Self::Unary(Unary::QuickExp, _) => 8,
            Self::Unary(Exp, _) => 10,
            Self::Unary(ExpM1 | Ln | Ln1p | Tanh | Sigmoid, _) => 18,
            Self::Unary(Erf | Erfc | Sin | Cos | Unary::Log(_), _) => 28,
            Self::Binary(Binary::Pow, _) => 60,
            Self::Binary(..) | Self::MulAdd(_) | Self::Compare(..) | Self::Select(_) => 1,
            Self::Element { .. } | Self::And(_) | Self::Or(_) | Self::Not(_) | Self::Reduce(..) => 1,
            Self::Integer(Integer::Div | Integer::Rem | Integer::Mod | Integer::Pow, _) => 200,
            Self::IntElement { .. } | Self::Integer(..) | Self::IntSelect(_) => 2,
            Self::Cast(..) => 8,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub level: Level,
    /// How many passes over the row must have ended before it is known.
    pub stage: usize,
    /// The variable that held it, for generated code to use.
    pub name: Option<String>,
}

/// Equal expressions are one node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Dag {
    pub nodes: Vec<Node>,
    ids: HashMap<Op, Id>,
}

impl Dag {
    /// Adds a node, or finds an equal one. Floats are never reassociated: compensated sums rely on that.
    pub fn add(&mut self, op: Op) -> Id {
        if let Some(id) = self.simplified(&op).or_else(|| self.ids.get(&op).copied()) {
            return id;
        }
        let operands = || op.operands().iter().map(|&id| &self.nodes[id]);
        debug_assert!(operands().enumerate().all(|(at, node)| op.takes(at, node.op.ty())), "{op:?} is ill-typed");
        let stage = operands().map(|node| node.stage).max().unwrap_or(0);
        let (level, stage) = match op {
            Op::Element { .. } | Op::IntElement { .. } => (Level::Element, 0),
            Op::Reduce(..) => (Level::Row, stage + 1),
            _ => (operands().map(|node| node.level).max().unwrap_or(Level::Row), stage),
        };
        self.ids.insert(op.clone(), self.nodes.len());
        self.nodes.push(Node { op, level, stage, name: None });
        self.nodes.len() - 1
    }

    pub fn constant(&mut self, value: f64) -> Id {
        self.add(Op::Constant(value.to_bits()))
    }

    pub fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.add(Op::Binary(op, [a, b]))
    }

    pub fn has_integers(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op.ty(), Type::Int(_)))
    }

    pub fn value_of(&self, id: Id) -> Option<f64> {
        if let Op::Constant(bits) = self.nodes[id].op { Some(f64::from_bits(bits)) } else { None }
    }

    /// Folds only what every platform rounds alike, so that generated text does not depend on the build machine.
    fn simplified(&mut self, op: &Op) -> Option<Id> {
        let value = match *op {
            Op::Cast(ty, id) => return (self.nodes[id].op.ty() == ty).then_some(id),
            Op::Unary(Unary::Neg, id) => -self.value_of(id)?,
            Op::Unary(Unary::Sqrt, id) => self.value_of(id)?.sqrt(),
            Op::Binary(op, [a, b]) => match (op, self.value_of(a), self.value_of(b)) {
                (Binary::Add, Some(a), Some(b)) => a + b,
                (Binary::Sub, Some(a), Some(b)) => a - b,
                (Binary::Mul, Some(a), Some(b)) => a * b,
                (Binary::Div, Some(a), Some(b)) => a / b,
                // Adding +0 turns −0 into +0, so only the other zero changes nothing.
                (Binary::Add | Binary::Sub, _, Some(zero @ 0.0)) if zero.is_sign_negative() == (op == Binary::Add) => {
                    return Some(a);
                }
                (Binary::Mul | Binary::Div, _, Some(1.0)) => return Some(a),
                (Binary::Mul, Some(1.0), _) => return Some(b),
                _ => return None,
            },
            _ => return None,
        };
        Some(self.constant(if value.is_nan() { f64::NAN } else { value }))
    }

    /// The nodes that `roots` need, each after its operands, in an order that depends on their structure alone.
    pub fn reachable(&self, roots: impl DoubleEndedIterator<Item = Id>) -> Vec<Id> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut stack: Vec<(Id, bool)> = roots.rev().map(|root| (root, false)).collect();
        while let Some((id, operands_done)) = stack.pop() {
            if operands_done {
                order.push(id);
            } else if !std::mem::replace(&mut seen[id], true) {
                stack.push((id, true));
                stack.extend(self.nodes[id].op.operands().iter().rev().map(|&operand| (operand, false)));
            }
        }
        order
    }
}

pub(crate) fn recip(dag: &mut Dag, x: Id) -> Id {
    let one = dag.constant(1.0);
    dag.binary(Binary::Div, one, x)
}

/// A small whole exponent is multiplied out, which is quicker and more exact.
pub(crate) fn pow(dag: &mut Dag, arguments: &[Id]) -> Id {
    match dag.value_of(arguments[1]) {
        Some(exponent) if exponent.fract() == 0.0 && exponent.abs() <= 8.0 => powi(dag, arguments[0], exponent as i32),
        _ => dag.binary(Binary::Pow, arguments[0], arguments[1]),
    }
}

pub(crate) fn powi(dag: &mut Dag, base: Id, exponent: i32) -> Id {
    let (mut power, mut square, mut bits) = (dag.constant(1.0), base, exponent.unsigned_abs());
    while bits > 0 {
        if bits % 2 == 1 {
            power = dag.binary(Binary::Mul, power, square);
        }
        (square, bits) = (dag.binary(Binary::Mul, square, square), bits / 2);
    }
    if exponent < 0 { recip(dag, power) } else { power }
}
