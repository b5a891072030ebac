//! Keeps the manual's generated pages current.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// A file of the repository. `None`, with a word that the test is skipped, in a package that was taken from it.
pub(crate) fn in_checkout(path: &str) -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    root.join("docs").is_dir().then(|| root.join(path)).or_else(|| {
        println!("skipped: {path} is only in the repository");
        None
    })
}

/// Fails if `docs/NAME` differs from `page`. With `GEARSMITH_BLESS` set, writes it first.
pub(crate) fn assert_current(name: &str, page: &str) {
    let Some(path) = in_checkout(&format!("docs/{name}")) else { return };
    if env::var_os("GEARSMITH_BLESS").is_some() {
        fs::write(&path, page).unwrap();
    }
    let written = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    assert!(written == page, "docs/{name} is stale: run this test with GEARSMITH_BLESS=1");
}
