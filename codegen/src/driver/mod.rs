//! Everything that touches the file system around the generator.

mod bank;
mod claim;
mod compiled;
mod destination;
mod device_code;
mod files;
mod inputs;
mod layout;
mod native;
mod npy;
mod origin;
mod output;
mod packages;
mod program;
mod project;
mod reader;
mod sources;
mod starter;
mod tensors;
mod tiling;
mod weights;

use std::path::{Path, PathBuf};
use std::{env, fmt};

use crate::Backend;
use crate::bank::Study;
use crate::diagnostics::Diagnostics;
use crate::frontend::ascend::Arguments;
use crate::frontend::spec::{Compilation, Target};
use crate::library::Library;
use claim::Claim;
use compiled::{Compiled, Use};
use device_code::DeviceCode;
pub use inputs::Inputs;
use layout::Layout;
use output::Output;
use packages::OperatorPackage;
pub use program::{CacheMode, CacheOptions, Package, Prepared};
use reader::Reader;
use sources::Sources;
pub use starter::Starter;
pub use tensors::TensorFiles;
pub use tiling::HardwareChoice;
use weights::WeightsFile;

/// The version of every Gearsmith crate.
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Compiles a spec file, from a build script, an xtask or a test.
///
/// Each method reads the spec and the files that it names, and looks for operator packages among the dependencies of
/// the package or workspace that the spec lies in. An error lists every problem, in rustc's style.
///
/// ```no_run
/// // build.rs
/// fn main() -> Result<(), gearsmith_codegen::Diagnostics> {
///     gearsmith_codegen::Builder::new("demo.toml").build_script()
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Builder {
    /// The spec's file, or the model's if `is_model`.
    spec: PathBuf,
    is_model: bool,
    /// The text of a spec that is in no file.
    text: Option<String>,
    arguments: Arguments,
    backends: Vec<Backend>,
    /// Where device code is kept for another time.
    device_cache: Option<PathBuf>,
    sources: Option<fn() -> Sources>,
    study: Option<Study>,
    /// The other files that the caller reads, which nothing may write over.
    inputs: Inputs,
    replaces: bool,
}

/// What a [`Builder`] found or did. `Display` gives it as text for people, without the warnings.
#[derive(Clone, Debug)]
pub struct Report {
    text: String,
    warnings: Diagnostics,
}

impl Builder {
    /// A builder for the spec at this path.
    pub fn new(spec: impl AsRef<Path>) -> Self {
        let (spec, arguments, backends) = (spec.as_ref().into(), Arguments::default(), vec![Backend::Cpu]);
        let (text, device_cache, sources, study, inputs) = Default::default();
        Self { spec, is_model: false, text, arguments, backends, device_cache, sources, study, inputs, replaces: false }
    }

    /// A builder for the ONNX model at this path, whose shapes and options come from [`Builder::arguments`].
    #[doc(hidden)]
    pub fn for_model(model: impl AsRef<Path>) -> Self {
        Self { is_model: true, ..Self::new(model) }
    }

    /// A builder for a spec with this text, as if it were at this path.
    #[doc(hidden)]
    pub fn for_text(spec: impl AsRef<Path>, text: String) -> Self {
        Self { text: Some(text), ..Self::new(spec) }
    }

    /// A config file and flags. Their options outrank those of a spec.
    #[doc(hidden)]
    pub fn arguments(self, arguments: Arguments) -> Self {
        Self { arguments, ..self }
    }

    /// What to generate kernels for. The default, and the meaning of an empty list, is the CPU.
    pub fn backends(self, backends: impl IntoIterator<Item = Backend>) -> Self {
        let backends: std::collections::BTreeSet<Backend> = backends.into_iter().collect();
        Self { backends: if backends.is_empty() { vec![Backend::Cpu] } else { Vec::from_iter(backends) }, ..self }
    }

    /// Keeps what NVRTC makes in this folder, so that the same kernels are compiled once.
    #[doc(hidden)]
    pub fn device_cache(self, folder: Option<PathBuf>) -> Self {
        Self { device_cache: folder, ..self }
    }

    /// Copies Gearsmith from these sources, not from the checkout that this crate was built in.
    #[doc(hidden)]
    pub fn embedded_sources(self, sources: fn() -> Sources) -> Self {
        Self { sources: Some(sources), ..self }
    }

    /// More files that nothing may write over.
    #[doc(hidden)]
    pub fn reading(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.inputs.0.extend(paths);
        self
    }

    /// Whether to replace the files of the same name that another spec or model made.
    #[doc(hidden)]
    pub fn replacing(self, replaces: bool) -> Self {
        Self { replaces, ..self }
    }

    /// Builds for measuring, and so for the CPU.
    #[doc(hidden)]
    pub fn study(self, study: Study) -> Self {
        Self { study: Some(study), backends: vec![Backend::Cpu], ..self }
    }

    /// What a build for measuring would have.
    #[doc(hidden)]
    pub fn survey(&self) -> Result<crate::bank::Survey, Diagnostics> {
        Ok(self.generate()?.library.survey(self.folder()))
    }

    /// Compiles the spec and writes nothing. It does not run NVRTC.
    pub fn check(&self) -> Result<Report, Diagnostics> {
        let compiled = self.generate()?;
        WeightsFile::pack(&compiled.library).map(|_| compiled.report(""))
    }

    /// Writes `$OUT_DIR/NAME.rs` for `include!`, where `NAME` is the spec's. Tells Cargo of the warnings, and to run
    /// the script again when a file that was read changes.
    pub fn build_script(&self) -> Result<(), Diagnostics> {
        let (Some(out), Some(package)) = (env::var_os("OUT_DIR"), env::var_os("CARGO_MANIFEST_DIR")) else {
            return Err(Diagnostics::of("`OUT_DIR` is not set: `build_script` is for a build.rs that Cargo runs"));
        };
        let mut compiled = self.generate_in(Path::new(&package), Some(package.clone().into()))?;
        let (name, mut output) = (compiled.library.name().to_owned(), Output::default());
        let device_file = format!("{name}.device_code.rs");
        compiled.run_jobs(Some(&Path::new(&out).join(&device_file)), self.device_cache.as_deref())?;
        if let Some(DeviceCode { source, module }) = &compiled.device_code {
            output.add(format!("{name}.cu"), source);
            output.add(device_file, module);
        }
        compiled.add_weights(&mut output, "", &format!("{name}.weights_file.rs"), Use::Crate);
        for path in compiled.inputs.0.iter().chain(&compiled.discovery.watched) {
            println!("cargo::rerun-if-changed={}", path.display());
        }
        println!("cargo::rerun-if-env-changed={}", crate::bank::VARIABLE);
        for line in compiled.warnings().to_string().lines() {
            println!("cargo::warning={}", line.trim_start_matches("warning: "));
        }
        output.add(format!("{name}.rs"), &compiled.library.rust_inline());
        output.write(Path::new(&out), &compiled.inputs)
    }

    /// Writes a crate into `dir`, fitted to the workspace around it if there is one. The report has the lines that
    /// your manifests still lack.
    ///
    /// No file is replaced until all are complete, and those that have not changed are not touched. Files that
    /// Gearsmith wrote earlier and no longer would are removed. Nothing is written if a file that it did not write is in
    /// the way, or one that it reads, or the crate of another spec of this name.
    pub fn write_crate(&self, dir: impl AsRef<Path>) -> Result<Report, Diagnostics> {
        let (dir, compiled) = (dir.as_ref(), self.compile(Some(dir.as_ref()))?);
        let layout = Layout::new(&compiled, dir)?;
        let mut replaced = Diagnostics::default();
        let outcome = self.publish(&compiled, layout.output(self)?, dir, &mut replaced)?;
        let mut report = compiled.report(format_args!("; {outcome} `{}`{}", dir.display(), layout.additions()));
        report.warnings.extend(replaced);
        layout.warn(self, &mut report.warnings);
        Ok(report)
    }

    /// Fails, naming each stale, missing and orphaned file, if [`Builder::write_crate`] would change anything.
    pub fn check_crate(&self, dir: impl AsRef<Path>) -> Result<Report, Diagnostics> {
        let (dir, compiled) = (dir.as_ref(), self.compile(Some(dir.as_ref()))?);
        Layout::new(&compiled, dir)?.output(self)?.check(dir)?;
        Ok(compiled.report(format_args!("; up to date in `{}`", dir.display())))
    }

    /// The generated code in short, for `insta::assert_snapshot!`: a line per variant, and each formula once.
    pub fn snapshot(&self) -> Result<String, Diagnostics> {
        Ok(self.generate()?.library.snapshot())
    }

    /// Each gear's key, tiling fields, schedule and kernel symbol, for one entry or for all.
    pub fn explain(&self, entry: Option<&str>) -> Result<String, Diagnostics> {
        self.generate()?.library.explain(entry)
    }

    /// The source of a kernel, by a symbol that [`Builder::explain`] lists.
    pub fn kernel_source(&self, symbol: &str) -> Result<String, Diagnostics> {
        self.generate()?.library.kernel_source(symbol)
    }

    /// Writes what a user has asked for into `dir`, and says how that went.
    fn publish(
        &self,
        compiled: &Compiled,
        output: Output,
        dir: &Path,
        warnings: &mut Diagnostics,
    ) -> Result<&'static str, Diagnostics> {
        let claim = Claim::new(compiled.library.name(), &self.spec, self.replaces);
        let changed = output.write_claimed(dir, &compiled.inputs, &claim, warnings)?;
        Ok(if changed == 0 { "up to date in" } else { "written to" })
    }

    fn folder(&self) -> &Path {
        self.spec.parent().filter(|_| !self.is_model).unwrap_or(Path::new(""))
    }

    /// Generates, runs NVRTC and packs the weights. A crate in `dir` whose device code is current needs no NVRTC.
    fn compile(&self, dir: Option<&Path>) -> Result<Compiled, Diagnostics> {
        let mut compiled = self.generate_in(self.folder(), None)?;
        let earlier = dir.map(|dir| dir.join("src/device_code.rs"));
        compiled.run_jobs(earlier.as_deref(), self.device_cache.as_deref()).map(|()| compiled)
    }

    fn generate(&self) -> Result<Compiled, Diagnostics> {
        self.generate_in(
            self.folder(),
            project::manifests_above(&files::resolve(self.folder())).next().map(Path::to_owned),
        )
    }

    /// `home` is where the search for operator packages starts. `package` is the one that will include the code.
    fn generate_in(&self, home: &Path, package: Option<PathBuf>) -> Result<Compiled, Diagnostics> {
        let mut reader = Reader::new(self.folder());
        reader.package = package;
        let path = self.spec.to_string_lossy();
        let spec = match &self.text {
            Some(text) => Some(crate::source::Source::new(&*path, text)),
            None => (!self.is_model).then(|| reader.load(&self.spec)).transpose()?,
        };
        let discovery = packages::discover(home)?;
        let mut packages = Vec::new();
        for OperatorPackage { name, crate_name, kernels, .. } in &discovery.packages {
            let kernels = kernels.iter().map(|(module, path)| Ok((module.clone(), reader.load(path)?)));
            let kernels = kernels.collect::<Result<_, Diagnostics>>()?;
            packages.push(crate::frontend::registry::Package {
                name: name.clone(),
                crate_name: crate_name.clone(),
                kernels,
            });
        }

        let stem = self.spec.file_stem().unwrap_or_default().to_string_lossy();
        let target = spec.as_ref().map_or(Target::Model(&path), Target::Spec);
        let (bank_folder, study) = (crate::bank::folder_from_environment(), self.study.as_ref());
        let compilation = Compilation {
            bank_folder: bank_folder.as_deref(),
            study,
            ..Compilation::new(target, &stem, &self.arguments)
        };
        match crate::compile(&compilation, &packages, &self.backends, &mut reader) {
            Ok(library) => {
                let inputs = Inputs(reader.read.into_iter().chain(self.inputs.0.clone()).collect());
                self.write_dumps(&library, &inputs)?;
                Ok(Compiled {
                    library,
                    discovery,
                    inputs,
                    sought: reader.sought.take(),
                    device_code: None,
                    weights: None,
                })
            }
            Err(mut diagnostics) => {
                discovery.warn(&mut diagnostics);
                Err(diagnostics)
            }
        }
    }

    /// Writes each model's graph after each pass, and as it is in the end, where `ge.debugDir` says.
    fn write_dumps(&self, library: &Library, inputs: &Inputs) -> Result<(), Diagnostics> {
        for (entry, folder) in library
            .entries()
            .filter_map(|entry| Some((entry, entry.options.debug_dir().filter(|_| entry.has_model())?)))
        {
            let (stem, mut output) = (crate::names::Names::default().symbol(&entry.name.value), Output::default());
            let last = (format!("{:02}_Lowered", entry.dumps.len()), library.explain(Some(&entry.name.value))?);
            entry.dumps.iter().chain([&last]).for_each(|(pass, text)| output.add(format!("{stem}_{pass}.txt"), text));
            output.write(&self.folder().join(folder), inputs)?;
        }
        Ok(())
    }

    fn load_sources(&self) -> Result<Sources, Diagnostics> {
        self.sources.map_or_else(sources::from_checkout, |embedded| Ok(embedded()))
    }
}

impl Report {
    /// The warnings, if any.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
