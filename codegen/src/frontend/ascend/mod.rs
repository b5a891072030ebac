//! What users bring from Ascend's tools: gear notations, config files and flags.
//!
//! A `Notation` collects the strings that describe shapes and reads them into `Shapes`. Whatever has one evident
//! meaning is read, with a warning where Ascend's tools would refuse it; strict reading refuses as they do.
//! A `Config` gathers a notation and options from a config file and flags. The public items serve the command line.

mod aipp;
mod bind;
mod brackets;
mod chip;
mod command;
mod compression;
mod config;
mod field;
mod gear;
mod gear_list;
mod ini;
mod inputs;
mod notation;
mod number;
mod report;
mod shapes;
#[cfg(test)]
mod tests;
mod text_format;

#[cfg(feature = "onnx")]
pub(crate) use aipp::read as read_aipp;
pub(crate) use chip::check_chip;
#[cfg(feature = "driver")]
pub(crate) use chip::hardware;
pub use command::{Flag, Listing, flags, list_gears};
#[cfg(feature = "onnx")]
pub(crate) use compression::map as map_compression;
pub use config::Arguments;
pub(crate) use config::Config;
pub(crate) use notation::Notation;
pub(crate) use number::parse_range;
pub(crate) use shapes::{ShapedInput, Shapes};
