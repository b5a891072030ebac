//! What rules take tensors apart with.

use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Dim, DimOp, Move};

use crate::ir::builder::{Built, Tensor, TensorDef};
use crate::ir::dag::{Binary, Unary};
use crate::ir::{Expr, Literal, Map, Op, Range, Setting};
use crate::options::Options;

/// What a rule may consult.
pub(super) struct Match<'a> {
    pub options: &'a Options,
    pub gears: &'a [Vec<Range>],
    /// Whether the tensor is [decisive](super::exact::decisive).
    pub is_decisive: bool,
}

/// No exporter writes a formula deeper.
const MOST_DEPTH: usize = 8;

impl<'g> TensorDef<'g> {
    /// Counts its nodes among those that the replacement is made from.
    pub(super) fn taken(&'g self) -> Tensor<'g> {
        let mut labels = self.graph.labels.borrow_mut();
        if !self.inputs.is_empty() && self.labels.iter().any(|label| !labels.contains(label)) {
            *labels =
                labels.iter().chain(self.labels.iter().filter(|label| !labels.contains(label))).cloned().collect();
        }
        self
    }

    /// Takes it, if nothing else reads it.
    pub(super) fn alone(&'g self) -> Option<Tensor<'g>> {
        (self.uses.get() == 1).then(|| self.taken())
    }

    pub(super) fn operand_of(&'g self, op: Unary) -> Option<Tensor<'g>> {
        (self.op == Op::Map(Map::Unary(op))).then(|| self.taken().inputs[0])
    }

    pub(super) fn operands_of(&'g self, op: Binary) -> Option<[Tensor<'g>; 2]> {
        (self.op == Op::Map(Map::Binary(op))).then(|| [self.taken().inputs[0], self.inputs[1]])
    }

    /// What `test` makes of the operands of a sum or a product, in either order.
    pub(super) fn either<T>(&'g self, op: Binary, test: impl Fn(Tensor<'g>, Tensor<'g>) -> Option<T>) -> Option<T> {
        let [a, b] = self.operands_of(op)?;
        test(a, b).or_else(|| test(b, a))
    }

    /// The inputs, present or not, and the settings of the standard operator whose first output it is.
    pub(super) fn call_of(&'g self, kind: &str) -> Option<(Vec<Option<Tensor<'g>>>, Vec<Literal>)> {
        let kernel = self.op.kernel().filter(|kernel| kernel.operator.name.value == kind && kernel.outputs == [0])?;
        let is_standard = self.graph.is_standard(&kernel.operator);
        let literal = |setting: &Setting| if let Setting::Fixed(literal) = setting { Some(*literal) } else { None };
        is_standard
            .then(|| (kernel.spread_inputs(&self.taken().inputs), kernel.settings.iter().filter_map(literal).collect()))
    }

    /// The input of a standard operator that goes along the last dim, and keeps that dim.
    pub(super) fn rows_of(&'g self, kind: &str) -> Option<Tensor<'g>> {
        let (inputs, settings) = self.call_of(kind)?;
        inputs[0].filter(|x| x.rank() == self.rank() && settings[0] == Literal::Int(x.rank() as i64 - 1))
    }

    /// What it is a half of, along which axis, and whether it is the first.
    pub(super) fn half(&'g self) -> Option<(Tensor<'g>, usize, bool)> {
        let Op::Move(Move::View(Rearrangement::Slice { axis, step: 1 }), sizes) = &self.op else { return None };
        let (x, first, count) = (self.taken().inputs[0], &sizes[0], &sizes[1]);
        let is_left = first.known() == Some(0);
        (count.apply(DimOp::Add, count) == x.shape[*axis] && (is_left || first == count)).then_some((x, *axis, is_left))
    }

    /// A constant as a list along one dim of `shape`, if it varies along no other.
    pub(super) fn along(&'g self, shape: &[Expr], axis: usize) -> Option<Tensor<'g>> {
        let first = shape.len().checked_sub(self.rank()).filter(|_| self.data().is_some())?;
        let fits = |(dim, size): (usize, &Expr)| size.known() == Some(1) || (dim == axis && *size == shape[axis]);
        (first..).zip(&self.shape).all(fits).then_some(())?;
        self.reshape(&[Expr::product(&self.shape)])
            .and_then(|list| list.expand(&shape[axis..=axis]))
            .ok()
            .filter(|list| list.data().is_some())
    }

    /// Its coefficients as a cubic in `x`, from the constant up.
    pub(super) fn cubic_in(&'g self, x: Tensor<'g>, depth: usize) -> Option<[f64; 4]> {
        let product = |a: [f64; 4], b: [f64; 4]| {
            let term =
                |degree: usize| (0..4).filter_map(|own| Some(a[own] * b.get(degree.checked_sub(own)?)?)).sum::<f64>();
            (4..7).all(|degree| term(degree) == 0.0).then(|| std::array::from_fn(term))
        };
        let side = |index: usize| self.inputs[index].cubic_in(x, depth + 1);
        let result = match self.op {
            _ if self == x => return Some([0.0, 1.0, 0.0, 0.0]),
            _ if depth > MOST_DEPTH => None,
            Op::Map(Map::Binary(Binary::Add)) => {
                side(0).zip(side(1)).map(|(a, b)| std::array::from_fn(|degree| a[degree] + b[degree]))
            }
            Op::Map(Map::Binary(Binary::Mul)) => product(side(0)?, side(1)?),
            Op::Map(Map::Binary(Binary::Div)) => {
                product(side(0)?, [1.0 / f64::from(self.inputs[1].scalar()?), 0.0, 0.0, 0.0])
            }
            Op::Map(Map::Binary(Binary::Pow)) if self.inputs[1].scalar() == Some(3.0) => {
                product(product(side(0)?, side(0)?)?, side(0)?)
            }
            Op::Map(Map::Binary(Binary::Pow)) if self.inputs[1].scalar() == Some(2.0) => product(side(0)?, side(0)?),
            _ => Some([self.scalar()?.into(), 0.0, 0.0, 0.0]),
        };
        result.inspect(|_| _ = self.taken())
    }
}

/// A product, however it was bracketed.
pub(super) struct Factors<'g> {
    pub scale: f64,
    pub times: Vec<Tensor<'g>>,
    pub over: Vec<Tensor<'g>>,
}

impl<'g> Factors<'g> {
    pub fn of(x: Tensor<'g>) -> Self {
        let mut factors = Self { scale: 1.0, times: Vec::new(), over: Vec::new() };
        factors.add(x, false, 0);
        factors
    }

    fn add(&mut self, x: Tensor<'g>, divides: bool, depth: usize) {
        match (x.scalar().map(f64::from), &x.op) {
            (Some(value), _) => self.scale *= if divides { value.recip() } else { value },
            (_, &Op::Map(Map::Binary(op @ (Binary::Mul | Binary::Div))))
                if depth == 0 || (depth < MOST_DEPTH && x.alone().is_some()) =>
            {
                self.add(x.inputs[0], divides, depth + 1);
                self.add(x.inputs[1], divides != (op == Binary::Div), depth + 1);
            }
            _ => if divides { &mut self.over } else { &mut self.times }.push(x),
        }
    }

    /// `core` with all the factors but the scale and those that it stands for, each with whether it divides.
    pub fn around(&self, core: Tensor<'g>, used: [(Tensor<'g>, bool); 2]) -> Built<'g> {
        let mut all: Vec<_> =
            self.times.iter().map(|&x| (x, false)).chain(self.over.iter().map(|&x| (x, true))).collect();
        for factor in used {
            all.iter().position(|own| *own == factor).map(|index| all.remove(index)).ok_or("it is no factor")?;
        }
        all.into_iter().try_fold(core, |result, (x, divides)| if divides { result.over(x) } else { result.times(x) })
    }
}

/// Whether a constant is another, as nearly as exporters write it.
pub(super) fn is_about(value: f64, wanted: f64) -> bool {
    (value - wanted).abs() <= 1e-6 * wanted.abs()
}
