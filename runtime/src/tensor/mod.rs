//! Tensors: what they hold, how they lie in memory, and who owns them.

mod copy;
mod element;
#[cfg(feature = "ndarray")]
mod ndarray;
mod operands;
mod overlap;
mod owned;
mod spec;
mod transfer;
mod view;

pub(crate) use copy::copy;
pub use element::{Double, Element, Float};
pub use operands::{InPlace, Input, Inputs, Output, Outputs};
pub(crate) use operands::{Source, Target};
pub use owned::Tensor;
pub use spec::TensorSpec;
pub(crate) use view::Raw;
pub use view::{View, ViewMut};
