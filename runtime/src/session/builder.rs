//! The options of a session.

use std::sync::Arc;
use std::{env, thread};

use super::pool::Pool;
use super::{MOST_THREADS, Session, Shared, Workers};
use crate::contraction::Broadcasts;
use crate::definition::Definition;
use crate::error::{Error, ErrorKind, Result, refuse};
use crate::monitor::Monitor;
use crate::ranks::Ranks;
use crate::{Device, Isa, Weights};

const ISAS: &str = "avx512, avx2, neon or portable";
const OPTIONS: &str = "threads, isa, device, device_id, enable_cuda_graph, monitor, monitor_shapes, adaptive, memory_budget, loop_limit and seed";

/// Options for a [`Session`].
#[derive(Clone, Debug, Default)]
pub struct SessionBuilder {
    threads: Option<usize>,
    isa: Option<Isa>,
    pairs: Option<Broadcasts>,
    device: Option<Device>,
    device_id: Option<u16>,
    enable_cuda_graph: bool,
    monitor: bool,
    monitor_shapes: Option<usize>,
    adaptive: bool,
    memory_budget: Option<usize>,
    loop_limit: Option<u64>,
    seed: u64,
    ranks: Option<Arc<dyn Ranks>>,
    #[cfg(feature = "rayon")]
    rayon: Option<Option<Arc<rayon_core::ThreadPool>>>,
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

    /// Pairs products on any CPU, for tests.
    #[doc(hidden)]
    pub fn pairs(self, way: Broadcasts) -> Self {
        Self { pairs: Some(way), ..self }
    }

    /// Runs on this `rayon` pool, or with `None` on the caller's current one, and starts no threads.
    ///
    /// Handing work to `rayon` takes some microseconds and allocates.
    #[cfg(feature = "rayon")]
    pub fn rayon(self, pool: Option<Arc<rayon_core::ThreadPool>>) -> Self {
        Self { rayon: Some(pool), ..self }
    }

    /// Has `matmul_all_reduce` sum over the ranks of a communicator. Every rank must call this, which waits for the
    /// others, and then make the same calls in the same order.
    ///
    /// A call that waits longer than `patience` for another rank is an error, and so is every later one.
    #[cfg(feature = "mpi")]
    pub fn mpi(self, communicator: &impl mpi::traits::Communicator, patience: std::time::Duration) -> Self {
        let ranks = crate::ranks::Communicator::new(communicator, patience);
        Self { ranks: ranks.map(|ranks| Arc::new(ranks) as _), ..self }
    }

    /// Where kernels run. The default is the CPU, and a session never falls back to it.
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Makes an ordinary call with host data an error, so that no copy to or from the GPU goes unnoticed. Bind and
    /// replay instead.
    pub fn enable_cuda_graph(self, enable: bool) -> Self {
        Self { enable_cuda_graph: enable, ..self }
    }

    /// Counts and times calls by shape, for [`Session::traffic`].
    pub fn monitor(self, enable: bool) -> Self {
        Self { monitor: enable, ..self }
    }

    /// How many shapes a monitor tells apart, each in some 150 bytes. The default is 4,096.
    pub fn monitor_shapes(self, shapes: usize) -> Self {
        Self { monitor_shapes: Some(shapes), ..self }
    }

    /// Uses fewer threads for as long as that makes calls quicker, as it may beside a busy process. Results keep their
    /// bits. It turns the monitor on, and times every call.
    pub fn adaptive(self, enable: bool) -> Self {
        Self { adaptive: enable, ..self }
    }

    /// Refuses to plan a call whose workspace and outputs would together take more bytes.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: Some(bytes), ..self }
    }

    /// The most turns of a model's loop that runs for as long as its data says. More are an error. The default is a million.
    pub fn loop_limit(self, turns: u64) -> Self {
        Self { loop_limit: Some(turns), ..self }
    }

    /// Where the numbers of a model's random operators begin. Each such step draws new ones. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets an option from text: `threads`, `isa`, `device`, `device_id` (which GPU), `enable_cuda_graph` (or
    /// `enable_musa_graph`), `monitor`, `monitor_shapes`, `adaptive`, `memory_budget` (bytes, or as in `64MiB`),
    /// `loop_limit` or `seed`.
    pub fn option(self, name: &str, value: &str) -> Result<Self> {
        let word = value.trim().to_ascii_lowercase();
        let switch = [("1", true), ("true", true), ("0", false), ("false", false)].into_iter().find(|it| it.0 == word);
        let (set, expected) = match &*name.trim().to_ascii_lowercase().replace('-', "_") {
            "threads" => (word.parse().ok().map(|threads| self.threads(threads)), "a number of threads"),
            "isa" => (Isa::from_name(&word).map(|isa| self.max_isa(isa)), ISAS),
            "device" => (word.parse().ok().map(|device| self.device(device)), "`cpu`, or `cuda:0` and so on"),
            "device_id" => (word.parse().ok().map(|id| Self { device_id: Some(id), ..self }), "the number of a GPU"),
            "enable_cuda_graph" | "enable_musa_graph" => {
                (switch.map(|(_, enable)| self.enable_cuda_graph(enable)), "`1` or `0`")
            }
            "monitor" => (switch.map(|(_, enable)| self.monitor(enable)), "`1` or `0`"),
            "monitor_shapes" => (word.parse().ok().map(|shapes| self.monitor_shapes(shapes)), "a number of shapes"),
            "adaptive" => (switch.map(|(_, enable)| self.adaptive(enable)), "`1` or `0`"),
            "loop_limit" => (word.parse().ok().map(|turns| self.loop_limit(turns)), "a number of turns"),
            "seed" => (word.parse().ok().map(|seed| self.seed(seed)), "a whole number from 0"),
            "memory_budget" => {
                let bytes = gearsmith_core::parse_bytes(&word).and_then(|bytes| bytes.try_into().ok());
                (bytes.map(|bytes| self.memory_budget(bytes)), "a number of bytes, KiB, MiB or GiB")
            }
            _ => refuse!(Session, "a session has no option `{name}`; it has {OPTIONS}"),
        };
        set.ok_or_else(|| Error::new(ErrorKind::Session, format_args!("`{name}` is `{value}`, but must be {expected}")))
    }

    pub(crate) fn build_among(self, entries: &[&Definition]) -> Result<Session> {
        let is_built_for = |device| entries.iter().any(|entry| !entry.variants_on(device).is_empty());
        let in_spec = || entries.iter().find_map(|entry| entry.device_id);
        let device_id = match self.device {
            Some(_) => self.device_id,
            None if !is_built_for(Device::Cuda(0)) => None,
            None => self.device_id.or_else(in_spec).or((!is_built_for(Device::Cpu)).then_some(0)),
        };
        Self { device_id, ..self }.build()
    }

    fn chosen_device(&self) -> Result<Device> {
        match (self.device, self.device_id.map(Device::Cuda)) {
            (Some(device), Some(by_id)) if device != by_id => {
                refuse!(Session, "`device` is {device}, but `device_id` means {by_id}")
            }
            (device, by_id) => Ok(device.or(by_id).unwrap_or_default()),
        }
    }

    /// Starts the session.
    pub fn build(self) -> Result<Session> {
        let (device, enable_cuda_graph) = (self.chosen_device()?, self.enable_cuda_graph);
        if self.ranks.is_some() && device != Device::Cpu {
            refuse!(Session, "a session with several ranks runs on the CPU, not on {device}");
        }
        let gpu = device.gpu()?;
        let from_env = variable("GEARSMITH_ISA", ISAS, Isa::from_name)?;
        let isa = [self.isa, from_env].into_iter().flatten().fold(Isa::best_up_to(Isa::Avx512), lower);
        let threads = match self.threads {
            None => variable("GEARSMITH_THREADS", "a number of threads", |text| text.parse().ok())?,
            given => given,
        };
        if let Some(threads) = threads.filter(|threads| !(1..=MOST_THREADS).contains(threads)) {
            refuse!(Session, "a session has 1 to {MOST_THREADS} threads, not {threads}");
        }

        let (shapes, memory_budget) = (self.monitor_shapes.unwrap_or(4096), self.memory_budget);
        if !(1..=Monitor::MOST_SHAPES).contains(&shapes) {
            refuse!(Session, "a monitor has room for 1 to {} shapes, not {shapes}", Monitor::MOST_SHAPES);
        }

        let session = |threads, workers| {
            let (workers, weights) = (Arc::new(workers), Weights::default());
            let monitor = (self.monitor || self.adaptive).then(|| Monitor::new(shapes, threads, self.adaptive).into());
            Session(Arc::new(Shared {
                isa,
                pairs: self.pairs.or(Broadcasts::of_this_cpu(isa)),
                threads,
                workers,
                spares: Arc::default(),
                device,
                gpu,
                enable_cuda_graph,
                weights,
                monitor,
                memory_budget,
                loop_limit: self.loop_limit.unwrap_or(1_000_000),
                draws: Arc::new(gearsmith_core::weights_file::checksum(&self.seed.to_le_bytes()).into()),
                ranks: self.ranks,
            }))
        };
        #[cfg(feature = "rayon")]
        if let Some(pool) = self.rayon {
            let own = || pool.as_ref().map_or_else(rayon_core::current_num_threads, |pool| pool.current_num_threads());
            let threads = threads.unwrap_or_else(own);
            return Ok(session(threads, Workers::Rayon(pool)));
        }
        let available = || thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_THREADS));
        let threads = if gpu.is_some() { 1 } else { threads.unwrap_or_else(available) };
        let pool = Pool::new(threads)
            .map_err(|error| Error::new(ErrorKind::Session, format_args!("cannot start {threads} threads: {error}")))?;
        Ok(session(threads, Workers::Own(pool)))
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
