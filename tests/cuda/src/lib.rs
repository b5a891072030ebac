//! Gives tests a GPU. That is a stand-in, unless `GEARSMITH_TEST_GPU` has the `device_id` of a real one.
//!
//! The stand-in is a driver library of our own, which runs the generated CUDA C++ as `g++` compiles it. So it tests
//! indexing, reductions, launches and the order of work, but not NVRTC's code, the GPU's own math functions, or speed.
//! It has plain loops in place of cuBLASLt and cuDNN.

mod recorder;
#[cfg(target_os = "linux")]
mod stand_in;

use std::env;

use gearsmith_test_support::{announce, skip};
pub use recorder::{Graph, Recorder};

/// A GPU that runs the tests' kernels.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    pub id: u16,
    pub is_real: bool,
}

/// What a thread has asked of the stand-in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Counts {
    /// Launches and calls of libraries, recorded ones too.
    pub kernels: u64,
    pub graphs: u64,
    /// Those of one stream for another.
    pub waits: u64,
    pub allocations: u64,
}

/// What `work` asks for on this thread, unless the GPU is real.
pub fn count(work: impl FnOnce()) -> Option<Counts> {
    #[cfg(target_os = "linux")]
    let counts = stand_in::counts;
    #[cfg(not(target_os = "linux"))]
    let counts = || None::<Counts>;
    let before = counts();
    work();
    let (before, after) = before.zip(counts())?;
    Some(Counts {
        kernels: after.kernels - before.kernels,
        graphs: after.graphs - before.graphs,
        waits: after.waits - before.waits,
        allocations: after.allocations - before.allocations,
    })
}

/// Has so many of this thread's next recordings fail, unless the GPU is real.
pub fn spoil_recordings(count: u32) -> Option<()> {
    #[cfg(target_os = "linux")]
    return stand_in::spoil_recordings(count);
    #[cfg(not(target_os = "linux"))]
    None.and(Some(count)).map(drop)
}

/// Finds or makes the GPU for the kernels in these sources, and says which it is or why there is none. Call it once, and
/// before anything else looks for a driver. A source is empty if its build found no NVRTC.
pub fn open(sources: &[&str]) -> Option<Gpu> {
    let gpu = match env::var("GEARSMITH_TEST_GPU") {
        _ if sources.contains(&"") => Err("the tests were built without NVRTC, or for another machine".into()),
        Ok(id) => Ok(Gpu { id: id.parse().expect("GEARSMITH_TEST_GPU is a `device_id`"), is_real: true }),
        #[cfg(target_os = "linux")]
        Err(_) => stand_in::load(sources).map(|()| Gpu { id: 0, is_real: false }),
        #[cfg(not(target_os = "linux"))]
        Err(_) => Err("the stand-in needs Linux".to_owned()),
    };
    match &gpu {
        Ok(Gpu { id, is_real: true }) => announce(&format!("CUDA: testing on cuda:{id}")),
        Ok(_) => announce("CUDA: testing on the stand-in, not on a real GPU"),
        Err(reason) => skip(&format!("CUDA: {reason}")),
    }
    gpu.ok()
}
