//! Checks that the modules of a crate import one way.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use regex::Regex;

/// The modules of each crate, each of which may import only earlier ones. Those that `+` joins are one layer: a graph
/// may hold a model, and a model's nodes are a spec's operators.
const LAYERS: [(&str, &str); 2] = [
    (
        "runtime/src",
        "error attribute isa simd threads cuda device memory tensor kernel tile workspace lang contraction moves ranks \
         definition signature weights monitor session execute stream probe plan entry capi",
    ),
    (
        "codegen/src",
        "pages source diagnostics decode names backend span value language options graph ascend bank spec+model lower \
         emit explain library foreign macros driver",
    ),
];

pub fn check() -> Result<()> {
    let mut faults = Vec::new();
    let exports = Regex::new(r"(?m)^pub use (\w+)::([^;]+);")?;
    let paths = Regex::new(r"[^$]\bcrate::(\{[^}]*\}|\w+)")?;
    for (folder, layers) in LAYERS {
        let folder = crate::root().join(folder);
        let numbered = layers.split_whitespace().enumerate();
        let mut layer: HashMap<&str, usize> =
            numbered.flat_map(|(number, layer)| layer.split('+').map(move |module| (module, number))).collect();
        // What the root exports again counts as its module.
        let root = fs::read_to_string(folder.join("lib.rs"))?;
        for export in exports.captures_iter(&root) {
            let Some(&number) = layer.get(&export[1]) else { continue };
            layer.extend(names(export.get(2).map_or("", |items| items.as_str())).map(|name| (name, number)));
        }

        for file in sources(&folder)?.into_iter().filter(|file| *file != folder.join("lib.rs")) {
            let module = file.strip_prefix(&folder)?.iter().next().map(Path::new).and_then(Path::file_stem);
            let own = module.and_then(|module| layer.get(module.to_str()?));
            let own = own.with_context(|| format!("`{}` has no place in xtask/src/layers.rs", file.display()))?;
            let code = without_tests_and_comments(&fs::read_to_string(&file)?);
            for path in paths.captures_iter(&code) {
                let later = names(&path[1]).filter(|name| layer.get(name).is_some_and(|theirs| theirs > own));
                faults.extend(later.map(|name| format!("`{}` imports `{name}`", file.display())));
            }
        }
    }
    ensure!(faults.is_empty(), "these run against the order in xtask/src/layers.rs:\n{}", faults.join("\n"));
    Ok(())
}

fn names(items: &str) -> impl Iterator<Item = &str> {
    items.split(['{', '}', ',']).map(str::trim).filter(|name| !name.is_empty())
}

fn without_tests_and_comments(text: &str) -> String {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or(text);
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        match entry?.path() {
            path if path.is_dir() => found.extend(sources(&path)?),
            path if path.extension().is_some_and(|ending| ending == "rs") && !path.ends_with("tests.rs") => {
                found.push(path)
            }
            _ => {}
        }
    }
    Ok(found)
}
