//! Nested loops over several operands at once.

use gearsmith_core::Dims;

use crate::tensor::Raw;

/// A loop's length, and the bytes that each operand moves in a turn.
pub(crate) type Loop<const N: usize> = (usize, [isize; N]);

/// Outermost first, with neighbours merged where they can be.
pub(crate) struct Loops<const N: usize>(pub Dims<Loop<N>>);

impl<const N: usize> Loops<N> {
    pub fn new(loops: impl IntoIterator<Item = Loop<N>>) -> Self {
        let mut merged = Dims::<Loop<N>>::new();
        for (length, steps) in loops.into_iter().filter(|(length, _)| *length != 1) {
            match merged.last_mut() {
                Some(outer) if outer.1 == steps.map(|step| step.wrapping_mul(length as isize)) => {
                    *outer = (outer.0 * length, steps)
                }
                _ => merged.push((length, steps)),
            }
        }
        Self(merged)
    }

    /// Over a shape that the operands broadcast to, but for one of its dims.
    pub fn over(shape: &[usize], operands: [&Raw; N], without: Option<usize>) -> Self {
        let of = |raw: &Raw, dim: usize| {
            (dim + raw.spec.shape().len()).checked_sub(shape.len()).map_or(0, |dim| step(raw, dim))
        };
        let dims = (0..shape.len()).filter(|&dim| Some(dim) != without);
        Self::new(dims.map(|dim| (shape[dim], operands.map(|raw| of(raw, dim)))))
    }

    /// The same loops, with those in which an operand moves least innermost.
    #[cfg(feature = "cuda")]
    pub fn nearest_inside(mut self, operand: usize) -> Self {
        gearsmith_core::sort_few(&mut self.0, |each| std::cmp::Reverse(each.1[operand].unsigned_abs()));
        Self::new(self.0)
    }

    /// Takes out the innermost loop.
    pub fn pop(&mut self) -> Loop<N> {
        self.0.pop().unwrap_or((1, [0; N]))
    }

    /// Takes out the loop in which an operand moves least.
    pub fn take_nearest(&mut self, operand: usize) -> Loop<N> {
        let nearest = (0..self.0.len()).rev().min_by_key(|&index| self.0[index].1[operand].unsigned_abs());
        nearest.map_or((1, [0; N]), |index| self.0.remove(index))
    }

    /// A loop of a few turns does not repay a call for it. So one that was taken out changes places with the innermost,
    /// if that is longer.
    pub fn instead_of_short(&mut self, taken: Loop<N>) -> Loop<N> {
        let longer = self.0.last_mut().filter(|next| taken.0 <= 3 && next.0 > taken.0);
        longer.map_or(taken, |next| std::mem::replace(next, taken))
    }

    /// Where the operands are in each turn.
    pub fn positions(&self, mut at: [*mut u8; N]) -> impl Iterator<Item = [*mut u8; N]> {
        let mut turns: Dims = self.0.iter().map(|_| 0).collect();
        (0..self.0.iter().map(|each| each.0).product()).map(move |_: usize| {
            let here = at;
            for (turn, (length, steps)) in turns.iter_mut().zip(&self.0).rev() {
                *turn = if *turn + 1 < *length { *turn + 1 } else { 0 };
                let moved = if *turn > 0 { 1 } else { 1 - *length as isize };
                at = std::array::from_fn(|operand| at[operand].wrapping_offset(moved * steps[operand]));
                if *turn > 0 {
                    break;
                }
            }
            here
        })
    }
}

/// The bytes between neighbours along a dim; 0 if there are none, so that it broadcasts.
pub(crate) fn step(raw: &Raw, dim: usize) -> isize {
    if raw.spec.shape()[dim] == 1 { 0 } else { raw.spec.strides()[dim] * raw.spec.dtype().size() as isize }
}
