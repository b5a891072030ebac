//! The threads and the instruction set that plans run with.

mod pool;

use std::sync::{Arc, OnceLock};
use std::{env, fmt, thread};

use gearsmith_core::Hardware;

use crate::error::{Error, ErrorKind, Result, refuse};
use crate::simd::Isa;
use pool::Pool;

const MOST_THREADS: usize = Hardware::CPU.cores;

/// Work in parts: called with a part's number and the number of parts.
pub(crate) type Task<'a> = dyn Fn(usize, usize) + Sync + 'a;

/// The threads and the instruction set that plans run with.
///
/// Clones share the threads, and any number of callers may use a session at once. Results do not depend on the
/// number of threads.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    isa: Isa,
    threads: usize,
    workers: Workers,
}

enum Workers {
    Own(Pool),
    #[cfg(feature = "rayon")]
    Rayon(Option<Arc<rayon_core::ThreadPool>>),
}

/// Options for a [`Session`].
#[derive(Clone, Debug, Default)]
pub struct SessionBuilder {
    threads: Option<usize>,
    isa: Option<Isa>,
    #[cfg(feature = "rayon")]
    rayon: Option<Option<Arc<rayon_core::ThreadPool>>>,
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

    /// The most threads that a call uses, the caller's included.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// The instruction set that kernels run with.
    pub fn isa(&self) -> Isa {
        self.0.isa
    }

    /// Runs `task` in at most `wanted` parts at once, and returns when all are done.
    pub(crate) fn split(&self, wanted: usize, task: &Task<'_>) {
        match (&self.0.workers, wanted.min(self.0.threads)) {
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
        f.debug_struct("Session").field("threads", &self.threads()).field("isa", &self.isa()).finish()
    }
}

impl SessionBuilder {
    /// The most threads that a call uses. The default is `GEARSMITH_THREADS`, or else the cores available.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Uses nothing newer than this instruction set. `GEARSMITH_ISA` is a second such cap.
    pub fn max_isa(self, isa: Isa) -> Self {
        Self { isa: Some(isa), ..self }
    }

    /// Runs on this `rayon` pool, or with `None` on the caller's current one, and starts no threads.
    ///
    /// Handing work to `rayon` takes some microseconds and allocates.
    #[cfg(feature = "rayon")]
    pub fn rayon(self, pool: Option<Arc<rayon_core::ThreadPool>>) -> Self {
        Self { rayon: Some(pool), ..self }
    }

    /// Starts the session.
    pub fn build(self) -> Result<Session> {
        let from_env = variable("GEARSMITH_ISA", "avx512, avx2, neon or portable", Isa::from_name)?;
        let isa = [self.isa, from_env].into_iter().flatten().fold(Isa::best_up_to(Isa::Avx512), lower);
        let threads = match self.threads {
            None => variable("GEARSMITH_THREADS", "a number of threads", |text| text.parse().ok())?,
            given => given,
        };
        if let Some(threads) = threads.filter(|threads| !(1..=MOST_THREADS).contains(threads)) {
            refuse!(Session, "a session has 1 to {MOST_THREADS} threads, not {threads}");
        }

        #[cfg(feature = "rayon")]
        if let Some(pool) = self.rayon {
            let own = || pool.as_ref().map_or_else(rayon_core::current_num_threads, |pool| pool.current_num_threads());
            let threads = threads.unwrap_or_else(own);
            return Ok(Session(Arc::new(Shared { isa, threads, workers: Workers::Rayon(pool) })));
        }
        let available = || thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
        let threads = threads.unwrap_or_else(available);
        let pool = Pool::new(threads)
            .map_err(|error| Error::new(ErrorKind::Session, format_args!("cannot start {threads} threads: {error}")))?;
        Ok(Session(Arc::new(Shared { isa, threads, workers: Workers::Own(pool) })))
    }
}

/// The best supported instruction set that is above neither.
fn lower(isa: Isa, cap: Isa) -> Isa {
    let capped = Isa::best_up_to(cap);
    let position = |isa| Isa::ALL.iter().position(|&each| each == isa);
    if position(capped) < position(isa) { capped } else { isa }
}

fn variable<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let text = env::var_os(name).unwrap_or_default();
    match text.to_string_lossy().trim() {
        "" => Ok(None),
        text => match parse(text) {
            None => refuse!(Session, "{name} is `{text}`, but must be {expected}"),
            value => Ok(value),
        },
    }
}
