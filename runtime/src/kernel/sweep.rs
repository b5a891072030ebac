//! Runs the passes of a formula over a batch of rows: all of them, or the one that a tiled call asks for.

use super::per_row::Batch;
use super::{Driver, Formula, Pass};
use crate::simd::Vector;

/// The loop of one schedule over the elements of a batch.
pub(super) trait Sweep<const VALUES: usize> {
    /// A lane per row of the batch.
    type V: Vector;

    /// Runs a pass over every element, and returns its reductions.
    fn sweep<P: Pass<I, N>, const I: usize, const N: usize>(
        &mut self,
        batch: &Batch<'_, Self::V, VALUES>,
    ) -> [Self::V; N];
}

/// Runs the formula over the batch. If `TILED`, the block is one tile and only its pass runs.
#[inline(always)]
pub(super) fn run<F, S, const TILED: bool, const INPUTS: usize, const VALUES: usize>(
    sweep: &mut S,
    batch: Batch<'_, S::V, VALUES>,
) where
    F: Formula<INPUTS, VALUES>,
    S: Sweep<VALUES>,
{
    let mut passes = Passes::<S, TILED, VALUES> { sweep, batch, reductions: 0, finished: true };
    F::start(&mut passes.batch);
    F::passes(&mut passes);
    if passes.finished {
        F::finish(&mut passes.batch);
    }
}

struct Passes<'a, 'b, S: Sweep<VALUES>, const TILED: bool, const VALUES: usize> {
    sweep: &'a mut S,
    batch: Batch<'b, S::V, VALUES>,
    /// How many the passes so far have.
    reductions: usize,
    finished: bool,
}

impl<S: Sweep<VALUES>, const TILED: bool, const VALUES: usize> Driver for Passes<'_, '_, S, TILED, VALUES> {
    #[inline(always)]
    fn pass<P: Pass<I, N>, const I: usize, const N: usize>(&mut self) {
        if !TILED {
            let totals = self.sweep.sweep::<P, I, N>(&self.batch);
            return P::row(&mut self.batch, totals);
        }
        let Batch { block, zero, first, count, .. } = self.batch;
        if I < block.pass {
            let mut totals = [zero; N];
            for (index, total) in totals.iter_mut().enumerate() {
                // SAFETY: `totals` has a value for each row of the block and each reduction of an earlier pass.
                *total =
                    unsafe { zero.load_short(block.totals.add((self.reductions + index) * block.rows + first), count) };
            }
            P::row(&mut self.batch, totals);
        } else if I == block.pass {
            let partials = self.sweep.sweep::<P, I, N>(&self.batch);
            for (index, partial) in partials.iter().enumerate() {
                // SAFETY: `partials` has room for each row of the block and each reduction of this pass.
                unsafe { partial.store_short(block.partials.add(index * block.rows + first), count) };
            }
            self.finished = false;
        }
        self.reductions += N;
    }
}
