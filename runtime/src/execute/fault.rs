//! How a kernel tells the host of a bad index or a division by 0.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError};

use crate::cuda::Gpu;
use crate::definition::Definition;
use crate::error::{Error, ErrorKind, Result};

/// As `threads.cuh` writes it: the step plus one or else 0, the index, its dim (−1 for a division, −2 for a row,
/// −3 for the settings of an image), and that dim's length.
type Report = [AtomicI64; 4];

/// Memory that a GPU can write is slow to allocate, so it is kept.
static SPARE: Mutex<Vec<&'static Report>> = Mutex::new(Vec::new());

/// A place for the first failure among the steps of an entry.
pub(crate) struct Fault {
    pub definition: &'static Definition,
    report: &'static Report,
}

/// Where a step reports, as a kernel's parameter has it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Reporter {
    report: *const AtomicI64,
    step: u64,
}

impl Reporter {
    pub fn new(fault: Option<&Fault>, step: usize) -> Self {
        Self { report: fault.map_or(std::ptr::null(), |fault| fault.report.as_ptr()), step: step as u64 }
    }
}

impl Fault {
    pub fn new(gpu: &dyn Gpu, definition: &'static Definition) -> Result<Arc<Self>> {
        const AT_ONCE: usize = 128;
        let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
        if spare.is_empty() {
            let start = gpu.allocate_shared(AT_ONCE * size_of::<Report>())?.cast::<Report>();
            // SAFETY: the memory begins on a page, and is never freed.
            spare.extend(unsafe {
                start.write_bytes(0, AT_ONCE);
                std::slice::from_raw_parts(start, AT_ONCE)
            });
        }
        Ok(Self { definition, report: spare.pop().expect("there are spare ones") }.into())
    }

    /// The failure since the last time. The work that may report one must have ended.
    pub fn take(&self) -> Result<()> {
        let Ok(step) = usize::try_from(self.report[0].swap(0, SeqCst) - 1) else { return Ok(()) };
        let [_, index, dim, length] = self.report.each_ref().map(|word| word.load(SeqCst));
        let error = match dim {
            -1 => Error::by_zero(),
            -2 => Error::not_in_row(index, length),
            -3 => Error::new(ErrorKind::Index, format_args!("image {index}: its settings do not fit its bytes")),
            _ => Error::out_of_range(index, dim as usize, length),
        };
        Err(self.definition.at_node(step, error))
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        self.report[0].store(0, SeqCst);
        SPARE.lock().unwrap_or_else(PoisonError::into_inner).push(self.report);
    }
}
