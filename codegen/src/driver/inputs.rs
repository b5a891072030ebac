//! The files that a command reads, none of which it may write over.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::diagnostics::Diagnostics;

/// Files by the paths that they were read through.
#[derive(Clone, Debug, Default)]
pub struct Inputs(pub BTreeSet<PathBuf>);

impl Inputs {
    /// Fails if `path` is one of the files, by whatever link.
    pub fn protect(&self, path: &Path) -> Result<(), Diagnostics> {
        let Some(input) = self.0.iter().find(|input| is_same_file(path, input)) else { return Ok(()) };
        let [path, input] = [path, input].map(Path::display);
        Err(Diagnostics::of(format!("writing `{path}` would replace the input `{input}`"))
            .help("choose another place to write to, or move the input"))
    }
}

/// Only regular files are opened, since opening a pipe might never end.
pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    one.is_file() && other.is_file() && same_file::is_same_file(one, other).unwrap_or(false)
}
