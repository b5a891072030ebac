//! Allocations on any device, aligned to a cache line.

use std::alloc::{self, Layout};
use std::ptr;

use crate::Device;
use crate::cuda::Handle;
use crate::error::{Result, refuse};

pub(crate) const CACHE_LINE: usize = 64;

/// Owned bytes, not yet initialised.
pub(crate) struct Memory {
    start: *mut u8,
    layout: Layout,
    device: Device,
}

// SAFETY: it owns its bytes, as a `Box` does.
unsafe impl Send for Memory {}
unsafe impl Sync for Memory {}

impl Memory {
    pub const fn empty(device: Device) -> Self {
        Self { start: ptr::without_provenance_mut(CACHE_LINE), layout: Layout::new::<()>(), device }
    }

    pub fn new(device: Device, bytes: usize) -> Result<Self> {
        let (gpu, Ok(layout)) = (device.gpu()?, Layout::from_size_align(bytes, CACHE_LINE)) else {
            refuse!(Memory, "cannot allocate {bytes} bytes");
        };
        let start = match gpu {
            _ if bytes == 0 => return Ok(Self::empty(device)),
            Some(gpu) => gpu
                .allocate(bytes)
                .map_err(|error| error.within(format_args!("cannot allocate {bytes} bytes on {device}")))?,
            // SAFETY: the size is not 0.
            None => unsafe { alloc::alloc(layout) },
        };
        if start.is_null() {
            refuse!(Memory, "cannot allocate {bytes} bytes");
        }
        Ok(Self { start, layout, device })
    }

    pub fn zeroed(device: Device, bytes: usize) -> Result<Self> {
        let memory = Self::new(device, bytes)?;
        // SAFETY: these bytes were just allocated.
        match device.gpu()?.filter(|_| bytes > 0) {
            Some(gpu) => unsafe {
                gpu.zero(memory.start, bytes, Handle::THREAD_STREAM)?;
                gpu.synchronize(Handle::THREAD_STREAM)?;
            },
            None => unsafe { memory.start.write_bytes(0, bytes) },
        }
        Ok(memory)
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.layout.size()
    }

    pub fn device(&self) -> Device {
        self.device
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it there, with this layout.
        match self.device.gpu() {
            _ if self.len() == 0 => {}
            Ok(Some(gpu)) => unsafe { gpu.free(self.start) },
            _ => unsafe { alloc::dealloc(self.start, self.layout) },
        }
    }
}
