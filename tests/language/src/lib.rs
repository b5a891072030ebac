//! The kernels that the tests of this crate run. They are here so that they are compiled once.
//!
//! Optimising the random ones takes minutes, so only `.ci/run --all` does.

pub mod exact_references;
pub mod graph_kernels;
pub mod interpreter;
pub mod kernels;
pub mod random;
pub mod random_exact;

use std::sync::LazyLock;

use gearsmith::{Device, Session};
use gearsmith_test_support::cpu;

include!(concat!(env!("OUT_DIR"), "/randomised.rs"));
include!(concat!(env!("OUT_DIR"), "/packaged.rs"));
include!(concat!(env!("OUT_DIR"), "/graphs.rs"));

/// A session for each instruction set that is tested here.
pub fn sessions(threads: usize) -> Vec<Session> {
    cpu::instruction_sets().iter().map(|tested| cpu::session(tested.single.isa(), threads)).collect()
}

/// Those, and one on a GPU or its stand-in, which has `randomised` and `graphs`.
pub fn everywhere() -> Vec<Session> {
    static GPU: LazyLock<Option<Session>> = LazyLock::new(|| {
        let sources = [
            include_str!(concat!(env!("OUT_DIR"), "/randomised.cu")),
            include_str!(concat!(env!("OUT_DIR"), "/graphs.cu")),
        ];
        let gpu = gearsmith_test_cuda::open(&sources)?;
        Some(Session::builder().device(Device::Cuda(gpu.id)).build().expect("the GPU opens"))
    });
    sessions(2).into_iter().chain(GPU.clone()).collect()
}

/// The code blocks of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/calling.md")]
#[doc = include_str!("../../../docs/cuda.md")]
#[doc = include_str!("../../../docs/kernels.md")]
#[doc = include_str!("../../../docs/start.md")]
mod manual {}
