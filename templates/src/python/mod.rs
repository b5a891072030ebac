//! The Python module over a C library.

mod taken;

use std::fmt;

use serde::Serialize;

use crate::render;

/// `NAME.py`.
#[derive(Serialize)]
pub struct PythonModule {
    /// An identifier, with which every symbol of the library begins.
    pub name: String,
    /// The shared library's file, which lies beside the module.
    pub library: String,
    /// The weights file beside it, unless there is none to load.
    pub weights: Option<String>,
    pub entries: Vec<PythonEntry>,
}

/// Names as the spec spells them.
#[derive(Serialize)]
pub struct PythonEntry {
    pub name: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<String>,
    /// Whether the shapes of its outputs are known only after a call.
    pub depends_on_data: bool,
}

impl PythonModule {
    /// The module's file: `NAME.py`, or `NAME_.py` if `NAME` is a keyword, a standard module or one that it works with.
    pub fn file(&self) -> String {
        let is_taken = taken::NAMES.split_whitespace().any(|word| word == self.name);
        format!("{}{}.py", self.name, if is_taken { "_" } else { "" })
    }
}

impl fmt::Display for PythonModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            include_str!("library.py.tera"),
            include_str!("tensors.py.tera"),
            include_str!("state.py.tera"),
            include_str!("calls.py.tera"),
            include_str!("session.py.tera"),
            include_str!("inference.py.tera"),
            include_str!("images.py.tera"),
        ];
        render(&parts.join("\n\n"), self, f)
    }
}

/// A literal, in which letters of any script stay readable.
pub(crate) fn string(text: &str) -> String {
    let escaped = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_alphanumeric() || (' '..='~').contains(&c) => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escaped).collect::<String>())
}
