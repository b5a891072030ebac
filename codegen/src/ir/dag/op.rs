//! The scalar primitives, and their types.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, Role};

use super::Id;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    /// The bits of an `f64`, so that arithmetic on constants rounds only once.
    Constant(u64),
    /// A scalar attribute.
    Scalar(usize),
    /// The number of elements in a row.
    Length,
    /// An element of an input, or of one part of it. Bytes may be read so too.
    Element {
        input: usize,
        part: Option<Part>,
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
        part: Option<Part>,
        dtype: DType,
    },
    IntPerRow {
        input: usize,
        dtype: DType,
    },
    IntConstant(i64),
    /// Integer attributes are numbered among the scalars.
    IntScalar(usize),
    /// It has 64 bits whatever its operands have, unless it compares them.
    Integer(Integer, [Id; 2]),
    /// Booleans, the integer where one holds, and the integer elsewhere.
    IntSelect([Id; 3]),
    /// As Rust's `as`, to or from integers. A boolean is whatever is not 0.
    Cast(Type, Id),
    /// An element's place in its row, as a float.
    Index,
    RowIndex,
    /// The element of an input's row at an index. One outside the row fails the step.
    Gather {
        input: usize,
        part: Option<Part>,
        ty: Type,
        index: Id,
    },
    /// The sum of the row up to and including each element, in `f64` or in 64 bits.
    Scan(Type, Id),
    /// An output that is stored in parts or summed across rows. Nothing reads it, and lowering takes it apart.
    Output(Role, Vec<Id>),
}

/// Which part of an input that is cut up in this way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub index: u8,
    pub of: Role,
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
            Self::IntConstant(_) | Self::IntScalar(_) | Self::IntElement { .. } | Self::IntPerRow { .. } => &[],
            Self::Index | Self::RowIndex => &[],
            Self::Unary(_, id) | Self::Not(id) | Self::Reduce(_, id) | Self::Cast(_, id) => std::slice::from_ref(id),
            Self::Gather { index: id, .. } | Self::Scan(_, id) => std::slice::from_ref(id),
            Self::Binary(_, ids) | Self::Compare(_, ids) | Self::And(ids) | Self::Or(ids) | Self::Integer(_, ids) => {
                ids
            }
            Self::MulAdd(ids) | Self::Select(ids) | Self::IntSelect(ids) => ids,
            Self::Output(_, ids) => ids,
        }
    }

    pub fn with_operands(&self, new: impl Fn(Id) -> Id) -> Self {
        match *self {
            Self::Constant(_) | Self::Scalar(_) | Self::Length | Self::Element { .. } | Self::PerRow { .. } => {
                self.clone()
            }
            Self::IntConstant(_) | Self::IntScalar(_) | Self::IntElement { .. } | Self::IntPerRow { .. } => {
                self.clone()
            }
            Self::Index | Self::RowIndex => self.clone(),
            Self::Unary(op, id) => Self::Unary(op, new(id)),
            Self::Binary(op, ids) => Self::Binary(op, ids.map(new)),
            Self::MulAdd(ids) => Self::MulAdd(ids.map(new)),
            Self::Compare(op, ids) => Self::Compare(op, ids.map(new)),
            Self::And(ids) => Self::And(ids.map(new)),
            Self::Or(ids) => Self::Or(ids.map(new)),
            Self::Not(id) => Self::Not(new(id)),
            Self::Select(ids) => Self::Select(ids.map(new)),
            Self::Reduce(fold, id) => Self::Reduce(fold, new(id)),
            Self::Integer(op, ids) => Self::Integer(op, ids.map(new)),
            Self::IntSelect(ids) => Self::IntSelect(ids.map(new)),
            Self::Cast(ty, id) => Self::Cast(ty, new(id)),
            Self::Gather { input, part, ty, index } => Self::Gather { input, part, ty, index: new(index) },
            Self::Scan(ty, id) => Self::Scan(ty, new(id)),
            Self::Output(role, ref ids) => Self::Output(role, ids.iter().copied().map(new).collect()),
        }
    }

    /// The input that it reads, and which part of that.
    pub fn input(&self) -> Option<(usize, Option<Part>)> {
        match *self {
            Self::Element { input, part } | Self::IntElement { input, part, .. } | Self::Gather { input, part, .. } => {
                Some((input, part))
            }
            Self::PerRow { input } | Self::IntPerRow { input, .. } => Some((input, None)),
            _ => None,
        }
    }

    /// The same, of another input.
    pub fn reading(self, input: usize, part: Option<Part>) -> Self {
        match self {
            Self::Element { .. } => Self::Element { input, part },
            Self::PerRow { .. } => Self::PerRow { input },
            Self::IntElement { dtype, .. } => Self::IntElement { input, part, dtype },
            Self::IntPerRow { dtype, .. } => Self::IntPerRow { input, dtype },
            Self::Gather { ty, index, .. } => Self::Gather { input, part, ty, index },
            other => other,
        }
    }

    /// What reads all of an input.
    pub fn load(input: usize, role: Role, ty: Type) -> Self {
        match (role, ty) {
            (Role::PerRow, Type::Int(dtype)) => Self::IntPerRow { input, dtype },
            (Role::PerRow, _) => Self::PerRow { input },
            (_, Type::Int(dtype)) => Self::IntElement { input, part: None, dtype },
            _ => Self::Element { input, part: None },
        }
    }

    pub fn ty(&self) -> Type {
        match *self {
            Self::Constant(_) | Self::Scalar(_) | Self::Length | Self::Element { .. } | Self::PerRow { .. } => {
                Type::Float
            }
            Self::Unary(..) | Self::Binary(..) | Self::MulAdd(_) | Self::Select(_) | Self::Reduce(..) => Type::Float,
            Self::Index | Self::Output(..) => Type::Float,
            Self::Compare(..) | Self::And(_) | Self::Or(_) | Self::Not(_) => Type::Mask,
            Self::Integer(Integer::Less | Integer::Equal, _) => Type::Int(DType::Bool),
            Self::Integer(..) | Self::IntSelect(_) | Self::IntConstant(_) | Self::IntScalar(_) | Self::RowIndex => {
                Type::Int(DType::I64)
            }
            Self::IntElement { dtype, .. } | Self::IntPerRow { dtype, .. } => Type::Int(dtype),
            Self::Cast(ty, _) | Self::Gather { ty, .. } | Self::Scan(ty, _) => ty,
        }
    }

    /// Whether it has no meaning but in a row.
    pub fn needs_rows(&self) -> bool {
        matches!(
            self,
            Self::Reduce(..) | Self::Length | Self::Index | Self::RowIndex | Self::Gather { .. } | Self::Scan(..)
        )
    }

    /// Whether it has wide integers, or must know where its elements lie. On a CPU only one schedule can do that.
    pub fn needs_span(&self) -> bool {
        match self {
            Self::Index | Self::Gather { .. } | Self::Scan(..) => true,
            Self::Output(role, _) | Self::Element { part: Some(Part { of: role, .. }), .. } => {
                !matches!(role, Role::Split(_))
            }
            _ => matches!(self.ty(), Type::Int(_)),
        }
    }

    /// Whether an operand may have this type.
    pub(super) fn takes(&self, position: usize, ty: Type) -> bool {
        match self {
            Self::Integer(..) | Self::IntSelect(_) | Self::Gather { .. } | Self::Scan(Type::Int(_), _) => {
                matches!(ty, Type::Int(_))
            }
            Self::Cast(..) | Self::Output(..) => ty != Type::Mask,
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
            Self::IntConstant(_) | Self::IntScalar(_) | Self::IntPerRow { .. } | Self::RowIndex | Self::Output(..) => 0,
            Self::Index => 2,
            Self::Gather { .. } | Self::Scan(..) => 64,
        }
    }
}
