//! How weights are stored.

use std::fmt;

use super::PANEL;
use crate::{DType, Dim, Dims, narrow, widen};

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
    /// How [`Packing::plain`] is displayed.
    pub const PLAIN: &str = "row-major";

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

    /// Fills `to`, which has [`Packing::bytes`], from a tensor of dtype `from`. `read` gives the bytes of so many
    /// neighbouring elements at an offset into it. Only floats can change their dtype.
    ///
    /// Fails with a finite value that `dtype` has no room for.
    #[inline]
    pub fn pack<'a>(
        &self,
        (from, read): (DType, impl Fn(isize, usize) -> &'a [u8]),
        dtype: DType,
        to: &mut [u8],
    ) -> Result<(), f32> {
        let ([_, panels, depth, lanes], size, mut result) = (self.shape(), dtype.size(), Ok(()));
        let mut fill = |first: isize, stride: isize, line: &mut [u8]| {
            let offsets = (0..).map(|index| first + index * stride);
            match (from == dtype, size) {
                (true, _) if stride == 1 => line.copy_from_slice(read(first, line.len() / size)),
                (true, 4) => line
                    .as_chunks_mut::<4>()
                    .0
                    .iter_mut()
                    .zip(offsets)
                    .for_each(|(to, at)| to.copy_from_slice(read(at, 1))),
                (true, _) => {
                    line.chunks_exact_mut(size).zip(offsets).for_each(|(to, at)| to.copy_from_slice(read(at, 1)))
                }
                (false, _) => {
                    for (element, value) in line.chunks_exact_mut(size).zip(offsets.map(|at| widen(from, read(at, 1))))
                    {
                        if narrow(value, dtype, element).is_infinite() && value.is_finite() {
                            result = Err(value);
                        }
                    }
                }
            }
        };
        let (&(run, stride), outer) = self.depth.split_last().unwrap_or((&(1, 0), &[]));
        for (index, panel) in to.chunks_exact_mut((depth * lanes * size).max(1)).enumerate() {
            let column = index % panels * lanes;
            let first = offset(&self.groups, index / panels) + column as isize * self.columns.1;
            for (step, lines) in panel.chunks_exact_mut(run * lanes * size).enumerate() {
                let first = first + offset(outer, step);
                if lanes == 1 {
                    fill(first, stride, lines);
                    continue;
                }
                for (line, index) in lines.chunks_exact_mut(lanes * size).zip(0..) {
                    let (filled, rest) = line.split_at_mut(lanes.min(self.columns.0 - column) * size);
                    fill(first + index * stride, self.columns.1, filled);
                    rest.fill(0);
                }
            }
        }
        result
    }

    /// The way back, for elements of `size` bytes and strides that are not negative.
    pub fn unpack(&self, size: usize, from: &[u8], to: &mut [u8]) {
        let [_, panels, depth, lanes] = self.shape();
        for (index, line) in from.chunks_exact(lanes * size).enumerate() {
            let (panel, term) = (index / depth, index % depth);
            let first = offset(&self.groups, panel / panels) + offset(&self.depth, term);
            for (column, element) in (panel % panels * lanes..self.columns.0).zip(line.chunks_exact(size)) {
                to[(first + column as isize * self.columns.1) as usize * size..][..size].copy_from_slice(element);
            }
        }
    }
}

/// The format in a weights file, where each dim of the row-major tensor is written as `SIZE:STRIDE`, unless it is 1.
impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.lanes == 1 {
            return f.write_str(Self::PLAIN);
        }
        write!(f, "panels of {}", self.lanes)?;
        for (name, axes) in [("groups", &self.groups[..]), ("columns", &[self.columns]), ("depth", &self.depth)] {
            let axes: Vec<String> =
                axes.iter().filter(|axis| axis.0 != 1).map(|(size, stride)| format!("{size}:{stride}")).collect();
            write!(f, " {name}[{}]", axes.join(" "))?;
        }
        Ok(())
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
