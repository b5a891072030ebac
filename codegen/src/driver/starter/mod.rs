//! A user's first crate. Its Rust is in `files`, where `CRATE` stands for its name.

use std::path::Path;
use std::{fmt, fs};

use gearsmith_templates::Additions;
use gearsmith_templates::starter::{GITIGNORE, Manifest, Snapshot, Spec};

use super::destination::{Destination, UNFORMATTED};
use super::files::{cannot, resolve, shown};
use super::inputs::Inputs;
use super::origin::Origin;
use super::output::Output;
use super::reader::Reader;
use super::sources::{COPY, CRATES, GENERATOR, Sources};
use crate::Backend;
use crate::diagnostics::Diagnostics;
use crate::frontend::spec::{Compilation, Target};
use crate::names::crate_name;

const SPEC: &str = "ops";
const KERNELS: &str = "src/kernels.rs";
const SNAPSHOT_TEST: &str = "tests/snapshot.rs";

const RUST: [(&str, &str); 4] = [
    ("src/lib.rs", include_str!("files/lib.rs")),
    (KERNELS, include_str!("files/kernels.rs")),
    ("tests/calls.rs", include_str!("files/calls.rs")),
    (SNAPSHOT_TEST, include_str!("files/snapshot.rs")),
];

/// A crate with a spec, a kernel and their tests, fitted to the project around it. Its files are the user's, and bear
/// no mark.
pub struct Starter {
    destination: Destination,
    generator: Origin,
}

impl Starter {
    /// One that will lie in `dir`, after which it is named by default.
    pub fn new(dir: &Path, name: Option<&str>) -> Result<Self, Diagnostics> {
        let dir = resolve(dir);
        let folder = dir.file_name().unwrap_or_default().to_string_lossy();
        let destination =
            Destination::new(checked(name.unwrap_or(&folder))?, &dir, None, "give another with `--name`")?;
        Ok(Self { generator: generator(&destination)?, destination })
    }

    pub fn name(&self) -> &str {
        &self.destination.name
    }

    /// Its absolute path.
    pub fn dir(&self) -> &Path {
        &self.destination.dir
    }

    /// Writes it into `staging`, from where the caller moves it to [`Starter::dir`].
    pub fn write(&self, staging: &Path, sources: &Sources) -> Result<(), Diagnostics> {
        let write = |name: &str, text: &dyn fmt::Display| {
            let (path, shown) = (staging.join(name), self.dir().join(name));
            let written = fs::create_dir_all(path.parent().unwrap_or(staging));
            written.and_then(|()| fs::write(&path, text.to_string())).map_err(cannot("write", &shown))
        };
        write("Cargo.toml", &self.manifest())?;
        write(".gitignore", &GITIGNORE)?;
        write(&format!("{SPEC}.toml"), &Spec { kernels: KERNELS.into() })?;
        for (path, text) in RUST {
            write(path, &text.replace("CRATE", &crate_name(self.name())))?;
        }
        write("tests/snapshots/snapshot__generated_code.snap", &snapshot(staging)?)?;

        if self.destination.carries_copy() {
            let mut copy = Output::default();
            self.destination.add_copy(sources, &mut copy);
            copy.add(format!("{COPY}/rustfmt.toml"), UNFORMATTED);
            copy.write(staging, &Inputs::default())?;
        }
        Ok(())
    }

    /// The lines that the root of the workspace around it lacks.
    pub fn additions(&self) -> impl fmt::Display {
        let additions = Additions { dependencies: Vec::new(), ..self.destination.additions(&[]) };
        if self.is_member() { additions } else { Additions::default() }
    }

    fn is_member(&self) -> bool {
        self.destination.project.as_ref().is_some_and(|project| project.root.is_workspace())
    }

    fn manifest(&self) -> Manifest {
        Manifest {
            name: self.name().into(),
            runtime: self.destination.runtime.pinned("gearsmith", self.dir()),
            generator: self.generator.pinned("gearsmith-codegen", self.dir()),
            copy: self.destination.carries_copy().then(|| COPY.into()),
            is_workspace: self.destination.project.is_none(),
            has_profile: !self.is_member(),
        }
    }
}

/// Refuses a name that Cargo or rustc would, or that one of the crate's dependencies has.
fn checked(name: &str) -> Result<&str, Diagnostics> {
    let (library, mut dependencies) = (name.replace('-', "_"), CRATES.iter().map(|each| each.0).chain(["insta"]));
    let (cause, other) = if dependencies.any(|dependency| dependency.replace('-', "_") == library) {
        ("it depends on one of that name", format!("my_{library}"))
    } else if crate_name(name) != library {
        let rule = "a name has ASCII letters, digits, `_` and `-`, begins with a letter, and is not reserved";
        (rule, crate_name(name))
    } else {
        return Ok(name);
    };
    Err(Diagnostics::of(format!("a crate cannot be called `{}`: {cause}", name.escape_debug()))
        .help(format!("give another name, as with `--name {other}`")))
}

/// The source of `gearsmith-codegen` that goes with the destination's runtime.
fn generator(destination: &Destination) -> Result<Origin, Diagnostics> {
    if destination.carries_copy() {
        return Ok(Origin::Path(destination.dir.join(COPY).join(GENERATOR)));
    }
    let chosen = || destination.project.as_ref()?.source("gearsmith-codegen");
    destination.runtime.sibling(GENERATOR).or_else(chosen).ok_or_else(|| {
        let root =
            destination.project.as_ref().map_or(&destination.dir, |project| &project.root.dir).join("Cargo.toml");
        Diagnostics::of("the project has a `gearsmith`, but no `gearsmith-codegen` lies beside it")
            .help(format!("name its source under `[patch.crates-io]` in `{}`", shown(&root)))
    })
}

/// What the snapshot test will find for the crate in `dir`.
fn snapshot(dir: &Path) -> Result<Snapshot, Diagnostics> {
    let (mut reader, arguments) = (Reader::new(dir), Default::default());
    let spec = reader.load(&dir.join(format!("{SPEC}.toml")))?;
    let library =
        crate::compile(&Compilation::new(Target::Spec(&spec), SPEC, &arguments), &[], &[Backend::Cpu], &mut reader)?;
    Ok(Snapshot { source: SNAPSHOT_TEST.into(), text: library.snapshot().trim_end().into() })
}
