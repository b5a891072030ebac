//! Lists the public items of the published crates, and compares the lists with those in `api`.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{LIBRARIES, cargo_doc, root, run, target_dir};

/// Set where this program stands in for rustdoc. It names the real one.
const RUSTDOC: &str = "XTASK_RUSTDOC";

/// Of its items, only those that `gearsmith` exports again are promised.
const CORE: &str = "gearsmith_core";

/// The auto traits that come and go with the compiler, or that say little.
const UNLISTED: [&str; 6] = ["Freeze", "Unpin", "UnsafeUnpin", "RefUnwindSafe", "UnwindSafe", "StructuralPartialEq"];

#[derive(clap::Args)]
pub struct Api {
    /// Rewrites the lists
    #[arg(long)]
    pub bless: bool,
}

impl Api {
    pub fn run(self) -> Result<()> {
        let (folder, mut stale) = (document()?, Vec::new());
        let runtime = items(&folder.join("gearsmith.json"))?;
        for package in LIBRARIES {
            let name = package.replace('-', "_");
            let mut items = items(&folder.join(format!("{name}.json")))?;
            items.retain(|item| name != CORE || is_exported_by(&runtime, item));
            let (listed, file) =
                (items.iter().map(|item| format!("{item}\n")).collect::<String>(), format!("api/{package}.txt"));
            let path = root().join(&file);
            if self.bless {
                fs::write(&path, &listed).with_context(|| format!("cannot write `{file}`"))?;
            }
            let recorded = fs::read_to_string(&path).with_context(|| format!("cannot read `{file}`"))?;
            stale.extend(changes(&recorded, &listed).map(|change| format!("{file}: {change}")));
        }
        ensure!(
            stale.is_empty(),
            "the public API has changed; if that is meant, run `cargo xtask api --bless`\n{}",
            stale.join("\n")
        );
        Ok(())
    }
}

/// Has rustdoc describe each crate in JSON, and returns the folder.
fn document() -> Result<PathBuf> {
    let mut cargo = cargo_doc();
    cargo.env(RUSTDOC, env::var_os("RUSTDOC").unwrap_or("rustdoc".into())).env("RUSTDOC", env::current_exe()?);
    run(cargo.env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json"))?;
    Ok(target_dir()?.join("doc"))
}

/// Runs rustdoc, if Cargo has called this program in its place.
///
/// JSON needs `RUSTC_BOOTSTRAP`. Were Cargo to see that variable, it would compile most dependencies again.
pub fn stand_in_for_rustdoc() -> Option<Result<()>> {
    let mut rustdoc = Command::new(env::var_os(RUSTDOC)?);
    Some(run(rustdoc.args(env::args_os().skip(1)).env("RUSTC_BOOTSTRAP", "1")))
}

fn items(json: &Path) -> Result<Vec<String>> {
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build().with_context(|| {
        format!("cannot read `{}`; a newer Rust may need a newer `public-api` in xtask", json.display())
    })?;
    // A trait's methods follow from the line that implements it.
    let implementations: HashSet<_> =
        api.items().filter(|item| implemented(&item.to_string()).is_some()).map(|item| item.id()).collect();
    let lines = api.items().filter_map(|item| {
        let line = item.to_string();
        let follows = line.contains("fn ") && item.parent_id().is_some_and(|parent| implementations.contains(&parent));
        let is_unlisted = implemented(&line).is_some_and(|name| UNLISTED.contains(&name));
        (!follows && !is_unlisted).then(|| without_modules(&line))
    });
    Ok(lines.collect())
}

/// The last part of the trait's path in `impl TRAIT for TYPE`.
fn implemented(line: &str) -> Option<&str> {
    line.strip_prefix("impl")?.split_once(" for ")?.0.rsplit(':').next()
}

/// Rustdoc names the private module that defines another crate's item, though that may change.
fn without_modules(line: &str) -> String {
    let shorten = |word: &str| match word.split("::").collect::<Vec<_>>()[..] {
        ["core" | "alloc" | "std", .., name] => name.into(),
        [CORE, module, name] if module.starts_with(char::is_lowercase) => format!("{CORE}::{name}"),
        _ => word.to_owned(),
    };
    line.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).map(shorten).collect()
}

/// Whether an item of the core belongs to a type that `runtime` has a `pub use` of.
fn is_exported_by(runtime: &[String], item: &str) -> bool {
    let subject = item.split_once(" for ").map_or(item, |(_, subject)| subject);
    let Some((_, path)) = subject.split_once(&format!("{CORE}::")) else { return false };
    let name = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
    runtime.contains(&format!("pub use gearsmith::{name}"))
}

/// The lines that only one list has, marked as in a diff.
fn changes(old: &str, new: &str) -> impl Iterator<Item = String> {
    let [old, new] = [old, new].map(|text| text.lines().collect::<BTreeSet<_>>());
    let removed = old.difference(&new).map(|line| format!("- {line}"));
    removed.chain(new.difference(&old).map(|line| format!("+ {line}"))).collect::<Vec<_>>().into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_crates_private_modules_are_left_out() {
        assert_eq!(
            without_modules("pub fn a::f(&std::path::Path) -> core::option::Option<gearsmith_core::dtype::DType>"),
            "pub fn a::f(&Path) -> Option<gearsmith_core::DType>"
        );
    }

    #[test]
    fn the_core_is_listed_as_far_as_the_runtime_exports_it() {
        let is_listed = |item| is_exported_by(&["pub use gearsmith::DType".into()], item);
        assert!(is_listed("pub fn gearsmith_core::DType::size(self) -> usize"));
        assert!(is_listed("impl Send for gearsmith_core::DType"));
        assert!(!is_listed("pub fn gearsmith_core::widen(gearsmith_core::DType)"));
        assert!(!is_listed("pub struct gearsmith_core::DTypes"));
    }

    #[test]
    fn both_removals_and_additions_are_changes() {
        assert_eq!(changes("a\r\nb\r\n", "b\nc\n").collect::<Vec<_>>(), ["- a", "+ c"]);
    }
}
