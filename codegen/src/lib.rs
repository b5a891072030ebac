//! Gearsmith's generator: a spec goes in, kernels come out.
//!
//! ```text
//! spec ─────┐
//! ONNX ─────┼─► frontend ─► ir ─► passes ─► lower ─► emit ─► Rust, CUDA
//! #[kernel] ┘
//! ```
//!
//! That pipeline is pure, and `compile` joins its stages. The driver loads and writes files around it.

#![forbid(unsafe_code)]
// The macros use only part of what the generator can say.
#![cfg_attr(not(feature = "onnx"), allow(dead_code))]

mod backend;
#[doc(hidden)]
pub mod bank;
mod decode;
mod diagnostics;
mod document;
#[cfg(feature = "driver")]
mod driver;
mod emit;
mod explain;
#[cfg(feature = "driver")]
mod foreign;
mod frontend;
mod grid;
mod ir;
mod library;
mod lower;
#[doc(hidden)]
pub mod macros;
mod names;
mod options;
#[cfg(test)]
mod pages;
mod passes;
mod places;
mod source;
mod span;
#[cfg(test)]
mod tests;

pub use backend::Backend;
pub use diagnostics::Diagnostics;
#[cfg(feature = "driver")]
pub use driver::{Builder, Report};
#[cfg(feature = "driver")]
#[doc(hidden)]
pub use driver::{CacheMode, CacheOptions, HardwareChoice, Inputs, Package, Prepared, Starter, TensorFiles};
#[doc(hidden)]
pub use frontend::ascend;
#[doc(hidden)]
pub use source::TensorData;

use frontend::registry::Package as KernelPackage;
use frontend::spec::{Compilation, SpecFiles};
use library::Library;

/// Compiles a spec, and reports all of its faults at once. The library then emits each text that is asked of it.
fn compile(
    compilation: &Compilation<'_>,
    packages: &[KernelPackage],
    backends: &[Backend],
    files: &mut dyn SpecFiles,
) -> Result<Library, Diagnostics> {
    let (mut spec, mut tuning, mut diagnostics) = frontend::read(compilation, packages, files)?;
    spec.entries.iter_mut().for_each(passes::optimize);

    let (name, max_kernels) = (names::crate_name(&spec.name.value), spec.options.max_kernels());
    let (bank, is_searching) = ((!tuning.keys.is_empty()).then_some(&tuning.lookup), compilation.searched().is_some());
    let goal = lower::Goal { name: &name, backends, max_kernels, bank, is_searching };
    let lowered =
        lower::lower(spec.entries, &goal, &mut diagnostics).map_err(|error| diagnostics.clone().and(error))?;

    // A build of a part cannot tell what is stale.
    if backends.contains(&Backend::Cpu)
        && compilation.study.is_none_or(|study| study.only.is_none() && study.gears.is_none())
    {
        diagnostics.extend(std::mem::take(&mut tuning.lookup).into_notes());
    }
    if name != spec.name.value.replace('-', "_") && spec.name.place != source::Place::Nowhere {
        diagnostics.warning(&spec.name.place, format!("a crate cannot have this name, so it is called `{name}`"));
    }
    Ok(Library::new(name, lowered, packages, tuning, diagnostics))
}

/// This crate's manifest, `src` folder and `kernels` folder.
#[cfg(feature = "sources")]
#[doc(hidden)]
pub static SOURCES: (&str, include_dir::Dir<'_>, include_dir::Dir<'_>) = (
    include_str!("../Cargo.toml"),
    include_dir::include_dir!("$CARGO_MANIFEST_DIR/src"),
    include_dir::include_dir!("$CARGO_MANIFEST_DIR/kernels"),
);
