//! The sessions that tests run on.

use std::sync::LazyLock;

use gearsmith::{Device, Session};
use gearsmith_test_cuda::Gpu;
pub use gearsmith_test_support::cpu::*;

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
