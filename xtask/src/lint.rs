//! Formatting, clippy, rustdoc, the public API, and the dependency rules of `docs/architecture.md`.

use anyhow::{Result, ensure};

use crate::api::Api;
use crate::{STANDALONE, cargo, cargo_doc, run};

/// Each package with its default features off, and what it must then do without.
const WITHOUT: &[(&str, &[&str])] = &[
    ("gearsmith", &["syn", "tera", "serde", "gearsmith-codegen"]),
    ("gearsmith-macros", &["tera", "serde", "cargo_metadata", "gearsmith"]),
    ("gearsmith-core", &["syn", "gearsmith", "gearsmith-codegen"]),
];

pub fn all() -> Result<()> {
    crate::layers::check()?;
    run(cargo().args(["fmt", "--all", "--check"]))?;
    STANDALONE.iter().try_for_each(|example| run(cargo().args(["fmt", "--check", "--manifest-path", example.0])))?;
    // There are no benches, and with `--all-targets` each library of kernels would be checked again as one.
    run(cargo().args(["clippy", "--workspace", "--lib", "--bins", "--tests", "--examples", "--", "-D", "warnings"]))?;
    run(cargo_doc().args(["--package", "demo"]).env("RUSTDOCFLAGS", "-D warnings"))?;
    Api { bless: false }.run()?;
    dependencies()
}

fn dependencies() -> Result<()> {
    for (package, forbidden) in WITHOUT {
        let options = ["--no-default-features", "--edges", "normal,build", "--prefix", "none"];
        let tree = cargo().args(["tree", "--package", package]).args(options).output()?;
        ensure!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
        let tree = String::from_utf8(tree.stdout)?;
        let found = tree.lines().filter_map(|line| line.split(' ').next()).find(|name| forbidden.contains(name));
        ensure!(found.is_none(), "`{package}` must not depend on `{}`", found.unwrap_or_default());
    }
    Ok(())
}
