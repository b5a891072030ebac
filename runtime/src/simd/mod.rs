//! A thin layer over `core::arch`. A value of a type here proves that the CPU has its instructions.
//!
//! A [`Register`] has 16 lanes on every instruction set, so one schedule and one tiling serve them all.
//! Everything is `#[inline(always)]`, and nothing takes a closure: code that is not inlined into the
//! `#[target_feature]` entry above it is compiled without that feature, and calls each intrinsic.

mod traits;

pub use traits::*;
