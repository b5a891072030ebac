//! A product of any depth, as a sum of shallow ones.
//!
//! Each begins at zero, which keeps the error near that of a short sum. Meanwhile the next one's weights are fetched.

use super::multiply::{Left, Multiply, Panels};
use super::plane::Plane;
use super::transfer::transfer;
use super::{Call, chunks};
use crate::simd::LANES;

/// The right factor of a [`Sum`].
#[derive(Clone, Copy)]
pub(super) enum Right {
    Ready(Panels),
    /// A row per term, in any layout; and a buffer to pack it into, part by part.
    Loose(Plane, *mut f32),
}

pub(super) struct Sum<'a> {
    pub left: Left<'a>,
    /// A third loop over the terms, around the two of `left`.
    pub lines: (usize, isize),
    pub right: Right,
    pub columns: usize,
    /// The most terms of a part.
    pub depth: usize,
    pub sums: Plane,
    pub addend: Option<Plane>,
    /// The right factor of the next sum.
    pub then: Option<Right>,
}

impl Right {
    fn to_fetch(self, term: usize) -> Option<Panels> {
        match self {
            Self::Ready(panels) => Some(panels.at(term, 0)),
            Self::Loose(plane, _) => (plane.column == 1).then(|| Panels::of(plane).at(term, 0)),
        }
    }
}

impl Sum<'_> {
    /// # Safety
    /// As for [`Multiply::run`]. A buffer has `depth` rows of whole panels.
    pub unsafe fn run(&self, call: &Call<'_>) {
        let (Left { segments, terms, .. }, panels) = (self.left, self.columns.div_ceil(LANES));
        let total = self.lines.0 * segments.0 * terms;
        let (mut done, mut addend) = (0, self.addend);
        let mut part = |left: Left<'_>| {
            let count = left.segments.0 * left.terms;
            let right = match self.right {
                Right::Ready(panels) => panels.at(done, 0),
                Right::Loose(plane, buffer) => {
                    let packed = Plane::floats(buffer, panels * LANES);
                    // SAFETY: the plane has these terms, and `count` is at most the buffer's `depth`.
                    unsafe { transfer(call.isa, plane.at(done, 0), packed, count, self.columns) };
                    Panels::of(packed)
                }
            };
            done += count;
            let ahead = if done < total { self.right.to_fetch(done) } else { self.then.and_then(|it| it.to_fetch(0)) };
            // SAFETY: `left` and `right` are the same terms of the whole sum's factors.
            unsafe { Multiply { left, right, panels, sums: self.sums, addend, ahead }.run(call) };
            addend = Some(self.sums);
        };
        if total == 0 || (self.lines.0 == 1 && total <= self.depth) {
            return part(self.left);
        }

        let even = |length: usize, most: usize| length.div_ceil(length.div_ceil(most.max(1)));
        let (some_segments, some_terms) = (even(segments.0, self.depth / terms), even(terms, self.depth));
        for line in 0..self.lines.0 {
            for these in chunks(0..segments.0, some_segments) {
                for those in chunks(0..terms, some_terms) {
                    let offset =
                        line as isize * self.lines.1 + these.start as isize * segments.1 + those.start as isize;
                    let (segments, terms) = ((these.len(), segments.1), those.len());
                    part(Left { start: self.left.start.wrapping_offset(offset), segments, terms, ..self.left });
                }
            }
        }
    }
}
