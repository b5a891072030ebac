//! The left factor of a paired product: each row in one piece, and scaled to the length of the weights' columns.

use super::columns::nearest_power_of_two;
use super::{PART, Pairing, TRIPLE, least_result};
use crate::Isa;
use crate::contraction::multiply::Left;
use crate::contraction::tile::{Loop, each};
use crate::kernel::SimdFn;
use crate::simd::{Fold, LANES, Register, Simd, Vector};

/// Rows that each begin with a line for their [`Header`].
#[derive(Clone, Copy)]
pub(in crate::contraction) struct Scaled {
    start: *mut f32,
    pub(super) depth: usize,
}

#[repr(C)]
pub(super) struct Header {
    /// Of the row's scale.
    pub inverse: f32,
    pub pairs: f32,
    /// Its share of the least result. That is NaN if it is too long or too short to be scaled.
    pub least: f32,
}

impl Scaled {
    pub fn new(buffer: *mut f32, depth: usize) -> Self {
        Self { start: buffer, depth }
    }

    /// The floats of a row: an odd number of cache lines, so that the rows fall into different sets.
    #[inline(always)]
    pub fn pitch(depth: usize) -> usize {
        (LANES + depth.next_multiple_of(LANES)) | LANES
    }

    /// From this row on.
    #[inline(always)]
    pub fn at(self, row: usize) -> Self {
        Self { start: self.start.wrapping_add(row.wrapping_mul(Self::pitch(self.depth))), ..self }
    }

    #[inline(always)]
    pub(super) fn header(self) -> *mut Header {
        self.start.cast()
    }

    #[inline(always)]
    pub(super) fn terms(self) -> *mut f32 {
        self.start.wrapping_add(LANES)
    }

    /// Takes the rows of a sum's left factor.
    ///
    /// # Safety
    /// They can be read, have `depth` terms and fit the buffer, and the CPU supports `isa`.
    pub unsafe fn fill(self, isa: Isa, (left, lines): (Left<'_>, Loop), weight: &Pairing) {
        // SAFETY: it needs no more than this function does.
        unsafe { Scaling { left, lines, length: weight.length, to: self }.call(isa) }
    }
}

struct Scaling<'a> {
    left: Left<'a>,
    lines: Loop,
    length: f32,
    to: Scaled,
}

/// 1 for each term that is the first of a pair, in as many registers as a step has terms.
const FIRSTS: [f32; TRIPLE * LANES] = {
    let mut firsts = [0.0; TRIPLE * LANES];
    each!(step < LANES, firsts[TRIPLE * step] = 1.0);
    firsts
};

// SAFETY, throughout: the rows have `depth` terms, and the buffer has whole lines for each.
impl SimdFn for Scaling<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        let (Self { left, lines, length, to }, zero) = (self, simd.zero());
        let (depth, is_whole) = (to.depth, left.k == to.depth);
        each!(row < if is_whole { 0 } else { left.rows.len() }, {
            let mut to = to.at(row).terms();
            each!(line < lines.count, {
                each!(segment < left.segments.count, unsafe {
                    let offset = line as isize * lines.stride + segment as isize * left.segments.stride;
                    copy::<_, false>(zero, left.start.offset(left.rows[row] + offset), to, left.k);
                    to = to.add(left.k);
                });
            });
        });
        each!(row < left.rows.len(), unsafe {
            let own = to.at(row);
            let from = if is_whole { left.start.offset(left.rows[row]) } else { own.terms() };
            let (squares, pairs) = measure(zero, from, depth);
            let is_tame = squares > 1e-20 && squares < 1e20;
            let scale = if is_tame { length / nearest_power_of_two(squares.sqrt()) } else { 1.0 };
            let [squares, pairs] = [squares * scale * scale, pairs * scale * scale];
            let least = if is_tame { least_result(squares, pairs, depth) } else { f32::NAN };
            own.header().write(Header { inverse: scale.recip(), pairs, least });
            copy::<_, true>(zero.splat(scale), from, own.terms(), depth);
        });
    }
}

#[inline(always)]
unsafe fn copy<R: Register, const SCALES: bool>(scale: R, from: *const f32, to: *mut f32, count: usize) {
    let (whole, rest) = (count / LANES * LANES, count % LANES);
    each!(register < count / LANES, unsafe {
        let terms = scale.load(from.add(register * LANES));
        if SCALES { terms * scale } else { terms }.store(to.add(register * LANES));
    });
    if rest > 0 {
        let terms = unsafe { scale.load_short(from.add(whole), rest) };
        unsafe { if SCALES { terms * scale } else { terms }.store_short(to.add(whole), rest) };
    }
}

/// The sums of a row's squares and of its pairs.
#[inline(always)]
unsafe fn measure<R: Register>(zero: R, row: *const f32, depth: usize) -> (f32, f32) {
    const BLOCK: usize = TRIPLE * LANES;
    let (mut squares, mut all_pairs, paired) = ([zero; TRIPLE], 0f64, depth / TRIPLE * TRIPLE);
    each!(part < depth.div_ceil(PART), {
        let (mut pairs, mut firsts) = ([zero; TRIPLE], zero);
        each!(block < PART.min(depth - part * PART).div_ceil(BLOCK), {
            let first = part * PART + block * BLOCK;
            each!(index < TRIPLE, unsafe {
                let (at, next) = (first + index * LANES, first + index * LANES + 1);
                let [terms, seconds] = if first + BLOCK < depth {
                    [zero.load(row.add(at)), zero.load(row.add(next))]
                } else {
                    [
                        zero.load_short(row.add(at.min(depth)), depth.saturating_sub(at).min(LANES)),
                        zero.load_short(row.add(next.min(depth)), paired.saturating_sub(next).min(LANES)),
                    ]
                };
                (squares[index], pairs[index]) =
                    (terms.mul_add(terms, squares[index]), terms.mul_add(seconds, pairs[index]));
            });
        });
        each!(
            index < TRIPLE,
            firsts = pairs[index].mul_add(unsafe { zero.load(FIRSTS.as_ptr().add(index * LANES)) }, firsts)
        );
        all_pairs += f64::from(firsts.fold_lanes(Fold::Sum).first());
    });
    ((squares[0] + squares[1] + squares[2]).fold_lanes(Fold::Sum).first(), all_pairs as f32)
}
