//! `gearsmith build`: a spec as a C library, with its header and a Python module; or as a wheel.

mod archive;
mod platform;
mod python;
mod wheel;

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use crate::cache::Cache;
use crate::flags::Chip;
use crate::generate::{Target, show};
use crate::{console, files};
use platform::Platform;
pub use python::Compile;
use wheel::Wheel;

/// Build a shared and a static library, with a C header and a Python module
#[derive(Args)]
#[command(
    mut_arg("spec", |spec| spec.required_unless_present("aclnn")),
    after_help = "Builds are kept in GEARSMITH_CACHE, or else in your cache folder.",
)]
pub struct Build {
    #[command(flatten)]
    target: Target,

    /// The folder to write to. For a wheel the default is `dist`
    #[arg(long, value_name = "DIR", aliases = ["output", "outputFile"], required_unless_present = "wheel")]
    out: Option<PathBuf>,

    /// Write only a Python wheel with the library, its module and its weights
    #[arg(
        long,
        value_name = "VERSION",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "0.1.0",
        value_parser = wheel::version,
        conflicts_with = "weights_only"
    )]
    wheel: Option<String>,

    /// What files and symbols are named after. The default is the spec's name, or the stem of the model's file
    #[arg(long)]
    name: Option<String>,

    /// Build for this Rust target. `aarch64` and `x86_64` stand for those of Linux
    #[arg(long = "target", value_name = "TRIPLE")]
    triple: Option<String>,

    /// Add CANN's interface to GeGLU. With no spec, build a GeGLU of any shape
    #[arg(long)]
    aclnn: bool,

    /// Link MPI, so that the library can sum over the ranks of `mpirun`. It takes `mpicc` and libclang
    #[arg(long)]
    mpi: bool,

    /// Write only the weights file, for a library that was built before. That takes no compiler and no cache
    #[arg(long, conflicts_with = "aclnn")]
    weights_only: bool,

    /// Replace the files of the same name that another spec or model made
    #[arg(long)]
    replace: bool,

    #[command(flatten)]
    _chip: Chip,
}

impl Build {
    pub fn run(mut self) -> anyhow::Result<()> {
        let folder = files::temporary_folder()?;
        if self.target.spec.is_none() && self.target.flags.model.is_none() {
            let bundled = self.target.spec.insert(folder.path().join("geglu.toml"));
            fs::write(bundled, include_str!("geglu.toml")).context("cannot write a temporary file")?;
        }
        let builder = self.target.builder()?.replacing(self.replace);
        let prepared = console::with_progress("generating", || builder.prepare())?;
        let (cache, warnings) = (prepared.cache(), prepared.warnings());
        let triple = self.triple.or(prepared.linux_cpu().map(String::from));
        let (out, inputs) = (self.out.unwrap_or("dist".into()), prepared.inputs().clone());
        let native = prepared.native(self.name.as_deref(), self.aclnn)?;
        console::warn(&warnings);
        if self.weights_only {
            return show(native.install_weights(&out)?);
        }

        let cache = Cache::open(cache)?;
        let package = native.write_package(cache.dir(), self.mpi)?;
        let platform = Platform::find(triple.as_deref(), native.name(), &package.dir)?;
        let Some(version) = self.wheel else {
            return show(native.install(&out, &cache.build(&package, &platform.job())?, &platform.shared)?);
        };

        let job = platform.job_for_glibc(wheel::GLIBC).filter(|_| !self.mpi).unwrap_or_else(|| platform.job());
        let staged = files::temporary_folder()?;
        native.install(staged.path(), &cache.build(&package, &job)?, &platform.shared)?;
        let wheel = Wheel::of(staged.path(), &platform, version, self.mpi)?;
        let path = out.join(wheel.file());
        inputs.protect(&path)?;
        files::write_whole(&path, |file| wheel.write(file))?;
        if let Some(glibc) = wheel.glibc.filter(|&glibc| glibc > wheel::GLIBC && !self.mpi) {
            let advice = format!("for 2.{}, run `pip install cargo-zigbuild ziglang` and build it again", wheel::GLIBC);
            console::say(format_args!("note: the wheel needs glibc 2.{glibc}; {advice}"));
        }
        console::print(path.display())
    }
}
