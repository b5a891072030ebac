//! Checks that the modules of a crate, or of one of its folders, import one way.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use walkdir::WalkDir;

/// A root file, and its modules, each of which may import only earlier ones.
const LAYERS: &[(&str, &str)] = &[
    (
        "runtime/src/lib.rs",
        "error attribute isa simd threads cuda device memory tensor kernel tile workspace lang contraction moves ranks \
         definition signature weights monitor session execute stream measure plan entry state capi",
    ),
    (
        "codegen/src/lib.rs",
        "pages grid source diagnostics decode names backend span document places options ir passes bank frontend lower emit \
         explain library foreign macros driver",
    ),
    ("codegen/src/ir/mod.rs", "dim int dag operator op graph entry infer print check verify precision builder"),
    (
        "codegen/src/ir/builder/mod.rs",
        "tensor constants lineage conditions fold simplify ops interpreted data_sizes quantized",
    ),
    ("codegen/src/passes/mod.rs", "rewrite streams ranks exact recorder merge order epilogue layout memory"),
    (
        "codegen/src/passes/rewrite/mod.rs",
        "pattern activations norms attention weights rotary exact integers layout last_token precision linearize",
    ),
    ("codegen/src/frontend/mod.rs", "kernel image ascend attributes registry shapes onnx spec"),
    (
        "codegen/src/frontend/ascend/mod.rs",
        "report number shapes field ini chip gear brackets gear_list inputs bind notation config text_format aipp compression command",
    ),
    (
        "codegen/src/frontend/kernel/mod.rs",
        "nesting parameters embedded multiply_add builtins shapes tile attribute signature trace parse file page",
    ),
    (
        "codegen/src/frontend/onnx/mod.rs",
        "proto order node scope state operators import ends inputs images entries page",
    ),
];

pub fn check() -> Result<()> {
    let faults = LAYERS.iter().map(|(root, layers)| faults(&crate::root().join(root), layers));
    let faults = faults.collect::<Result<Vec<_>>>()?.concat();
    ensure!(faults.is_empty(), "these run against the order in xtask/src/layers.rs:\n{}", faults.join("\n"));
    Ok(())
}

fn faults(root: &Path, layers: &str) -> Result<Vec<String>> {
    let folder = root.parent().context("a root is a file")?;
    let mut layer: HashMap<&str, usize> = layers.split_whitespace().zip(0..).collect();
    // What the root exports again counts as its module.
    let exports = fs::read_to_string(root)?;
    for export in Regex::new(r"(?m)^pub(?:\(crate\))? use (?:self::)?(\w+)::([^;]+);")?.captures_iter(&exports) {
        let Some(&number) = layer.get(&export[1]) else { continue };
        layer.extend(names(export.get(2).map_or("", |items| items.as_str())).map(|name| (name, number)));
    }
    let modules = folder.ancestors().map_while(|folder| folder.file_name().filter(|name| *name != "src"));
    let from_crate =
        format!("crate::{}", modules.fold(String::new(), |path, name| format!("{}::{path}", name.display())));

    let (paths, mut faults) =
        (Regex::new(&format!(r"[^$]\b({from_crate}|(?:super::)+)(\{{[^}}]*\}}|\w+)"))?, Vec::new());
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let file = entry?.into_path();
        if file == root || file.ends_with("tests.rs") || file.extension().is_none_or(|ending| ending != "rs") {
            continue;
        }
        let within = file.strip_prefix(folder)?;
        let own = within.iter().next().and_then(|module| layer.get(Path::new(module).file_stem()?.to_str()?));
        let own = own.with_context(|| format!("`{}` has no place in xtask/src/layers.rs", file.display()))?;
        let upwards = "super::".repeat(within.iter().count() - usize::from(file.ends_with("mod.rs")));
        let code = without_tests_and_comments(&fs::read_to_string(&file)?);
        for path in paths.captures_iter(&code).filter(|path| path[1] == from_crate || path[1] == upwards) {
            let later = names(&path[2]).filter(|name| layer.get(name).is_some_and(|theirs| theirs > own));
            faults.extend(later.map(|name| format!("`{}` imports `{name}`", file.display())));
        }
    }
    Ok(faults)
}

/// The first name of each item in a list of imports.
fn names(items: &str) -> impl Iterator<Item = &str> {
    items.split(['{', '}', ',']).filter_map(|item| item.trim().split("::").next()).filter(|name| !name.is_empty())
}

fn without_tests_and_comments(text: &str) -> String {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or(text);
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_modules_import_one_way() {
        check().unwrap();
    }

    #[test]
    fn every_spelling_of_a_later_module_is_found() {
        let found = |file: &str, code: &str| {
            let dir = tempfile::tempdir().unwrap();
            let folder = dir.path().join("src/part");
            fs::create_dir_all(folder.join("low")).unwrap();
            fs::write(folder.join("mod.rs"), "pub(crate) use high::{Thing, make};").unwrap();
            fs::write(folder.join(file), code).unwrap();
            let faults = faults(&folder.join("mod.rs"), "low high").unwrap();
            faults.iter().map(|fault| fault.rsplit('`').nth(1).unwrap().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(found("low.rs", "use super::high::Thing;"), ["high"]);
        assert_eq!(found("low.rs", "use super::{Thing, high::make, low};"), ["Thing", "high"]);
        assert_eq!(found("low/mod.rs", "fn f() { super::make() }"), ["make"]);
        assert_eq!(found("low/inner.rs", "use super::super::high; use crate::part::Thing;"), ["high", "Thing"]);
        assert_eq!(found("low/inner.rs", "use super::high; use crate::high;"), [""; 0]);
        assert_eq!(found("high.rs", "use super::low;"), [""; 0]);
    }
}
