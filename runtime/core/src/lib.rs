//! What Gearsmith's generator and runtime must agree on.

mod dtype;
pub mod limits;
mod on_miss;

pub use dtype::DType;
pub use on_miss::OnMiss;
