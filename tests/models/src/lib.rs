//! The models and graphs of `specs`, compiled.

include!(concat!(env!("OUT_DIR"), "/models.rs"));
include!(concat!(env!("OUT_DIR"), "/exact.rs"));
include!(concat!(env!("OUT_DIR"), "/schedules.rs"));
include!(concat!(env!("OUT_DIR"), "/states.rs"));
include!(concat!(env!("OUT_DIR"), "/folded.rs"));

/// The CUDA source of each spec.
pub static CUDA: &[&str] = &[
    include_str!(concat!(env!("OUT_DIR"), "/models.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/exact.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/schedules.cu")),
    include_str!(concat!(env!("OUT_DIR"), "/states.cu")),
];

#[cfg(doctest)]
#[doc = include_str!("../../../docs/models.md")]
#[doc = include_str!("../../../docs/state.md")]
#[doc = include_str!("../../../docs/tuning.md")]
struct Manual;
