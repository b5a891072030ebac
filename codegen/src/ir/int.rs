//! Signed integers that follow from the input shapes, which is how a model computes its shapes.

use gearsmith_core::moves::Integer;
use gearsmith_core::{Dim, DimOp};

use super::dim::{Expr, Range};

/// `plus − minus`, which share no term.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Int {
    pub plus: Expr,
    pub minus: Expr,
}

impl From<i64> for Int {
    fn from(value: i64) -> Self {
        let (size, zero) = (Expr::constant(value.unsigned_abs() as usize), Expr::default());
        if value < 0 { Self { plus: zero, minus: size } } else { Self { plus: size, minus: zero } }
    }
}

impl From<&Expr> for Int {
    fn from(dim: &Expr) -> Self {
        Self { plus: dim.clone(), minus: Expr::default() }
    }
}

impl Int {
    fn new(plus: &Expr, minus: &Expr) -> Self {
        let [plus, minus] = plus.cancel(minus);
        Self { plus, minus }
    }

    pub fn known(&self) -> Option<i64> {
        Some(self.plus.known()?.wrapping_sub(self.minus.known()?) as i64)
    }

    /// Itself, or 0 where it is negative.
    pub fn size(&self) -> Expr {
        self.plus.apply(DimOp::Sub, &self.minus)
    }

    pub fn negated(&self) -> Self {
        Self { plus: self.minus.clone(), minus: self.plus.clone() }
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::new(&self.plus.apply(DimOp::Add, &other.plus), &self.minus.apply(DimOp::Add, &other.minus))
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus(&other.negated())
    }

    pub fn times(&self, other: &Self) -> Self {
        let by = |factor: &Expr| Self {
            plus: self.plus.apply(DimOp::Mul, factor),
            minus: self.minus.apply(DimOp::Mul, factor),
        };
        by(&other.plus).minus(&by(&other.minus))
    }

    /// Rounds towards 0.
    pub fn over(&self, divisor: &Expr) -> Self {
        let quotient = |dim: Expr| match dim.exact_quotient(divisor) {
            Some(exact) => exact,
            None => dim.apply(DimOp::Div, divisor),
        };
        Self::new(&quotient(self.size()), &quotient(self.negated().size()))
    }

    /// Whether it is never negative.
    fn is_size(&self, ranges: &[Range]) -> bool {
        self.minus.known() == Some(0) || self.minus.range(ranges).1 <= self.plus.range(ranges).0.min(usize::MAX - 1)
    }

    /// The least of the two, or with `Max` the greatest.
    pub fn extreme(&self, op: DimOp, other: &Self, ranges: &[Range]) -> Self {
        let (excess, pick) = (self.minus(other), |first: bool| if first { self.clone() } else { other.clone() });
        if excess.is_size(ranges) || excess.negated().is_size(ranges) {
            return pick(excess.is_size(ranges) == (op == DimOp::Max));
        }
        let raised = |own: &Self, other: &Self| own.plus.apply(DimOp::Add, &other.minus);
        Self::new(&raised(self, other).apply(op, &raised(other, self)), &self.minus.apply(DimOp::Add, &other.minus))
    }

    /// 1 or 0.
    pub fn is_less(&self, other: &Self, ranges: &[Range]) -> Self {
        other.minus(self).extreme(DimOp::Max, &0.into(), ranges).extreme(DimOp::Min, &1.into(), ranges)
    }

    /// `a` where it is 1, and `b` where it is 0.
    pub fn select(&self, a: &Self, b: &Self) -> Self {
        match self.known() {
            Some(truth) => if truth == 0 { b } else { a }.clone(),
            None => b.plus(&self.times(&a.minus(b))),
        }
    }

    /// `None` if it takes the call to tell. `is_bool` says that both are 0 or 1.
    pub fn apply(&self, op: Integer, other: &Self, is_bool: bool, ranges: &[Range]) -> Option<Self> {
        if let Some((a, b)) = self.known().zip(other.known()) {
            return op.apply(a, b).map(Self::from);
        }
        let divisor = || (other.is_size(ranges) && other.known() != Some(0)).then(|| other.size());
        let differs = || self.is_less(other, ranges).plus(&other.is_less(self, ranges));
        Some(match op {
            Integer::Add => self.plus(other),
            Integer::Sub => self.minus(other),
            Integer::Mul => self.times(other),
            Integer::Div => self.over(&divisor()?),
            Integer::Rem => self.minus(&self.over(&divisor()?).times(other)),
            Integer::Mod if self.is_size(ranges) => self.minus(&self.over(&divisor()?).times(other)),
            Integer::Mod => self
                .apply(Integer::Rem, other, false, ranges)?
                .plus(other)
                .forced_size()
                .apply(op, other, false, ranges)?,
            Integer::Min => self.extreme(DimOp::Min, other, ranges),
            Integer::Max => self.extreme(DimOp::Max, other, ranges),
            Integer::Less => self.is_less(other, ranges),
            Integer::Equal => Self::from(1).minus(&differs()),
            Integer::And if is_bool => self.times(other),
            Integer::Or if is_bool => self.extreme(DimOp::Max, other, ranges),
            Integer::Xor if is_bool => differs(),
            Integer::Pow | Integer::And | Integer::Or | Integer::Xor | Integer::Shl | Integer::Shr => return None,
        })
    }

    fn forced_size(&self) -> Self {
        Self::from(&self.size())
    }
}

#[test]
fn arithmetic_on_symbols_agrees_with_that_on_numbers() {
    use Integer::*;
    let ranges = [(0, 40), (1, 9)];
    let (n, m) = (Int::from(&Expr::symbol(0, "n")), Int::from(&Expr::symbol(1, "m")));
    let value = |int: &Int, at: [usize; 2]| {
        let of = |dim: &Expr| {
            let terms = dim.postfix(&|symbol| gearsmith_core::Term::Constant(at[symbol]));
            gearsmith_core::Move::sizes::<usize>(&[terms], &[]).unwrap()[0] as i64
        };
        of(&int.plus) - of(&int.minus)
    };
    let sides = [n.clone(), m.clone(), n.minus(&7.into()), m.times(&m).minus(&n), (-3).into(), 4.into(), n.times(&m)];
    let mut folded = 0;
    for (a, b) in sides.iter().flat_map(|a| sides.iter().map(move |b| (a, b))) {
        for (op, result) in
            [Add, Sub, Mul, Div, Rem, Mod, Min, Max, Less, Equal].map(|op| (op, a.apply(op, b, false, &ranges)))
        {
            let Some(result) = result else { continue };
            for at in [[0, 1], [3, 3], [7, 2], [12, 5], [40, 9]] {
                let expected = op.apply(value(a, at), value(b, at));
                assert!(
                    expected.is_none_or(|expected| expected == value(&result, at)),
                    "{op:?} of {a:?} and {b:?} at {at:?}"
                );
            }
            folded += 1;
        }
    }
    assert!(folded > 400, "{folded}");
}
