//! What the macros expand to. The proc-macro crate only converts token types.

mod include;
mod kernel;
mod tiling_data;

pub use include::include_spec;
pub use kernel::kernel;
pub use tiling_data::tiling_data;
