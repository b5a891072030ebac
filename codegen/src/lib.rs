//! Gearsmith's generator: a spec goes in, kernels come out.
//!
//! ```text
//! spec ─────┐
//! ONNX ─────┼─► graph with symbolic ─► check ─► lower: formulas, ─► emit ─► Rust, CUDA
//! #[kernel] ┘   shapes                          schedules, tilings
//! ```
//!
//! That pipeline is pure, and `library::compile` joins its stages. Drivers load and write files around it.

#![forbid(unsafe_code)]
// The macros use only part of what the generator can say.
#![cfg_attr(not(feature = "onnx"), allow(dead_code))]

#[doc(hidden)]
pub mod ascend;
mod backend;
#[doc(hidden)]
pub mod bank;
mod decode;
mod diagnostics;
#[cfg(feature = "driver")]
mod driver;
mod emit;
mod explain;
#[cfg(feature = "driver")]
mod foreign;
mod graph;
mod language;
mod library;
mod lower;
#[doc(hidden)]
pub mod macros;
#[cfg(feature = "onnx")]
mod model;
mod names;
mod options;
#[cfg(test)]
mod pages;
mod source;
mod span;
mod spec;
mod value;

pub use backend::Backend;
pub use diagnostics::Diagnostics;
#[cfg(feature = "driver")]
pub use driver::{Builder, Report};
#[cfg(feature = "driver")]
#[doc(hidden)]
pub use driver::{CacheMode, CacheOptions, HardwareChoice, Inputs, Package, Starter, TensorFiles};

/// This crate's manifest, `src` folder and `kernels` folder.
#[cfg(feature = "sources")]
#[doc(hidden)]
pub static SOURCES: (&str, include_dir::Dir<'_>, include_dir::Dir<'_>) = (
    include_str!("../Cargo.toml"),
    include_dir::include_dir!("$CARGO_MANIFEST_DIR/src"),
    include_dir::include_dir!("$CARGO_MANIFEST_DIR/kernels"),
);
