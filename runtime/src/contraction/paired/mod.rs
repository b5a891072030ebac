//! Products that pass the FMA peak of a CPU whose adders are apart from its multipliers.
//!
//! `(a₀ + b₁)(a₁ + b₀)` is the two terms `a₀b₀ + a₁b₁` for one FMA and two additions, plus `a₀a₁` and `b₀b₁`
//! (Winograd, 1968). The sums of those *pairs* are one number for a row and one for a column, and are subtracted. Of
//! every three terms two are paired and one is not, which keeps adders and multipliers equally busy.
//!
//! The error follows the lengths of the row and the column. So each row is scaled to the weights' length, panels with
//! a column of another length are summed plainly, and so are results that are small beside those lengths. All of this
//! depends on the row and the weights alone.

mod columns;
mod rows;
mod tile;

use gearsmith_core::Blocking;

use super::sum::{Right, STREAMED, Sum, ZEROS};
use super::tile::{Strided, accumulators, each};
use super::{ContractionCall, chunks};
use crate::Isa;
use crate::kernel::SimdFn;
use crate::simd::{LANES, Primitives, Simd, Vector};
pub(crate) use columns::Pairing;
use columns::Panel;
pub(super) use rows::Scaled;
pub use tile::Broadcasts;
use tile::{ACCUMULATORS, MOST_HEIGHT, Tile};

/// The terms of a step.
const TRIPLE: usize = 3;

/// The most terms that are summed before they join the total.
const PART: usize = 11 * TRIPLE * LANES;

/// A row's or a column's share of the least result whose error is within the bound: that of its rounded products,
/// which cancel each other's at random, and that of its pairs, which may all have one sign.
fn least_result(squares: f32, pairs: f32, depth: usize) -> f32 {
    let root = (depth as f32).sqrt();
    squares / (16.0 * root) + pairs.abs() * ((1.6 / root).min(1.0 / 16.0) + 1.0 / 256.0)
}

impl Pairing {
    /// Runs a sum whose right factor is the weight from this panel on, and whose left has been scaled.
    ///
    /// # Safety
    /// As for [`Sum::run`]. Its addend is not its sums.
    pub(super) unsafe fn sum(&self, call: &ContractionCall<'_>, sum: &Sum<'_>, left: Scaled, first: usize) {
        let Right::Ready(right) = sum.right else { unreachable!("only packed weights are paired") };
        let (mut done, addend) = (0, sum.addend.unwrap_or(ZEROS));
        for panels in self.panels[first..][..sum.columns.div_ceil(LANES)].chunk_by(|a, b| a.pairs() == b.pairs()) {
            let within = |panel: usize, count: usize| Sum {
                right: Right::Ready(right.at(0, done + panel)),
                columns: count * LANES,
                sums: sum.sums.at(0, (done + panel) * LANES),
                addend: Some(addend.at(0, (done + panel) * LANES)),
                ..*sum
            };
            // SAFETY: each is a part of `sum`.
            unsafe {
                if panels[0].pairs() {
                    self.multiply(call.isa, &within(0, panels.len()), left, panels);
                    let mut are_spoilt = [None; Blocking::MOST_PANELS];
                    Guard { sum: &within(0, 1), left, panels, are_spoilt: &raw mut are_spoilt }.call(call.isa);
                    for (index, marks) in are_spoilt.iter().enumerate() {
                        marks.as_ref().inspect(|marks| within(index, 1).again(call, marks));
                    }
                } else {
                    within(0, panels.len()).run(call);
                }
            }
            done += panels.len();
        }
    }

    /// Cuts a sum with an addend into register tiles.
    unsafe fn multiply(&self, isa: Isa, sum: &Sum<'_>, left: Scaled, panels: &[Panel]) {
        let (Right::Ready(right), Some(addend)) = (sum.right, sum.addend) else { unreachable!("`sum` gives both") };
        // SAFETY: the CPU supports `isa`.
        let (rows, room) = (sum.left.rows.len(), unsafe { accumulators(isa) }.min(ACCUMULATORS));
        let widest = if rows == 1 { STREAMED } else { (room / rows.min(4)).clamp(1, Blocking::MOST_PANELS) };
        let depth = left.depth.div_ceil(left.depth.div_ceil(PART)).next_multiple_of(TRIPLE);
        for own in chunks(0..panels.len(), widest) {
            let count = rows.div_ceil((room / own.len()).min(MOST_HEIGHT));
            let [sums, addend] = [sum.sums, addend]
                .map(|it| Strided { start: it.at(0, own.start * LANES).start.cast::<f32>(), stride: it.row });
            for terms in chunks(0..left.depth, depth) {
                let next = match sum.then {
                    _ if terms.end < left.depth => right.at(terms.end, own.start),
                    Some(Right::Ready(then)) if own.end == panels.len() => then,
                    _ => right.at(0, own.end),
                };
                let addend = if terms.start == 0 { addend } else { sums };
                let mut tile = Tile {
                    count: 0,
                    left,
                    first: terms.start,
                    terms: terms.len(),
                    right: Strided { start: right.at(terms.start, own.start).start.cast(), stride: right.panel },
                    panels: panels[own.start..].as_ptr(),
                    prefetch: Strided { start: next.start, stride: (size_of::<[[f32; LANES]; TRIPLE]>() / count) as _ },
                    sums,
                    addend: Strided { start: addend.start.cast_const(), stride: addend.stride },
                };
                // Heights differ by at most one, since a low last tile would wait on its few chains of additions.
                for (height, alike) in [(rows / count + 1, rows % count), (rows / count, count - rows % count)] {
                    if alike > 0 {
                        tile.count = alike;
                        // SAFETY: the tiles lie inside the operands, and fit the registers.
                        unsafe { self.broadcasts.kernel(height, own.len())(&tile, isa) };
                        tile.advance(height);
                    }
                }
            }
        }
    }
}

/// Marks the rows of each panel that have to be summed again plainly.
struct Guard<'a> {
    sum: &'a Sum<'a>,
    left: Scaled,
    panels: &'a [Panel],
    are_spoilt: *mut [Option<[bool; Blocking::MOST_ROWS]>; Blocking::MOST_PANELS],
}

impl SimdFn for Guard<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (&Sum { sums, left, .. }, panels, zero) = (self.sum, self.panels, simd.zero());
        // SAFETY: the operands are those of a product that has just run.
        each!(row < left.rows.len(), unsafe {
            let (own, sums) = (&*self.left.at(row).header(), sums.start.cast::<f32>().offset(row as isize * sums.row));
            let (inverse, least) = (zero.splat(own.inverse), zero.splat(own.least * own.inverse));
            each!(panel < panels.len(), {
                let least = zero.splat(panels[panel].least).mul_add(inverse, least);
                if !zero.load(sums.add(panel * LANES)).abs().any_above(least) {
                    (*self.are_spoilt)[panel].get_or_insert([false; Blocking::MOST_ROWS])[row] = true;
                }
            });
        });
    }
}
