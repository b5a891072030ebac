//! The models of `specs`, compiled.

include!(concat!(env!("OUT_DIR"), "/models.rs"));

#[cfg(doctest)]
#[doc = include_str!("../../../docs/models.md")]
#[doc = include_str!("../../../docs/tuning.md")]
struct Manual;
