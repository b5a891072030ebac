//! The device, the threads and the instruction set that plans run with.

mod builder;
mod pool;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gearsmith_core::Hardware;

use crate::contraction::Broadcasts;
use crate::cuda::Gpu;
use crate::error::{Error, Result, refuse};
use crate::monitor::Monitor;
use crate::ranks::Ranks;
use crate::simd::Isa;
use crate::threads::{Task, Threads};
use crate::workspace::Spares;
use crate::{Device, Traffic, Weights};
pub use builder::SessionBuilder;
use pool::Pool;

const MOST_THREADS: usize = Hardware::CPU.cores;

/// The device, the threads, the instruction set and the weights that plans run with.
///
/// Clones share the threads, and any number of callers may use a session at once. Results do not depend on the
/// number of threads.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

#[derive(Clone)]
struct Shared {
    isa: Isa,
    pairs: Option<Broadcasts>,
    threads: usize,
    workers: Arc<Workers>,
    spares: Arc<Spares>,
    device: Device,
    gpu: Option<&'static dyn Gpu>,
    enable_cuda_graph: bool,
    weights: Weights,
    monitor: Option<Arc<Monitor>>,
    memory_budget: Option<usize>,
    loop_limit: u64,
    draws: Arc<AtomicU64>,
    ranks: Option<Arc<dyn Ranks>>,
}

enum Workers {
    Own(Pool),
    #[cfg(feature = "rayon")]
    Rayon(Option<Arc<rayon_core::ThreadPool>>),
}

impl Session {
    /// A session with the default options.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts from the default options.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// The session that one-line calls use. It is made, with the default options, when first asked for.
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: OnceLock<Result<Session>> = OnceLock::new();
        GLOBAL.get_or_init(Self::new).as_ref().map_err(Error::clone)
    }

    /// The session for one-line calls on a device's tensors.
    pub(crate) fn global_on(device: Device) -> Result<&'static Self> {
        static OTHERS: Mutex<Vec<&Session>> = Mutex::new(Vec::new());
        if device == Device::Cpu {
            return Self::global();
        }
        let mut others = OTHERS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(session) = others.iter().find(|session| session.device() == device) {
            return Ok(session);
        }
        let session = &*Box::leak(Box::new(Self::builder().device(device).build()?));
        others.push(session);
        Ok(session)
    }

    /// A session on the same threads that has these weights too. It is cheap, so each layer of a model may have one.
    ///
    /// A packed weight replaces any earlier one of its name, and outranks a file's. Existing plans keep theirs.
    #[must_use]
    pub fn with_weights(&self, weights: &Weights) -> Self {
        Self(Arc::new(Shared { weights: self.0.weights.and(weights), ..Shared::clone(&self.0) }))
    }

    /// The calls so far, by shape, of this session and of those that [`Session::with_weights`] made of it. It needs
    /// [`SessionBuilder::monitor`].
    pub fn traffic(&self) -> Result<Traffic> {
        let Some(monitor) = self.monitor() else {
            refuse!(Session, "this session was made without the option `monitor`")
        };
        Ok(monitor.traffic())
    }

    #[inline]
    pub(crate) fn monitor(&self) -> Option<&Monitor> {
        self.0.monitor.as_deref()
    }

    #[cfg(feature = "capi")]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn unmonitored(&self) -> Self {
        self.monitor()
            .map_or_else(|| self.clone(), |_| Self(Arc::new(Shared { monitor: None, ..Shared::clone(&self.0) })))
    }

    /// The key of its next random numbers.
    #[inline]
    pub(crate) fn draws(&self) -> &AtomicU64 {
        &self.0.draws
    }

    /// How it pairs the terms of products, if it does.
    #[inline]
    pub(crate) fn pairs(&self) -> Option<Broadcasts> {
        self.0.pairs
    }

    pub(crate) fn loop_limit(&self) -> u64 {
        self.0.loop_limit
    }

    pub(crate) fn memory_budget(&self) -> Option<usize> {
        self.0.memory_budget
    }

    /// There are none if it is the only one.
    #[inline]
    pub(crate) fn ranks(&self) -> Option<&dyn Ranks> {
        self.0.ranks.as_deref()
    }

    pub(crate) fn spares(&self) -> &Spares {
        &self.0.spares
    }

    pub(crate) fn weights(&self) -> &Weights {
        &self.0.weights
    }

    /// Where its kernels run.
    pub fn device(&self) -> Device {
        self.0.device
    }

    /// Without the feature, the optimiser can tell that there is none, and drops all that needs one.
    #[inline]
    pub(crate) fn gpu(&self) -> Option<&'static dyn Gpu> {
        self.0.gpu.filter(|_| cfg!(feature = "cuda"))
    }

    pub(crate) fn refuses_host_data(&self) -> bool {
        self.0.enable_cuda_graph
    }

    /// The most threads that a call uses, the caller's included.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// The most that a call uses just now, which is fewer only if the session is [adaptive](SessionBuilder::adaptive).
    pub fn active_threads(&self) -> usize {
        self.monitor().map_or(self.0.threads, Monitor::width)
    }

    /// The instruction set that kernels run with.
    pub fn isa(&self) -> Isa {
        self.0.isa
    }
}

impl Threads for Session {
    fn isa(&self) -> Isa {
        self.0.isa
    }

    fn count(&self) -> usize {
        self.0.threads
    }

    fn split(&self, wanted: usize, task: &Task<'_>) {
        match (&*self.0.workers, wanted.min(self.active_threads())) {
            (_, 0 | 1) => task(0, 1),
            (Workers::Own(pool), parts) => pool.run(parts, task),
            #[cfg(feature = "rayon")]
            (Workers::Rayon(Some(pool)), parts) => pool.in_place_scope(|scope| spawn_parts(scope, parts, task)),
            #[cfg(feature = "rayon")]
            (Workers::Rayon(None), parts) => rayon_core::in_place_scope(|scope| spawn_parts(scope, parts, task)),
        }
    }
}

#[cfg(feature = "rayon")]
fn spawn_parts<'a>(scope: &rayon_core::Scope<'a>, parts: usize, task: &'a Task<'a>) {
    (1..parts).for_each(|part| scope.spawn(move |_| task(part, parts)));
    task(0, parts);
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("device", &self.device())
            .field("threads", &self.threads())
            .field("isa", &self.isa())
            .finish()
    }
}
