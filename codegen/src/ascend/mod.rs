//! What users bring from Ascend's tools: gear notations, config files and flags.
//!
//! A `Notation` collects the strings that describe shapes and reads them into `Shapes`. Whatever has one evident
//! meaning is read, with a warning where Ascend's tools would refuse it; strict reading refuses as they do.

mod bind;
mod brackets;
mod gears;
mod inputs;
mod notation;
mod number;
mod report;
mod shapes;
mod span;

pub(crate) use notation::Notation;
pub(crate) use number::parse_range;
pub(crate) use shapes::{Extent, ShapedInput, Shapes, Symbol};
pub(crate) use span::{Span, fold};
