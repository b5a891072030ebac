//! The runtime of Gearsmith.

#[doc(hidden)]
pub mod simd;
