//! Memory that ends where a read would fault.

use std::{ptr, slice};

use gearsmith::{Tensor, View};

/// A multiple of every system's page size.
const PAGE: usize = 1 << 16;

/// Zeroed pages, which take up memory only once they are written, between two that fault.
pub struct Pages {
    start: *mut u8,
    bytes: usize,
}

impl Pages {
    pub fn new(bytes: usize) -> Option<Self> {
        let bytes = bytes.next_multiple_of(PAGE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, so nothing else uses it.
        unsafe {
            let mapping = libc::mmap(ptr::null_mut(), bytes + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
            let pages = (mapping != libc::MAP_FAILED).then(|| Self { start: mapping.byte_add(PAGE).cast(), bytes })?;
            (libc::mprotect(pages.start.cast(), bytes, libc::PROT_READ | libc::PROT_WRITE) == 0).then_some(pages)
        }
    }

    /// Pages that hold a copy of a tensor, against their start or their end.
    pub fn holding(tensor: &Tensor, at_end: bool) -> Self {
        let bytes = tensor.as_bytes().unwrap();
        let pages = Self::new(bytes.len()).unwrap();
        // SAFETY: the pages have room for the tensor.
        unsafe { pages.first(tensor, at_end).copy_from(bytes.as_ptr(), bytes.len()) };
        pages
    }

    /// The copy that [`Pages::holding`] made with the same arguments.
    pub fn view(&self, tensor: &Tensor, at_end: bool) -> View<'_> {
        // SAFETY: the pages have room for the tensor, and are borrowed.
        unsafe { View::from_raw_parts(self.first(tensor, at_end), tensor.spec()).unwrap() }
    }

    fn first(&self, tensor: &Tensor, at_end: bool) -> *mut u8 {
        let room = self.bytes.checked_sub(tensor.as_bytes().unwrap().len()).unwrap();
        self.start.wrapping_add(if at_end { room } else { 0 })
    }

    pub fn elements<T: gearsmith::Element>(&mut self) -> &mut [T] {
        // SAFETY: the pages are aligned and initialised, and every bit pattern is an element.
        unsafe { slice::from_raw_parts_mut(self.start.cast(), self.bytes / size_of::<T>()) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this.
        unsafe { libc::munmap(self.start.sub(PAGE).cast(), self.bytes + 2 * PAGE) };
    }
}
