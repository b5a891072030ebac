//! The workspace, or the lone package, around a generated crate.
//!
//! This reads the manifests itself. `cargo metadata` fails while a listed member does not exist yet, and does not see
//! a generated crate that is not listed yet.

use std::path::{Path, PathBuf};

use toml::{Table, Value};
use walkdir::WalkDir;

use super::files::{self, relative, resolve, shown};
use super::origin::Origin;
use super::output::{is_build_folder, is_marked};
use super::sources::{COPY, RUNTIME};
use crate::diagnostics::Diagnostics;

/// How far below the root packages are looked for.
const DEPTH: usize = 8;

pub(super) struct Project {
    pub root: Manifest,
    /// Every package in the root's folder that is not excluded or in a workspace of its own, ordered by path.
    packages: Vec<Manifest>,
}

#[derive(Clone)]
pub(super) struct Manifest {
    pub dir: PathBuf,
    document: Value,
    generated: bool,
}

impl Project {
    /// The project that the resolved folder `dir` lies in. What lies in a build folder belongs to none.
    pub fn around(dir: &Path) -> Result<Option<Self>, Diagnostics> {
        let mut lone = None;
        for manifest in manifests_above(dir).filter(|folder| *folder != dir).map(Manifest::read) {
            let manifest = manifest?;
            if !manifest.is_workspace() {
                lone = lone.or(Some(manifest));
            } else if !manifest.excludes(dir) {
                return Ok(Some(Self::scan(manifest)));
            }
        }
        Ok(lone.map(Self::scan))
    }

    fn scan(root: Manifest) -> Self {
        let mut packages = Vec::new();
        let mut walk = WalkDir::new(&root.dir).max_depth(DEPTH).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let Some(entry) = entry.ok().filter(|entry| entry.file_type().is_dir()) else { continue };
            let (dir, name) = (entry.path(), entry.file_name().to_string_lossy());
            let manifest = Manifest::read(dir).ok();
            let apart = name.starts_with('.')
                || name == "node_modules"
                || is_build_folder(dir)
                || root.excludes(dir)
                || manifest.as_ref().is_some_and(Manifest::is_workspace);
            if apart && entry.depth() > 0 {
                walk.skip_current_dir();
            } else {
                packages.extend(manifest);
            }
        }
        Self { root, packages }
    }

    /// The source of `gearsmith` that the project's authors have chosen, or that goes with their generator.
    pub fn runtime(&self) -> Option<Origin> {
        let itself = || self.authored().find(|package| package.name() == Some("gearsmith"));
        self.source("gearsmith")
            .or_else(|| itself().map(|package| Origin::Path(package.dir.clone())))
            .or_else(|| self.source("gearsmith-codegen")?.sibling(RUNTIME))
    }

    /// The source that the root patches in for a package, or else the first that a manifest names.
    pub fn source(&self, package: &str) -> Option<Origin> {
        self.patch(package).or_else(|| self.declared(package).find(|origin| !matches!(origin, Origin::Version(_))))
    }

    /// The copy of the runtime that came with a generated crate.
    pub fn copy_of_runtime(&self) -> Option<Origin> {
        let place = Path::new(COPY).join(RUNTIME);
        let copy = self.packages.iter().find(|package| package.generated && package.dir.ends_with(&place));
        copy.map(|package| Origin::Path(package.dir.clone()))
    }

    /// What the root patches in for a package.
    pub fn patch(&self, package: &str) -> Option<Origin> {
        Origin::declared(self.root.get(&["patch", "crates-io", package])?, &self.root.dir)
    }

    /// Whether a package names `gearsmith` by version, which takes a patch.
    pub fn needs_patch(&self) -> bool {
        self.patch("gearsmith").is_none()
            && self.declared("gearsmith").any(|origin| matches!(origin, Origin::Version(_)))
    }

    /// The `gearsmith` that the root has for members to inherit, and the features that it has there.
    pub fn shared_runtime(&self) -> Option<(Origin, Vec<String>)> {
        let shared = self.root.get(&["workspace", "dependencies", "gearsmith"])?;
        let listed = shared.get("features").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
        let default = (shared.get("default-features").and_then(Value::as_bool) != Some(false)).then_some("default");
        Some((Origin::declared(shared, &self.root.dir)?, default.into_iter().chain(listed).map(String::from).collect()))
    }

    /// Whether some package has the one in `dir` as a dependency.
    pub fn depends_on(&self, dir: &Path) -> bool {
        let path = Origin::Path(dir.into());
        self.authored().flat_map(Manifest::dependencies).any(|(_, origin)| origin == path)
    }

    /// Whether Cargo would refuse to build the package in `dir` for not being a member.
    pub fn lacks_member(&self, dir: &Path) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
        let matches = |member: PathBuf| {
            let pattern = glob::Pattern::new(&relative(&member, &self.root.dir));
            member == dir || pattern.is_ok_and(|pattern| pattern.matches_with(&relative(dir, &self.root.dir), options))
        };
        self.root.is_workspace() && !self.root.listed("members").any(matches) && !self.depends_on(dir)
    }

    /// Whether the package `name` is optimised in debug builds.
    pub fn optimises(&self, name: &str) -> bool {
        let level = self.root.get(&["profile", "dev", "package", name, "opt-level"]);
        level.or(self.root.get(&["profile", "dev", "opt-level"])).is_some_and(|level| level.as_integer() != Some(0))
    }

    /// The folder of a package called `name`, other than `dir`.
    pub fn namesake(&self, name: &str, dir: &Path) -> Option<&Path> {
        self.packages.iter().find(|package| package.name() == Some(name) && package.dir != dir).map(|found| &*found.dir)
    }

    fn authored(&self) -> impl Iterator<Item = &Manifest> {
        self.packages.iter().filter(|package| !package.generated)
    }

    fn declared(&self, package: &str) -> impl Iterator<Item = Origin> {
        let all = self.authored().flat_map(Manifest::dependencies);
        all.filter(move |(name, _)| *name == package).map(|(_, origin)| origin)
    }
}

/// The folders from `dir` upwards that hold a manifest, as far as a build folder.
pub(super) fn manifests_above(dir: &Path) -> impl Iterator<Item = &Path> {
    dir.ancestors().take_while(|folder| !is_build_folder(folder)).filter(|folder| folder.join("Cargo.toml").is_file())
}

impl Manifest {
    fn read(dir: &Path) -> Result<Self, Diagnostics> {
        let path = dir.join("Cargo.toml");
        let source = files::read(&path)?;
        let table = source.text.parse::<Table>().map_err(|error| {
            let message = format!("cannot read the enclosing project's `{}`: {}", shown(&path), error.message());
            Diagnostics::at(&source.place(error.span().unwrap_or_default()), message)
        })?;
        Ok(Self { dir: dir.into(), document: table.into(), generated: is_marked(source.text.as_bytes()) })
    }

    fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().try_fold(&self.document, |value, key| value.get(key))
    }

    fn name(&self) -> Option<&str> {
        self.get(&["package", "name"])?.as_str()
    }

    pub fn is_workspace(&self) -> bool {
        self.get(&["workspace"]).is_some()
    }

    fn listed(&self, list: &str) -> impl Iterator<Item = PathBuf> {
        let paths = self.get(&["workspace", list]).and_then(Value::as_array).into_iter().flatten();
        paths.filter_map(Value::as_str).map(|path| resolve(&self.dir.join(path)))
    }

    /// By Cargo's rule, in which a member outranks an exclusion.
    fn excludes(&self, dir: &Path) -> bool {
        let under = |list| self.listed(list).any(|path| dir.starts_with(path));
        under("exclude") && !under("members")
    }

    /// The package names and origins in all its dependency tables, the workspace's first.
    fn dependencies(&self) -> impl Iterator<Item = (&str, Origin)> {
        let targets = self.get(&["target"]).and_then(Value::as_table).into_iter().flat_map(Table::values);
        let scopes = self.get(&["workspace"]).into_iter().chain([&self.document]).chain(targets);
        let kinds = ["dependencies", "build-dependencies", "dev-dependencies"];
        let tables = scopes.flat_map(move |scope| kinds.into_iter().filter_map(|kind| scope.get(kind)?.as_table()));
        tables.flatten().filter_map(|(key, dependency)| {
            let name = dependency.get("package").and_then(Value::as_str).unwrap_or(key);
            Some((name, Origin::declared(dependency, &self.dir)?))
        })
    }
}
