//! Whole rows, and tiles of long ones.
//!
//! A batch of rows goes through each pass together. Their chains of dependent instructions overlap, one shuffle tree
//! finishes all their reductions, and what follows from those (a division, a square root) is done once for all.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use gearsmith_core::{Hardware, limits};

use super::cursor::{Access, Along, Cursor};
use super::per_row::Batch;
use super::span::Carry;
use super::sweep::{self, Sweep};
use super::total::Totals;
use super::{Ahead, Block, Constants, Formula, Pass, set_up_frame};
use crate::simd::{Fold, LANES, Register, Simd, Vector, prefetch, prefetch_near};

const LOCAL: usize = Hardware::CPU.local_bytes / 4;

#[repr(align(64))]
struct Local([f32; LOCAL]);

/// Runs the formula over a block whose rows are contiguous.
#[inline(always)]
pub fn rows<F, S, C, const STREAM: bool, const TILED: bool, const INPUTS: usize, const VALUES: usize>(
    simd: S,
    block: &Block,
) where
    F: Formula<INPUTS, VALUES>,
    S: Simd,
    C: Constants,
{
    set_up_frame();
    let width = if F::REDUCES && !TILED { C::width(block) } else { block.width };
    let batch = C::BATCH.unwrap_or(block.batch);
    if const { F::BY_REGISTER } {
        return in_batches::<F, S, C, Looped<S::Register, false>, false, INPUTS, VALUES>(simd, block, width, batch);
    }
    in_batches::<F, S, C, Looped<S::Unrolled, STREAM>, TILED, INPUTS, VALUES>(simd, block, width, batch);
    if STREAM {
        simd.fence();
    }
}

/// Takes `batch` rows at a time through the passes, and each of them through a pass as `W` does.
#[inline(always)]
pub(super) fn in_batches<F, S, C, W, const TILED: bool, const INPUTS: usize, const VALUES: usize>(
    simd: S,
    block: &Block,
    width: usize,
    batch: usize,
) where
    F: Formula<INPUTS, VALUES>,
    S: Simd,
    C: Constants,
    W: Walk<S::Register>,
{
    let mut local = MaybeUninit::<Local>::uninit();
    // SAFETY: this takes an address and reads nothing.
    let kept = unsafe { &raw mut (*local.as_mut_ptr()).0 }.cast();
    let mut rows = Rows::<S, W> { kept, kept_stride: LOCAL / F::KEPT.max(1), walk: PhantomData };
    let mut first = 0;
    while first < block.rows {
        let end = first + batch.min(block.rows - first);
        sweep::run::<F, _, TILED, INPUTS, VALUES>(&mut rows, Batch::new::<C>(simd.zero(), block, first..end, width));
        first = end;
    }
}

/// A way through the elements of one row.
pub(super) trait Walk<R: Register> {
    /// Runs a pass over the row, and returns its reductions with their lanes left to fold.
    fn pass<P: Pass<I, N>, const I: usize, const N: usize, const VALUES: usize>(row: &Row<'_, R, VALUES>) -> [R; N];
}

struct Rows<S, W> {
    /// The tiling sizes the batch so that its kept rows, padded to whole registers, fit `kept_stride`.
    kept: *mut f32,
    kept_stride: usize,
    walk: PhantomData<(S, W)>,
}

impl<S: Simd, W: Walk<S::Register>, const VALUES: usize> Sweep<VALUES> for Rows<S, W> {
    type V = S::Register;

    #[inline(always)]
    fn sweep<P: Pass<I, N>, const I: usize, const N: usize>(
        &mut self,
        batch: &Batch<'_, S::Register, VALUES>,
    ) -> [S::Register; N] {
        let Batch { block, zero, width, .. } = *batch;
        let mut lanes = [[0.0; LANES]; VALUES];
        for &index in P::READS {
            // SAFETY: a register has `LANES` lanes.
            unsafe { batch.values[index].store(lanes[index].as_mut_ptr()) };
        }

        let (count, kept_stride) = (batch.count.min(LANES), self.kept_stride);
        let mut carries = [0; limits::SCANS];
        let mut each_row = [[MaybeUninit::uninit(); LANES]; N];
        for lane in 0..count {
            let mut values = [zero; VALUES];
            for &index in P::READS {
                values[index] = zero.splat(lanes[index][lane]);
            }
            let (index, kept) = (batch.first + lane, self.kept.wrapping_add(lane * width.next_multiple_of(LANES)));
            let row = Row { block, zero, index, width, values, kept, kept_stride, carries: carries.as_mut_ptr() };
            let totals = W::pass::<P, I, N, VALUES>(&row);
            for index in 0..N {
                each_row[index][lane].write(totals[index]);
            }
        }

        let mut totals = [zero; N];
        for index in 0..N {
            // SAFETY: the loop above wrote `count` of them.
            totals[index] = unsafe { fold_rows(zero, &mut each_row[index], count, P::FOLDS[index]) };
        }
        totals
    }
}

/// Folds each row's lanes into the lane of that row. Both ways give the same bits.
///
/// # Safety
/// The first `count` rows are initialised.
#[inline(always)]
unsafe fn fold_rows<R: Register>(zero: R, rows: &mut [MaybeUninit<R>; LANES], count: usize, fold: Fold) -> R {
    if count <= 4 {
        let mut totals = zero;
        for (lane, row) in rows[..count].iter().enumerate() {
            // SAFETY: the loop ends with the `count` rows that are initialised.
            totals = totals.fill_from(lane, unsafe { row.assume_init() }.fold_lanes(fold).first());
        }
        return totals;
    }
    rows[count..].fill(MaybeUninit::new(zero));
    // SAFETY: now all are initialised.
    R::fold_each(unsafe { *rows.as_ptr().cast() }, fold)
}

/// One row, with each of its per-row values in all lanes.
pub(super) struct Row<'a, R, const VALUES: usize> {
    pub block: &'a Block,
    pub zero: R,
    pub index: usize,
    pub width: usize,
    pub values: [R; VALUES],
    pub kept: *mut f32,
    pub kept_stride: usize,
    pub carries: *mut Carry,
}

/// Goes through a row `U` at a time, and then a register at a time.
struct Looped<U, const STREAM: bool>(PhantomData<U>);

impl<R: Register, U: Vector<Register = R>, const STREAM: bool> Walk<R> for Looped<U, STREAM> {
    #[inline(always)]
    fn pass<P: Pass<I, N>, const I: usize, const N: usize, const VALUES: usize>(row: &Row<'_, R, VALUES>) -> [R; N] {
        let mut totals = Totals::new(row.zero, P::FOLDS);
        let mut element = 0;
        let head = if N == 0 && !STREAM && !P::USES_KEPT { row.head() } else { 0 };
        for end in [head, row.width] {
            while element + U::LANES <= end {
                row.fetch_ahead(P::FETCHES, element, U::LANES / LANES, !STREAM);
                let terms = row.visit::<P, U, Along<false, STREAM>, I, N>(element, U::LANES);
                for (index, &term) in terms.iter().enumerate() {
                    totals.add(index, term);
                }
                totals.step();
                element += U::LANES;
            }
            while element < end {
                row.fetch_ahead(P::FETCHES, element, 1, !STREAM);
                let count = LANES.min(end - element);
                let terms = row.visit::<P, R, Along<true, STREAM>, I, N>(element, count);
                for (index, &term) in terms.iter().enumerate() {
                    totals.add(index, term);
                }
                element += count;
            }
        }
        totals.finish()
    }
}

impl<R: Register, const VALUES: usize> Row<'_, R, VALUES> {
    /// The elements before the output's first whole vector in memory, if the row is long enough to be worth a short
    /// step: a store across two cache lines costs double. Only a pass without reductions may go by an address.
    #[inline(always)]
    fn head(&self) -> usize {
        let slot = &self.block.operands[self.block.output];
        let first =
            (slot.start.addr() >> slot.dtype.size().ilog2()).wrapping_add_signed(self.index as isize * slot.row);
        if self.width >= 16 * LANES { first.wrapping_neg() % LANES } else { 0 }
    }

    /// With `near`, an input goes to the first cache if it fits there. The output would only crowd the inputs out.
    #[inline(always)]
    pub fn fetch_ahead(&self, operands: &[usize], element: usize, registers: usize, near: bool) {
        for &operand in operands {
            let Ahead { start, row, element: size, fits } = self.block.ahead[operand];
            let first = start.wrapping_offset(self.index as isize * row + element as isize * size);
            for register in 0..registers {
                let line = first.wrapping_offset((register * LANES) as isize * size);
                if near && fits && operand > 0 { prefetch_near(line) } else { prefetch(line) }
            }
        }
    }

    /// Runs a pass over `count` elements, and folds each reduction's terms into one register.
    #[inline(always)]
    pub fn visit<P, V, A, const I: usize, const N: usize>(&self, element: usize, count: usize) -> [R; N]
    where
        P: Pass<I, N>,
        V: Vector<Register = R>,
        A: Access,
    {
        let Self { block, index: row, kept_stride, carries, .. } = *self;
        let zero = V::repeat(self.zero);
        let mut values = [zero; VALUES];
        for &index in P::READS {
            values[index] = V::repeat(self.values[index]);
        }
        let (kept, access) = (self.kept.wrapping_add(element), PhantomData::<A>);
        let terms =
            P::element(&mut Cursor { block, zero, row, element, count, values, kept, kept_stride, carries, access });

        let mut folded = [self.zero; N];
        for index in 0..N {
            let (term, fold) = (terms[index], P::FOLDS[index]);
            folded[index] = if A::SHORT { term.fill_from(count, fold.identity()) } else { term }.fold_registers(fold);
        }
        folded
    }
}
