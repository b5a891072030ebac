//! Lays a library out as a package in a cache, for the CLI to build.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use gearsmith_templates::Manifest;

use super::files::{digest, resolve};
use super::layout::standalone;
use super::origin::Origin;
use super::output::Output;
use super::sources::{self, RUNTIME};
use super::{Builder, Compiled, Inputs, Use};
use crate::diagnostics::Diagnostics;
use crate::options::Options;

/// The folder of a cache that has the runtimes.
const SOURCES: &str = "sources";

/// A compiled spec, on its way to Cargo.
pub struct Prepared<'a> {
    pub(super) builder: &'a Builder,
    pub(super) compiled: Compiled,
    weights: OnceCell<Vec<u8>>,
}

/// A package in a folder that is named after its content.
pub struct Package {
    pub dir: PathBuf,
    /// The folder of the cache for its runtime, and for what Cargo makes of that.
    pub runtime_dir: PathBuf,
    /// Whether the name covers all its code. It does not cover operator packages.
    pub self_contained: bool,
}

/// What a spec's options say of the cache.
pub struct CacheOptions {
    pub dir: Option<PathBuf>,
    pub mode: CacheMode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CacheMode {
    Enable,
    Force,
    Disable,
}

impl Builder {
    /// Compiles the spec, for a command that builds it.
    #[doc(hidden)]
    pub fn prepare(&self) -> Result<Prepared<'_>, Diagnostics> {
        Ok(Prepared { builder: self, compiled: self.compile(None)?, weights: OnceCell::new() })
    }
}

impl Prepared<'_> {
    pub fn warnings(&self) -> Diagnostics {
        self.compiled.warnings()
    }

    pub fn inputs(&self) -> &Inputs {
        &self.compiled.inputs
    }

    /// The files that were read or looked for.
    pub fn depends_on(&self) -> Vec<PathBuf> {
        self.compiled.inputs.0.iter().chain(&self.compiled.sought).cloned().collect()
    }

    /// What the commands that measure need to know. The builder must have a study.
    pub fn survey(&self) -> crate::bank::Survey {
        self.compiled.library.survey(self.builder.folder())
    }

    /// The weights file that the program has to load, if any. It is a second copy of the weights.
    pub fn weights(&self) -> Option<&[u8]> {
        self.compiled.external_weights().map(|packed| &self.weights.get_or_init(|| packed.to_vec())[..])
    }

    pub fn cache(&self) -> CacheOptions {
        let mode = match self.option(Options::cache_mode) {
            Some("force") => CacheMode::Force,
            Some("disable") => CacheMode::Disable,
            _ => CacheMode::Enable,
        };
        CacheOptions { dir: self.option(Options::cache_dir).map(|dir| self.builder.folder().join(dir)), mode }
    }

    /// The processor, if the options ask for a library for Linux.
    pub fn linux_cpu(&self) -> Option<&str> {
        self.option(Options::host_cpu).or(self.option(Options::host_os).map(|_| std::env::consts::ARCH))
    }

    /// An option of the whole build. Entries inherit the spec's, and the first to have one decides.
    fn option(&self, get: fn(&Options) -> Option<&str>) -> Option<&str> {
        self.compiled.library.entries().find_map(|entry| get(&entry.options))
    }

    /// Writes a program under `cache`, after checking that the spec has `entry`. `runner` is the text of a module with
    /// `pub fn serve(&[&'static Entry]) -> ExitCode`. `others` are the names and texts of the modules that it uses.
    pub fn write_program(
        &self,
        cache: &Path,
        entry: Option<&str>,
        runner: &str,
        others: &[(&str, &str)],
    ) -> Result<Package, Diagnostics> {
        if entry.is_some() {
            self.compiled.library.explain(entry)?;
        }
        self.write_package(cache, None, false, &|name, output| {
            let mut main = String::new();
            for (module, text) in others.iter().chain([&("runner", runner)]) {
                main += &format!("mod {module};\n");
                output.add(format!("src/bin/{name}/{module}.rs"), text);
            }
            main += &format!("\nfn main() -> std::process::ExitCode {{\n    runner::serve({name}::ENTRIES)\n}}\n");
            output.add(format!("src/bin/{name}/main.rs"), &main);
        })
    }

    /// `complete` gets the package's name, and adds to the spec's crate what makes it a program or a C library.
    pub(super) fn write_package(
        &self,
        cache: &Path,
        c_library: Option<&str>,
        has_mpi: bool,
        complete: &dyn Fn(&str, &mut Output),
    ) -> Result<Package, Diagnostics> {
        let (compiled, cache) = (&self.compiled, resolve(cache));
        let (runtime_dir, runtime) = match compiled.linked_runtime() {
            Some(linked) => (cache.join(SOURCES).join(digest(&linked)), linked),
            None => self.write_runtime(&cache).map(|dir| (dir.clone(), Origin::Path(dir.join(RUNTIME))))?,
        };
        let self_contained = compiled.linked().next().is_none();
        let package = |name: &str| {
            let dir = cache.join("programs").join(name);
            // Tensors pass as bytes, so the build need not wait for `half` and its macros.
            let mut manifest =
                Manifest { c_library: c_library.map(Into::into), ..standalone(compiled, name, &runtime, &dir) };
            manifest.features.remove("half");
            manifest.features.extend(has_mpi.then(|| "mpi".into()));
            // Other packages may have kernels of their own, which need all of the runtime.
            manifest.features.extend(compiled.library.lowered().unreached().filter(|_| self_contained));
            let mut output = Output::default();
            compiled.add_code(&mut output, Use::Package);
            output.add("Cargo.toml", &manifest.to_string());
            complete(name, &mut output);
            (dir, output)
        };
        let kind = if c_library.is_some() { "library" } else { "program" };
        // Packages share a target folder, so each needs a name of its own.
        let (dir, output) = package(&format!("{kind}_{}", digest(&package(kind).1)));
        output.write(&dir, self.inputs())?;
        Ok(Package { dir, runtime_dir, self_contained })
    }

    /// One copy serves all packages, so that it is compiled once.
    fn write_runtime(&self, cache: &Path) -> Result<PathBuf, Diagnostics> {
        let sources = self.builder.load_sources()?;
        let (dir, name) = (cache.join(SOURCES), digest(&sources));
        let mut output = Output::default();
        sources::copy(&sources, &name, None, &mut output);
        output.write(&dir, self.inputs())?;
        Ok(dir.join(name))
    }
}
