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
        // Zeros add nothing to the sums of a finite row. So there each lane takes just the terms that its weights meet.
        let mut skips_zeros = HAS_ROW && !format.is_balanced;
        each!(at < if HAS_ROW { terms.len() } else { 0 }, skips_zeros &= unsafe { *left.add(at) }.is_finite());
        while term < terms.end {
            let ((group, first, count), mut lines) = (self.0.stretch(term), [from.tensor; PANELS]);
            each!(
                panel < PANELS,
                lines[panel] = from.at(panel.min(panels - 1)).panel().wrapping_add(stripes.group_start(group))
            );
            let mut four = first / 4;
            while 4 * four < first + count {
                if skips_zeros && first <= 4 * four && 4 * four + 4 <= first + count {
                    let left = unsafe { zero.load_short(left.add(term + 4 * four - first - terms.start), 4) };
                    each!(
                        own < 2,
                        each!(panel < PANELS, {
                            let (weight, places) = unsafe { Self::kept(zero, &stripes, lines[panel], 2 * four + own) };
                            sums[panel] = left.lookup(zero.indices(&places)).mul_add(weight, sums[panel]);
                        })
                    );
                    four += 1;
                    continue;
                }
                let (mut kept, mut places) = ([[zero; 2]; PANELS], [[zero; 2]; PANELS]);
                each!(
                    own < 2,
                    each!(panel < PANELS, unsafe {
                        let (weight, bytes) = Self::kept(zero, &stripes, lines[panel], 2 * four + own);
                        (kept[panel][own], places[panel][own]) = (weight, zero.load(bytes.as_ptr()));
                    })
                );
                each!(index < 4, {
                    let within = (4 * four + index).wrapping_sub(first);
                    if within < count {
                        let at = term + within - terms.start;
                        each!(panel < PANELS, unsafe {
                            let (place, mut weight) = (zero.splat(index as f32), zero);
                            each!(
                                own < 2,
                                weight = R::select(places[panel][1 - own].eq(place), kept[panel][1 - own], weight)
                            );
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

    /// One of the weights that are kept of the group that begins at `lines`, and its place among its four.
    #[inline(always)]
    unsafe fn kept<R: Register>(zero: R, stripes: &Stripes, lines: *const u8, kept: usize) -> (R, [u8; LANES]) {
        let ((line, bit), (index_line, index_bit)) = (stripes.place(kept), stripes.index_place(kept));
        let (mut weights, mut places) = ([0.0; LANES], [0; LANES]);
        unsafe {
            let words = lines.add((stripes.header() + line) * LINE);
            prefetch(words.wrapping_add(AHEAD));
            let (scales, words) = (lines.cast::<[f32; LANES]>().read(), words.cast::<[i32; LANES]>().read());
            let indexes = lines.add(index_line * LINE).cast::<[i32; LANES]>().read();
            each!(lane < LANES, {
                weights[lane] = stripes.steps(words[lane], bit, 0) * if BITS < 32 { scales[lane] } else { 1.0 };
                places[lane] = (indexes[lane] >> index_bit & 3) as u8;
            });
            (zero.load(weights.as_ptr()), places)
        }
    }
}
