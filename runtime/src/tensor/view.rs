//! Borrowed tensors.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Dims, Listed};

use super::{Element, TensorSpec};
use crate::error::{Result, refuse};
use crate::{DType, Device};

/// A tensor's layout and the address of its first element, with no claim on the memory.
#[derive(Clone, Copy, Debug)]
pub struct Raw {
    pub(crate) spec: TensorSpec,
    pub(crate) start: *mut u8,
    /// Whether the elements may be read.
    pub(crate) initialised: bool,
    pub(crate) device: Device,
}

// SAFETY: it is only an address. The types around it carry the borrow, and elements are `Send` and `Sync`.
unsafe impl Send for Raw {}
unsafe impl Sync for Raw {}

impl Raw {
    pub(crate) fn new(spec: TensorSpec, start: *mut u8) -> Self {
        Self { spec, start, initialised: true, device: Device::Cpu }
    }

    /// As a view shows it in a shape, if strides can say that.
    pub(crate) fn seen(&self, view: Rearrangement, sizes: &[usize], shape: &[usize]) -> Option<Self> {
        let (spec, offset) = self.spec.rearranged(view, sizes, shape)?;
        Some(Self { spec, start: self.start.wrapping_offset(offset), ..*self })
    }

    /// Its elements with these indexes along an axis.
    pub(crate) fn slice(&self, axis: usize, indexes: Range<usize>) -> Self {
        let mut shape: Dims = self.spec.shape().iter().copied().collect();
        shape[axis] = indexes.len();
        self.seen(Rearrangement::Slice { axis, step: 1 }, &[indexes.start], &shape).expect("a slice is always a view")
    }

    /// A contiguous tensor that fills `len` elements exactly.
    fn filling(spec: TensorSpec, start: *mut u8, len: usize) -> Result<Self> {
        if len != spec.len() {
            refuse!(Shape, "shape {} has {} elements, but the slice has {len}", Listed(spec.shape()), spec.len());
        }
        Ok(Self::new(spec, start))
    }

    /// A tensor within `len` elements, whose lowest address is `lowest`.
    fn within(spec: TensorSpec, lowest: *mut u8, len: usize) -> Result<Self> {
        let span = spec.span();
        if len < span.len() {
            refuse!(Shape, "{spec} spans {} elements, but the slice has {len}", span.len());
        }
        Ok(Self::new(spec, lowest.wrapping_offset(-span.start * spec.dtype().size() as isize)))
    }

    /// A tensor at a caller's address. What can be checked of that, is.
    fn foreign(device: Device, spec: TensorSpec, start: *mut u8) -> Result<Self> {
        if !spec.is_empty() {
            device.check_has(start)?;
        }
        Self { device, ..Self::new(spec, start) }.aligned()
    }

    fn aligned(self) -> Result<Self> {
        if !self.spec.is_empty() && !self.start.addr().is_multiple_of(self.spec.dtype().size()) {
            refuse!(Argument, "address {:p} is not aligned to an element of {}", self.start, self.spec.dtype());
        }
        Ok(self)
    }
}

/// A tensor to read, borrowed from a slice.
///
/// ```
/// let data = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
/// let rows = gearsmith::View::new(&data, [2, 3])?;
/// let transposed = gearsmith::View::strided(&data, [3, 2], [1, 3])?;
/// assert!(rows.spec().is_contiguous() && !transposed.spec().is_contiguous());
/// # Ok::<(), gearsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    pub(crate) raw: Raw,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> View<'a> {
    /// A row-major tensor of exactly these elements.
    pub fn new<T: Element>(data: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Raw::filling(TensorSpec::new(T::DTYPE, shape)?, data.as_ptr().cast_mut().cast(), data.len()).map(Self::of)
    }

    /// A tensor with strides, in elements. The slice begins at its lowest address and may go on past its end.
    pub fn strided<T: Element>(
        data: &'a [T],
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        let spec = TensorSpec::strided(T::DTYPE, shape, strides)?;
        Raw::within(spec, data.as_ptr().cast_mut().cast(), data.len()).map(Self::of)
    }

    /// A tensor in memory that something else owns.
    ///
    /// # Safety
    /// For `'a`, every element that `spec` reaches from `first` is initialised, and is written by nothing but a call
    /// that also has this view as an input. Such a call checks for overlap.
    pub unsafe fn from_raw_parts(first: *const u8, spec: TensorSpec) -> Result<Self> {
        Raw::foreign(Device::Cpu, spec, first.cast_mut()).map(Self::of)
    }

    /// A tensor in memory that something else owns, on any device.
    ///
    /// # Safety
    /// As for [`View::from_raw_parts`].
    pub unsafe fn from_device_parts(device: Device, first: *const u8, spec: TensorSpec) -> Result<Self> {
        Raw::foreign(device, spec, first.cast_mut()).map(Self::of)
    }

    /// Where it lies.
    pub fn device(&self) -> Device {
        self.raw.device
    }

    pub(crate) fn of(raw: Raw) -> Self {
        Self { raw, borrow: PhantomData }
    }

    /// Its dtype, shape and strides.
    pub fn spec(&self) -> TensorSpec {
        self.raw.spec
    }

    /// How its elements are stored.
    pub fn dtype(&self) -> DType {
        self.raw.spec.dtype()
    }

    /// Its dims.
    pub fn shape(&self) -> &[usize] {
        self.raw.spec.shape()
    }
}

/// A tensor to write, borrowed from a slice.
#[derive(Debug)]
pub struct ViewMut<'a> {
    pub(crate) raw: Raw,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> ViewMut<'a> {
    /// A row-major tensor of exactly these elements.
    pub fn new<T: Element>(data: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Raw::filling(TensorSpec::new(T::DTYPE, shape)?, data.as_mut_ptr().cast(), data.len()).map(Self::of)
    }

    /// A row-major tensor over memory that holds nothing yet. A run that returns `Ok` has initialised all of it.
    pub fn uninit<T: Element>(data: &'a mut [MaybeUninit<T>], shape: impl AsRef<[usize]>) -> Result<Self> {
        let raw = Raw::filling(TensorSpec::new(T::DTYPE, shape)?, data.as_mut_ptr().cast(), data.len())?;
        Ok(Self::of(Raw { initialised: false, ..raw }))
    }

    /// A tensor with strides, as in [`View::strided`]. A run leaves the gaps alone.
    pub fn strided<T: Element>(
        data: &'a mut [T],
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        Raw::within(TensorSpec::strided(T::DTYPE, shape, strides)?, data.as_mut_ptr().cast(), data.len()).map(Self::of)
    }

    /// A tensor in memory that something else owns.
    ///
    /// # Safety
    /// For `'a`, every element that `spec` reaches from `first` is initialised and may be written, and is used by
    /// nothing but a call that has this view as an operand. Such a call checks for overlap.
    pub unsafe fn from_raw_parts(first: *mut u8, spec: TensorSpec) -> Result<Self> {
        Raw::foreign(Device::Cpu, spec, first).map(Self::of)
    }

    /// A tensor in memory that something else owns, on any device.
    ///
    /// # Safety
    /// As for [`ViewMut::from_raw_parts`].
    pub unsafe fn from_device_parts(device: Device, first: *mut u8, spec: TensorSpec) -> Result<Self> {
        Raw::foreign(device, spec, first).map(Self::of)
    }

    pub(crate) fn of(raw: Raw) -> Self {
        Self { raw, borrow: PhantomData }
    }

    /// The same view for a shorter time, so that a call does not use this one up.
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut::of(self.raw)
    }

    /// Where it lies.
    pub fn device(&self) -> Device {
        self.raw.device
    }

    /// How its elements are stored.
    pub fn dtype(&self) -> DType {
        self.raw.spec.dtype()
    }

    /// Its dims.
    pub fn shape(&self) -> &[usize] {
        self.raw.spec.shape()
    }

    /// Its dtype, shape and strides.
    pub fn spec(&self) -> TensorSpec {
        self.raw.spec
    }
}
