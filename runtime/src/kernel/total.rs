//! Running reductions whose error does not grow with the length of the row.

use crate::simd::{Fold, Vector};

/// `N` reductions, lane by lane.
///
/// Sums are added up plainly for [`Totals::RUN`] steps, and the runs with compensation. That costs less than one
/// instruction a step and keeps the error near that of a sum of a dozen terms.
pub(super) struct Totals<V, const N: usize> {
    folds: [Fold; N],
    run: [V; N],
    sum: [V; N],
    lost: [V; N],
    steps: usize,
}

impl<V: Vector, const N: usize> Totals<V, N> {
    const RUN: usize = 8;

    #[inline(always)]
    pub fn new(zero: V, folds: [Fold; N]) -> Self {
        let mut run = [zero; N];
        for index in 0..N {
            run[index] = zero.splat(folds[index].identity());
        }
        Self { folds, run, sum: [zero; N], lost: [zero; N], steps: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, index: usize, value: V) {
        self.run[index] = self.run[index].fold(value, self.folds[index]);
    }

    /// Ends a step, in which each reduction was added to once.
    #[inline(always)]
    pub fn step(&mut self) {
        self.steps += 1;
        if N > 0 && self.steps.is_multiple_of(Self::RUN) {
            self.end_run();
        }
    }

    #[inline(always)]
    fn end_run(&mut self) {
        for index in 0..N {
            if matches!(self.folds[index], Fold::Sum) {
                let (sum, run) = (self.sum[index], self.run[index]);
                let next = sum + run;
                let taken = next - sum;
                self.lost[index] = self.lost[index] + ((sum - (next - taken)) + (run - taken));
                self.sum[index] = next;
                self.run[index] = run.splat(0.0);
            }
        }
    }

    #[inline(always)]
    pub fn finish(mut self) -> [V; N] {
        if self.steps >= Self::RUN {
            for index in 0..N {
                if matches!(self.folds[index], Fold::Sum) {
                    // After an infinite term the compensation is NaN, and the plain sum is the answer.
                    let lost = self.lost[index];
                    let lost = V::select(lost.eq(lost), lost, lost.splat(0.0));
                    self.run[index] = self.sum[index] + (self.run[index] + lost);
                }
            }
        }
        self.run
    }
}
