//! The integers that the floats of a weight were in its model.

use gearsmith_core::contraction::{Bits, Spacing};

/// The spacing of each block of a tensor. It holds whatever dims of 1 the tensor gains or loses.
#[derive(PartialEq)]
pub struct Grid {
    /// The size of each dim that is not 1, and of a block along it.
    pub(crate) dims: Vec<[usize; 2]>,
    /// Row-major. Once the grid is a tensor's, their zero points are those of signed integers.
    pub(crate) spacings: Vec<Spacing>,
    pub(crate) bits: Bits,
    /// Whether the model lets floats that meet it be rounded to bytes.
    pub(crate) rounds: bool,
}

/// The floats of a tensor with a grid are finite, and so are its scales.
impl Eq for Grid {}

impl Grid {
    /// `spacing` gives the spacing at a row-major index, and is asked for the first element of each block.
    pub(crate) fn new(shape: &[usize], blocks: &[usize], spacing: impl Fn(usize) -> Spacing) -> Self {
        let dims: Vec<_> =
            shape.iter().zip(blocks).filter(|it| *it.0 != 1).map(|(&size, &block)| [size, block.min(size)]).collect();
        let firsts = dims.iter().fold(vec![0], |outer, &[size, block]| {
            outer.into_iter().flat_map(|outer: usize| (outer * size..(outer + 1) * size).step_by(block)).collect()
        });
        Self { dims, spacings: firsts.into_iter().map(spacing).collect(), bits: Bits::Eight, rounds: false }
    }

    /// The shape of a block, in a tensor of this shape.
    pub(crate) fn blocks(&self, shape: &[usize]) -> Vec<usize> {
        let mut dims = self.dims.iter();
        shape.iter().map(|&size| if size == 1 { 1 } else { dims.next().map_or(1, |dim| dim[1]) }).collect()
    }

    /// Whether it also holds for a reshaped tensor.
    pub(crate) fn fits(&self, shape: &[usize]) -> bool {
        shape.iter().filter(|&&size| size != 1).eq(self.dims.iter().map(|dim| &dim[0]))
    }

    /// The spacing at a row-major index.
    pub(crate) fn at(&self, mut index: usize) -> Spacing {
        let (mut place, mut stride) = (0, 1);
        for &[size, block] in self.dims.iter().rev() {
            (place, stride, index) =
                (place + index % size / block * stride, stride * size.div_ceil(block), index / size);
        }
        self.spacings[place]
    }
}
