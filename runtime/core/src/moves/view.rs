//! The moves that are only another way to look at the same elements.

use super::{broadcast_all, dim, too_few_dims, with_dim};
use crate::dim::concat;
use crate::limits::RANK;
use crate::{Dim, Few, Listed, Operand, Strides, contiguous_strides};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rearrangement {
    /// Nothing changes but the dtype.
    Cast,
    /// The sizes are the new shape.
    Reshape,
    /// A dim of 1 is put in at this place, which if negative counts from the end of the result.
    Unsqueeze(isize),
    /// For each dim of the result, that of the input. Past its rank each stays in place.
    Permute([u8; RANK]),
    /// The sizes are a shape to broadcast against.
    Expand,
    /// The sizes are the first index and the number of them.
    Slice { axis: usize, step: isize },
}

impl Rearrangement {
    pub(super) fn infer<D: Dim>(&self, input: &Operand<'_, D>, sizes: &[D]) -> Result<Few<D>, String> {
        let (name, shape) = (input.name, input.shape);
        match *self {
            Self::Cast => Ok(concat(&[shape])),
            Self::Reshape if D::product(shape).differs(&D::product(sizes)) => {
                Err(format!("`{name}` has shape {}, which cannot be reshaped to {}", Listed(shape), Listed(sizes)))
            }
            Self::Reshape => Ok(concat(&[sizes])),
            Self::Unsqueeze(place) => {
                let place = if place < 0 { (shape.len() + 1).checked_add_signed(place) } else { Some(place as usize) };
                let (before, after) =
                    place.and_then(|place| shape.split_at_checked(place)).ok_or_else(|| too_few_dims(input))?;
                Ok(concat(&[before, &[D::constant(1)], after]))
            }
            Self::Permute(order) => order[..shape.len()].iter().map(|&axis| dim(input, axis.into()).cloned()).collect(),
            Self::Expand if sizes.len() > RANK => Ok(concat(&[sizes])),
            Self::Expand => broadcast_all(&[Operand { shape: sizes, ..*input }, input.clone()]),
            Self::Slice { axis, step } => {
                if let [Some(first), Some(count @ 1..), Some(length)] =
                    [&sizes[0], &sizes[1], dim(input, axis)?].map(D::known)
                {
                    let last = first as i128 + (count - 1) as i128 * step as i128;
                    if first >= length || !(0..length as i128).contains(&last) {
                        return Err(format!(
                            "it takes elements {first} to {last}, but dim {axis} of `{name}` has {length}"
                        ));
                    }
                }
                Ok(with_dim(shape, axis, sizes[1].clone()))
            }
        }
    }

    /// The offset and the strides that show an input as the `result` that inference gave. Only a reshape can fail.
    pub fn apply(
        &self,
        shape: &[usize],
        strides: &[isize],
        sizes: &[usize],
        result: &[usize],
    ) -> Option<(isize, Strides)> {
        let mut own: Strides = strides.iter().copied().collect();
        match *self {
            _ if result.contains(&0) => Some((0, contiguous_strides(result))),
            Self::Cast => Some((0, own)),
            Self::Reshape | Self::Unsqueeze(_) => Some((0, reshaped(shape, strides, result)?)),
            Self::Permute(order) => {
                Some((0, order[..shape.len()].iter().map(|&axis| own[usize::from(axis)]).collect()))
            }
            Self::Expand => {
                let kept = shape.iter().zip(strides).map(|(&size, &stride)| if size == 1 { 0 } else { stride });
                Some((0, (shape.len()..result.len()).map(|_| 0).chain(kept).collect()))
            }
            Self::Slice { axis, step } => {
                own[axis] = if result[axis] > 1 { strides[axis] * step } else { 0 };
                Some((sizes[0] as isize * strides[axis], own))
            }
        }
    }
}

/// Each new dim must lie within a run of old ones that have one stride between their elements.
fn reshaped(shape: &[usize], strides: &[isize], result: &[usize]) -> Option<Strides> {
    let mut old = shape.iter().zip(strides).rev().filter(|(size, _)| **size != 1);
    let (mut new, mut left, mut stride) = (contiguous_strides(result), 1, 1);
    for (dim, &size) in result.iter().enumerate().rev().filter(|(_, size)| **size != 1) {
        while left % size != 0 {
            let (&next, &between) = old.next()?;
            if left == 1 {
                stride = between;
            } else if between != stride * left as isize {
                return None;
            }
            left *= next;
        }
        new[dim] = stride;
        (left, stride) = (left / size, stride * size as isize);
    }
    Some(new)
}

#[test]
fn a_reshape_is_a_view_unless_it_joins_dims_that_lie_apart() {
    let strides =
        |shape: &[usize], strides: &[isize], result: &[usize]| Some(reshaped(shape, strides, result)?.to_vec());
    assert_eq!(strides(&[2, 6], &[18, 1], &[2, 3, 2]), Some(vec![18, 2, 1]));
    assert_eq!(strides(&[4, 1, 6], &[-6, 9, -1], &[3, 8]), Some(vec![-8, -1]));
    assert_eq!(strides(&[2, 6], &[18, 1], &[3, 4]), None);
    assert_eq!(strides(&[2, 3], &[1, 2], &[6]), None);
}
