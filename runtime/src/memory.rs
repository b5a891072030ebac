//! Allocations aligned to a cache line.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use crate::error::{Result, refuse};

pub(crate) const CACHE_LINE: usize = 64;

/// Owned bytes, not yet initialised.
pub(crate) struct Memory {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its bytes, as a `Box` does.
unsafe impl Send for Memory {}
unsafe impl Sync for Memory {}

impl Memory {
    pub const EMPTY: Self =
        Self { start: NonNull::new(ptr::without_provenance_mut(CACHE_LINE)).unwrap(), layout: Layout::new::<()>() };

    pub fn new(bytes: usize) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self::EMPTY);
        }
        // SAFETY: the size is not 0.
        let allocate = |layout| Some(Self { start: NonNull::new(unsafe { alloc::alloc(layout) })?, layout });
        match Layout::from_size_align(bytes, CACHE_LINE).ok().and_then(allocate) {
            Some(memory) => Ok(memory),
            None => refuse!(Memory, "cannot allocate {bytes} bytes"),
        }
    }

    pub fn zeroed(bytes: usize) -> Result<Self> {
        let memory = Self::new(bytes)?;
        // SAFETY: these bytes were just allocated.
        unsafe { memory.start().write_bytes(0, bytes) };
        Ok(memory)
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn len(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.len() > 0 {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.start(), self.layout) };
        }
    }
}
