//! Kernels that Gearsmith compiles ahead of time.

pub mod kernels;

// Callers take `View` and the rest from here, so that they share this crate's runtime.
pub use gearsmith;

// The module `ops`, with a function for each entry of the spec.
gearsmith::include_spec!("ops.toml");
