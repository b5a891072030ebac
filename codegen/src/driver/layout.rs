//! Lays a library out as a crate that builds where it lands.

use std::path::Path;

use gearsmith_templates::{Additions, Dependency, Manifest, Root};

use super::destination::{Destination, UNFORMATTED};
use super::files::shown;
use super::origin::Origin;
use super::output::Output;
use super::project::Project;
use super::sources::{self, COPY};
use super::{Builder, Compiled, Use, VERSION};
use crate::diagnostics::Diagnostics;
use crate::source::Place;

/// A library, and the place where its crate goes.
pub(super) struct Layout<'a> {
    compiled: &'a Compiled,
    destination: Destination,
}

impl<'a> Layout<'a> {
    pub fn new(compiled: &'a Compiled, dir: &Path) -> Result<Self, Diagnostics> {
        let destination =
            Destination::new(compiled.library.name(), dir, compiled.linked_runtime(), "give the spec another `name`")?;
        Ok(Self { compiled, destination })
    }

    pub fn output(&self, builder: &Builder) -> Result<Output, Diagnostics> {
        let mut output = Output::sweeping(&["src", COPY]);
        self.compiled.add_code(&mut output, Use::Crate);
        output.add("Cargo.toml", &self.manifest().to_string());
        output.add("rustfmt.toml", UNFORMATTED);
        if self.destination.carries_copy() {
            self.destination.add_copy(&builder.load_sources()?, &mut output);
        }
        Ok(output)
    }

    /// Adds a warning if the runtime is another crate's copy, and not the one that this generator's code is for.
    pub fn warn(&self, builder: &Builder, warnings: &mut Diagnostics) {
        let is_copy = self.destination.project.as_ref().and_then(Project::copy_of_runtime).as_ref()
            == Some(&self.destination.runtime);
        if is_copy
            && let Origin::Path(runtime) = &self.destination.runtime
            && let Some(holder) = runtime.ancestors().nth(2).filter(|holder| *holder != self.destination.dir)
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
        let mut manifest =
            standalone(self.compiled, self.compiled.library.name(), &self.destination.runtime, &self.destination.dir);
        let Some(project) = &self.destination.project else { return manifest };
        // A dependency that is inherited can have no version of its own, so this spells out the workspace's.
        if let Some((origin, features)) = project.shared_runtime() {
            manifest.runtime = origin.pinned("gearsmith", &self.destination.dir);
            manifest.features.extend(features);
        } else if project.root.is_workspace() && (project.patch("gearsmith").is_some() || project.needs_patch()) {
            manifest.runtime = Origin::Version(VERSION.into()).pinned("gearsmith", &self.destination.dir);
        }
        Manifest { root: None, ..manifest }
    }

    pub fn additions(&self) -> Additions {
        self.destination.additions(hashers(self.compiled))
    }
}

/// The packages that check and expand a library's weights, which takes a second for 100 MB unless they are optimised.
fn hashers(compiled: &Compiled) -> &'static [&'static str] {
    match compiled.weights {
        Some(_) if compiled.library.lowered().pool.weights.need_compression() => &["miniz_oxide", "xxhash-rust"],
        Some(_) => &["xxhash-rust"],
        None => &[],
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
    let patch = (!matches!(runtime, Origin::Version(_))).then(|| runtime.dependency("gearsmith", dir));
    let is_compressed = compiled.library.lowered().pool.weights.need_compression();
    let features = [("compression", is_compressed), ("cuda", compiled.library.has_cuda()), ("half", true)];
    Manifest {
        name: name.into(),
        runtime: runtime.pinned("gearsmith", dir),
        features: features.into_iter().filter(|feature| feature.1).map(|feature| feature.0.into()).collect(),
        c_library: None,
        packages: packages.collect(),
        root: Some(Root {
            exclude: COPY.into(),
            patch,
            optimise: hashers(compiled).iter().map(|&it| it.into()).collect(),
        }),
    }
}
