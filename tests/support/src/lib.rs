//! What the tests of any kernels need. It has no kernels of its own, so no test waits for another's.

mod buffer;
mod counting;
pub mod cpu;
#[cfg(unix)]
mod pages;
mod skips;
pub mod tensors;

pub use buffer::{Buffer, Layout};
pub use counting::Counting;
#[cfg(unix)]
pub use pages::Pages;
pub use skips::{announce, skip};

/// Every dtype that kernels compute on.
pub const FLOATS: [gearsmith::DType; 3] = [gearsmith::DType::F32, gearsmith::DType::F16, gearsmith::DType::BF16];
