//! Lays a library out as a crate that builds where it lands.

use std::path::{Path, PathBuf};

use gearsmith_templates::{Additions, Dependency, Manifest, Root};

use super::files::{relative, resolve, shown};
use super::origin::Origin;
use super::output::Output;
use super::project::Project;
use super::sources::{self, COPY, RUNTIME};
use super::{Builder, Compiled, Use, VERSION};
use crate::diagnostics::Diagnostics;
use crate::source::Place;

/// A library, and the place where its crate goes.
pub(super) struct Layout<'a> {
    compiled: &'a Compiled,
    dir: PathBuf,
    project: Option<Project>,
    runtime: Origin,
}

impl<'a> Layout<'a> {
    pub fn new(compiled: &'a Compiled, dir: &Path) -> Result<Self, Diagnostics> {
        let (name, dir) = (compiled.library.name(), resolve(dir));
        let project = Project::around(&dir)?;
        if let Some(other) = project.as_ref().and_then(|project| project.namesake(name, &dir)) {
            let mut diagnostics = Diagnostics::default();
            diagnostics
                .error(
                    &Place::Nowhere,
                    format!("`{}` is a package named `{name}` too", shown(&other.join("Cargo.toml"))),
                )
                .help("Cargo takes one package of a name; give the spec another `name`");
            return Err(diagnostics);
        }
        let runtime = (project.as_ref().and_then(Project::runtime))
            .or_else(|| compiled.linked_runtime())
            .or_else(|| project.as_ref().and_then(Project::copy_of_runtime))
            .unwrap_or_else(|| own_copy(&dir));
        Ok(Self { compiled, dir, project, runtime })
    }

    pub fn output(&self, builder: &Builder) -> Result<Output, Diagnostics> {
        let name = self.compiled.library.name();
        let mut output = Output::sweeping(&["src", COPY]);
        self.compiled.add_code(&mut output, Use::Crate);
        output.add("Cargo.toml", &self.manifest().to_string());
        // Or else `cargo fmt --all` would make the files stale.
        output.add("rustfmt.toml", "disable_all_formatting = true\n");
        if self.runtime == own_copy(&self.dir) {
            sources::copy(&builder.load_sources()?, COPY, self.project.is_none().then_some(name), &mut output);
        }
        Ok(output)
    }

    /// Adds a warning if the runtime is another crate's copy, and not the one that this generator's code is for.
    pub fn warn(&self, builder: &Builder, warnings: &mut Diagnostics) {
        let is_copy = self.project.as_ref().and_then(Project::copy_of_runtime).as_ref() == Some(&self.runtime);
        if is_copy
            && let Origin::Path(runtime) = &self.runtime
            && let Some(holder) = runtime.ancestors().nth(2).filter(|holder| *holder != self.dir)
            && let Ok(sources) = builder.load_sources()
        {
            let mut expected = Output::default();
            sources::copy(&sources, COPY, None, &mut expected);
            if expected.check(holder).is_err() {
                let message = format!("the copy of Gearsmith in `{}` differs from this version", shown(holder));
                warnings.warning(&Place::Nowhere, message).help("generate that crate again too");
            }
        }
    }

    fn manifest(&self) -> Manifest {
        let manifest = standalone(self.compiled, self.compiled.library.name(), &self.runtime, &self.dir);
        let Some(project) = &self.project else { return manifest };
        let runtime = if project.shares_runtime() {
            None
        } else if project.root.is_workspace() && (project.patch().is_some() || project.needs_patch()) {
            Some(Origin::Version(VERSION.into()).dependency("gearsmith", &self.dir))
        } else {
            manifest.runtime
        };
        Manifest { runtime, root: None, ..manifest }
    }

    /// The lines that the user's manifests still lack.
    pub fn additions(&self) -> Additions {
        let name = self.compiled.library.name();
        let packages = [name, "gearsmith"].into_iter();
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

/// The manifest of a crate in `dir` that is a workspace of its own.
///
/// It names the runtime's source directly, since Cargo ignores the patches of a crate that is used as a dependency.
/// The patch is for operator packages.
pub(super) fn standalone(compiled: &Compiled, name: &str, runtime: &Origin, dir: &Path) -> Manifest {
    let packages = compiled.linked().map(|package| {
        let Dependency { name, mut keys } = package.origin.dependency(&package.crate_name, dir);
        keys.insert(0, ("package".into(), package.name.clone()));
        Dependency { name, keys }
    });
    let dependency = runtime.dependency("gearsmith", dir);
    let patch = (!matches!(runtime, Origin::Version(_))).then(|| dependency.clone());
    Manifest {
        name: name.into(),
        runtime: Some(dependency),
        half: true,
        cuda: compiled.library.has_cuda(),
        c_library: None,
        packages: packages.collect(),
        root: Some(Root { exclude: COPY.into(), patch }),
    }
}

fn own_copy(dir: &Path) -> Origin {
    Origin::Path(dir.join(COPY).join(RUNTIME))
}
