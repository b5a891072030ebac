//! Turns some terms of a stored weight back into floats.

use std::ops::Range;

use gearsmith_core::contraction::{Bits, LINE, Stripes, WeightFormat};

use super::Stored;
use crate::contraction::tile::each;
use crate::kernel::SimdFn;
use crate::simd::{LANES, Simd};

/// Writes a row of whole panels for each term.
pub(in crate::contraction) struct Widening<'a> {
    pub from: Stored<'a>,
    /// They do not count the filling.
    pub terms: Range<usize>,
    pub panels: usize,
    pub to: *mut f32,
}

pub(super) struct Of<'a, const BITS: usize>(pub &'a Widening<'a>);

// SAFETY, throughout: the weight has these terms and panels, and `to` has room for them.
impl<const BITS: usize> SimdFn for Of<'_, BITS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S) {
        let Widening { from, ref terms, panels, to } = *self.0;
        let bits = const { [Bits::Four, Bits::Eight, Bits::Sixteen][BITS / 8] };
        let stripes = Stripes { format: WeightFormat { bits, ..from.stripes.format }, ..*from.stripes };
        let mut term = terms.start;
        while term < terms.end {
            // These terms are of one run and one group.
            let place = term / stripes.run * stripes.padded + term % stripes.run;
            let (group, first) = (place / stripes.group, place % stripes.group);
            let count = (terms.end - term).min(stripes.run - term % stripes.run).min(stripes.group - first);
            each!(panel < panels, unsafe {
                let lines = from.at(panel).panel().add(stripes.group_start(group));
                let scales = lines.cast::<[f32; LANES]>().read();
                let mut zeros = [bits.zero(); LANES];
                if stripes.format.has_zeros {
                    zeros = lines.add((stripes.header() - 1) * LINE).cast::<[i32; LANES]>().read();
                }
                each!(index < count, {
                    let (line, bit) = stripes.place(first + index);
                    let words = lines.add((stripes.header() + line) * LINE).cast::<[i32; LANES]>().read();
                    let factor = if stripes.format.is_balanced { *from.factors().add(term + index) } else { 1.0 };
                    let mut weights = scales;
                    each!(lane < LANES, {
                        let integer = stripes.integer(words[lane], bit).wrapping_sub(zeros[lane]);
                        weights[lane] = integer as f32 * scales[lane] * factor;
                    });
                    to.cast::<[f32; LANES]>().add((term + index - terms.start) * panels + panel).write(weights);
                });
            });
            term += count;
        }
    }
}
