//! The place where a crate goes: the project around it, and where it takes Gearsmith from.

use std::path::{Path, PathBuf};

use gearsmith_templates::Additions;

use super::files::{relative, resolve, shown};
use super::origin::Origin;
use super::output::Output;
use super::project::Project;
use super::sources::{self, COPY, RUNTIME, Sources};
use crate::diagnostics::Diagnostics;

/// A `rustfmt.toml` that keeps `cargo fmt --all` from making generated files stale.
pub(super) const UNFORMATTED: &str = "disable_all_formatting = true\n";

pub(super) struct Destination {
    /// The package's name.
    pub name: String,
    pub dir: PathBuf,
    pub project: Option<Project>,
    pub runtime: Origin,
}

impl Destination {
    /// `linked` is the runtime that the crate's operator packages use. `renaming` says how to choose another name.
    pub fn new(name: &str, dir: &Path, linked: Option<Origin>, renaming: &str) -> Result<Self, Diagnostics> {
        let dir = resolve(dir);
        let project = Project::around(&dir)?;
        if let Some(other) = project.as_ref().and_then(|project| project.namesake(name, &dir)) {
            let other = shown(&other.join("Cargo.toml"));
            return Err(Diagnostics::of(format!("`{other}` is a package named `{name}` too"))
                .help(format!("Cargo takes one package of a name; {renaming}")));
        }
        let runtime = (project.as_ref().and_then(Project::runtime))
            .or(linked)
            .or_else(|| project.as_ref().and_then(Project::copy_of_runtime))
            .unwrap_or_else(|| own_copy(&dir));
        Ok(Self { name: name.into(), dir, project, runtime })
    }

    pub fn carries_copy(&self) -> bool {
        self.runtime == own_copy(&self.dir)
    }

    pub fn add_copy(&self, sources: &Sources, output: &mut Output) {
        sources::copy(sources, COPY, self.project.is_none().then_some(&self.name), output);
    }

    /// The lines that the user's manifests still lack. `optimise` has more packages that are slow in a debug build.
    pub fn additions(&self, optimise: &[&str]) -> Additions {
        let name = self.name.as_str();
        let packages = [name, "gearsmith"].into_iter().chain(optimise.iter().copied());
        let dependency = |base: &Path| Origin::Path(self.dir.clone()).dependency(name, base);
        let Some(project) = &self.project else {
            return Additions {
                root: "the root manifest of a project that uses it".into(),
                optimise: packages.map(String::from).collect(),
                base: "the current folder".into(),
                dependencies: vec![dependency(&resolve(Path::new(".")))],
                ..Additions::default()
            };
        };
        let root = &project.root.dir;
        let runtime = || self.runtime.dependency("gearsmith", root);
        Additions {
            root: format!("`{}`", shown(&root.join("Cargo.toml"))),
            member: project.lacks_member(&self.dir).then(|| relative(&self.dir, root)),
            patch: project.needs_patch().then(runtime),
            optimise: packages.filter(|name| !project.optimises(name)).map(String::from).collect(),
            base: "the root manifest's folder".into(),
            dependencies: if project.depends_on(&self.dir) { Vec::new() } else { vec![dependency(root), runtime()] },
        }
    }
}

fn own_copy(dir: &Path) -> Origin {
    Origin::Path(dir.join(COPY).join(RUNTIME))
}
