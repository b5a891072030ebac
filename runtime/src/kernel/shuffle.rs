//! Moves between narrow rows and flat runs of elements. These serve every formula, so they are compiled here, once.

use gearsmith_core::DType;

use super::{Block, Entries, Slot};
use crate::per_isa;
use crate::simd::{Bf16, F16, Fold, LANES, Pick, Register, Simd, Storage};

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
pub(super) unsafe fn pack(block: &Block, slot: &Slot, first: usize, rows: usize, to: *mut Flat) {
    struct Job {
        slot: Slot,
        rows: usize,
        width: usize,
        to: *mut f32,
    }

    #[inline(always)]
    unsafe fn pack_as<T: Storage, R: Register>(zero: R, &Job { slot, rows, width, to }: &Job) {
        let (stride, step) = (slot.row as usize, slot.element as usize);
        let span = (width - 1) * step + 1;
        // As many rows as one load brings in and one store puts out.
        let at_once = (LANES / width).min((LANES - span).checked_div(stride).map_or(LANES, |more| more + 1));
        let mut sources = [0; LANES];
        for (lane, source) in sources.iter_mut().enumerate() {
            let row = usize::from(ROW_OF[width][0].lanes[lane]);
            *source = ((row * stride + (lane - row * width) * step) % LANES) as u8;
        }
        let (indices, end) = (zero.indices(&sources), (rows - 1) * stride + span);
        let mut row = 0;
        // SAFETY: loads stop at the last row's end, and stores within a register of the batch's.
        unsafe {
            while row < rows {
                let (from, left) = (slot.at::<T>((row * stride) as isize), end - row * stride);
                let loaded = if left >= LANES { zero.load(from) } else { zero.load_short(from, left) };
                loaded.lookup(indices).store(to.add(row * width));
                row += at_once;
            }
            zero.store(to.add(rows * width));
        }
    }

    #[inline(always)]
    unsafe fn pack_any(simd: impl Simd, job: &Job) {
        // SAFETY: the type is the operand's.
        unsafe {
            match job.slot.dtype {
                DType::F16 => pack_as::<F16, _>(simd.zero(), job),
                DType::BF16 => pack_as::<Bf16, _>(simd.zero(), job),
                _ => pack_as::<f32, _>(simd.zero(), job),
            }
        }
    }

    static PACK: Entries<Job> = per_isa!(|simd, job: &Job| pack_any(simd, job));
    let start = slot.at::<u8>(first as isize * slot.row * slot.dtype.size() as isize);
    // SAFETY: the caller's promise.
    unsafe { PACK.call(block.isa, &Job { slot: Slot { start, ..*slot }, rows, width: block.width, to: to.cast() }) }
}

/// Reduces each row of `terms`.
///
/// # Safety
/// `terms` holds `rows` rows, at most [`BATCH`], and may be written after them.
pub(super) unsafe fn fold(block: &Block, terms: *mut Flat, rows: usize, fold: Fold, totals: &mut [f32; BATCH]) {
    struct Job {
        terms: *mut f32,
        rows: usize,
        width: usize,
        fold: Fold,
        totals: *mut f32,
    }

    #[inline(always)]
    unsafe fn fold_with<R: Register>(zero: R, &Job { terms, rows, width, totals, .. }: &Job, fold: Fold) {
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

    #[inline(always)]
    unsafe fn fold_any(simd: impl Simd, job: &Job) {
        // SAFETY: the caller's promise. Each arm is compiled for its constant.
        unsafe {
            match job.fold {
                Fold::Sum => fold_with(simd.zero(), job, Fold::Sum),
                Fold::Max => fold_with(simd.zero(), job, Fold::Max),
                Fold::QuickMax => fold_with(simd.zero(), job, Fold::QuickMax),
                Fold::Min => fold_with(simd.zero(), job, Fold::Min),
            }
        }
    }

    static FOLD: Entries<Job> = per_isa!(|simd, job: &Job| fold_any(simd, job));
    let job = Job { terms: terms.cast(), rows, width: block.width, fold, totals: totals.as_mut_ptr() };
    // SAFETY: the caller's promise.
    unsafe { FOLD.call(block.isa, &job) }
}
