//! What Gearsmith's generator and runtime must agree on.

mod dtype;
pub mod limits;

pub use dtype::DType;
