//! Matrix products, with NumPy's rules for vectors and batches.

use super::{Packing, Stripes, WeightFormat};
use crate::frame::broadcast;
use crate::{Dim, Dims, Listed, Operand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    pub transpose_a: bool,
    pub transpose_b: bool,
    /// Whether a gate follows, so that the two halves of the columns are packed apart and computed side by side.
    pub gated: bool,
}

impl Product {
    /// The shape or the strides of `a`, as those of its batch, its rows and its depth. A vector has no rows.
    pub fn left<'a, T>(&self, dims: &'a [T]) -> Option<(&'a [T], Option<&'a T>, &'a T)> {
        matrix(dims, self.transpose_a)
    }

    /// Likewise for `b`: its batch, its columns and its depth.
    pub fn right<'a, T>(&self, dims: &'a [T]) -> Option<(&'a [T], Option<&'a T>, &'a T)> {
        matrix(dims, !self.transpose_b)
    }

    /// The parts that the columns come in, for a `b` of this shape. A vector has no columns to split.
    pub fn halves(&self, b: &[usize]) -> usize {
        1 + usize::from(self.gated && b.len() > 1)
    }

    /// The rows that meet one `b`, for shapes that inference took and gave.
    pub(crate) fn rows(&self, inputs: &[&[usize]], output: &[usize]) -> usize {
        match self.left(inputs[0]).zip(self.right(inputs[1])) {
            Some((_, (batch, columns, _))) if Dim::product(batch) == 1 => {
                Dim::product(output) / columns.map_or(1, |&columns| columns.max(1))
            }
            Some(((_, Some(&rows), _), _)) => rows,
            _ => 1,
        }
    }

    pub(super) fn infer<D: Dim>(&self, inputs: &[Operand<'_, D>]) -> Result<Dims<D>, String> {
        let (a, b) = (&inputs[0], &inputs[1]);
        let scalar = |operand: &Operand<'_, D>| format!("`{}` is a scalar, but needs at least one dim", operand.name);
        let (left, rows, depth) = self.left(a.shape).ok_or_else(|| scalar(a))?;
        let (right, columns, other_depth) = self.right(b.shape).ok_or_else(|| scalar(b))?;
        let both = || format!("`{}` {} and `{}` {}", a.name, Listed(a.shape), b.name, Listed(b.shape));
        if depth.differs(other_depth) {
            return Err(format!("the inner dims of {} differ: {depth} and {other_depth}", both()));
        }
        let (longer, shorter) = if left.len() >= right.len() { (left, right) } else { (right, left) };
        let mut shape = broadcast(&longer.iter().cloned().collect(), shorter, true)
            .ok_or_else(|| format!("the batch dims of {} do not broadcast", both()))?;
        shape.extend(rows.into_iter().chain(columns).cloned());
        match inputs.get(2) {
            Some(bias) if broadcast(&shape, bias.shape, false).is_none() => Err(bias.does_not_broadcast(&shape)),
            _ => Ok(shape),
        }
    }

    pub(super) fn packing(&self, shape: &[usize], strides: &[isize], format: Option<WeightFormat>) -> Option<Packing> {
        let dims: Dims<(usize, isize)> = shape.iter().copied().zip(strides.iter().copied()).collect();
        let (batch, columns, &depth) = self.right(&dims)?;
        let (columns, stride) = columns.copied().unwrap_or((1, 0));
        let half = columns / self.halves(shape);
        let groups = batch.iter().copied().chain([(self.halves(shape), half as isize * stride)]);
        Some(Packing::in_panels(groups, (half, stride), [depth], format.map(|it| Stripes::of_rows(it, depth.0))))
    }
}

fn matrix<T>(dims: &[T], depth_first: bool) -> Option<(&[T], Option<&T>, &T)> {
    match dims {
        [] => None,
        [depth] => Some((&[], None, depth)),
        [batch @ .., depth, other] if depth_first => Some((batch, Some(other), depth)),
        [batch @ .., other, depth] => Some((batch, Some(other), depth)),
    }
}
