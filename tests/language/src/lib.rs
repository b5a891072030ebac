//! The kernels that the tests of this crate run. They are here so that they are compiled once, and optimised.

pub mod interpreter;
pub mod kernels;
pub mod random;

use gearsmith::{Device, Isa, Session};

include!(concat!(env!("OUT_DIR"), "/randomised.rs"));
include!(concat!(env!("OUT_DIR"), "/packaged.rs"));

/// A session for each instruction set that can run. Prints those that cannot.
pub fn sessions(threads: usize) -> Vec<Session> {
    let session = |&isa: &Isa| {
        let session = Session::builder().max_isa(isa).threads(threads).build().expect("the options are valid");
        (session.isa() == isa).then_some(session).or_else(|| {
            println!("skipped: {isa} cannot run here");
            None
        })
    };
    Isa::ALL.iter().filter_map(session).collect()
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
