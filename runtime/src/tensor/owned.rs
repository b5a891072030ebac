use std::{fmt, slice};

use super::{Element, Raw, TensorSpec, View, ViewMut};
use crate::DType;
use crate::error::{Result, refuse};
use crate::memory::Memory;

/// A contiguous tensor that owns its elements, aligned to a cache line.
pub struct Tensor {
    spec: TensorSpec,
    memory: Memory,
}

impl Tensor {
    /// A tensor of zeros.
    pub fn zeros(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        let spec = TensorSpec::new(dtype, shape)?;
        Ok(Self { spec, memory: Memory::zeroed(spec.bytes())? })
    }

    /// A copy of these elements, in row-major order.
    pub fn from_slice<T: Element>(data: &[T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let mut tensor = Self::zeros(T::DTYPE, View::new(data, shape)?.shape())?;
        tensor.as_mut_slice()?.copy_from_slice(data);
        Ok(tensor)
    }

    /// # Safety
    /// `spec` is contiguous, and nothing reads an element before it is written.
    pub(crate) unsafe fn uninit(spec: TensorSpec) -> Result<Self> {
        Ok(Self { spec, memory: Memory::new(spec.bytes())? })
    }

    pub(crate) fn raw(&self) -> Raw {
        Raw::new(self.spec, self.memory.start())
    }

    /// Borrows it as an input.
    pub fn view(&self) -> View<'_> {
        View::of(self.raw())
    }

    /// Borrows it as an output.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::of(self.raw())
    }

    /// Its dtype, shape and strides.
    pub fn spec(&self) -> TensorSpec {
        self.spec
    }

    /// How its elements are stored.
    pub fn dtype(&self) -> DType {
        self.spec.dtype()
    }

    /// Its dims.
    pub fn shape(&self) -> &[usize] {
        self.spec.shape()
    }

    /// Its elements, if `T` is their type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        // SAFETY: the memory holds this many initialised elements of this type.
        Ok(unsafe { slice::from_raw_parts(self.elements::<T>()?, self.spec.len()) })
    }

    /// Its elements to change, if `T` is their type.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: as in `as_slice`.
        Ok(unsafe { slice::from_raw_parts_mut(self.elements::<T>()?, self.spec.len()) })
    }

    /// Its elements as bytes, in the machine's order.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the memory is initialised.
        unsafe { slice::from_raw_parts(self.memory.start(), self.memory.len()) }
    }

    /// Its elements as bytes to change.
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the memory is initialised, and every bit pattern is an element.
        unsafe { slice::from_raw_parts_mut(self.memory.start(), self.memory.len()) }
    }

    fn elements<T: Element>(&self) -> Result<*mut T> {
        if T::DTYPE != self.dtype() {
            refuse!(DType, "the tensor holds {}, not {}", self.dtype(), T::DTYPE);
        }
        Ok(self.memory.start().cast())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tensor").field(&self.spec).finish()
    }
}
