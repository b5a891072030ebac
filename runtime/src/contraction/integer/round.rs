//! Rounds rows of floats to the integers that meet a weight, with a spacing for each group.

use gearsmith_core::contraction::{Stripes, WeightFormat};

use super::Spacing;
use crate::contraction::tile::each;
use crate::kernel::SimdFn;
use crate::simd::{Fold, LANES, Register, Simd};

/// After this is added, the low bits of a float are the nearest integer.
const WHOLE: f32 = 12_582_912.0;

/// The least scale. The square of anything smaller may be lost.
const FINEST: f32 = 1e-19;

pub(in crate::contraction) struct Rounding<'a> {
    pub from: *const f32,
    /// Where each row begins. It has `stripes.run` floats.
    pub rows: &'a [isize],
    pub stripes: Stripes,
    /// One for each term, if the format is balanced.
    pub factors: *const f32,
    /// The integers, with so many bytes for each row.
    pub to: (*mut u8, usize),
    pub spacings: *mut Spacing,
}

pub(super) struct Of<'a, const BITS: usize>(pub &'a Rounding<'a>);

// SAFETY, throughout: each row has its floats, and there is room for its integers and spacings.
impl<const BITS: usize> SimdFn for Of<'_, BITS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Rounding { from, rows, stripes, to: (to, pitch), spacings, .. }, zero) = (self.0, simd.zero());
        each!(row < rows.len(), unsafe {
            let (from, spacings) = (from.offset(rows[row]), spacings.add(row * stripes.groups));
            let (mut squares, mut extreme) = (zero, 0f32);
            // Each group's scale takes long to find, so all are found before any is needed.
            each!(group < stripes.groups, {
                let (spacing, own, range) = self.spacing(zero, from, group * stripes.group);
                (*spacings.add(group), squares) = (spacing, squares + own);
                extreme = if range > extreme { range } else { extreme };
            });
            let length = squares.fold_lanes(Fold::Sum).first().sqrt();
            (*spacings).length =
                if length == 0.0 && extreme == 0.0 || (1e-10..1e18).contains(&length) { length } else { f32::NAN };
            each!(group < stripes.groups, {
                self.round(zero, from, group * stripes.group, &mut *spacings.add(group), to.add(row * pitch));
            });
        });
    }
}

impl<const BITS: usize> Of<'_, BITS> {
    /// Terms past the end of the row are 0.
    #[inline(always)]
    unsafe fn load<R: Register>(&self, zero: R, row: *const f32, term: usize) -> R {
        let Rounding { stripes, factors, .. } = self.0;
        let x = match stripes.run.saturating_sub(term) {
            LANES.. => unsafe { zero.load(row.add(term)) },
            0 => zero,
            count => unsafe { zero.load_short(row.add(term), count) },
        };
        if stripes.format.is_balanced { x * unsafe { zero.load(factors.add(term)) } } else { x }
    }

    /// That of a group, the squares of its terms, and how far apart they lie.
    #[inline(always)]
    unsafe fn spacing<R: Register>(&self, zero: R, row: *const f32, first: usize) -> (Spacing, R, f32) {
        let (mut above, mut below, mut squares) = (zero, zero, zero);
        each!(index < self.0.stripes.group / LANES, {
            let x = unsafe { self.load(zero, row, first + index * LANES) };
            (above, below, squares) = (above.at_least(x), below.at_most(x), x.mul_add(x, squares));
        });
        let (range, low) = match BITS {
            8 => {
                let low = (-below).fold_lanes(Fold::QuickMax).first();
                (above.fold_lanes(Fold::QuickMax).first() + low, low)
            }
            _ => (above.at_least(-below).fold_lanes(Fold::QuickMax).first(), 0.0),
        };
        // Each leaves room for the rounding, so that no integer needs a clamp.
        let scale = match BITS {
            4 => range * (1.0 / 127.0),
            8 => range * (1.0 / 254.5),
            _ => (squares.fold_lanes(Fold::Sum).first().sqrt() / WeightFormat::LENGTH).max(range / 32766.0),
        };
        let scale = if scale > FINEST { scale } else { FINEST };
        let minus_zero = if BITS == 8 { -i32::from((low / scale + 0.25 + WHOLE).to_bits() as u8) } else { 0 };
        (Spacing { scale, minus_zero, minus_sum: 0, length: 0.0 }, squares, range)
    }

    #[inline(always)]
    unsafe fn round<R: Register>(&self, zero: R, row: *const f32, first: usize, spacing: &mut Spacing, to: *mut u8) {
        const DITHERS: &[[f32; LANES]; 2] = &[WeightFormat::DITHER; 2];
        let (inverse, whole) = (zero.splat(spacing.scale.recip()), zero.splat(WHOLE - spacing.minus_zero as f32));
        let (mut sum, mut lanes) = (zero, [0f32; LANES]);
        each!(index < self.0.stripes.group / LANES, unsafe {
            let (term, turn) = (first + index * LANES, index.wrapping_mul(6) % LANES);
            let x = self.load(zero, row, term);
            let y = match BITS {
                16 => x.mul_add(inverse, zero.load(DITHERS.as_ptr().cast::<f32>().add(turn))) + whole,
                _ => x.mul_add(inverse, whole),
            };
            y.store(lanes.as_mut_ptr());
            sum = sum + (whole - y);
            each!(
                lane < LANES,
                match BITS {
                    16 => to.cast::<u16>().add(term + lane).write(lanes[lane].to_bits() as u16),
                    _ => to.add(term + lane).write(lanes[lane].to_bits() as u8),
                }
            );
        });
        if BITS == 4 || (BITS == 8 && self.0.stripes.format.has_zeros) {
            spacing.minus_sum = sum.fold_lanes(Fold::Sum).first() as i32;
        }
    }
}
