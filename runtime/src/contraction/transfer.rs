//! Moves a block to or from `f32`, between any two layouts.

use std::marker::PhantomData;

use gearsmith_core::{DType, Hardware};

use super::integer::Spacing;
use super::plane::Plane;
use crate::Isa;
use crate::kernel::{SimdFn, with_storage};
use crate::simd::{LANES, Register, Simd, Storage, Vector, prefetch};

/// One side is `f32`. Booleans become what attention adds for them: 0 for true, and −∞ for false.
///
/// # Safety
/// Both sides have so many rows and columns, and do not overlap.
#[inline]
pub(crate) unsafe fn transfer(isa: Isa, from: Plane, to: Plane, rows: usize, columns: usize) {
    // SAFETY: one repeat covers just the two blocks, which are valid and apart.
    unsafe { transfer_each(isa, from, to, [rows, columns], Repeat { count: 1, from: 0, to: 0 }) }
}

/// So many blocks, and the elements from one to the next on each side.
#[derive(Clone, Copy)]
pub(super) struct Repeat {
    pub count: usize,
    pub from: isize,
    pub to: isize,
}

/// # Safety
/// As for [`transfer`], of each block.
pub(super) unsafe fn transfer_each(isa: Isa, from: Plane, to: Plane, [rows, columns]: [usize; 2], repeat: Repeat) {
    let block = Block { from, to, rows, columns };
    let block = if to.column == 1 && (columns > 1 || to.row != 1) { block } else { block.transposed() };
    // SAFETY: every repeat of the two blocks is valid, and each arm has their dtypes.
    unsafe {
        match (from.dtype, to.dtype) {
            (DType::Bool, _) => Unmask(block, repeat).call(isa),
            (DType::F32, dtype) => with_storage!(dtype, T => Convert::<f32, T>(block, repeat, PhantomData).call(isa)),
            (dtype, _) => with_storage!(dtype, T => Convert::<T, f32>(block, repeat, PhantomData).call(isa)),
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
    fn transposed(self) -> Self {
        Self { from: self.from.transposed(), to: self.to.transposed(), rows: self.columns, columns: self.rows }
    }

    #[inline(always)]
    fn repeated(self, repeat: Repeat, index: usize) -> Self {
        let index = index as isize;
        Self { from: self.from.offset(index * repeat.from), to: self.to.offset(index * repeat.to), ..self }
    }

    #[inline(always)]
    fn at<A, B>(&self, row: usize, column: usize) -> (*const A, *mut B) {
        let (Self { from, to, .. }, row, column) = (self, row as isize, column as isize);
        let source = from.start.cast::<A>().wrapping_offset(row * from.row + column * from.column);
        (source, to.start.cast::<B>().wrapping_offset(row * to.row + column * to.column))
    }
}

struct Convert<A, B>(Block, Repeat, PhantomData<(A, B)>);

// SAFETY, throughout: each access is inside the block.
impl<A: Storage, B: Storage> SimdFn for Convert<A, B> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        for index in 0..self.1.count {
            let (block, zero) = (self.0.repeated(self.1, index), simd.zero());
            match (block.from.row, block.from.column, block.to.column) {
                (_, 1, 1) => unsafe { along::<_, A, B>(zero, &block) },
                (1, _, 1) if block.rows.min(block.columns) > 3 => unsafe { across::<_, A, B>(zero, &block) },
                _ => unsafe { one_by_one::<A, B>(&block) },
            }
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
    // Planes this large have left the cache, and the next block most likely goes on where this one ends, in more
    // streams than the CPU follows.
    let fetches = written.unsigned_abs() * size_of::<B>() >= Hardware::CPU.local_bytes;
    let (down, along) = (block.rows.div_ceil(LANES), block.columns.div_ceil(LANES));
    for outer in 0..if rows_first { along } else { down } {
        for inner in 0..if rows_first { down } else { along } {
            let (row, column) = if rows_first { (inner, outer) } else { (outer, inner) };
            let (row, column) = ((row * LANES).min(block.rows - rows), (column * LANES).min(block.columns - columns));
            let (mut from, mut to) = block.at::<A, B>(row, column);
            for row in 0..if fetches { rows as isize } else { 0 } {
                prefetch(to.wrapping_offset(row * written).wrapping_add(block.columns).cast());
            }
            if const { R::LOADS_COLUMNS && A::IS_F32 } && columns == LANES {
                for quarter in 0..rows.div_ceil(4) {
                    let first = (4 * quarter).min(rows - 4);
                    for (index, register) in
                        unsafe { zero.load_columns(from.add(first).cast(), read) }.iter().enumerate()
                    {
                        unsafe { register.store(to.offset((first + index) as isize * written)) };
                    }
                }
                continue;
            }
            if columns == LANES {
                let mut square = [zero; LANES];
                for register in &mut square {
                    *register = unsafe { zero.load_short(from, rows) };
                    from = from.wrapping_offset(read);
                }
                R::transpose(&mut square);
                for (index, register) in square.iter().enumerate() {
                    if index < rows {
                        unsafe { register.store(to) };
                        to = to.wrapping_offset(written);
                    }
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
    let block = if block.columns <= 3 { block.transposed() } else { *block };
    for row in 0..block.rows {
        for column in 0..block.columns {
            let (from, to) = block.at::<A, B>(row, column);
            unsafe { to.write(B::from_f32(from.read().to_f32())) };
        }
    }
}

struct Unmask(Block, Repeat);

impl SimdFn for Unmask {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S) {
        for index in 0..self.1.count {
            // Constant strides let the compiler use vectors.
            let block = self.0.repeated(self.1, index);
            match (block.from.column, block.to.column) {
                (1, 1) => unsafe { Self::rows(block, 1, 1) },
                (read, written) => unsafe { Self::rows(block, read, written) },
            }
        }
    }
}

impl Unmask {
    #[inline(always)]
    unsafe fn rows(block: Block, read: isize, written: isize) {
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

/// Gives blocks of bytes as the floats that they stand for. The columns of `to` are neighbours.
pub(super) struct Dequantize {
    pub from: Plane,
    pub to: Plane,
    /// Its rows and columns.
    pub block: [usize; 2],
    pub repeat: Repeat,
    pub spacing: Spacing,
}

impl SimdFn for Dequantize {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let Self { from, to, block: [rows, columns], repeat, spacing: Spacing { scale, minus_zero, .. } } = *self;
        let (whole, shift) = (if from.column == 1 { columns / LANES } else { 0 }, minus_zero as f32);
        let (scales, shifts) = (simd.zero().splat(scale), simd.zero().splat(shift));
        for index in 0..repeat.count {
            for row in 0..rows {
                let (bytes, floats) = Block { from, to, rows, columns }.repeated(repeat, index).at::<u8, f32>(row, 0);
                for at in 0..whole {
                    unsafe { ((shifts.load(bytes.add(at * LANES)) + shifts) * scales).store(floats.add(at * LANES)) };
                }
                for at in whole * LANES..columns {
                    unsafe { *floats.add(at) = (f32::from(*bytes.offset(at as isize * from.column)) + shift) * scale };
                }
            }
        }
    }
}

/// Multiplies each row of some floats by a factor, or divides it by that.
pub(super) struct Scale<'a, const DIVIDES: bool> {
    /// Its rows have whole registers.
    pub rows: Plane,
    pub columns: usize,
    pub factors: &'a [f32],
}

impl<const DIVIDES: bool> SimdFn for Scale<'_, DIVIDES> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        for (row, &factor) in self.factors.iter().enumerate() {
            unsafe { scale::<_, DIVIDES>(simd.zero().splat(factor), self.rows.at(row, 0).start.cast(), self.columns) };
        }
    }
}

/// # Safety
/// The row has whole registers for `columns`.
#[inline(always)]
pub(super) unsafe fn scale<R: Register, const DIVIDES: bool>(factor: R, row: *mut f32, columns: usize) {
    for register in 0..columns.div_ceil(LANES) {
        let values = unsafe { factor.load(row.add(register * LANES)) };
        unsafe { if DIVIDES { values / factor } else { values * factor }.store(row.add(register * LANES)) };
    }
}
