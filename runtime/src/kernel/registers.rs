//! Rows of a few registers: one vector is the whole row, so no pass has a loop.

use std::marker::PhantomData;

use gearsmith_core::{Schedule, limits};

use super::cursor::Along;
use super::per_row::Batch;
use super::rows::{Row, Walk, in_batches};
use super::sweep::{self, Sweep};
use super::{Block, Constants, Formula, Pass, set_up_frame};
use crate::simd::{Join, LANES, Register, Simd, Vector};

/// A number of registers, as a type.
pub struct Held<const COUNT: usize>;

/// Names the vector of so many registers.
pub trait Holds {
    type Of<R: Register>: Vector<Register = R>;
}

impl Holds for Held<1> {
    type Of<R: Register> = R;
}

macro_rules! joined {
    ($($count:literal = $left:literal + $right:literal),*) => {$(
        impl Holds for Held<$count> {
            type Of<R: Register> = Join<<Held<$left> as Holds>::Of<R>, <Held<$right> as Holds>::Of<R>>;
        }
    )*};
}
joined!(2 = 1 + 1, 3 = 2 + 1, 4 = 2 + 2, 5 = 3 + 2, 6 = 3 + 3, 7 = 4 + 3, 8 = 4 + 4);

const LONGEST: usize = Schedule::REGISTERS * LANES;

/// Runs the formula over a block whose rows are contiguous and end in the last register of `H`.
#[inline(always)]
pub fn registers<F, S, C, H, const INPUTS: usize, const VALUES: usize>(simd: S, block: &Block)
where
    F: Formula<INPUTS, VALUES>,
    S: Simd,
    C: Constants,
    H: Holds,
{
    set_up_frame();
    let width = C::width(block);
    // A batch shares its shuffles and its per-row math. Only a CPU that can hold a longer row does better without one.
    if const { C::AXIS.is_some() && (H::Of::<S::Register>::LANES <= 2 * LANES || S::ACCUMULATORS < 16) } {
        return in_batches::<F, S, C, Whole<H::Of<S::Register>>, false, INPUTS, VALUES>(simd, block, width, LANES);
    }
    for row in 0..block.rows {
        // Only constant offsets reach this array, so the compiler turns it into registers.
        let mut kept = std::mem::MaybeUninit::<[f32; limits::KEPT_ROWS * LONGEST]>::uninit();
        let mut held = InRegisters::<H::Of<S::Register>> { kept: kept.as_mut_ptr().cast(), row: PhantomData };
        sweep::run::<F, _, false, INPUTS, VALUES>(&mut held, Batch::new::<C>(simd.zero(), block, row..row + 1, width));
    }
}

/// Takes a row as one vector.
struct Whole<V>(PhantomData<V>);

impl<R: Register, V: Vector<Register = R>> Walk<R> for Whole<V> {
    #[inline(always)]
    fn pass<P: Pass<I, N>, const I: usize, const N: usize, const VALUES: usize>(row: &Row<'_, R, VALUES>) -> [R; N] {
        row.fetch_ahead(P::FETCHES, 0, V::LANES / LANES, false);
        row.visit::<P, V, Along<true, false>, I, N>(0, row.width)
    }
}

struct InRegisters<V> {
    kept: *mut f32,
    row: PhantomData<V>,
}

impl<V: Vector, const VALUES: usize> Sweep<VALUES> for InRegisters<V> {
    type V = V::Register;

    #[inline(always)]
    fn sweep<P: Pass<I, N>, const I: usize, const N: usize>(
        &mut self,
        batch: &Batch<'_, V::Register, VALUES>,
    ) -> [V::Register; N] {
        let Batch { block, zero, first: index, width, values, .. } = *batch;
        let row = Row {
            block,
            zero,
            index,
            width,
            values,
            kept: self.kept,
            kept_stride: LONGEST,
            carries: std::ptr::null_mut(),
        };
        let mut totals = Whole::<V>::pass::<P, I, N, VALUES>(&row);
        for (index, total) in totals.iter_mut().enumerate() {
            *total = total.fold_lanes(P::FOLDS[index]);
        }
        totals
    }
}
