//! How a tensor of indexes points into another.

use super::{differ, dim, exceeds, too_few_dims};
use crate::dim::concat;
use crate::{Dim, Few, Listed, Operand};

/// As in ONNX. A negative index counts from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// Each index picks a slice across this axis.
    Slices(usize),
    /// Each index replaces its own position along this axis.
    Elements(usize),
    /// The last dim holds an index for each dim that follows so many shared ones.
    Tuples(usize),
}

impl Indexing {
    /// The shape of what is picked.
    pub(super) fn infer<D: Dim>(&self, data: &Operand<'_, D>, indexes: &Operand<'_, D>) -> Result<Few<D>, String> {
        let misfit = || {
            let (ours, theirs) = (Listed(indexes.shape), Listed(data.shape));
            format!("`{}` has shape {ours}, which cannot index `{}` {theirs}", indexes.name, data.name)
        };
        match *self {
            Self::Slices(axis) => {
                dim(data, axis).map(|_| concat(&[&data.shape[..axis], indexes.shape, &data.shape[axis + 1..]]))
            }
            Self::Elements(axis) => {
                dim(data, axis)?;
                let overreaches = |dim: usize| dim != axis && exceeds(&indexes.shape[dim], &data.shape[dim]);
                if indexes.shape.len() != data.shape.len() || (0..data.shape.len()).any(overreaches) {
                    return Err(misfit());
                }
                Ok(concat(&[indexes.shape]))
            }
            Self::Tuples(shared) => {
                let (length, outer) = indexes.shape.split_last().ok_or_else(|| too_few_dims(indexes))?;
                let rest = length.known().and_then(|length| data.shape.get(shared.checked_add(length)?..));
                match (rest, outer.get(..shared)) {
                    (Some(rest), Some(batch)) if !differ(batch, &data.shape[..shared]) => Ok(concat(&[outer, rest])),
                    _ => Err(misfit()),
                }
            }
        }
    }
}
