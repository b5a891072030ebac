//! Keeps the manual's generated pages current.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A file of the repository. `None`, with a word that the test is skipped, in a package that was taken from it.
pub(crate) fn in_checkout(path: &str) -> Option<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    if root.join("docs").is_dir() {
        return Some(root.join(path));
    }
    assert!(env::var_os("GEARSMITH_TEST_NO_SKIPS").is_none(), "may not skip the check of {path}");
    // Unlike `eprintln!`, this is not captured when the test passes.
    writeln!(io::stderr(), "skipped the check of {path}, which is only in the repository").unwrap();
    None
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
