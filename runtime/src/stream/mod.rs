//! Ordered, asynchronous work on any device.

mod host;

use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::cuda::{Gpu, Handle};
use crate::definition::Definition;
use crate::error::{Result, refuse};
use crate::execute::Fault;
use crate::{Device, Session};
use host::HostQueue;

/// A queue of work that runs in order while the caller goes on. [`Binding::replay_on`](crate::Binding::replay_on) and
/// [`Plan::launch`](crate::Plan::launch) add to it, after checking their operands.
///
/// What fails later is returned by [`Stream::synchronize`], and on the CPU the work queued behind it is skipped.
/// Dropping a stream waits for its work.
pub struct Stream {
    device: Device,
    queue: Arc<Queue>,
    /// Where a GPU's work since the last wait may tell of a failure.
    faults: Mutex<Vec<Arc<Fault>>>,
}

enum Queue {
    Host(HostQueue),
    Cuda { gpu: &'static dyn Gpu, handle: Handle, is_owned: bool },
}

impl Stream {
    /// A stream on the session's device. On the CPU it has a thread of its own.
    pub fn new(session: &Session) -> Result<Self> {
        let queue = match session.gpu() {
            Some(gpu) => Queue::Cuda { gpu, handle: gpu.create_stream()?, is_owned: true },
            None => Queue::Host(HostQueue::new()?),
        };
        Ok(Self { device: session.device(), queue: queue.into(), faults: Mutex::default() })
    }

    /// Borrows a `CUstream` or `cudaStream_t` of the session's GPU. Null is the default stream.
    ///
    /// # Safety
    /// The stream is valid, and outlives the result and any call that waits for it. If it is a thread's own default
    /// stream, the result stays on that thread, as do the bindings that are replayed on it.
    pub unsafe fn from_cuda(session: &Session, stream: *mut c_void) -> Result<Self> {
        let (device, handle) = (session.device(), Handle(stream));
        let Some(gpu) = session.gpu() else { refuse!(Device, "a session on {device} cannot use a CUDA stream") };
        // SAFETY: `handle` is null or a live stream.
        if !unsafe { gpu.has_stream(handle) }? {
            refuse!(Device, "the stream is not of the primary context of {device}");
        }
        Ok(Self { device, queue: Queue::Cuda { gpu, handle, is_owned: false }.into(), faults: Mutex::default() })
    }

    /// Waits for all that has been queued, and returns the first failure since the last time.
    pub fn synchronize(&self) -> Result<()> {
        match &*self.queue {
            Queue::Host(queue) => queue.synchronize(),
            Queue::Cuda { gpu, handle, .. } => {
                let mut faults = self.faults();
                // SAFETY: the stream lives as long as its queue.
                unsafe { gpu.synchronize(*handle) }.map_err(|error| error.within(self.device))?;
                let taken = |fault: &Arc<Fault>| fault.take().map_err(|error| error.within(fault.definition.name));
                let result = faults.iter().map(taken).fold(Ok(()), Result::and);
                // One that a binding or a launch still holds may be written again.
                faults.retain(|fault| Arc::strong_count(fault) > 1);
                result
            }
        }
    }

    fn faults(&self) -> MutexGuard<'_, Vec<Arc<Fault>>> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has [`Stream::synchronize`] report a binding's failures.
    pub(crate) fn watch(&self, fault: &Arc<Fault>) {
        let mut faults = self.faults();
        if !faults.iter().any(|other| Arc::ptr_eq(other, fault)) {
            faults.push(fault.clone());
        }
    }

    /// Where a launch of an entry is to tell of a failure.
    pub(crate) fn fault_for(&self, gpu: &'static dyn Gpu, definition: &'static Definition) -> Result<Arc<Fault>> {
        let mut faults = self.faults();
        let is_free = |fault: &&Arc<Fault>| std::ptr::eq(fault.definition, definition) && Arc::strong_count(fault) == 1;
        match faults.iter().find(is_free) {
            Some(fault) => Ok(fault.clone()),
            None => Fault::new(gpu, definition).inspect(|fault| faults.push(fault.clone())),
        }
    }

    /// Waits, and leaves a failure for [`Stream::synchronize`].
    pub(crate) fn wait(&self) {
        self.queue.wait();
    }

    /// Its handle if it is on a GPU. Refuses to serve a plan for another device.
    pub(crate) fn handle_on(&self, device: Device) -> Result<Option<Handle>> {
        match *self.queue {
            _ if self.device != device => {
                refuse!(Device, "the stream is on {}, but the plan is for {device}", self.device)
            }
            Queue::Host(_) => Ok(None),
            Queue::Cuda { handle, .. } => Ok(Some(handle)),
        }
    }

    /// Queues work for an entry, on a stream that has no handle.
    pub(crate) fn push(&self, entry: &'static str, job: impl FnOnce() -> Result<()> + Send + 'static) {
        let Queue::Host(queue) = &*self.queue else { unreachable!("a GPU's work is queued through its handle") };
        queue.push(entry, Box::new(job));
    }
}

impl Queue {
    /// Waits, and leaves a failure for [`Stream::synchronize`]. That of a GPU stays with its context.
    fn wait(&self) {
        match self {
            Self::Host(queue) => queue.wait(),
            // SAFETY: the stream lives as long as its queue.
            Self::Cuda { gpu, handle, .. } => drop(unsafe { gpu.synchronize(*handle) }),
        }
    }
}

/// It waits while it still holds the queue, so that a `Pending` that finds the queue gone has nothing to wait for.
impl Drop for Stream {
    fn drop(&mut self) {
        self.wait();
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Self::Cuda { gpu, handle, is_owned: true } = *self {
            // SAFETY: an owned stream has this one queue, so this destroys it once.
            unsafe { gpu.destroy_stream(handle) };
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("device", &self.device).finish_non_exhaustive()
    }
}

/// The stream that may still be using some buffers.
#[derive(Default)]
pub(crate) struct Pending(Weak<Queue>);

impl Pending {
    #[inline]
    pub fn wait(&self) {
        self.0.upgrade().inspect(|queue| queue.wait());
    }

    #[inline]
    pub fn finish(&mut self) {
        std::mem::take(self).wait();
    }

    /// Waits for any other stream, since only one stream's work is in order.
    pub fn move_to(&mut self, stream: &Stream) {
        if self.0.as_ptr() != Arc::as_ptr(&stream.queue) {
            self.wait();
            self.0 = Arc::downgrade(&stream.queue);
        }
    }
}
