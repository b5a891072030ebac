//! Copies tensors within and between devices.

use std::slice;

use gearsmith_core::contraction::Unfit;
use gearsmith_core::{DType, Packing};

use super::{Raw, Tensor, copy};
use crate::Device;
use crate::cuda::Handle;
use crate::error::{Result, refuse};

impl Raw {
    /// Stores its elements as `dtype`, as [`Packing::pack`] does.
    ///
    /// # Safety
    /// The elements are on the host and may be read, and `packing` is for their strides.
    pub(crate) unsafe fn pack(&self, packing: &Packing, dtype: DType, to: &mut [u8]) -> Result<(), Unfit> {
        let (from, size) = (self.spec.dtype(), self.spec.dtype().size());
        // SAFETY: the packing follows the tensor's strides, and so asks only for its elements.
        let read =
            |at: isize, count| unsafe { slice::from_raw_parts(self.start.offset(at * size as isize), count * size) };
        packing.pack((from, read), dtype, to)
    }

    /// A contiguous copy.
    ///
    /// # Safety
    /// The elements may be read.
    pub(crate) unsafe fn copied_to(&self, device: Device) -> Result<Tensor> {
        // SAFETY: the new tensor lies apart from these elements, and the copy writes all of it.
        unsafe {
            let tensor = Tensor::uninit(device, &self.spec)?;
            self.copy_to(&tensor.raw()).map(|()| tensor)
        }
    }

    /// Itself if it is on a device, and else a copy there, which is added to `copies`.
    ///
    /// # Safety
    /// The elements may be read.
    pub(crate) unsafe fn brought_to(self, device: Device, copies: &mut Vec<Tensor>) -> Result<Self> {
        if self.device == device {
            return Ok(self);
        }
        // SAFETY: the caller vouches for the elements.
        copies.push(unsafe { self.copied_to(device) }?);
        Ok(copies[copies.len() - 1].raw())
    }

    /// Copies the elements, and waits for that. A side that is on a GPU must be contiguous.
    ///
    /// # Safety
    /// These elements may be read and those written. The two have one dtype and shape, and do not overlap.
    pub(crate) unsafe fn copy_to(&self, to: &Self) -> Result<()> {
        if self.spec.is_empty() {
            return Ok(());
        }
        if let Some(side) = [self, to].iter().find(|side| side.device != Device::Cpu && !side.spec.is_contiguous()) {
            refuse!(Shape, "cannot copy {} on {}, which is not contiguous", side.spec, side.device);
        }
        // SAFETY: both sides are valid and apart. Strides are followed on the host alone.
        unsafe {
            match self.device.gpu()?.or(to.device.gpu()?) {
                None => {
                    let (from, to) = ((self.start, self.spec.strides()), (to.start, to.spec.strides()));
                    copy(self.spec.shape(), self.spec.dtype().size(), from, to);
                    Ok(())
                }
                Some(_) if !self.spec.is_contiguous() || !to.spec.is_contiguous() => {
                    self.copied_to(Device::Cpu)?.raw().copy_to(to)
                }
                Some(gpu) => {
                    gpu.copy(self.start, to.start, self.spec.bytes(), Handle::THREAD_STREAM)?;
                    gpu.synchronize(Handle::THREAD_STREAM)
                }
            }
        }
    }
}
