//! The sessions that tests run on.

use std::env;
use std::io::{self, Write};
use std::sync::LazyLock;

use gearsmith::{Device, Isa, Session};
use gearsmith_test_cuda::Gpu;

/// One instruction set, alone and with a pool; or a GPU, twice.
pub struct Sessions {
    pub single: Session,
    /// Three threads, so that most splits are uneven.
    pub threaded: Session,
}

/// Each instruction set that can run here, the best first. The first call says which those are.
pub fn instruction_sets() -> &'static [Sessions] {
    static SESSIONS: LazyLock<Vec<Sessions>> = LazyLock::new(|| {
        let available = Isa::ALL.iter().copied().rev().filter(|&isa| session(isa, 1).isa() == isa);
        let tested: Vec<Isa> = available.take(if is_quick() { 1 } else { usize::MAX }).collect();
        let skipped: Vec<Isa> = Isa::ALL.iter().copied().filter(|isa| !tested.contains(isa)).collect();
        announce(&format!("instruction sets: testing {tested:?}, skipping {skipped:?}"));
        tested.into_iter().map(|isa| Sessions { single: session(isa, 1), threaded: session(isa, 3) }).collect()
    });
    &SESSIONS
}

/// The GPU or its stand-in, if kernels were built for it. The first call says which it is, or why there is none.
pub fn gpu() -> Option<&'static (Gpu, Sessions)> {
    static GPU: LazyLock<Option<(Gpu, Sessions)>> = LazyLock::new(|| {
        let gpu = gearsmith_test_cuda::open(gearsmith_test_kernels::CUDA)?;
        let session = Session::builder().device(Device::Cuda(gpu.id)).build().unwrap();
        Some((gpu, Sessions { single: session.clone(), threaded: session }))
    });
    GPU.as_ref()
}

/// Each instruction set, and then the GPU.
pub fn everywhere() -> impl Iterator<Item = &'static Sessions> {
    instruction_sets().iter().chain(gpu().map(|gpu| &gpu.1))
}

/// The best instruction set, and then the GPU.
pub fn devices() -> impl Iterator<Item = &'static Session> {
    [best()].into_iter().chain(gpu().map(|gpu| &gpu.1.single))
}

/// The same without the stand-in, for what would take that too long.
pub fn real_devices() -> impl Iterator<Item = &'static Session> {
    devices().take(if gpu().is_some_and(|gpu| gpu.0.is_real) { 2 } else { 1 })
}

/// The best instruction set, with a pool.
pub fn best() -> &'static Session {
    &instruction_sets()[0].threaded
}

pub fn session(isa: Isa, threads: usize) -> Session {
    Session::builder().max_isa(isa).threads(threads).build().unwrap()
}

/// Whether `GEARSMITH_TEST_QUICK` asks for thinner tests.
pub fn is_quick() -> bool {
    env::var_os("GEARSMITH_TEST_QUICK").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Prints past the test runner's capture, so that a passing run still shows what it left out.
pub fn announce(message: &str) {
    io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
}
