//! The calls of MPI. None blocks, so that a rank which never comes is an error and not a hang.

use std::fmt;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use mpi::collective::{CommunicatorCollectives, SystemOperation};
use mpi::environment::{self, Threading};
use mpi::ffi;
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::FromRaw;

use super::{Ranks, Summand, tiles};
use crate::Device;
use crate::error::{Result, refuse};
use crate::memory::Memory;
use crate::threads::Threads;

/// Makes calls of MPI while no other thread of this process does, as `Threading::Serialized` demands.
///
/// The calls must not wait for another rank, which may be waiting for one of this process's other threads.
fn serialized<T>(calls: impl FnOnce() -> T) -> T {
    static IN_MPI: Mutex<()> = Mutex::new(());
    let _guard = IN_MPI.lock().unwrap_or_else(PoisonError::into_inner);
    calls()
}

/// Every rank of `theirs` must call it. It waits for them all.
fn duplicate(theirs: &impl mpi::traits::Communicator) -> SimpleCommunicator {
    let (mut own, mut request, mut has_ended) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
    // SAFETY: `theirs` is live, MPI fills `request` at once, and has filled `own` when the request has ended.
    unsafe {
        serialized(|| ffi::MPI_Comm_idup(theirs.as_raw(), own.as_mut_ptr(), request.as_mut_ptr()));
        while has_ended == 0 {
            thread::yield_now();
            serialized(|| ffi::MPI_Test(request.as_mut_ptr(), &mut has_ended, ffi::RSMPI_STATUS_IGNORE));
        }
        serialized(|| SimpleCommunicator::from_raw(own.assume_init()))
    }
}

/// A communicator of our own, so that our messages never meet the caller's.
pub(crate) struct Communicator {
    /// The one thread that may use MPI, unless any may.
    thread: Option<ThreadId>,
    /// Held for a whole sum, so that those of two threads do not interleave.
    link: Mutex<Link>,
}

pub(super) struct Link {
    inner: ManuallyDrop<SimpleCommunicator>,
    ranks: usize,
    patience: Duration,
    /// What MPI reads and writes. It grows to the largest call.
    buffer: ManuallyDrop<Memory>,
    /// Whether an operation may still be under way. MPI cannot cancel it, so its buffer is never freed or used again.
    is_lost: bool,
}

// SAFETY: a communicator is a handle, and `Communicator` sees to it that only a thread that MPI allows uses it.
unsafe impl Send for Link {}

/// An operation that is under way. It may be dropped before it ends.
pub(super) struct Pending<T: 'static>(ManuallyDrop<Option<Request<'static, [T], StaticScope>>>);

impl<T> Pending<T> {
    /// Lets it advance, and returns whether it has ended.
    pub fn poll(&mut self) -> bool {
        *self.0 = self.0.take().and_then(|request| serialized(|| request.test().err()));
        self.0.is_none()
    }
}

impl Communicator {
    /// Every rank of `theirs` must call it. A lone rank needs none.
    pub fn new(theirs: &impl mpi::traits::Communicator, patience: Duration) -> Option<Self> {
        let (ranks, threading) = serialized(|| (theirs.size() as usize, environment::threading_support()));
        let thread = (threading < Threading::Serialized).then(|| thread::current().id());
        let (inner, buffer) = ((ranks > 1).then(|| duplicate(theirs))?, ManuallyDrop::new(Memory::empty(Device::Cpu)));
        let link = Link { inner: ManuallyDrop::new(inner), ranks, patience, buffer, is_lost: false };
        Some(Self { thread, link: link.into() })
    }

    fn is_on_its_thread(&self) -> bool {
        self.thread.is_none_or(|own| own == thread::current().id())
    }
}

impl Ranks for Communicator {
    unsafe fn all_reduce(&self, own: Summand<'_>, threads: &dyn Threads) -> Result<()> {
        if !self.is_on_its_thread() {
            refuse!(
                Ranks,
                "MPI allows only the thread that made the session; initialise it with `Threading::Serialized`"
            );
        }
        if environment::is_finalized() {
            refuse!(Ranks, "MPI has been finalised");
        }
        let mut link = self.link.lock().unwrap_or_else(PoisonError::into_inner);
        if link.is_lost {
            refuse!(Ranks, "an earlier call lost touch with the other ranks");
        }
        // SAFETY: the call's operands are valid, and the lock makes the link this thread's.
        match own {
            Summand::Product(call) => unsafe { tiles::all_reduce(&mut link, call, threads) },
            Summand::Tensor(from, to) => unsafe { tiles::all_at_once(&mut link, [&from, &to], threads) },
        }
    }
}

impl Link {
    /// So many initialised bytes, which stay until the next such call.
    pub fn buffer(&mut self, bytes: usize) -> Result<*mut u8> {
        if self.buffer.len() < bytes {
            *self.buffer = Memory::zeroed(Device::Cpu, bytes)?;
        }
        Ok(self.buffer.start())
    }

    /// The words of each rank, in order.
    pub fn gather<const N: usize>(&mut self, own: [u64; N]) -> Result<&[[u64; N]]> {
        let ranks = self.ranks;
        let start = self.buffer((1 + ranks) * size_of_val(&own))?.cast::<u64>();
        // SAFETY: the buffer has room for both, and is left alone until the operation has ended.
        unsafe {
            start.cast::<[u64; N]>().write(own);
            let (from, to) =
                (std::slice::from_raw_parts(start, N), std::slice::from_raw_parts_mut(start.add(N), ranks * N));
            let request = serialized(|| self.inner.immediate_all_gather_into(StaticScope, from, to));
            self.finish(&mut [Pending(ManuallyDrop::new(Some(request)))])?;
            Ok(std::slice::from_raw_parts(start.add(N).cast(), ranks))
        }
    }

    /// Begins to sum `count` floats over the ranks.
    ///
    /// # Safety
    /// Both lie in the buffer and apart, and are left alone until [`Link::finish`] has seen the end.
    pub unsafe fn sum(&mut self, from: *const f32, to: *mut f32, count: usize) -> Pending<f32> {
        self.is_lost = true;
        // SAFETY: both stretches lie apart in the buffer, and nothing else uses them until the request ends.
        let (from, to) =
            unsafe { (std::slice::from_raw_parts(from, count), std::slice::from_raw_parts_mut(to, count)) };
        let request =
            serialized(|| self.inner.immediate_all_reduce_into(StaticScope, from, to, SystemOperation::sum()));
        Pending(ManuallyDrop::new(Some(request)))
    }

    /// Waits for every operation that is under way.
    pub fn finish<T>(&mut self, all: &mut [Pending<T>]) -> Result<()> {
        let start = Instant::now();
        self.is_lost = true;
        while all.iter_mut().map(Pending::poll).filter(|has_ended| !has_ended).count() > 0 {
            if start.elapsed() > self.patience {
                refuse!(
                    Ranks,
                    "another rank did not answer within {:?}; it may have failed, or made other calls",
                    self.patience
                );
            }
            thread::yield_now();
        }
        self.is_lost = false;
        Ok(())
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        let may_call = self.is_on_its_thread() && !environment::is_finalized();
        let link = self.link.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: what is released here belongs to the link, which nothing uses after this drop.
        unsafe {
            if !link.is_lost {
                ManuallyDrop::drop(&mut link.buffer);
            }
            if !link.is_lost && may_call {
                serialized(|| ManuallyDrop::drop(&mut link.inner));
            }
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator").finish_non_exhaustive()
    }
}
