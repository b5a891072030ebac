//! Finds the sums that rounding may have spoilt.
//!
//! The error of 16 bits follows the lengths of a row and a column, and not their product. So where a huge channel meets
//! tiny weights, or terms cancel, it can be large beside the result. A row that could not be rounded has no length.

use gearsmith_core::Blocking;
use gearsmith_core::contraction::{Bits, WeightFormat};

use super::{Integers, Stored};
use crate::contraction::plane::Plane;
use crate::contraction::tile::each;
use crate::kernel::SimdFn;
use crate::simd::{Fold, Primitives, Register, Simd, Vector};

/// In units of both scales, rounding moves a sum by some 19,000, and a sum of 384 unrelated terms is some 10⁸.
const LEAST_SUM: f32 = 3e7;

/// Marks the rows of one panel that have to be summed again in floats.
pub(super) struct Guard<'a> {
    pub left: Integers<'a>,
    pub right: Stored<'a>,
    pub sums: Plane,
    pub is_spoilt: *mut [bool; Blocking::MOST_ROWS],
}

// SAFETY, throughout: the operands are those of a product that has just run.
impl SimdFn for Guard<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Self { left, right: Stored { stripes, .. }, sums, .. }, zero) = (self, simd.zero());
        let mut scales = zero;
        each!(group < if stripes.format.bits == Bits::Sixteen { stripes.groups } else { 0 }, {
            let line = self.right.panel().wrapping_add(stripes.group_start(group));
            scales = scales.maximum(unsafe { zero.load(line.cast::<f32>()) });
        });
        let per_length = scales.fold_lanes(Fold::Max).first() * (LEAST_SUM / WeightFormat::LENGTH);
        each!(row < left.rows.len(), unsafe {
            let least = per_length * (*left.spacings.at(row as isize).start).length;
            let sums = zero.load(sums.start.cast::<f32>().offset(row as isize * sums.row));
            (*self.is_spoilt)[row] = least != 0.0 && !sums.abs().any_above(zero.splat(least));
        });
    }
}
