//! Gearsmith's generator.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod ascend;
mod decode;
mod diagnostics;
mod options;
mod source;

pub use diagnostics::Diagnostics;
