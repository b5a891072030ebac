use std::fmt;

use gearsmith_core::limits::RANK;
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Listed, contiguous_strides, element_count};

use crate::DType;
use crate::error::{Result, refuse};

/// A tensor without its data: dtype, shape and strides. It is all that a plan needs.
#[derive(Clone, Copy, Eq)]
pub struct TensorSpec {
    shape: [usize; RANK],
    /// Where a stride means nothing (a dim of 1, an empty tensor) it is the contiguous one, so equal layouts are equal.
    strides: [isize; RANK],
    dtype: DType,
    rank: u8,
    contiguous: bool,
}

impl TensorSpec {
    /// A vector without elements.
    pub(crate) const NONE: Self =
        Self { shape: [0; RANK], strides: [1; RANK], dtype: DType::F32, rank: 1, contiguous: true };

    /// A contiguous, row-major tensor.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::contiguous(dtype, shape.as_ref())
    }

    /// A tensor with these strides, which count elements and may be 0 or negative.
    pub fn strided(dtype: DType, shape: impl AsRef<[usize]>, strides: impl AsRef<[isize]>) -> Result<Self> {
        Self::contiguous(dtype, shape.as_ref())?.with_strides(strides.as_ref())
    }

    fn contiguous(dtype: DType, dims: &[usize]) -> Result<Self> {
        let rank = dims.len();
        if rank > RANK {
            refuse!(Shape, "shape {} has rank {rank}, over the limit of {RANK}", Listed(dims));
        }
        if element_count(dims).is_none() {
            refuse!(Shape, "shape {} has more elements than memory can hold", Listed(dims));
        }
        let mut spec = Self { shape: [0; RANK], strides: [0; RANK], dtype, rank: rank as u8, contiguous: true };
        spec.shape[..rank].copy_from_slice(dims);
        spec.strides[..rank].copy_from_slice(&contiguous_strides(dims));
        Ok(spec)
    }

    fn with_strides(mut self, strides: &[isize]) -> Result<Self> {
        let (shape, listed) = (self.shape, Listed(strides));
        if strides.len() != self.shape().len() {
            refuse!(Shape, "shape {} and strides {listed} differ in length", Listed(self.shape()));
        }
        for (dim, &stride) in strides.iter().enumerate() {
            if shape[dim] == 1 || self.is_empty() {
                continue;
            }
            if element_count(&[shape[dim], stride.unsigned_abs(), RANK]).is_none() {
                refuse!(Shape, "strides {listed} reach further than memory can hold");
            }
            self.contiguous &= self.strides[dim] == stride;
            self.strides[dim] = stride;
        }
        Ok(self)
    }

    pub(crate) fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// The contiguous tensor of its dtype and shape.
    #[inline]
    pub(crate) fn without_gaps(self) -> Self {
        if self.contiguous { self } else { Self::contiguous(self.dtype, self.shape()).unwrap_or(self) }
    }

    /// An NCHW image that lies as NHWC. Any other tensor stays as it is.
    pub(crate) fn channels_last(self) -> Self {
        let &[batch, channels, height, width] = self.shape() else { return self };
        let strides = contiguous_strides(&[batch, height, width, channels]);
        self.with_strides(&[0, 3, 1, 2].map(|dim| strides[dim])).unwrap_or(self)
    }

    /// The layout in which a view shows it as `shape`, and the bytes from its first element to the view's.
    pub(crate) fn rearranged(&self, view: Rearrangement, sizes: &[usize], shape: &[usize]) -> Option<(Self, isize)> {
        let (offset, strides) = view.apply(self.shape(), self.strides(), sizes, shape)?;
        Some((Self::strided(self.dtype, shape, strides).ok()?, offset * self.dtype.size() as isize))
    }

    /// How its elements are stored.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its dims.
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank.into()]
    }

    /// How many elements lie between neighbours along each dim.
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank.into()]
    }

    /// Whether it is row-major without gaps.
    pub fn is_contiguous(&self) -> bool {
        self.contiguous
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether a dim is 0.
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len() * self.dtype.size()
    }

    /// The offsets that its elements span, counted from the first element's.
    pub(crate) fn span(&self) -> std::ops::Range<isize> {
        if self.contiguous {
            return 0..self.len() as isize;
        }
        let reaches = self.shape().iter().zip(self.strides()).map(|(&dim, &stride)| (dim as isize - 1) * stride);
        reaches.fold(0..1, |span, reach| span.start + reach.min(0)..span.end + reach.max(0))
    }
}

/// Each plan and run compares these, so it looks only at what can differ.
impl PartialEq for TensorSpec {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, self.rank, self.contiguous) == (other.dtype, other.rank, other.contiguous)
            && self.shape().iter().zip(&other.shape).all(|(ours, theirs)| ours == theirs)
            && (self.contiguous || self.strides == other.strides)
    }
}

/// As `f32[2, 77, 2560]`, with the strides unless it is contiguous.
impl fmt::Display for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, Listed(self.shape()))?;
        if self.contiguous { Ok(()) } else { write!(f, " with strides {}", Listed(self.strides())) }
    }
}

impl fmt::Debug for TensorSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
