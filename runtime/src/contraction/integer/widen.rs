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
    /// A sparse weight can meet one row at once, and then nothing is written to `to`.
    #[cfg_attr(not(feature = "compression"), allow(dead_code, reason = "no weight is sparse"))]
    pub row: Option<Row>,
}

/// `sums = terms × weights + addend`.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "compression"), allow(dead_code, reason = "no weight is sparse"))]
pub(in crate::contraction) struct Row {
    pub terms: *const f32,
    pub sums: *mut f32,
    pub addend: Option<*const f32>,
}

impl Widening<'_> {
    /// From a term on, those of one run and one group: that group, their first place in it, and their count.
    #[inline(always)]
    pub(super) fn stretch(&self, term: usize) -> (usize, usize, usize) {
        let Stripes { run, padded, group, .. } = *self.from.stripes;
        let place = term / run * padded + term % run;
        (place / group, place % group, (self.terms.end - term).min(run - term % run).min(group - place % group))
    }
}

pub(super) struct Of<'a, const BITS: usize>(pub &'a Widening<'a>);

// SAFETY, throughout: the weight has these terms and panels, and `to` has room for them.
impl<const BITS: usize> SimdFn for Of<'_, BITS> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S) {
        let Widening { from, ref terms, panels, to, .. } = *self.0;
        let bits = const { [Bits::Four, Bits::Eight, Bits::Sixteen][BITS / 8] };
        let stripes =
            Stripes { format: WeightFormat { bits, is_sparse: false, ..from.stripes.format }, ..*from.stripes };
        let mut term = terms.start;
        while term < terms.end {
            let (group, first, count) = self.0.stretch(term);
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
                    each!(
                        lane < LANES,
                        weights[lane] = stripes.steps(words[lane], bit, zeros[lane]) * scales[lane] * factor
                    );
                    to.cast::<[f32; LANES]>().add((term + index - terms.start) * panels + panel).write(weights);
                });
            });
            term += count;
        }
    }
}
