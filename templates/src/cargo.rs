//! Text for Cargo.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::render;

/// The `Cargo.toml` of a generated crate.
#[derive(Serialize)]
pub struct Manifest {
    pub name: String,
    /// Where `gearsmith` comes from, and its exact version.
    pub runtime: Dependency,
    /// The features of `gearsmith` that it turns on.
    pub features: BTreeSet<String>,
    /// The name of its C library, if it is built as one.
    pub c_library: Option<String>,
    /// The operator packages that the code calls.
    pub packages: Vec<Dependency>,
    /// Present if the crate is a workspace of its own.
    pub root: Option<Root>,
}

/// What only the root of a workspace may say.
#[derive(Serialize)]
pub struct Root {
    /// The folder that holds a copy of Gearsmith, if there is one.
    pub exclude: String,
    /// What stands in for `gearsmith` where a package names it by version.
    pub patch: Option<Dependency>,
    /// The packages that need a profile override, beside the crate and the runtime.
    pub optimise: Vec<String>,
}

/// A line of a dependency table.
#[derive(Clone, Serialize)]
pub struct Dependency {
    pub name: String,
    /// Such as `("path", "../runtime")`.
    pub keys: Vec<(String, String)>,
}

/// The lines that a user's own manifests need in order to use a generated crate.
#[derive(Default, Serialize)]
pub struct Additions {
    /// The root manifest, as the user would name it.
    pub root: String,
    pub member: Option<String>,
    /// The runtime, if it must be patched in.
    pub patch: Option<Dependency>,
    /// The packages that need a profile override.
    pub optimise: Vec<String>,
    /// The folder that the paths in `dependencies` start from.
    pub base: String,
    pub dependencies: Vec<Dependency>,
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("manifest.toml.tera"), self, f)
    }
}

impl fmt::Display for Additions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("additions.txt.tera"), self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        let text = "a \"b\" 'c' \\ {{ name }} <d>\n[e]\u{1}";
        let dependency = Dependency { name: text.into(), keys: vec![("path".into(), text.into())] };
        let root = Root { exclude: text.into(), patch: Some(dependency.clone()), optimise: Vec::new() };
        let manifest = Manifest {
            name: text.into(),
            runtime: dependency.clone(),
            features: [text.into()].into(),
            c_library: Some(text.into()),
            packages: vec![dependency],
            root: Some(root),
        };

        let read: toml::Table = manifest.to_string().parse().unwrap();
        for value in [
            &read["package"]["name"],
            &read["lib"]["name"],
            &read["dependencies"]["gearsmith"]["path"],
            &read["dependencies"]["gearsmith"]["features"][0],
            &read["dependencies"][text]["path"],
            &read["patch"]["crates-io"]["gearsmith"]["path"],
            &read["workspace"]["exclude"][0],
        ] {
            assert_eq!(value.as_str(), Some(text));
        }
        assert_eq!(read["profile"]["dev"]["package"][text]["opt-level"].as_integer(), Some(3));
    }
}
