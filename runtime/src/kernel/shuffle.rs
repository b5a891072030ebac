//! Moves between narrow rows and flat runs of elements. These serve every formula, so they are compiled once for open
//! widths, and once for each constant one.

use std::marker::PhantomData;

use gearsmith_core::DType;

use super::{Block, Constants, Open, SimdFn, Slot, with_storage};
use crate::simd::{Fold, Isa, LANES, Pick, Register, Simd, Storage};

/// Rows of a batch: enough that the stores of one stage have landed before the next stage loads across them.
pub(super) const BATCH: usize = 64;

/// The elements of a batch, end to end, and room for the last stores to run over.
#[repr(C, align(64))]
pub(super) struct Flat([f32; BATCH * LANES]);

/// `ROW_OF[width][register]`: the row in which each lane of that register of a flat batch lies.
pub(super) static ROW_OF: [[Pick; BATCH]; LANES] = {
    let mut table = [[Pick { start: 0, lanes: [0; LANES] }; BATCH]; LANES];
    let mut width = 1;
    while width < LANES {
        let mut element = 0;
        while element < width * BATCH {
            // Sixteen rows fill whole registers, and eight fill halves, so neither has rows of two such groups.
            let (row, pick) = (element / width, &mut table[width][element / LANES]);
            pick.start = (row / LANES * LANES) as u8;
            pick.lanes[element % LANES] = (row % LANES) as u8;
            element += 1;
        }
        width += 1;
    }
    table
};

/// Copies rows of an operand into `to`, widened and end to end, and fills the last register.
///
/// # Safety
/// The rows, at most [`BATCH`], are rows of the block. The operand has no gaps but the other parts of a split row.
#[inline]
pub(super) unsafe fn pack<C: Constants>(block: &Block, slot: &Slot, first: usize, rows: usize, to: *mut Flat) {
    unsafe fn open(job: Pack<Open>, isa: Isa) {
        // SAFETY: the job's rows and buffer are valid, and the CPU supports `isa`.
        unsafe { job.call(isa) }
    }
    let start = slot.at::<u8>(first as isize * slot.row * slot.dtype.size() as isize);
    let (slot, width, to) = (Slot { start, ..*slot }, block.width, to.cast());
    if slot.dtype.size() == 1 {
        // SAFETY: the slot has these rows, and `to` has room for them.
        return unsafe { pack_bytes(&slot, rows, width, to) };
    }
    // SAFETY: the slot has these rows, `to` has room for them, and the CPU supports the block's instruction set.
    match const { C::AXIS.is_some() } {
        true => unsafe { Pack::<C> { slot, rows, width, to, constants: PhantomData }.call(block.isa) },
        false => unsafe { open(Pack { slot, rows, width, to, constants: PhantomData }, block.isa) },
    }
}

/// Bytes are seldom parts or broadcast, and so are not worth code for each instruction set.
unsafe fn pack_bytes(slot: &Slot, rows: usize, width: usize, to: *mut f32) {
    for index in 0..(rows * width).next_multiple_of(LANES) {
        let at = (index / width).min(rows - 1) as isize * slot.row + (index % width) as isize * slot.element;
        // SAFETY: that is an element of one of the rows, and `to` has room for whole registers.
        unsafe {
            *to.add(index) =
                if slot.dtype == DType::I8 { f32::from(*slot.at::<i8>(at)) } else { f32::from(*slot.at::<u8>(at)) }
        };
    }
}

struct Pack<C> {
    slot: Slot,
    rows: usize,
    width: usize,
    to: *mut f32,
    constants: PhantomData<C>,
}

impl<C: Constants> SimdFn for Pack<C> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        // SAFETY: the type is the operand's.
        unsafe { with_storage!(self.slot.dtype, T => self.pack_as::<T, _>(simd.zero())) }
    }
}

impl<C: Constants> Pack<C> {
    #[inline(always)]
    unsafe fn pack_as<T: Storage, R: Register>(&self, zero: R) {
        let (&Self { slot, rows, to, .. }, width) = (self, C::AXIS.unwrap_or(self.width));
        let (stride, step) = (slot.row as usize, slot.element as usize);
        let span = (width - 1) * step + 1;
        let end = (rows - 1) * stride + span;
        // SAFETY: loads stop at the last row's end, and stores within a register of the batch's.
        unsafe {
            // A store for each row is quicker than a shuffle for two or three, if it has a constant size.
            if let Some(width @ 4..) = C::AXIS
                && step == 1
            {
                let whole =
                    end.checked_sub(LANES).map_or(0, |last| last.checked_div(stride).map_or(rows, |row| row + 1));
                let (mut from, whole) = (slot.at::<T>(0), whole.min(rows));
                for row in 0..whole {
                    zero.load(from).store_short(to.add(row * width), width.next_power_of_two());
                    from = from.wrapping_add(stride);
                }
                for row in whole..rows {
                    zero.load_short(from, width).store(to.add(row * width));
                    from = from.wrapping_add(stride);
                }
                return zero.store(to.add(rows * width));
            }
            // As many rows as one load brings in and one store puts out.
            let at_once = (LANES / width).min((LANES - span).checked_div(stride).map_or(LANES, |more| more + 1));
            let mut sources = [0; LANES];
            for (lane, source) in sources.iter_mut().enumerate() {
                let row = usize::from(ROW_OF[width][0].lanes[lane]);
                *source = ((row * stride + (lane - row * width) * step) % LANES) as u8;
            }
            let (indices, mut row) = (zero.indices(&sources), 0);
            while row < rows {
                let (from, left) = (slot.at::<T>((row * stride) as isize), end - row * stride);
                let loaded = if left >= LANES { zero.load(from) } else { zero.load_short(from, left) };
                loaded.lookup(indices).store(to.add(row * width));
                row += at_once;
            }
            zero.store(to.add(rows * width));
        }
    }
}

/// Reduces each row of `terms`.
///
/// # Safety
/// `terms` holds `rows` rows, at most [`BATCH`], and may be written after them.
#[inline]
pub(super) unsafe fn fold<C: Constants>(
    block: &Block,
    terms: *mut Flat,
    rows: usize,
    fold: Fold,
    totals: &mut [f32; BATCH],
) {
    unsafe fn open(job: FoldRows<Open>, isa: Isa) {
        // SAFETY: the job's terms and totals are valid, and the CPU supports `isa`.
        unsafe { job.call(isa) }
    }
    let (terms, width, totals) = (terms.cast(), block.width, totals.as_mut_ptr());
    // SAFETY: `terms` has `rows` rows of `width`, and the CPU supports the block's instruction set.
    match const { C::AXIS.is_some() } {
        true => unsafe { FoldRows::<C> { terms, rows, width, fold, totals, constants: PhantomData }.call(block.isa) },
        false => unsafe { open(FoldRows { terms, rows, width, fold, totals, constants: PhantomData }, block.isa) },
    }
}

struct FoldRows<C> {
    terms: *mut f32,
    rows: usize,
    width: usize,
    fold: Fold,
    totals: *mut f32,
    constants: PhantomData<C>,
}

impl<C: Constants> SimdFn for FoldRows<C> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        // SAFETY: the terms and the totals have the job's rows. Each arm is compiled for its constant.
        unsafe {
            match self.fold {
                Fold::Sum => self.fold_with(simd.zero(), Fold::Sum),
                Fold::Max => self.fold_with(simd.zero(), Fold::Max),
                Fold::QuickMax => self.fold_with(simd.zero(), Fold::QuickMax),
                Fold::Min => self.fold_with(simd.zero(), Fold::Min),
            }
        }
    }
}

impl<C: Constants> FoldRows<C> {
    #[inline(always)]
    unsafe fn fold_with<R: Register>(&self, zero: R, fold: Fold) {
        let (&Self { terms, rows, totals, .. }, width) = (self, C::AXIS.unwrap_or(self.width));
        let groups = rows.div_ceil(LANES);
        // SAFETY: the last group's rows, and a register after them, are in the buffer, and are written here first.
        unsafe {
            for offset in ((rows * width).next_multiple_of(LANES)..=groups * width * LANES).step_by(LANES) {
                zero.store(terms.add(offset));
            }
            for group in 0..groups {
                let mut each = [zero; LANES];
                for (lane, row) in each.iter_mut().enumerate() {
                    *row = zero.load(terms.add((group * LANES + lane) * width)).fill_from(width, fold.identity());
                }
                R::fold_each(each, fold).store(totals.add(group * LANES));
            }
        }
    }
}
