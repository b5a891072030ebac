//! Finds operator packages: dependencies that list kernel files under `[package.metadata.gearsmith]`.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_metadata::{DependencyKind, Metadata, MetadataCommand, Node, Package, PackageId};
use serde::Deserialize;

use super::files::{resolve, shown};
use super::origin::Origin;
use super::project::manifests_above;
use crate::diagnostics::Diagnostics;
use crate::source::{Place, module_of};

/// What Cargo knows of the package or workspace that a spec lies in.
#[derive(Default)]
pub(super) struct Discovery {
    pub packages: Vec<OperatorPackage>,
    /// The files whose change can change the outcome.
    pub watched: Vec<PathBuf>,
    /// Why Cargo could not tell.
    pub failure: Option<String>,
}

pub(super) struct OperatorPackage {
    pub name: String,
    /// What the code calls it, which a renamed dependency changes.
    pub crate_name: String,
    pub origin: Origin,
    /// The `gearsmith` that it is built against.
    pub runtime: Option<Origin>,
    /// Each file with its module path.
    pub kernels: Vec<(String, PathBuf)>,
}

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    kernels: Vec<KernelFile>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "each of `kernels` must be a path, or a table with `path` and `module`")]
enum KernelFile {
    Path(String),
    Table { path: String, module: Option<String> },
}

/// Looks among the direct dependencies of the package around `dir`; at a workspace's root, among the members and
/// their dependencies.
pub(super) fn discover(dir: &Path) -> Result<Discovery, Diagnostics> {
    let dir = resolve(dir);
    let Some(home) = manifests_above(&dir).next() else { return Ok(Discovery::default()) };
    let mut discovery = Discovery { watched: vec![home.join("Cargo.toml")], ..Discovery::default() };
    match metadata(home) {
        Err(failure) => discovery.failure = Some(failure),
        Ok(metadata) => {
            discovery.watched.push(metadata.workspace_root.join("Cargo.lock").into());
            for (id, crate_name) in candidates(&metadata, home) {
                let package = &metadata[id];
                if let Some(listing) = package.metadata.get("gearsmith") {
                    let listing = Listing::deserialize(listing).map_err(|error| malformed(package, error))?;
                    discovery.packages.push(OperatorPackage::new(&metadata, package, crate_name, listing));
                    discovery.watched.push(package.manifest_path.clone().into());
                }
            }
        }
    }
    Ok(discovery)
}

impl Discovery {
    /// Adds a warning if the search failed.
    pub fn warn(&self, diagnostics: &mut Diagnostics) {
        if let Some(failure) = &self.failure {
            let message = "operator packages were not looked for, since `cargo metadata` failed";
            diagnostics.warning(&Place::Nowhere, message).help(failure.trim());
        }
    }
}

fn metadata(home: &Path) -> Result<Metadata, String> {
    // Without a platform, Cargo wants the dependencies of every one, and a build has not fetched those.
    let platform = platform().map(|platform| format!("--filter-platform={platform}"));
    let run = |more: Option<&str>| {
        let options: Vec<String> = platform.as_deref().into_iter().chain(more).map(String::from).collect();
        MetadataCommand::new().current_dir(home).other_options(options).exec()
    };
    run(Some("--offline")).or_else(|_| run(None)).map_err(|error| match error {
        cargo_metadata::Error::CargoMetadata { stderr } => {
            format!("Cargo says: {}", stderr.trim().trim_start_matches("error: "))
        }
        other => other.to_string(),
    })
}

/// The target of the build whose script this is, or else the host.
fn platform() -> Option<String> {
    if env::var_os("OUT_DIR").is_some()
        && let Ok(target) = env::var("TARGET")
    {
        return Some(target);
    }
    let version = Command::new(env::var_os("CARGO").unwrap_or("cargo".into())).arg("-vV").output().ok()?;
    String::from_utf8_lossy(&version.stdout).lines().find_map(|line| line.strip_prefix("host: ")).map(String::from)
}

/// The packages in reach from the manifest in `home`, each with its crate name.
fn candidates<'a>(metadata: &'a Metadata, home: &Path) -> BTreeMap<&'a PackageId, &'a str> {
    let at_root = resolve(metadata.workspace_root.as_std_path()) == home;
    let (own, others): (Vec<_>, Vec<_>) = metadata
        .workspace_packages()
        .into_iter()
        .partition(|member| Origin::resolved(member) == Origin::Path(home.into()));
    let others = if at_root { others } else { Vec::new() };

    let libraries = others.iter().filter_map(|member| {
        let library = member.targets.iter().find(|target| target.is_lib() || target.is_rlib())?;
        Some((&member.id, library.name.as_str()))
    });
    // Later names win, and the package's own name for a dependency is the one that its code must use.
    let dependencies =
        others.iter().chain(&own).filter_map(|member| node(metadata, member)).flat_map(|node| &node.deps);
    let built = dependencies.filter(|each| each.dep_kinds.iter().any(|info| info.kind != DependencyKind::Development));
    libraries.chain(built.map(|each| (&each.pkg, each.name.as_str()))).collect()
}

fn node<'a>(metadata: &'a Metadata, package: &Package) -> Option<&'a Node> {
    metadata.resolve.as_ref()?.nodes.iter().find(|node| node.id == package.id)
}

impl OperatorPackage {
    fn new(metadata: &Metadata, package: &Package, crate_name: &str, listing: Listing) -> Self {
        let mut dependencies =
            node(metadata, package).into_iter().flat_map(|node| &node.dependencies).map(|id| &metadata[id]);
        let kernels = listing.kernels.into_iter().map(|file| {
            let (path, module) = match file {
                KernelFile::Path(path) => (path, None),
                KernelFile::Table { path, module } => (path, module),
            };
            (module.unwrap_or_else(|| module_of(Path::new(&path))), package.manifest_path.with_file_name(path).into())
        });
        Self {
            name: package.name.to_string(),
            crate_name: crate_name.into(),
            origin: Origin::resolved(package),
            runtime: dependencies.find(|dependency| dependency.name == "gearsmith").map(Origin::resolved),
            kernels: kernels.collect(),
        }
    }
}

fn malformed(package: &Package, error: impl std::fmt::Display) -> Diagnostics {
    let manifest = shown(package.manifest_path.as_std_path());
    Diagnostics::of(format!("`[package.metadata.gearsmith]` in `{manifest}` is malformed: {error}"))
        .help(r#"write `kernels = ["src/kernels.rs"]`"#)
}
