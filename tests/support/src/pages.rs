//! Memory that ends where a read or a write would fault.

use std::{ptr, slice};

use gearsmith::{Input, Output, Plan, Tensor, View, ViewMut};

/// A multiple of every system's page size.
const PAGE: usize = 1 << 16;

/// Zeroed pages, which take up memory only once they are written, between two that fault.
pub struct Pages {
    start: *mut u8,
    bytes: usize,
}

impl Pages {
    pub fn new(bytes: usize) -> Option<Self> {
        let bytes = bytes.max(1).next_multiple_of(PAGE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: the mapping is new, so nothing else uses it.
        unsafe {
            let mapping = libc::mmap(ptr::null_mut(), bytes + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
            let pages = (mapping != libc::MAP_FAILED).then(|| Self { start: mapping.byte_add(PAGE).cast(), bytes })?;
            (libc::mprotect(pages.start.cast(), bytes, libc::PROT_READ | libc::PROT_WRITE) == 0).then_some(pages)
        }
    }

    /// Runs a plan with each input, each output and the workspace against the start, or the end, of its own pages.
    pub fn call<'a>(plan: &Plan, inputs: impl IntoIterator<Item = Option<&'a Tensor>>, at_end: bool) -> Vec<Tensor> {
        let mut all = Vec::new();
        let mut place = |bytes: &[u8]| {
            let mut pages = Self::new(bytes.len()).unwrap();
            let start = if at_end { pages.bytes - bytes.len() } else { 0 };
            pages.elements()[start..][..bytes.len()].copy_from_slice(bytes);
            let first = pages.start.wrapping_add(start);
            all.push(pages);
            first
        };
        let mut results: Vec<_> = plan.outputs().map(|it| Tensor::zeros(it.dtype(), it.shape()).unwrap()).collect();
        let firsts: Vec<_> = results.iter().map(|result| place(result.as_bytes().unwrap())).collect();
        // SAFETY: each address is that of a copy in pages of its own, and `all` outlives every use.
        unsafe {
            let mut view = |x: &Tensor| View::from_raw_parts(place(x.as_bytes().unwrap()), x.spec()).unwrap();
            let mut inputs: Vec<Input<'_>> = inputs.into_iter().map(|x| x.map(&mut view).into()).collect();
            let output = |(y, &first): (&Tensor, _)| ViewMut::from_raw_parts(first, y.spec()).unwrap().into();
            let mut outputs: Vec<Output<'_>> = results.iter().zip(&firsts).map(output).collect();
            let size = plan.workspace_size();
            let workspace = slice::from_raw_parts_mut(place(&vec![0xFF; size]), size);
            plan.run(&mut inputs[..], &mut outputs[..], workspace).unwrap();
            for (bytes, first) in results.iter_mut().map(|y| y.as_bytes_mut().unwrap()).zip(firsts) {
                bytes.copy_from_slice(slice::from_raw_parts(first, bytes.len()));
            }
        }
        results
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
