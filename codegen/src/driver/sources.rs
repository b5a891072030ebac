//! A copy of Gearsmith's own crates, for projects that have no other source of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use toml::{Table, Value};
use walkdir::WalkDir;

use super::files::{cannot, relative};
use super::output::Output;
use crate::diagnostics::Diagnostics;

/// The subfolder in which a generated crate carries Gearsmith.
pub(super) const COPY: &str = "gearsmith";

/// The folder of the `gearsmith` crate, in the repository and in a copy.
pub(super) const RUNTIME: &str = "runtime";

/// The same for `gearsmith-codegen`.
pub(super) const GENERATOR: &str = "codegen";

/// Each crate that `gearsmith` can depend on, and its folder.
pub(super) const CRATES: [(&str, &str); 6] = [
    ("gearsmith", RUNTIME),
    ("gearsmith-core", "runtime/core"),
    ("gearsmith-macros", "codegen/macros"),
    ("gearsmith-codegen", GENERATOR),
    ("gearsmith-nvrtc", "codegen/nvrtc"),
    ("gearsmith-templates", "templates"),
];

/// The text of Gearsmith's crates, by path in its repository.
pub type Sources = BTreeMap<String, String>;

/// The sources beside those that this crate was built from. This crate cannot embed them, since the runtime depends
/// on it; but a build script or an xtask runs where it was built.
pub(super) fn from_checkout() -> Result<Sources, Diagnostics> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new(""));
    if !checkout.join(RUNTIME).is_dir() {
        return Err(Diagnostics::of(
            "there is no source of `gearsmith` at hand; add it to the workspace's dependencies",
        ));
    }
    let mut sources = Sources::new();
    for (_, folder) in CRATES {
        let parts = ["Cargo.toml", "src", "kernels"].map(|part| checkout.join(folder).join(part));
        for entry in parts.into_iter().flat_map(WalkDir::new).flatten().filter(|entry| entry.file_type().is_file()) {
            let bytes = fs::read(entry.path()).map_err(cannot("read", entry.path()))?;
            sources.insert(relative(entry.path(), checkout), String::from_utf8_lossy(&bytes).into());
        }
    }
    Ok(sources)
}

/// Adds a copy of the crates under `folder`.
///
/// Cargo refuses two path dependencies of the same name and version. A `label`, which becomes the versions' build
/// metadata, lets copies that know nothing of each other meet in one program.
pub(super) fn copy(sources: &Sources, folder: &str, label: Option<&str>, output: &mut Output) {
    for (path, text) in sources {
        if let Some(home) = path.strip_suffix("/Cargo.toml") {
            output.add(format!("{folder}/{path}"), &portable(text, home, label).to_string());
        } else if path.ends_with(".rs") || path.ends_with(".tera") {
            output.add(format!("{folder}/{path}"), text);
        }
    }
}

/// A manifest for the library alone. It is the same whether `text` is as written or as `cargo package` rewrote it.
fn portable(text: &str, home: &str, label: Option<&str>) -> Table {
    let mut manifest: Table = text.parse().expect("Cargo has read this manifest");
    let mut section = |name| match manifest.remove(name) {
        Some(Value::Table(table)) => table,
        _ => Table::new(),
    };

    let mut package = section("package");
    package.retain(|key, _| ["name", "description", "edition", "rust-version", "license"].contains(&key));
    let metadata = label.map(|label| format!("+{}", label.replace(|c: char| !c.is_ascii_alphanumeric(), "-")));
    package.insert("version".into(), format!("{}{}", super::VERSION, metadata.unwrap_or_default()).into());

    // The copy may become a member of a workspace, and its tests lack their dependencies.
    let mut lib = section("lib");
    lib.retain(|key, _| key == "proc-macro");
    lib.extend(["test", "doctest", "bench"].map(|key| (key.into(), false.into())));

    let dependencies = section("dependencies").into_iter().map(|(name, value)| {
        let mut keys = match value {
            Value::Table(keys) => keys,
            version => Table::from_iter([("version".into(), version)]),
        };
        if let Some((_, folder)) = CRATES.iter().find(|(ours, _)| *ours == name) {
            keys.insert("path".into(), relative(Path::new(folder), Path::new(home)).into());
        }
        (name, sorted(keys))
    });
    let dependencies = dependencies.collect();

    let sections =
        [("package", package), ("lib", lib), ("features", section("features")), ("dependencies", dependencies)];
    sections.into_iter().map(|(name, table)| (name.into(), sorted(table))).collect()
}

fn sorted(table: Table) -> Value {
    table.into_iter().collect::<BTreeMap<_, _>>().into()
}
