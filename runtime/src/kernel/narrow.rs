//! Rows shorter than a register.
//!
//! A batch is treated as one flat run of elements, so that every lane works and dense operands are read and written
//! whole. Other operands, and the terms of reductions, go through flat local buffers, which [`shuffle`] fills and folds.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use gearsmith_core::limits;

use super::per_row::Batch;
use super::shuffle::{self, BATCH, Flat};
use super::sweep::{self, Sweep};
use super::{Block, Constants, Formula, Held, Holds, Lanes, Pass, Span, set_up_frame};
use crate::simd::{LANES, Simd, Storage, Vector};

type PerRow<S> = <Held<{ BATCH / LANES }> as Holds>::Of<<S as Simd>::Register>;

/// Runs the formula over a block whose rows follow each other without a gap.
#[inline(always)]
pub fn narrow<F, S, C, const INPUTS: usize, const VALUES: usize>(simd: S, block: &Block)
where
    F: Formula<INPUTS, VALUES>,
    S: Simd,
    C: Constants,
{
    set_up_frame();
    let width = C::width(block);
    let mut inputs = MaybeUninit::<[Flat; INPUTS]>::uninit();
    let mut kept = MaybeUninit::<[Flat; limits::KEPT_ROWS]>::uninit();
    let buffers = Buffers { inputs: inputs.as_mut_ptr().cast(), kept: kept.as_mut_ptr().cast() };

    let mut first = 0;
    while first < block.rows {
        let count = BATCH.min(block.rows - first);
        for (operand, slot) in block.operands[..INPUTS].iter().enumerate() {
            if slot.packed {
                // SAFETY: the rows are the block's, and there is a buffer per input.
                unsafe { shuffle::pack::<C>(block, slot, first, count, buffers.inputs.add(operand)) };
            }
        }
        let mut flat = Narrow::<S, C> { buffers, types: PhantomData };
        let batch = Batch::new::<C>(simd.zero(), block, first..first + count, width);
        sweep::run::<F, _, false, INPUTS, VALUES>(&mut flat, batch);
        first += count;
    }
}

#[derive(Clone, Copy)]
struct Buffers {
    inputs: *mut Flat,
    kept: *mut Flat,
}

struct Narrow<S, C> {
    buffers: Buffers,
    types: PhantomData<(S, C)>,
}

impl<S: Simd, C: Constants, const VALUES: usize> Sweep<VALUES> for Narrow<S, C> {
    type V = PerRow<S>;

    #[inline(always)]
    fn sweep<P: Pass<I, N>, const I: usize, const N: usize>(
        &mut self,
        batch: &Batch<'_, Self::V, VALUES>,
    ) -> [Self::V; N] {
        let Batch { block, first, count: rows, width, .. } = *batch;
        let (buffers, zero) = (self.buffers, batch.zero.0.0);
        let mut values = MaybeUninit::<[[f32; BATCH]; VALUES]>::uninit();
        let values = values.as_mut_ptr().cast::<f32>();
        for &index in P::READS {
            // SAFETY: the vector has `BATCH` lanes.
            unsafe { batch.values[index].store(values.add(index * BATCH)) };
        }

        let mut terms = MaybeUninit::<[Flat; N]>::uninit();
        let terms = terms.as_mut_ptr().cast::<Flat>();
        let (start, length) = (first * width, rows * width);
        let mut offset = 0;
        while offset + S::Unrolled::LANES <= length {
            let (zero, count) = (S::Unrolled::repeat(zero), S::Unrolled::LANES);
            Run::<_, false> { block, buffers, values, zero, width, start, offset, count }.visit::<P, I, N>(terms);
            offset += count;
        }
        while offset < length {
            let count = LANES.min(length - offset);
            Run::<_, true> { block, buffers, values, zero, width, start, offset, count }.visit::<P, I, N>(terms);
            offset += LANES;
        }

        let (mut totals, mut per_row) = ([batch.zero; N], [0.0; BATCH]);
        for (index, total) in totals.iter_mut().enumerate() {
            // SAFETY: the loops above wrote the terms of all the rows.
            unsafe {
                shuffle::fold::<C>(block, terms.add(index), rows, P::FOLDS[index], &mut per_row);
                *total = total.load(per_row.as_ptr());
            }
        }
        totals
    }
}

/// `count` elements from `offset` in the batch, which begins at element `start` of each dense operand.
struct Run<'a, V, const SHORT: bool> {
    block: &'a Block,
    buffers: Buffers,
    /// A batch of each per-row value.
    values: *const f32,
    zero: V,
    width: usize,
    start: usize,
    offset: usize,
    count: usize,
}

// SAFETY, throughout: the run lies inside the batch, and every buffer is filled in whole registers before it is read.
impl<V: Vector, const SHORT: bool> Run<'_, V, SHORT> {
    #[inline(always)]
    fn visit<P: Pass<I, N>, const I: usize, const N: usize>(mut self, terms: *mut Flat) {
        for (index, &term) in P::element(&mut self).iter().enumerate() {
            self.write(terms, index, term);
        }
    }

    #[inline(always)]
    fn read(&self, buffers: *mut Flat, index: usize) -> V {
        unsafe { self.zero.load(buffers.add(index).cast::<f32>().add(self.offset)) }
    }

    #[inline(always)]
    fn write(&self, buffers: *mut Flat, index: usize, value: V) {
        unsafe { value.store(buffers.add(index).cast::<f32>().add(self.offset)) }
    }
}

impl<V: Vector, const SHORT: bool> Lanes for Run<'_, V, SHORT> {
    type V = V;

    #[inline(always)]
    fn constant(&self, value: f32) -> V {
        self.zero.splat(value)
    }

    #[inline(always)]
    fn value(&self, index: usize) -> V {
        let picks = shuffle::ROW_OF[self.width % LANES].as_ptr();
        unsafe { self.zero.pick(self.values.add(index * BATCH), picks.add(self.offset / LANES)) }
    }

    #[inline(always)]
    fn load<T: Storage>(&self, operand: usize) -> V {
        let from = self.block.operands[operand].at::<T>((self.start + self.offset) as isize);
        unsafe { if SHORT { self.zero.load_short(from, self.count) } else { self.zero.load(from) } }
    }

    #[inline(always)]
    fn load_part<T: Storage>(&self, operand: usize) -> V {
        self.read(self.buffers.inputs, operand)
    }

    #[inline(always)]
    fn load_broadcast<T: Storage>(&self, operand: usize) -> V {
        self.read(self.buffers.inputs, operand)
    }

    #[inline(always)]
    fn store<T: Storage>(&mut self, operand: usize, value: V) {
        let to = self.block.operands[operand].at::<T>((self.start + self.offset) as isize);
        unsafe { if SHORT { value.store_short(to, self.count) } else { value.store(to) } }
    }

    #[inline(always)]
    fn keep(&mut self, slot: usize, value: V) {
        self.write(self.buffers.kept, slot, value);
    }

    #[inline(always)]
    fn kept(&self, slot: usize) -> V {
        self.read(self.buffers.kept, slot)
    }

    fn span(&self) -> Span<'_> {
        unreachable!("narrow rows are packed as floats")
    }
}
