//! The templates for all that Gearsmith writes other than Rust.
//!
//! Each template has one context type, whose `Display` renders it. The caller decides and a template only lays out.
//! Users' text passes through a filter that quotes it for the language at hand. This crate is a part of the generator,
//! and no stable interface.

#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod bench;
mod c;
mod cargo;
pub mod cuda;
mod python;
pub mod starter;
mod tiling;

use std::fmt;

use serde::{Deserialize, Serialize};
use tera::{Context, Kwargs, State, Tera, TeraResult, Value};
use toml_writer::{ToTomlKey, ToTomlValue};

pub use c::{AclHeader, AclnnHeader, CEntry, CHeader, CMakeConfig, CParameter, PkgConfig};
pub use cargo::{Additions, Dependency, Manifest, Root};
pub use python::{PythonEntry, PythonModule};
pub use tiling::{TilingField, TilingGear, TilingHeader, TilingMember, TilingOperator, TilingStruct};

/// This crate's manifest and `src` folder, which holds the templates too.
#[cfg(feature = "sources")]
pub static SOURCES: (&str, include_dir::Dir<'_>) =
    (include_str!("../Cargo.toml"), include_dir::include_dir!("$CARGO_MANIFEST_DIR/src"));

fn render(template: &str, context: &impl Serialize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    render_with(template, context, false, f)
}

/// With `is_html`, every value is escaped.
fn render_with(template: &str, context: &impl Serialize, is_html: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut tera = Tera::new();
    tera.register_filter("toml", |text: &str, _: Kwargs, _: &State| text.to_toml_value());
    tera.register_filter("toml_key", |text: &str, _: Kwargs, _: &State| text.to_toml_key());
    tera.register_filter("toml_pairs", toml_pairs);
    tera.register_filter("c", |text: &str, _: Kwargs, _: &State| c::string(text));
    tera.register_filter("c_comment", |text: &str, _: Kwargs, _: &State| c::comment(text));
    tera.register_filter("python", |text: &str, _: Kwargs, _: &State| python::string(text));
    let text = Context::from_serialize(context).and_then(|context| tera.render_str(template, &context, is_html));
    f.write_str(&text.expect("a template fits its context"))
}

/// The inside of an inline table.
fn toml_pairs(pairs: &Value, _: Kwargs, _: &State) -> TeraResult<String> {
    let pairs = Vec::<(String, String)>::deserialize(pairs).map_err(tera::Error::message)?;
    let pairs = pairs.iter().map(|(key, value)| format!("{} = {}", key.to_toml_key(), value.to_toml_value()));
    Ok(pairs.collect::<Vec<_>>().join(", "))
}
