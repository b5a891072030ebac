//! A product of any depth, as a sum of shallow ones.
//!
//! Each begins at zero, which keeps the error near that of a short sum. Meanwhile the next one's weights are fetched.

use arrayvec::ArrayVec;
use gearsmith_core::{Blocking, DType};

use super::integer::{Row, Stored, Widening};
use super::multiply::{Left, Multiply, Panels};
use super::output::STRIP;
use super::plane::Plane;
use super::tile::Loop;
use super::transfer::transfer;
use super::{ContractionCall, chunks};
use crate::simd::LANES;

/// The panels that one row takes at once. It only waits for its weights, which come fastest in few streams; but a
/// single chain of additions would be slower than the shared cache.
pub(super) const STREAMED: usize = 2;
const LEAST_STREAMED: usize = 1024;

/// The addend of a strip that has none.
pub(super) const ZEROS: Plane =
    Plane { start: std::ptr::from_ref(&[0f32; STRIP]).cast_mut().cast(), dtype: DType::F32, row: 0, column: 1 };

/// The right factor of a [`Sum`].
#[derive(Clone, Copy)]
pub(super) enum Right<'a> {
    Ready(Panels),
    /// A row per term, in any layout; and a buffer to pack it into, part by part.
    Loose(Plane, *mut f32),
    /// Integers, and a buffer to widen them into, part by part.
    Stored(Stored<'a>, *mut f32),
}

#[derive(Clone, Copy)]
pub(super) struct Sum<'a> {
    pub left: Left<'a>,
    /// A third loop over the terms, around the two of `left`.
    pub lines: Loop,
    pub right: Right<'a>,
    pub columns: usize,
    /// The most terms of a part.
    pub depth: usize,
    pub sums: Plane,
    pub addend: Option<Plane>,
    /// The right factor of the next sum.
    pub then: Option<Right<'a>>,
}

impl Right<'_> {
    fn to_fetch(self, term: usize) -> Option<Panels> {
        match self {
            Self::Ready(panels) => Some(panels.at(term, 0)),
            Self::Loose(plane, _) => (plane.column == 1).then(|| Panels::of(plane).at(term, 0)),
            Self::Stored(..) => None,
        }
    }
}

impl Sum<'_> {
    /// # Safety
    /// As for [`Multiply::run`]. A buffer has `depth` rows of whole panels.
    pub unsafe fn run(&self, call: &ContractionCall<'_>) {
        let (Left { segments, k, .. }, panels) = (self.left, self.columns.div_ceil(LANES));
        let total = self.lines.count * segments.count * k;
        if let (Right::Ready(right), [_]) = (self.right, self.left.rows)
            && right.term == LANES as isize
            && panels > STREAMED
            && total * panels > LEAST_STREAMED
        {
            return chunks(0..panels, STREAMED).for_each(|some| {
                let [own, next] = [some.start, some.end].map(|panel| Right::Ready(right.at(0, panel)));
                let (first, columns) = (some.start * LANES, some.len() * LANES);
                let (sums, addend) = (self.sums.at(0, first), self.addend.map(|it| it.at(0, first)));
                // SAFETY: it is a part of this sum.
                unsafe { Self { right: own, columns, sums, addend, then: Some(next), ..*self }.run(call) };
            });
        }
        let (mut done, mut addend) = (0, self.addend);
        let mut part = |left: Left<'_>| {
            let count = left.segments.count * left.k;
            let right = match self.right {
                Right::Ready(panels) => panels.at(done, 0),
                Right::Loose(plane, buffer) => {
                    let packed = Plane::floats(buffer, panels * LANES);
                    // SAFETY: the plane has these terms, and `count` is at most the buffer's `depth`.
                    unsafe { transfer(call.isa, plane.at(done, 0), packed, count, self.columns) };
                    Panels::of(packed)
                }
                Right::Stored(from, to) => {
                    let is_one_row = from.stripes.format.is_sparse && left.rows.len() == 1 && left.segments.count == 1;
                    let row = is_one_row.then(|| Row {
                        terms: left.start.wrapping_offset(left.rows[0]),
                        sums: self.sums.start.cast(),
                        addend: addend.map(|plane| plane.start.cast_const().cast()),
                    });
                    let widening = Widening { from, terms: done..done + count, panels, to, row };
                    // SAFETY: the weight has these terms, and `count` is at most the buffer's `depth`.
                    unsafe { (call.integer_kernels().widen)(&widening, call.isa) };
                    if is_one_row {
                        (done, addend) = (done + count, Some(self.sums));
                        return;
                    }
                    Panels::of(Plane::floats(to, panels * LANES))
                }
            };
            done += count;
            let prefetch =
                if done < total { self.right.to_fetch(done) } else { self.then.and_then(|it| it.to_fetch(0)) };
            // SAFETY: `left` and `right` are the same terms of the whole sum's factors.
            unsafe { Multiply { left, right, panels, sums: self.sums, addend, prefetch }.run(call) };
            addend = Some(self.sums);
        };
        if total == 0 || (self.lines.count == 1 && total <= self.depth) {
            return part(self.left);
        }

        let even = |length: usize, most: usize| length.div_ceil(length.div_ceil(most.max(1)));
        let (some_segments, some_k) = (even(segments.count, self.depth / k), even(k, self.depth));
        for line in 0..self.lines.count {
            for these in chunks(0..segments.count, some_segments) {
                for those in chunks(0..k, some_k) {
                    let offset = line as isize * self.lines.stride
                        + these.start as isize * segments.stride
                        + those.start as isize;
                    let (segments, k) = (Loop { count: these.len(), ..segments }, those.len());
                    part(Left { start: self.left.start.wrapping_offset(offset), segments, k, ..self.left });
                }
            }
        }
    }

    /// Sums the marked rows of the first panel, which a guard has found spoilt.
    ///
    /// # Safety
    /// As for [`Sum::run`]. Its addend is not its sums.
    #[inline]
    pub unsafe fn again(&self, call: &ContractionCall<'_>, marks: &[bool; Blocking::MOST_ROWS]) {
        if marks.iter().fold(false, |any, &one| any | one) {
            // SAFETY: it needs no more than this function does.
            unsafe { self.marked(call, marks) }
        }
    }

    #[cold]
    unsafe fn marked(&self, call: &ContractionCall<'_>, marks: &[bool]) {
        let marked = || (0..self.left.rows.len()).filter(|&row| marks[row]);
        let rows: ArrayVec<isize, { Blocking::MOST_ROWS }> = marked().map(|row| self.left.rows[row]).collect();
        let mut block = [[0f32; LANES]; Blocking::MOST_ROWS];
        let (left, sums) = (Left { rows: &rows, ..self.left }, Plane::floats(block.as_mut_ptr().cast(), LANES));
        let line = |plane: Plane, row: usize| plane.at(row, 0).start.cast::<[f32; LANES]>();
        // SAFETY: the rows are some of the sum's, the block has room for them, and both planes have a panel for each.
        unsafe {
            Sum { left, columns: LANES, sums, addend: None, then: None, ..*self }.run(call);
            for (row, sums) in marked().zip(&block) {
                let addend = line(self.addend.unwrap_or(ZEROS), row).read();
                line(self.sums, row).write(std::array::from_fn(|lane| sums[lane] + addend[lane]));
            }
        }
    }
}
