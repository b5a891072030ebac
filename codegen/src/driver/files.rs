//! Reading users' files, and naming paths.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::{self, Read};
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;

use gearsmith_core::limits;
use xxhash_rust::xxh64::Xxh64;

use crate::decode::decode;
use crate::diagnostics::Diagnostics;
use crate::source::Source;

/// Reads a spec, a kernel file or a manifest.
pub(super) fn read(path: &Path) -> Result<Arc<Source>, Diagnostics> {
    // One byte past the limit is enough for `decode` to refuse the file.
    let most = limits::SOURCE_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes)).map_err(cannot("read", path))?;
    decode(&path.display().to_string(), &bytes)
}

/// Turns an error of the operating system into one that says what was being done.
pub(super) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Diagnostics {
    move |error| Diagnostics::of(format!("cannot {verb} `{}`: {error}", path.display()))
}

/// The absolute path without links and `..`. It need not exist.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let absolute = path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into());
    absolute.components().fold(PathBuf::new(), |mut resolved, component| {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        dunce::canonicalize(&resolved).unwrap_or(resolved)
    })
}

/// The way from `base` to `path`, as a manifest spells it. Both are resolved.
pub(super) fn relative(path: &Path, base: &Path) -> String {
    let way = pathdiff::diff_paths(path, base).unwrap_or_else(|| path.into());
    match way.to_string_lossy().replace(path::MAIN_SEPARATOR, "/") {
        way if way.is_empty() => ".".into(),
        way => way,
    }
}

/// A resolved path for a message: from the current folder if it lies there.
pub(super) fn shown(path: &Path) -> String {
    let here = resolve(Path::new("."));
    if path.starts_with(&here) { relative(path, &here) } else { path.display().to_string() }
}

/// A name for a file or a folder that follows from its content, with any version of Rust.
pub(super) fn digest(content: &impl Hash) -> String {
    let mut hasher = Xxh64::default();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
