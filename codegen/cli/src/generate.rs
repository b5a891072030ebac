//! `gearsmith check`, `gen` and `explain`: each is one call of the generator's `Builder`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use gearsmith_codegen::ascend::Arguments;
use gearsmith_codegen::{Backend, Builder, CacheMode, CacheOptions, Report};

use crate::cache::Cache;
use crate::flags::{AscendFlags, Chip, Unused};
use crate::tiling::{self, Emit};
use crate::{cache, console, sources};

/// What a command compiles.
#[derive(Args)]
pub struct Target {
    /// The spec file
    #[arg(required_unless_present = "model", conflicts_with = "model")]
    pub spec: Option<PathBuf>,

    /// What to generate kernels for [default: cpu]
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = backend())]
    pub backend: Vec<Backend>,

    #[command(flatten)]
    pub flags: AscendFlags,

    /// The other files that the command reads.
    #[arg(skip)]
    pub inputs: Vec<PathBuf>,
}

/// Report every problem in a spec or a model
#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    _unused: Unused,
}

/// Write a crate of kernels, or tiling structs for Ascend
#[derive(Args)]
pub struct Gen {
    #[command(flatten)]
    target: Target,

    /// The folder to write to
    #[arg(long, value_name = "DIR", aliases = ["output", "outputFile"])]
    out: PathBuf,

    /// Write nothing, but fail if a file is stale, missing or orphaned
    #[arg(long)]
    check: bool,

    /// Replace the files of the same name that another spec or model made
    #[arg(long, conflicts_with = "check")]
    replace: bool,

    #[command(flatten)]
    emit: Emit,

    #[command(flatten)]
    _chip: Chip,
}

/// Show each gear's key, tiling, schedule and kernel, and a model's fused graph and memory plan
#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    target: Target,

    /// Show this entry only
    #[arg(long, value_name = "ENTRY")]
    op: Option<String>,

    /// Print this kernel's source instead
    #[arg(long, value_name = "SYMBOL")]
    kernel: Option<String>,

    #[command(flatten)]
    _unused: Unused,
}

impl Target {
    pub fn builder(&self) -> anyhow::Result<Builder> {
        self.builder_with(&[])
    }

    /// With some options changed.
    pub fn builder_with(&self, changes: &[(String, String)]) -> anyhow::Result<Builder> {
        let cache = cache::folder(None).ok().map(|folder| folder.join("cuda"));
        let builder = self
            .flags
            .model
            .as_ref()
            .map_or_else(|| Builder::new(self.spec.clone().unwrap_or_default()), Builder::for_model);
        let builder = builder
            .arguments(Arguments { changes: changes.into(), ..self.flags.load()? })
            .reading(self.inputs.iter().chain(&self.flags.config).cloned())
            .embedded_sources(sources::embedded);
        Ok(builder.backends(self.backend.iter().copied()).device_cache(cache))
    }
}

impl Check {
    pub fn run(self) -> anyhow::Result<()> {
        show(self.target.builder()?.check()?)
    }
}

impl Gen {
    pub fn run(mut self) -> anyhow::Result<()> {
        let (hardware, builder) =
            (self.emit.ascend_tiling(&mut self.target.flags)?, self.target.builder()?.replacing(self.replace));
        // Device code goes into the cache, which must then be trimmed.
        let options = CacheOptions { dir: None, mode: CacheMode::Enable };
        let _cache = self.target.backend.contains(&Backend::Cuda).then(|| Cache::open(options).ok());
        if let Some(hardware) = hardware {
            return show(builder.ascend_tiling(&self.out, &hardware, self.check, &tiling::evaluate)?);
        }
        show(if self.check { builder.check_crate(&self.out)? } else { builder.write_crate(&self.out)? })
    }
}

impl Explain {
    pub fn run(self) -> anyhow::Result<()> {
        let builder = self.target.builder()?;
        console::print(match &self.kernel {
            Some(symbol) => builder.kernel_source(symbol)?,
            None => builder.explain(self.op.as_deref())?,
        })
    }
}

fn backend() -> impl TypedValueParser<Value = Backend> {
    PossibleValuesParser::new(["cpu", "cuda"]).try_map(|name| name.parse::<Backend>())
}

pub fn show(report: Report) -> anyhow::Result<()> {
    console::warn(report.warnings());
    console::print(report)
}
