//! Allocations on any device, aligned to a cache line.

use std::alloc::{self, Layout};
use std::ptr;

use crate::Device;
use crate::cuda::Handle;
use crate::error::{Result, refuse};

pub(crate) const CACHE_LINE: usize = 64;

/// An address that the threads of one step share. They write different elements.
#[derive(Clone, Copy)]
pub(crate) struct Address(pub *mut u8);

// SAFETY: the threads of a step write different elements, and the step waits for them all.
unsafe impl Send for Address {}
unsafe impl Sync for Address {}

/// Owned bytes, not yet initialised.
pub(crate) struct Memory {
    start: *mut u8,
    len: usize,
    /// On the host, the allocation that has those bytes.
    whole: (*mut u8, Layout),
    device: Device,
}

// SAFETY: it owns its bytes, as a `Box` does.
unsafe impl Send for Memory {}
unsafe impl Sync for Memory {}

impl Memory {
    pub const fn empty(device: Device) -> Self {
        let start = ptr::without_provenance_mut(CACHE_LINE);
        Self { start, len: 0, whole: (start, Layout::new::<()>()), device }
    }

    #[inline]
    pub fn new(device: Device, bytes: usize) -> Result<Self> {
        // Allocators are several times as quick when they need not align, so this asks for slack instead.
        let (gpu, Ok(layout)) = (device.gpu()?, Layout::array::<u8>(bytes.saturating_add(CACHE_LINE - 1))) else {
            refuse!(Memory, "cannot allocate {bytes} bytes");
        };
        let whole = match gpu {
            _ if bytes == 0 => return Ok(Self::empty(device)),
            Some(gpu) => gpu
                .allocate(bytes)
                .map_err(|error| error.within(format_args!("cannot allocate {bytes} bytes on {device}")))?,
            // SAFETY: the size is not 0.
            None => unsafe { alloc::alloc(layout) },
        };
        if whole.is_null() {
            refuse!(Memory, "cannot allocate {bytes} bytes");
        }
        let start = if gpu.is_some() { whole } else { whole.map_addr(|address| address.next_multiple_of(CACHE_LINE)) };
        Ok(Self { start, len: bytes, whole: (whole, layout), device })
    }

    pub fn zeroed(device: Device, bytes: usize) -> Result<Self> {
        if let Some(memory) = (device == Device::Cpu).then(|| Self::on_huge_pages(bytes)).flatten() {
            return Ok(memory);
        }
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

    /// Zeroed bytes on the host, if they fill a page of 2 MiB. Such pages miss the TLB less, and lie evenly over the
    /// sets of the cache.
    fn on_huge_pages(bytes: usize) -> Option<Self> {
        const HUGE_PAGE: usize = 2 << 20;
        let layout = Layout::from_size_align(bytes, HUGE_PAGE).ok().filter(|_| bytes >= HUGE_PAGE)?;
        // SAFETY: the size is not 0.
        let start = Some(unsafe { alloc::alloc(layout) }).filter(|start| !start.is_null())?;
        #[cfg(target_os = "linux")]
        {
            const MADV_HUGEPAGE: std::ffi::c_int = 14;
            unsafe extern "C" {
                fn madvise(start: *mut std::ffi::c_void, bytes: usize, advice: std::ffi::c_int) -> std::ffi::c_int;
            }
            // SAFETY: the pages are ours, and the advice changes none of their bytes.
            unsafe { madvise(start.cast(), bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE) };
        }
        // SAFETY: these bytes were just allocated.
        unsafe { start.write_bytes(0, bytes) };
        Some(Self { start, len: bytes, whole: (start, layout), device: Device::Cpu })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn device(&self) -> Device {
        self.device
    }
}

impl Drop for Memory {
    #[inline]
    fn drop(&mut self) {
        if self.len == 0 {
            return;
        }
        // SAFETY: `new` allocated it there, with this layout.
        match self.device.gpu() {
            Ok(Some(gpu)) => unsafe { gpu.free(self.start) },
            _ => unsafe { alloc::dealloc(self.whole.0, self.whole.1) },
        }
    }
}
