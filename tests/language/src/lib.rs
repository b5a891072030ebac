//! The kernels that the tests of this crate run. They are here so that they are compiled once, and optimised.

pub mod interpreter;
pub mod kernels;
pub mod random;

use gearsmith::{Device, Session};
use gearsmith_test_support::cpu;

include!(concat!(env!("OUT_DIR"), "/randomised.rs"));
include!(concat!(env!("OUT_DIR"), "/packaged.rs"));

/// A session for each instruction set that is tested here.
pub fn sessions(threads: usize) -> Vec<Session> {
    cpu::instruction_sets().iter().map(|tested| cpu::session(tested.single.isa(), threads)).collect()
}

/// A session on a GPU, or on its stand-in, for `randomised`. Only one test may ask.
pub fn gpu_session() -> Option<Session> {
    let gpu = gearsmith_test_cuda::open(&[include_str!(concat!(env!("OUT_DIR"), "/randomised.cu"))])?;
    Some(Session::builder().device(Device::Cuda(gpu.id)).build().expect("the GPU opens"))
}

/// The code blocks of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/calling.md")]
#[doc = include_str!("../../../docs/cuda.md")]
#[doc = include_str!("../../../docs/kernels.md")]
mod manual {}
