//! Gearsmith's generator: a spec goes in, kernels come out.
//!
//! ```text
//! spec ── read ──► graph ── check ──► lower ──► emit ──► Rust
//!           ▲      with symbolic      formulas,
//! #[kernel] ┘      shapes             schedules, tilings
//! ```
//!
//! That pipeline is pure, and `library::compile` joins its stages. Drivers load and write files around it.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod ascend;
mod decode;
mod diagnostics;
mod emit;
mod explain;
mod graph;
mod language;
mod library;
mod lower;
#[doc(hidden)]
pub mod macros;
mod names;
mod options;
mod source;
mod spec;

pub use diagnostics::Diagnostics;
