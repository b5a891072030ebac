//! One step of an online softmax: some rows of scores against one block of keys.

use super::plane::Plane;
use super::transfer::scale;
use crate::kernel::SimdFn;
use crate::simd::{Fold, LANES, Register, Simd, Vector};

/// Turns scores into weights that are relative to the greatest score so far, and rescales what earlier blocks left.
#[derive(Clone, Copy)]
pub(super) struct Softmax<'a> {
    /// Rows of whole registers.
    pub scores: Plane,
    /// How many of the `keys` each row sees. The others get the weight 0.
    pub seen: &'a [usize],
    pub keys: usize,
    /// A value for each row, in whole registers. They begin at [`Softmax::FLOOR`].
    pub greatest: *mut f32,
    /// A register for each row, whose lanes add up to the sum of its weights.
    pub totals: *mut f32,
    /// The weighted values so far and their width, or 0 before the first block.
    pub results: (Plane, usize),
}

impl Softmax<'_> {
    /// It is finite, so that a row of −∞ gets weights of 0, and not the NaN of ∞ − ∞.
    pub const FLOOR: f32 = f32::MIN;
}

/// Adds a mask to the scores. A hidden key's score is the mask alone, even if its product is huge or NaN.
pub(super) struct Hide {
    /// All three have rows of whole registers.
    pub scores: Plane,
    pub mask: Plane,
    /// It is 0 where a key is seen.
    pub hidden: Plane,
    pub rows: usize,
    pub keys: usize,
}

impl SimdFn for Hide {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let zero = simd.zero();
        for row in 0..self.rows {
            for register in 0..self.keys.div_ceil(LANES) {
                let score = self.scores.at(row, register * LANES).start.cast::<f32>();
                // SAFETY: each plane has a register at this row and key.
                unsafe {
                    let mask = zero.load(self.mask.at(row, register * LANES).start.cast::<f32>());
                    let is_seen = zero.load(self.hidden.at(row, register * LANES).start.cast::<f32>()).eq(zero);
                    S::Register::select(is_seen, zero.load(score) + mask, mask).store(score);
                }
            }
        }
    }
}

/// With the looser exponential if `QUICK`.
pub(super) struct Weigh<'a, const QUICK: bool>(pub Softmax<'a>);

// SAFETY, throughout: each row has registers for all keys.
impl<const QUICK: bool> SimdFn for Weigh<'_, QUICK> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Softmax { scores, seen, keys, greatest, totals, results }, zero) = (self.0, simd.zero());
        let (registers, floor) = (keys.div_ceil(LANES), zero.splat(Softmax::FLOOR));
        for (batch, seen) in seen.chunks(LANES).enumerate() {
            let first = batch * LANES;
            let mut tops = [floor; LANES];
            for (index, &seen) in seen.iter().enumerate() {
                let row = scores.at(first + index, 0).start.cast::<f32>();
                for register in seen / LANES..registers {
                    let (at, count) = (row.wrapping_add(register * LANES), seen.saturating_sub(register * LANES));
                    unsafe { zero.load(at).fill_from(count, f32::NEG_INFINITY).store(at) };
                }
                tops[index] = unsafe { top::<S>(floor, row, registers) };
            }

            // A NaN may be lost from the maximum, but not from its own weight.
            let (mut new, mut factors) = ([0.0; LANES], [0.0; LANES]);
            unsafe {
                let old = zero.load(greatest.add(first));
                let top = old.fold(S::Register::fold_each(tops, Fold::QuickMax), Fold::QuickMax);
                top.store(greatest.add(first));
                top.store(new.as_mut_ptr());
                (old - top).exp().store(factors.as_mut_ptr());
            }

            for index in 0..seen.len() {
                let (row, factor) = (first + index, zero.splat(factors[index]));
                unsafe {
                    let sum = Self::weigh::<S>(zero.splat(new[index]), scores.at(row, 0).start.cast(), registers);
                    let total = totals.add(row * LANES);
                    zero.load(total).mul_add(factor, sum).store(total);
                    scale::<_, false>(factor, results.0.at(row, 0).start.cast(), results.1);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn top<S: Simd>(mut top: S::Register, row: *const f32, registers: usize) -> S::Register {
    let (unrolled, mut at) = (S::Unrolled::repeat(top), 0);
    while at + S::Unrolled::LANES <= registers * LANES {
        top = top.fold(unsafe { unrolled.load(row.add(at)) }.fold_registers(Fold::QuickMax), Fold::QuickMax);
        at += S::Unrolled::LANES;
    }
    while at < registers * LANES {
        top = top.fold(unsafe { top.load(row.add(at)) }, Fold::QuickMax);
        at += LANES;
    }
    top
}

impl<const QUICK: bool> Weigh<'_, QUICK> {
    /// Returns the sum of the weights, lane by lane. It takes them in order, so keys that are skipped change no bit.
    #[inline(always)]
    unsafe fn weigh<S: Simd>(top: S::Register, row: *mut f32, registers: usize) -> S::Register {
        let (mut sum, mut at) = (top.splat(0.0), 0);
        while at + S::Unrolled::LANES <= registers * LANES {
            unsafe { Self::exponentiate(S::Unrolled::repeat(top), row.add(at)) };
            for _ in 0..S::Unrolled::LANES / LANES {
                sum = sum + unsafe { top.load(row.add(at)) };
                at += LANES;
            }
        }
        while at < registers * LANES {
            sum = sum + unsafe { Self::exponentiate(top, row.add(at)) };
            at += LANES;
        }
        sum
    }

    #[inline(always)]
    unsafe fn exponentiate<V: Vector>(top: V, scores: *mut f32) -> V {
        let shifted = unsafe { top.load(scores) } - top;
        let weights = if QUICK { shifted.quick_exp() } else { shifted.exp() };
        unsafe { weights.store(scores) };
        weights
    }
}
