//! An axis that is not the last. Neighbouring rows are neighbours in memory, so each lane takes a row, and a reduction
//! needs no shuffle.

use std::marker::PhantomData;

use super::cursor::{Across, Cursor};
use super::per_row::Batch;
use super::sweep::{self, Sweep};
use super::total::Totals;
use super::{Block, Constants, Formula, Pass, set_up_frame};
use crate::simd::{LANES, Simd, Vector};

/// Runs the formula over a block whose rows lie side by side.
#[inline(always)]
pub fn columns<F, S, C, const TILED: bool, const INPUTS: usize, const VALUES: usize>(simd: S, block: &Block)
where
    F: Formula<INPUTS, VALUES>,
    S: Simd,
    C: Constants,
{
    const { assert!(F::KEPT == 0, "columns have no local buffer") };
    set_up_frame();
    let (width, mut first) = (if TILED { block.width } else { C::width(block) }, 0);
    while S::Unrolled::LANES > LANES && first + S::Unrolled::LANES <= block.rows {
        let batch = Batch::new::<C>(simd.zero(), block, first..first + S::Unrolled::LANES, width);
        sweep::run::<F, _, TILED, INPUTS, VALUES>(&mut Strip::<S::Unrolled, false>(PhantomData), batch);
        first += S::Unrolled::LANES;
    }
    while first < block.rows {
        let batch = Batch::new::<C>(simd.zero(), block, first..block.rows.min(first + LANES), width);
        sweep::run::<F, _, TILED, INPUTS, VALUES>(&mut Strip::<S::Register, true>(PhantomData), batch);
        first += LANES;
    }
}

struct Strip<V, const SHORT: bool>(PhantomData<V>);

impl<V: Vector, const SHORT: bool, const VALUES: usize> Sweep<VALUES> for Strip<V, SHORT> {
    type V = V;

    #[inline(always)]
    fn sweep<P: Pass<I, N>, const I: usize, const N: usize>(&mut self, batch: &Batch<'_, V, VALUES>) -> [V; N] {
        let Batch { block, zero, first: row, count, width, values, .. } = *batch;
        let (kept, carries, access) = (std::ptr::null_mut(), std::ptr::null_mut(), PhantomData::<Across<SHORT>>);
        let mut totals = Totals::new(zero, P::FOLDS);
        for element in 0..width {
            let mut at = Cursor { block, zero, row, element, count, values, kept, kept_stride: 0, carries, access };
            for (index, &term) in P::element(&mut at).iter().enumerate() {
                totals.add(index, term);
            }
            totals.step();
        }
        totals.finish()
    }
}
