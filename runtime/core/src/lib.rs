//! What Gearsmith's generator and runtime must agree on: shapes, schedules, tilings and keys.
//!
//! Each rule is here once. The generator applies it to a gear and emits the result as literals; the runtime applies
//! it at plan time to any other shape. Applications use these types through the `gearsmith` crate, and only what
//! that crate exports is a stable interface.

#![forbid(unsafe_code)]

mod arena;
mod ascend;
mod bytes;
pub mod contraction;
mod dim;
mod dtype;
mod float;
mod frame;
mod geometry;
mod gpu;
mod gpu_builtin;
mod hardware;
mod key;
pub mod limits;
pub mod moves;
pub mod nvidia;
mod on_miss;
mod pattern;
mod recipe;
mod schedule;
mod sort;
mod stream_schedule;
mod tiling;
mod tuning;
pub mod weights_file;

pub use arena::{Arena, Liveness};
pub use ascend::{AscendHardware, AscendOperand, AscendTiling};
pub use bytes::parse_bytes;
pub use contraction::{Blocking, Contraction, Packing, WeightFormat};
pub use dim::{Dim, DimOp, Dims, Few, Listed, Strides, contiguous_strides, element_count};
pub use dtype::DType;
pub use float::{from_bf16, from_f16, narrow, to_bf16, to_f16, widen};
pub use frame::{Axes, Frame, Operand, Role};
pub use geometry::{Geometry, map_row_start, uniform_from};
pub use gpu::{GpuSchedule, GpuTiling};
pub use gpu_builtin::{GpuBuiltin, GpuFusion, GpuMask};
pub use hardware::Hardware;
pub use key::{Alignment, TilingKey};
pub use moves::Move;
pub use on_miss::OnMiss;
pub use pattern::{Pattern, Patterns, Requirement, Term};
pub use recipe::{Arithmetic, Recipe};
pub use schedule::{Bounds, Profile, Schedule};
pub use sort::sort_few;
pub use stream_schedule::{Part, PartKind, Scheduling, StepAccess, StreamSchedule, Turn};
pub use tiling::{RowTiling, Tiling, share};
pub use tuning::{Knob, Space, Tuning};

/// This crate's manifest and `src` folder.
#[cfg(feature = "sources")]
pub static SOURCES: (&str, include_dir::Dir<'_>) =
    (include_str!("../Cargo.toml"), include_dir::include_dir!("$CARGO_MANIFEST_DIR/src"));
