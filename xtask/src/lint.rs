//! Formatting, clippy, rustdoc, and the invariants of `docs/architecture.md` that a tool can check.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::{cargo, root, run};

/// Each package with its default features off, and what it must then do without.
const WITHOUT: &[(&str, &[&str])] = &[
    ("gearsmith", &["syn", "tera", "serde", "gearsmith-codegen"]),
    ("gearsmith-macros", &["tera", "serde", "cargo_metadata", "gearsmith"]),
    ("gearsmith-core", &["syn", "gearsmith", "gearsmith-codegen"]),
];

pub fn all() -> Result<()> {
    run(cargo().args(["fmt", "--all", "--check"]))?;
    run(cargo().args(["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    let documented = ["--package", "gearsmith", "--package", "gearsmith-codegen", "--package", "demo"];
    run(cargo().args(["doc", "--no-deps"]).args(documented).env("RUSTDOCFLAGS", "-D warnings"))?;
    dependencies()?;
    inlining()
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

/// An intrinsic that has a symbol is being called, from code that was compiled without its instruction set.
fn inlining() -> Result<()> {
    run(cargo().args(["build", "--release", "--package", "demo-runner"]))?;
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), Into::into);
    let path = target.join("release").join(format!("demo-runner{}", std::env::consts::EXE_SUFFIX));
    let binary = fs::read(&path).with_context(|| format!("cannot read `{}`", path.display()))?;
    let has = |text: &str| binary.windows(text.len()).any(|window| window == text.as_bytes());
    if !has("6KERNEL") {
        println!("skipped: this platform keeps symbols outside the binary, so inlining is not checked");
        return Ok(());
    }
    // Mangled, as a symbol has it. The standard library detects CPU features through others of `core_arch`.
    let called = [
        "9core_arch3x863avx",
        "9core_arch3x864avx2",
        "9core_arch3x867avx512",
        "9core_arch3x868avx512",
        "9core_arch3x863fma",
        "9core_arch3x864f16c",
        "9core_arch7aarch644neon",
        "9core_arch10arm_shared4neon",
    ];
    ensure!(!called.into_iter().any(has), "a release build calls an intrinsic: something in a kernel is not inlined");
    Ok(())
}
