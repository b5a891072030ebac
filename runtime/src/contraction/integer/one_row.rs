//! The micro-kernel for one row, which only waits for its weights. It reads them in the order in which they lie, since
//! memory gives one stream a fifth more than it does the several of a tile.

use gearsmith_core::contraction::LINE;

use super::multiply::Multiply;
use super::tile::{correction, splat};
use crate::contraction::tile::each;
use crate::simd::dot::{Dot, DotFn};
use crate::simd::{LANES, Primitives, Register, Vector, prefetch};

/// The bytes that are asked for early. They last through the epilogue of a strip.
const AHEAD: usize = 8 << 10;

/// It has one run of terms, an addend, and no risks. It gives the bits that a tile would.
pub(super) struct OneRow<'a, const BITS: usize>(pub &'a Multiply<'a>);

// SAFETY, throughout: the operands are those of a product, and a group has an even number of steps.
impl<const BITS: usize> DotFn for OneRow<'_, BITS> {
    #[inline(always)]
    unsafe fn run<D: Dot>(&self, dot: D) {
        let (Multiply { left, right, panels, sums, addend: Some(addend) }, zero) = (*self.0, dot.zero()) else {
            return;
        };
        let (stripes, first) = (right.stripes, left.start.wrapping_offset(left.rows[0] + left.places[0]));
        let (header, pairs) = (stripes.header(), stripes.group / super::step(stripes) / 2);
        let (stride, groups) = (right.panel_stride(), right.panel().wrapping_add(stripes.group_start(0)));
        each!(panel < panels, unsafe {
            let (mut line, mut words) = (groups.add(panel * stride), first.cast::<f32>());
            let mut total = zero.load(addend.start.cast::<f32>().add(panel * LANES));
            each!(group < stripes.groups, {
                let (spacing, scales) = (&*left.spacings.start.add(group), zero.load(line.cast::<f32>()));
                let mut sums = [correction::<D, BITS>(dot, spacing, line, header, stripes.format.has_zeros), zero];
                each!(_line < header, _ = Self::next(zero, &mut line));
                each!(_pair < pairs, {
                    each!(step < 2, {
                        let a = [zero.splat(words.read_unaligned()), zero.splat(words.add(1).read_unaligned())];
                        let b = match Self::next(zero, &mut line) {
                            both if BITS == 4 => {
                                let low = splat(zero, 0x0f0f_0f0f);
                                [both.and_bits(low), dot.shifted(both, 4).and_bits(low)]
                            }
                            own => [own, Self::next(zero, &mut line)],
                        };
                        sums[step] = match BITS {
                            4 if const { D::SATURATES } => dot.octet(sums[step], b, a, 1),
                            8 if const { D::SATURATES } => dot.octet(sums[step], a, b, 1),
                            4 => dot.nibbles(dot.nibbles(sums[step], b[0], a[0]), b[1], a[1]),
                            8 => dot.bytes(dot.bytes(sums[step], a[0], b[0]), a[1], b[1]),
                            _ => dot.halves(dot.halves(sums[step], a[0], b[0]), a[1], b[1]),
                        };
                        words = words.add(2);
                    });
                });
                total = (dot.to_floats(sums[0].add_bits(sums[1])) * scales).mul_add(zero.splat(spacing.scale), total);
            });
            total.store(sums.start.cast::<f32>().add(panel * LANES));
        });
    }
}

impl<const BITS: usize> OneRow<'_, BITS> {
    #[inline(always)]
    unsafe fn next<R: Register>(zero: R, line: &mut *const u8) -> R {
        prefetch(line.wrapping_add(AHEAD));
        *line = line.wrapping_add(LINE);
        unsafe { zero.load(line.sub(LINE).cast::<f32>()) }
    }
}
