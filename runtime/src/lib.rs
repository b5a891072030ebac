//! The runtime of Gearsmith, an ahead-of-time kernel compiler.
//!
//! A spec names operators and the shapes that they will meet, the *gears*. Gearsmith turns it into Rust at build time,
//! with a function and a module for each entry. This crate has what those take and return.
//!
//! ```
//! # #[cfg(feature = "macros")] {
//! use gearsmith::{Session, View};
//!
//! #[gearsmith::kernel(input_shape = "x:-1,4;gamma:4", dynamic_dims = "1;2")]
//! fn scaled_rms(x: Row, gamma: Row, epsilon: f32) -> Row {
//!     x * rsqrt(mean(x * x) + epsilon) * gamma
//! }
//!
//! let x = View::new(&[2.0f32; 8], [2, 4])?;
//! let gamma = View::new(&[1.0f32, 2.0, 3.0, 4.0], [4])?;
//!
//! // The short way.
//! let mut y = scaled_rms(x, gamma, 0.0)?;
//! assert_eq!(y.as_slice::<f32>()?[..4], [1.0, 2.0, 3.0, 4.0]);
//!
//! // Plan once, then run on your own buffers.
//! let plan = scaled_rms::plan(&Session::new()?, x.spec(), gamma.spec(), 0.0)?;
//! let key = plan.run((x, gamma), y.view_mut(), &mut plan.workspace())?;
//! assert_eq!(key.gear(), Some(2));
//! # }
//! # Ok::<(), gearsmith::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `macros` (default) | `#[kernel]`, `#[tiling_data]` and `include_spec!` |
//! | `half` (default) | `f16` and `bf16` as [`Element`]s |
//! | `cuda` | [`Device::Cuda`], through a driver that is loaded when first needed |
//! | `compression` | What compressed weights files and sparse weights need |
//! | `capi` | What the C libraries of `gearsmith build` are made of, and nothing to call from Rust |
//! | `without-…` | Nothing. `gearsmith build` and `run` turn them on to skip what their one spec cannot reach |
//! | `mpi` | `SessionBuilder::mpi`, for `matmul_all_reduce` over several ranks, and the crate `mpi` itself |
//! | `ndarray` | `TryFrom` between its array views and [`View`], [`ViewMut`] and [`Tensor`] |
//! | `rayon` | `SessionBuilder::rayon`, to run on your pool |

#![warn(missing_docs)]

mod attribute;
#[cfg(feature = "capi")]
#[doc(hidden)]
mod capi;
#[doc(hidden)]
mod contraction;
mod cuda;
#[doc(hidden)]
mod definition;
mod device;
mod entry;
mod error;
mod execute;
mod isa;
#[doc(hidden)]
mod kernel;
pub mod lang;
#[doc(hidden)]
pub mod measure;
mod memory;
mod monitor;
#[doc(hidden)]
mod moves;
mod plan;
mod ranks;
mod session;
mod signature;
#[doc(hidden)]
pub mod simd;
mod state;
mod stream;
mod tensor;
mod threads;
mod tile;
mod weights;
mod workspace;

pub use attribute::{Approximate, Attribute};
pub use device::Device;
pub use entry::{Dimension, Entry, GearSpeed, Info, Stats, TensorInfo};
pub use error::{Error, ErrorKind, Result};
pub use gearsmith_core::moves::{ImageSettings, PixelFormat};
pub use gearsmith_core::{DType, Hardware, TilingKey};
#[cfg(feature = "macros")]
pub use gearsmith_macros::{include_spec, kernel, tiling_data};
#[cfg(feature = "half")]
pub use half::{bf16, f16};
pub use isa::Isa;
pub use monitor::{ShapeTraffic, Traffic};
#[cfg(feature = "mpi")]
pub use mpi;
pub use plan::{Binding, Plan};
pub use session::{Session, SessionBuilder};
pub use state::State;
pub use stream::Stream;
pub use tensor::{Double, Element, Float, InPlace, Input, Inputs, Output, Outputs, Tensor, TensorSpec, View, ViewMut};
pub use tile::{Floats, InstructionSet, Mask, Tile, TilingData, TilingField};
pub use weights::Weights;
pub use workspace::{Scratch, Workspace};

/// What generated code is written against. It changes with the generator, and is no part of the interface.
#[doc(hidden)]
pub mod __private {
    pub use std::marker::PhantomData;

    pub use gearsmith_core::contraction::*;
    pub use gearsmith_core::moves::*;
    pub use gearsmith_core::weights_file::Need;
    pub use gearsmith_core::{
        Arithmetic, AscendHardware, Axes, DimOp, GpuFusion, GpuSchedule, GpuTiling, OnMiss, Pattern, Patterns, Profile,
        Recipe, Requirement, Role, RowTiling, Schedule, Scheduling, Term, Tiling,
    };

    #[cfg(not(feature = "without-contractions"))]
    pub use crate::contraction::runners::*;
    pub use crate::contraction::{Runner, Score};
    pub use crate::definition::*;
    pub use crate::kernel::*;
    pub use crate::moves::MOVER;
    pub use crate::simd::{Bf16, F16, Fold, Storage, Vector};
    pub use crate::tile::{
        ByDebug, ByRows, Operands, RowsPerTile, Shown, TileFunction, TileKernel, TilePart, Tiler, count_tiles,
        run_tiles, sized,
    };
    pub use crate::{
        Approximate, Attribute, DType, Hardware, InstructionSet, Isa, Tile, declare_kernel, declare_tile_kernel,
    };

    pub const HAS_COMPRESSION: bool = cfg!(feature = "compression");

    #[cfg(feature = "capi")]
    pub mod capi {
        pub use crate::capi::*;
    }

    /// This crate's manifest and `src` folder.
    #[cfg(feature = "sources")]
    pub static SOURCES: (&str, include_dir::Dir<'_>) =
        (include_str!("../Cargo.toml"), include_dir::include_dir!("$CARGO_MANIFEST_DIR/src"));
}
