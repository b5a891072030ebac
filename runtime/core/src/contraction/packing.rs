//! How weights are stored.

use super::PANEL;
use crate::{DType, Dim, Dims, narrow};

/// A dim and its stride.
type Axis = (usize, isize);

/// The way from a tensor to its stored form, which is `[groups, panels, depth, lanes]`.
///
/// A panel is 16 neighbouring columns, or filters. The last of a group is filled up with zeros. The form depends on
/// neither the gear nor the instruction set, and is part of the format of a weights file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Packing {
    groups: Dims<Axis>,
    columns: Axis,
    depth: Dims<Axis>,
    lanes: usize,
}

impl Packing {
    pub(super) fn in_panels(
        groups: impl IntoIterator<Item = Axis>,
        columns: Axis,
        depth: impl IntoIterator<Item = Axis>,
    ) -> Self {
        Self { groups: groups.into_iter().collect(), columns, depth: depth.into_iter().collect(), lanes: PANEL }
    }

    /// Row-major order.
    pub fn plain(shape: &[usize], strides: &[isize]) -> Self {
        let depth = shape.iter().copied().zip(strides.iter().copied()).collect();
        Self { groups: Dims::new(), columns: (1, 0), depth, lanes: 1 }
    }

    /// The dims of the stored form.
    pub fn shape(&self) -> [usize; 4] {
        let count = |axes: &[Axis]| axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.0));
        [count(&self.groups), self.columns.0.div_ceil(self.lanes), count(&self.depth), self.lanes]
    }

    pub fn bytes(&self, dtype: DType) -> usize {
        Dim::product(&self.shape()).saturating_mul(dtype.size())
    }

    /// Fills `to`, which has [`Packing::bytes`], with what `read` gives for each offset into the tensor.
    ///
    /// Fails with a finite value that the float type `dtype` has no room for.
    #[inline]
    pub fn pack(&self, read: impl Fn(isize) -> f32, dtype: DType, to: &mut [u8]) -> Result<(), f32> {
        let ([_, panels, depth, lanes], size, mut result) = (self.shape(), dtype.size(), Ok(()));
        for (index, panel) in to.chunks_exact_mut((depth * lanes * size).max(1)).enumerate() {
            let column = index % panels * lanes;
            let first = offset(&self.groups, index / panels) + column as isize * self.columns.1;
            for (step, line) in panel.chunks_exact_mut(lanes * size).enumerate() {
                let first = first + offset(&self.depth, step);
                let (filled, rest) = line.split_at_mut(lanes.min(self.columns.0 - column) * size);
                for (lane, element) in filled.chunks_exact_mut(size).enumerate() {
                    let value = read(first + lane as isize * self.columns.1);
                    if narrow(value, dtype, element).is_infinite() && value.is_finite() {
                        result = Err(value);
                    }
                }
                rest.fill(0);
            }
        }
        result
    }
}

#[inline]
fn offset(axes: &[Axis], mut index: usize) -> isize {
    let Some((outermost, inner)) = axes.split_first() else { return 0 };
    let mut offset = 0;
    for &(size, stride) in inner.iter().rev() {
        offset += (index % size) as isize * stride;
        index /= size;
    }
    offset + index as isize * outermost.1
}
