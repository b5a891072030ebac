use std::{fmt, slice};

use super::{Element, Raw, TensorSpec, View, ViewMut};
use crate::error::{Result, refuse};
use crate::memory::Memory;
use crate::{DType, Device};

/// A contiguous tensor that owns its elements, aligned to a cache line. Only on the CPU can they be borrowed.
pub struct Tensor {
    spec: TensorSpec,
    memory: Memory,
}

impl Tensor {
    /// It has no elements, and stands where an output is about to be.
    pub(crate) const NONE: Self = Self { spec: TensorSpec::NONE, memory: Memory::empty(Device::Cpu) };

    /// A tensor of zeros.
    pub fn zeros(dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::zeros_on(Device::Cpu, dtype, shape)
    }

    /// A tensor of zeros on a device.
    pub fn zeros_on(device: Device, dtype: DType, shape: impl AsRef<[usize]>) -> Result<Self> {
        let spec = TensorSpec::new(dtype, shape)?;
        Ok(Self { spec, memory: Memory::zeroed(device, spec.bytes())? })
    }

    /// A copy on a device. It does not wait for a [`Stream`](crate::Stream) that may still write to this tensor.
    pub fn to(&self, device: Device) -> Result<Self> {
        // SAFETY: `self` keeps its elements alive and unchanged during the copy.
        unsafe { self.raw().copied_to(device) }
    }

    /// A copy of these elements, in row-major order.
    pub fn from_slice<T: Element>(data: &[T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let mut tensor = Self::zeros(T::DTYPE, View::new(data, shape)?.shape())?;
        tensor.as_mut_slice()?.copy_from_slice(data);
        Ok(tensor)
    }

    /// # Safety
    /// Nothing reads an element before it is written.
    #[inline]
    pub(crate) unsafe fn uninit(device: Device, like: &TensorSpec) -> Result<Self> {
        let spec = like.without_gaps();
        Ok(Self { spec, memory: Memory::new(device, spec.bytes())? })
    }

    /// The same, in its own memory if that is long enough.
    pub(crate) unsafe fn refit(&mut self, device: Device, like: &TensorSpec) -> Result<()> {
        match self.device() == device && self.memory.len() >= like.bytes() {
            true => self.spec = like.without_gaps(),
            // SAFETY: nothing reads an element before it is written.
            false => *self = unsafe { Self::uninit(device, like) }?,
        }
        Ok(())
    }

    pub(crate) fn raw(&self) -> Raw {
        Raw { device: self.device(), ..Raw::new(self.spec, self.memory.start()) }
    }

    /// Where it lies.
    pub fn device(&self) -> Device {
        self.memory.device()
    }

    /// The address of its first element on its device, to hand to another library.
    pub fn as_ptr(&self) -> *const u8 {
        self.memory.start()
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
    pub fn as_bytes(&self) -> Result<&[u8]> {
        // SAFETY: the memory is initialised.
        Ok(unsafe { slice::from_raw_parts(self.on_host()?, self.spec.bytes()) })
    }

    /// Its elements as bytes to change.
    pub fn as_bytes_mut(&mut self) -> Result<&mut [u8]> {
        // SAFETY: the memory is initialised, and every bit pattern is an element.
        Ok(unsafe { slice::from_raw_parts_mut(self.on_host()?, self.spec.bytes()) })
    }

    fn elements<T: Element>(&self) -> Result<*mut T> {
        if T::DTYPE != self.dtype() {
            refuse!(DType, "the tensor holds {}, not {}", self.dtype(), T::DTYPE);
        }
        if let Some(byte) = self.as_bytes()?.iter().take_while(|_| T::DTYPE == DType::Bool).find(|&&byte| byte > 1) {
            refuse!(DType, "the tensor holds the byte {byte}, which is no bool");
        }
        Ok(self.on_host()?.cast())
    }

    fn on_host(&self) -> Result<*mut u8> {
        if self.device() != Device::Cpu {
            refuse!(Device, "the tensor is on {}; `to(Device::Cpu)` copies it here", self.device());
        }
        Ok(self.memory.start())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tensor").field(&self.spec).field(&self.device()).finish()
    }
}
