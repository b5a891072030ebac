//! Whether strided tensors share memory.

use std::cmp::Reverse;

use arrayvec::ArrayVec;
use gearsmith_core::limits::RANK;
use gearsmith_core::sort_few;

use super::Raw;

/// A stride in bytes, and how often it can be taken.
type Axis = (i128, i128);

impl Raw {
    /// Whether a byte of one is a byte of the other. Interleaved tensors, such as two columns of a matrix, are apart.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.addresses(), other.addresses());
        if ours.end <= theirs.start || theirs.end <= ours.start || ours.is_empty() || theirs.is_empty() {
            return false;
        }
        // Counting up from our lowest byte and down from their highest, can the two meet?
        let mut axes: ArrayVec<Axis, { 2 * RANK + 2 }> = self.axes().chain(other.axes()).collect();
        sort_few(&mut axes, |&axis| Reverse(axis));
        let mut merged = ArrayVec::<Axis, { 2 * RANK + 2 }>::new();
        for (stride, times) in axes {
            match merged.last_mut() {
                Some(last) if last.0 == stride => last.1 += times,
                _ => merged.push((stride, times)),
            }
        }
        reaches(&merged, (theirs.end - 1 - ours.start) as i128, &mut 100_000)
    }

    /// Whether two of its own elements may coincide: some stride is within the reach of the smaller ones.
    pub(crate) fn overlaps_itself(&self) -> bool {
        if self.spec.is_contiguous() {
            return false;
        }
        let mut axes: ArrayVec<Axis, { RANK + 1 }> = self.axes().collect();
        sort_few(&mut axes, |&axis| axis);
        let repeats = self.spec.shape().iter().zip(self.spec.strides()).any(|(&dim, &stride)| dim > 1 && stride == 0);
        let nested =
            axes.iter().try_fold(0, |reach, (stride, times)| (*stride > reach).then_some(reach + stride * times));
        repeats || nested.is_none()
    }

    fn addresses(&self) -> std::ops::Range<usize> {
        let (span, size) = (self.spec.span(), self.spec.dtype().size() as isize);
        let address = |offset| self.start.addr().wrapping_add_signed(offset * size);
        address(span.start)..address(span.end)
    }

    /// Its dims that move through memory, and the bytes of an element as one more.
    fn axes(&self) -> impl Iterator<Item = Axis> {
        let size = self.spec.dtype().size() as i128;
        let dims = self.spec.shape().iter().zip(self.spec.strides()).filter(|&(&dim, &stride)| dim > 1 && stride != 0);
        dims.map(move |(&dim, &stride)| (stride.unsigned_abs() as i128 * size, dim as i128 - 1)).chain([(1, size - 1)])
    }
}

/// Whether steps along `axes`, largest first, can add up to `distance`. It says yes once `budget` is spent.
fn reaches(axes: &[Axis], distance: i128, budget: &mut usize) -> bool {
    let Some((&(stride, times), rest)) = axes.split_first() else { return distance == 0 };
    let rest_reach: i128 = rest.iter().map(|(stride, times)| stride * times).sum();
    let least = ((distance - rest_reach).max(0) + stride - 1) / stride;
    (least..=times.min(distance / stride)).any(|steps| {
        *budget = budget.saturating_sub(1);
        *budget == 0 || reaches(rest, distance - steps * stride, budget)
    })
}
