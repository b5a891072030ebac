//! Gives some terms of a sparse weight their zeros again, as floats.
//!
//! The zeros meet the left factor too, so that the sums are those of the dense weight, even with a NaN or an infinity.

use gearsmith_core::Blocking;
use gearsmith_core::contraction::{Bits, LINE, Stripes, WeightFormat};

use super::{Row, Widening};
use crate::contraction::tile::each;
use crate::kernel::SimdFn;
use crate::simd::{LANES, Register, Simd, prefetch};

const PANELS: usize = Blocking::MOST_PANELS;
/// The bytes by which the request for a line comes ahead of its use.
const AHEAD: usize = 16 * LINE;

pub(super) struct Of<'a, const BITS: usize>(pub &'a Widening<'a>);

impl<const BITS: usize> SimdFn for Of<'_, BITS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        // SAFETY: the caller vouches for the widening.
        match self.0.row {
            Some(_) => unsafe { self.expand::<_, true>(simd.zero()) },
            None => unsafe { self.expand::<_, false>(simd.zero()) },
        }
    }
}

// SAFETY, throughout: the weight has these terms and panels, and `to` or the row has room for them.
impl<const BITS: usize> Of<'_, BITS> {
    /// It goes through as many panels as a strip can have, so that their sums stay in registers. The last one repeats.
    #[inline(always)]
    unsafe fn expand<R: Register, const HAS_ROW: bool>(&self, zero: R) {
        let Widening { from, ref terms, panels, to, row } = *self.0;
        let bits = const { [Bits::Eight, Bits::Sixteen, Bits::ThirtyTwo][BITS / 16] };
        let format = WeightFormat { bits, is_sparse: true, has_zeros: false, ..from.stripes.format };
        let (stripes, mut sums, mut term) = (Stripes { format, ..*from.stripes }, [zero; PANELS], terms.start);
        let left = if let Some(row) = row { row.terms } else { std::ptr::null() };
        while term < terms.end {
            let ((group, first, count), mut lines) = (self.0.stretch(term), [from.tensor; PANELS]);
            each!(
                panel < PANELS,
                lines[panel] = from.at(panel.min(panels - 1)).panel().wrapping_add(stripes.group_start(group))
            );
            let mut four = first / 4;
            while 4 * four < first + count {
                let mut weights = [[zero; 4]; PANELS];
                each!(panel < PANELS, weights[panel] = unsafe { Self::four(zero, &stripes, lines[panel], four) });
                each!(index < 4, {
                    let within = (4 * four + index).wrapping_sub(first);
                    if within < count {
                        let at = term + within - terms.start;
                        each!(panel < PANELS, unsafe {
                            let mut weight = weights[panel][index];
                            if BITS < 32 && format.is_balanced {
                                weight = weight * zero.splat(*from.factors().add(term + within));
                            }
                            match HAS_ROW {
                                true => sums[panel] = zero.splat(*left.add(at)).mul_add(weight, sums[panel]),
                                false => weight.store(to.add((at * panels + panel.min(panels - 1)) * LANES)),
                            }
                        });
                    }
                });
                four += 1;
            }
            term += count;
        }
        if let Some(Row { sums: to, addend, .. }) = row {
            each!(panel < PANELS, unsafe {
                if let (true, Some(addend)) = (panel < panels, addend) {
                    sums[panel] = sums[panel] + zero.load(addend.add(panel * LANES));
                }
                if panel < panels {
                    sums[panel].store(to.add(panel * LANES));
                }
            });
        }
    }

    /// Four neighbouring terms of the group that begins at `lines`.
    #[inline(always)]
    unsafe fn four<R: Register>(zero: R, stripes: &Stripes, lines: *const u8, four: usize) -> [R; 4] {
        let (mut kept, mut indexes) = ([[0.0; LANES]; 2], [[0; LANES]; 2]);
        each!(own < 2, unsafe {
            let ((line, bit), (index_line, index_bit)) =
                (stripes.place(2 * four + own), stripes.index_place(2 * four + own));
            let words = lines.add((stripes.header() + line) * LINE);
            prefetch(words.wrapping_add(AHEAD));
            let (scales, words) = (lines.cast::<[f32; LANES]>().read(), words.cast::<[i32; LANES]>().read());
            indexes[own] = lines.add(index_line * LINE).cast::<[i32; LANES]>().read();
            each!(lane < LANES, {
                kept[own][lane] = stripes.steps(words[lane], bit, 0) * if BITS < 32 { scales[lane] } else { 1.0 };
                indexes[own][lane] = indexes[own][lane] >> index_bit & 3;
            });
        });
        let mut weights = [zero; 4];
        each!(index < 4, {
            let mut own = [0.0; LANES];
            each!(lane < LANES, {
                let second = if indexes[1][lane] == index as i32 { kept[1][lane] } else { 0.0 };
                own[lane] = if indexes[0][lane] == index as i32 { kept[0][lane] } else { second };
            });
            weights[index] = unsafe { zero.load(own.as_ptr()) };
        });
        weights
    }
}
