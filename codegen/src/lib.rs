//! Gearsmith's generator.

#![forbid(unsafe_code)]

mod diagnostics;
mod source;

pub use diagnostics::Diagnostics;
