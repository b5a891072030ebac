//! A fork-join pool for jobs of a few microseconds.
//!
//! A caller claims whichever workers are idle, so callers never queue behind each other: with none idle it works
//! alone. It also takes back any part that its worker has not begun, so a worker that is asleep, descheduled or lost to
//! a `fork` delays nobody.

use std::any::Any;
use std::cell::UnsafeCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{hint, io, process};

use arrayvec::ArrayVec;

use super::MOST_THREADS;
use crate::threads::Task;

const IDLE: u8 = 0;
/// A caller owns the worker and its job.
const CLAIMED: u8 = 1;
/// Whoever leaves this state, worker or caller, runs the job.
const POSTED: u8 = 2;
const RUNNING: u8 = 3;
const STOPPED: u8 = 4;

/// Long enough to bridge the gap between two kernels, and short enough to matter little when cores are scarce.
const SPIN: Duration = Duration::from_micros(100);

pub(super) struct Pool {
    workers: Vec<(Arc<Worker>, JoinHandle<()>)>,
    process: u32,
}

#[derive(Default)]
#[repr(align(128))]
struct Worker {
    state: AtomicU8,
    job: UnsafeCell<Option<Job>>,
    sleepers: AtomicUsize,
    lock: Mutex<()>,
    wake: Condvar,
    /// The process that has its thread.
    process: u32,
}

struct Job {
    task: *const Task<'static>,
    part: usize,
    parts: usize,
    panic: Option<Box<dyn Any + Send>>,
}

// SAFETY: `state` gives `job` to one thread at a time, and the task is `Sync`.
unsafe impl Send for Worker {}
unsafe impl Sync for Worker {}

impl Pool {
    /// Starts `threads - 1` workers; the caller is the other.
    pub fn new(threads: usize) -> io::Result<Self> {
        let mut pool = Self { workers: Vec::new(), process: process::id() };
        for index in 1..threads {
            let worker = Arc::new(Worker { process: pool.process, ..Worker::default() });
            let own = worker.clone();
            let handle = thread::Builder::new().name(format!("gearsmith-{index}")).spawn(move || own.serve())?;
            pool.workers.push((worker, handle));
        }
        Ok(pool)
    }

    /// Runs `task(part, parts)` for each of at most `wanted` parts. A panic is passed on once all have ended.
    pub fn run(&self, wanted: usize, task: &Task<'_>) {
        let idle = self.workers.iter().map(|(worker, _)| &**worker).filter(|worker| worker.advance(IDLE, CLAIMED));
        let claimed: ArrayVec<&Worker, MOST_THREADS> = idle.take(wanted - 1).collect();
        let parts = claimed.len() + 1;
        // SAFETY: only the lifetime changes, and every job has ended before this function does.
        let task = unsafe { std::mem::transmute::<*const Task<'_>, *const Task<'static>>(task) };
        for (index, worker) in claimed.iter().enumerate() {
            // SAFETY: while a worker is `CLAIMED`, only the thread that claimed it touches its job.
            unsafe { *worker.job.get() = Some(Job { task, part: index + 1, parts, panic: None }) };
            worker.announce(POSTED);
        }

        let mut own = Job { task, part: 0, parts, panic: None };
        own.run();
        for worker in &claimed {
            if worker.advance(POSTED, CLAIMED) {
                // SAFETY: this thread took the job back before the worker began it.
                unsafe { worker.run_job() };
            }
        }
        for worker in &claimed {
            worker.wait(|state| state == CLAIMED);
            // SAFETY: the worker is `CLAIMED` again, so it has ended its job and no longer touches it.
            own.panic = own.panic.or(unsafe { (*worker.job.get()).take() }.and_then(|job| job.panic));
            worker.state.store(IDLE, SeqCst);
        }
        if let Some(payload) = own.panic {
            panic::resume_unwind(payload);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let workers = std::mem::take(&mut self.workers);
        // The child of a `fork` has the handles but not the threads.
        if self.process != process::id() {
            return std::mem::forget(workers);
        }
        workers.iter().for_each(|(worker, _)| worker.announce(STOPPED));
        workers.into_iter().for_each(|(_, handle)| drop(handle.join()));
    }
}

impl Job {
    fn run(&mut self) {
        // SAFETY: `Pool::run` holds the task until the job has ended.
        let task = unsafe { &*self.task };
        self.panic = panic::catch_unwind(AssertUnwindSafe(|| task(self.part, self.parts))).err();
    }
}

impl Worker {
    fn serve(&self) {
        while self.wait(|state| matches!(state, POSTED | STOPPED)) != STOPPED {
            if self.advance(POSTED, RUNNING) {
                // SAFETY: this thread left `POSTED`.
                unsafe { self.run_job() };
                self.announce(CLAIMED);
            }
        }
    }

    /// # Safety
    /// This thread moved the state on from `POSTED`.
    unsafe fn run_job(&self) {
        // SAFETY: only the thread that moved the state on from `POSTED` uses the job.
        unsafe { &mut *self.job.get() }.iter_mut().for_each(Job::run);
    }

    fn advance(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }

    fn announce(&self, state: u8) {
        self.state.store(state, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            // After a `fork`, a thread that held the lock is gone, and nobody is left to wake.
            if self.lock.try_lock().is_err() && self.process == process::id() {
                drop(self.lock.lock());
            }
            self.wake.notify_all();
        }
    }

    /// Spins, then sleeps, until the state is `ready`. A wake-up in vain starts the spin again, as work is likely near.
    fn wait(&self, ready: impl Fn(u8) -> bool) -> u8 {
        let mut began = None;
        loop {
            for _ in 0..32 {
                match self.state.load(SeqCst) {
                    state if ready(state) => return state,
                    _ => hint::spin_loop(),
                }
            }
            if began.get_or_insert_with(Instant::now).elapsed() > SPIN {
                let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
                self.sleepers.fetch_add(1, SeqCst);
                if !ready(self.state.load(SeqCst)) {
                    drop(self.wake.wait(guard));
                }
                self.sleepers.fetch_sub(1, SeqCst);
                began = None;
            }
        }
    }
}
