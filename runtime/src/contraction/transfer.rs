//! Moves a block to or from `f32`, between any two layouts.

use std::marker::PhantomData;

use gearsmith_core::DType;

use super::plane::Plane;
use super::routine::{Routine, with_storage};
use crate::Isa;
use crate::simd::{LANES, Register, Simd, Storage, Vector, prefetch};

/// One side is `f32`. Booleans become what attention adds for them: 0 for true, and −∞ for false.
///
/// # Safety
/// Both sides have so many rows and columns, and do not overlap.
pub(super) unsafe fn transfer(isa: Isa, from: Plane, to: Plane, rows: usize, columns: usize) {
    let block = match to.column == 1 && (columns > 1 || to.row != 1) {
        true => Block { from, to, rows, columns },
        false => Block { from: from.transposed(), to: to.transposed(), rows: columns, columns: rows },
    };
    // SAFETY: the caller's promise.
    unsafe {
        match (from.dtype, to.dtype) {
            (DType::Bool, _) => Unmask(block).call(isa),
            (DType::F32, dtype) => with_storage!(dtype, T => Convert::<f32, T>(block, PhantomData).call(isa)),
            (dtype, _) => with_storage!(dtype, T => Convert::<T, f32>(block, PhantomData).call(isa)),
        }
    }
}

/// If either stride of `to` is 1, that is the one between columns.
#[derive(Clone, Copy)]
struct Block {
    from: Plane,
    to: Plane,
    rows: usize,
    columns: usize,
}

impl Block {
    #[inline(always)]
    fn at<A, B>(&self, row: usize, column: usize) -> (*const A, *mut B) {
        let (Self { from, to, .. }, row, column) = (self, row as isize, column as isize);
        let source = from.start.cast::<A>().wrapping_offset(row * from.row + column * from.column);
        (source, to.start.cast::<B>().wrapping_offset(row * to.row + column * to.column))
    }
}

struct Convert<A, B>(Block, PhantomData<(A, B)>);

// SAFETY, throughout: each access is inside the block.
impl<A: Storage, B: Storage> Routine for Convert<A, B> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (block, zero) = (self.0, simd.zero());
        match (block.from.row, block.from.column, block.to.column) {
            (_, 1, 1) => unsafe { along::<_, A, B>(zero, &block) },
            (1, _, 1) => unsafe { across::<_, A, B>(zero, &block) },
            _ => unsafe { one_by_one::<A, B>(&block) },
        }
    }
}

#[inline(always)]
unsafe fn along<R: Register, A: Storage, B: Storage>(zero: R, block: &Block) {
    let (whole, rest) = (block.columns / LANES, block.columns % LANES);
    for row in 0..block.rows {
        let (mut from, mut to) = block.at::<A, B>(row, 0);
        unsafe {
            for _ in 0..whole {
                zero.load(from).store(to);
                (from, to) = (from.add(LANES), to.add(LANES));
            }
            if rest > 0 {
                zero.load_short(from, rest).store_short(to, rest);
            }
        }
    }
}

/// Transposes squares of registers. The last along a side overlaps the one before, so that it is whole too.
#[inline(always)]
unsafe fn across<R: Register, A: Storage, B: Storage>(zero: R, block: &Block) {
    let (rows, columns) = (block.rows.min(LANES), block.columns.min(LANES));
    let (read, written) = (block.from.column, block.to.row);
    // The side with the longer stride goes slowly, so that few of its streams are open at once.
    let rows_first = read.unsigned_abs() > written.unsigned_abs();
    let (down, along) = (block.rows.div_ceil(LANES), block.columns.div_ceil(LANES));
    for outer in 0..if rows_first { along } else { down } {
        for inner in 0..if rows_first { down } else { along } {
            let (row, column) = if rows_first { (inner, outer) } else { (outer, inner) };
            let (row, column) = ((row * LANES).min(block.rows - rows), (column * LANES).min(block.columns - columns));
            let (from, to) = block.at::<A, B>(row, column);
            let mut square = [zero; LANES];
            if (rows, columns) == (LANES, LANES) {
                for (index, register) in square.iter_mut().enumerate() {
                    let from = from.wrapping_offset(index as isize * read);
                    *register = unsafe { zero.load(from) };
                    prefetch(from.wrapping_add(block.rows).cast());
                }
                R::transpose(&mut square);
                for (index, register) in square.iter().enumerate() {
                    let to = to.wrapping_offset(index as isize * written);
                    unsafe { register.store(to) };
                    // The next block most likely goes on where this one ends, in more streams than the CPU follows.
                    prefetch(to.wrapping_add(block.columns).cast());
                }
                continue;
            }
            let mut square = [zero; LANES];
            for (index, register) in square[..columns].iter_mut().enumerate() {
                *register = unsafe { zero.load_short(from.offset(index as isize * read), rows) };
            }
            R::transpose(&mut square);
            for (index, register) in square[..rows].iter().enumerate() {
                unsafe { register.store_short(to.offset(index as isize * written), columns) };
            }
        }
    }
}

#[inline(never)]
unsafe fn one_by_one<A: Storage, B: Storage>(block: &Block) {
    for row in 0..block.rows {
        for column in 0..block.columns {
            let (from, to) = block.at::<A, B>(row, column);
            unsafe { to.write(B::from_f32(from.read().to_f32())) };
        }
    }
}

struct Unmask(Block);

impl Routine for Unmask {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S) {
        // Constant strides let the compiler use vectors.
        match self.0 {
            Block { from: Plane { column: 1, .. }, to: Plane { column: 1, .. }, .. } => unsafe { self.rows(1, 1) },
            Block { from, to, .. } => unsafe { self.rows(from.column, to.column) },
        }
    }
}

impl Unmask {
    #[inline(always)]
    unsafe fn rows(&self, read: isize, written: isize) {
        let block = self.0;
        for row in 0..block.rows {
            let (from, to) = block.at::<u8, f32>(row, 0);
            for column in 0..block.columns as isize {
                unsafe {
                    *to.offset(column * written) =
                        if *from.offset(column * read) != 0 { 0.0 } else { f32::NEG_INFINITY };
                }
            }
        }
    }
}

/// Multiplies each row of some floats by a factor.
pub(super) struct Scale<'a> {
    /// Its rows have whole registers.
    pub rows: Plane,
    pub columns: usize,
    pub factors: &'a [f32],
}

impl Routine for Scale<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        for (row, &factor) in self.factors.iter().enumerate() {
            unsafe { scale(simd.zero().splat(factor), self.rows.at(row, 0).start.cast(), self.columns) };
        }
    }
}

/// # Safety
/// The row has whole registers for `columns`.
#[inline(always)]
pub(super) unsafe fn scale<R: Register>(factor: R, row: *mut f32, columns: usize) {
    for register in 0..columns.div_ceil(LANES) {
        unsafe { (factor.load(row.add(register * LANES)) * factor).store(row.add(register * LANES)) };
    }
}
