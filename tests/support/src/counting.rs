//! An allocator that counts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// Per thread, since other tests run meanwhile. A caller runs the same code as the pool's threads do.
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

/// For a test program's `#[global_allocator]`.
pub struct Counting;

// SAFETY: it hands every request to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { System.dealloc(start, layout) }
    }
}

impl Counting {
    pub fn allocations<T>(work: impl FnOnce() -> T) -> usize {
        let before = ALLOCATIONS.get();
        let _result = work();
        ALLOCATIONS.get() - before
    }
}
