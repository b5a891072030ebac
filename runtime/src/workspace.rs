use std::fmt;
use std::sync::{Mutex, PoisonError};

use crate::error::{Result, refuse};
use crate::memory::{CACHE_LINE, Memory};
use crate::tensor::Raw;
use crate::{DType, Device, TensorSpec};

/// Scratch memory for [`Plan::run`](crate::Plan::run): intermediates, partial results, and copies of operands whose
/// strides no kernel takes. It belongs to the caller, so that callers never wait on each other, and serves any plan
/// that needs no more.
///
/// A plan is sized for contiguous outputs. If a run meets strides that need a copy, a `Workspace` grows, once. To rule
/// that out, tell the plan with [`Plan::with_outputs`](crate::Plan::with_outputs).
///
/// A `Workspace` moves to the device of the plan that uses it.
pub struct Workspace {
    memory: Memory,
    size: usize,
}

impl Workspace {
    /// A workspace of `size` bytes. They are allocated now if they can be; if not, the run that needs them says so.
    pub fn new(size: usize) -> Self {
        Self::on(Device::Cpu, size)
    }

    pub(crate) fn on(device: Device, size: usize) -> Self {
        Self { memory: Memory::zeroed(device, size).unwrap_or(Memory::empty(device)), size }
    }

    /// The start of at least `size` bytes, of which the first `kept` hold what they did.
    pub(crate) fn grow(&mut self, device: Device, kept: usize, size: usize) -> Result<*mut u8> {
        if self.memory.len() < size || self.memory.device() != device {
            let (memory, spec) = (Memory::zeroed(device, size)?, TensorSpec::new(DType::U8, [kept])?);
            let [from, to] = [&self.memory, &memory].map(|memory| Raw { device, ..Raw::new(spec, memory.start()) });
            // SAFETY: both have the bytes that are kept.
            unsafe { from.copy_to(&to) }?;
            *self = Self { memory, size };
        }
        Ok(self.memory.start())
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workspace").field("size", &self.size).finish()
    }
}

/// The workspaces that a session lends to calls that bring none, since fresh pages can cost more than the call.
///
/// It has one for each of the most callers that it has had at once.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Vec<Workspace>>);

impl Spares {
    #[inline]
    pub fn lend<T>(&self, device: Device, size: usize, borrower: impl FnOnce(&mut Workspace) -> T) -> T {
        if size == 0 {
            return borrower(&mut Workspace { memory: Memory::empty(device), size });
        }
        let spares = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = spares().pop();
        let mut workspace = spare.filter(|spare| spare.size >= size).unwrap_or_else(|| Workspace::on(device, size));
        let result = borrower(&mut workspace);
        // One that could not be allocated would fail the smaller calls too.
        if workspace.memory.len() >= workspace.size {
            spares().push(workspace);
        }
        result
    }
}

/// What a run takes as its workspace: a [`Workspace`], or on the CPU bytes of your own at any alignment.
pub trait Scratch: sealed::Scratch {}

pub(crate) mod sealed {
    pub trait Scratch {
        /// An aligned start, for a run that `needs` so many bytes of a plan that asked for `planned`.
        fn reserve(&mut self, device: crate::Device, planned: usize, needs: usize) -> crate::Result<*mut u8>;
    }
}

/// The size to ask for so that `bytes` fit after any start is aligned.
pub(crate) fn with_slack(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { bytes.saturating_add(CACHE_LINE) }
}

/// The aligned start of a caller's bytes, if they are enough and on the device.
pub(crate) fn aligned(device: Device, start: *mut u8, has: usize, needs: usize) -> Result<*mut u8> {
    check(has, needs)?;
    if needs > 0 {
        device.check_has(start).map_err(|error| error.within("the workspace"))?;
    }
    Ok(start.wrapping_add(start.addr().wrapping_neg() % CACHE_LINE))
}

fn check(has: usize, needs: usize) -> Result<()> {
    if has < needs {
        refuse!(Workspace, "the workspace has {has} bytes, but this call needs {needs}");
    }
    Ok(())
}

impl Scratch for Workspace {}
impl sealed::Scratch for Workspace {
    fn reserve(&mut self, device: Device, planned: usize, needs: usize) -> Result<*mut u8> {
        check(self.size, planned)?;
        if self.memory.len() < needs || (self.memory.device() != device && needs > 0) {
            self.size = self.size.max(needs);
            self.memory = Memory::zeroed(device, self.size)?;
        }
        Ok(self.memory.start())
    }
}

impl Scratch for [u8] {}
impl sealed::Scratch for [u8] {
    fn reserve(&mut self, device: Device, _: usize, needs: usize) -> Result<*mut u8> {
        if device != Device::Cpu && needs > 0 {
            refuse!(Device, "the workspace is on cpu, but the plan is for {device}; take one from `Plan::workspace`");
        }
        aligned(device, self.as_mut_ptr(), self.len(), needs)
    }
}

impl Scratch for Vec<u8> {}
impl sealed::Scratch for Vec<u8> {
    fn reserve(&mut self, device: Device, planned: usize, needs: usize) -> Result<*mut u8> {
        sealed::Scratch::reserve(&mut self[..], device, planned, needs)
    }
}
