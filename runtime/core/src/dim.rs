//! Dims, known or symbolic, and lists of them.

use std::fmt;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use crate::limits::RANK;

/// A shape. It has room for one dim more than a tensor, since grouping splits the channel dim in two.
pub type Dims<D = usize> = ArrayVec<D, { RANK + 1 }>;

/// A list that allocates only if it is longer than any shape, so that a step can be planned again without allocating.
pub type Few<T = usize> = SmallVec<[T; RANK]>;

pub(crate) fn concat<D: Clone>(parts: &[&[D]]) -> Few<D> {
    parts.iter().copied().flatten().cloned().collect()
}

/// How many elements lie between neighbours along each dim.
pub type Strides = Dims<isize>;

/// Arithmetic on dims. Division rounds down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DimOp {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    /// What two dims that fit each other broadcast to.
    Broadcast,
    /// Times the `f32` with these bits, as a product of two `f32` that is then rounded down.
    Scale,
}

/// The size of a dim: a number at plan time, an expression over names at build time.
///
/// Shape rules refuse only what [`Dim::known`] proves wrong, so what the build cannot decide is left to the plan.
pub trait Dim: Clone + PartialEq + fmt::Display {
    fn constant(size: usize) -> Self;
    fn known(&self) -> Option<usize>;
    fn apply(&self, op: DimOp, other: &Self) -> Self;

    /// Whether the two are known to differ.
    fn differs(&self, other: &Self) -> bool {
        matches!((self.known(), other.known()), (Some(a), Some(b)) if a != b)
    }

    fn product(dims: &[Self]) -> Self {
        dims.iter().fold(Self::constant(1), |product, dim| product.apply(DimOp::Mul, dim))
    }
}

/// Saturates, and gives 0 for a division by 0. [`element_count`] refuses a saturated dim.
impl Dim for usize {
    fn constant(size: usize) -> Self {
        size
    }

    fn known(&self) -> Option<usize> {
        Some(*self)
    }

    fn apply(&self, op: DimOp, other: &Self) -> Self {
        match op {
            DimOp::Add => self.saturating_add(*other),
            DimOp::Sub => self.saturating_sub(*other),
            DimOp::Mul => self.saturating_mul(*other),
            DimOp::Div => self.checked_div(*other).unwrap_or(0),
            DimOp::Min => *self.min(other),
            DimOp::Broadcast if *self.min(other) == 0 => 0,
            DimOp::Max | DimOp::Broadcast => *self.max(other),
            DimOp::Scale => (*self as f32 * f32::from_bits(*other as u32)) as usize,
        }
    }
}

/// The number of elements, or `None` if byte offsets into this shape could overflow.
///
/// A dim of 0 does not excuse the others, since strides are products of them.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    const MOST: usize = isize::MAX as usize / 16;
    let bound = shape.iter().try_fold(1usize, |count, &dim| count.checked_mul(dim.max(1)))?;
    (bound <= MOST).then_some(if shape.contains(&0) { 0 } else { bound })
}

/// Row-major strides of a shape that [`element_count`] accepts.
pub fn contiguous_strides(shape: &[usize]) -> Strides {
    let mut strides: Strides = shape.iter().map(|_| 1).collect();
    for dim in (1..shape.len()).rev() {
        strides[dim - 1] = strides[dim] * shape[dim].max(1) as isize;
    }
    strides
}

/// Shows a list as `[2, 77, 2560]`.
pub struct Listed<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Listed<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = self.0.iter().map(T::to_string).collect();
        write!(f, "[{}]", items.join(", "))
    }
}
