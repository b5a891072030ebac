//! `gearsmith run` and `compare`: they build a spec into a program, and run an entry on tensors from files.

mod compare;
mod npy;
mod runner;
pub mod tensors;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, bail};
use clap::Args;
use gearsmith::{Device, Tensor};
use gearsmith_codegen::{Backend, Inputs, TensorFiles};
use tempfile::TempDir;

use crate::cache::Cache;
use crate::generate::Target;
use crate::measure::AFTER_HELP;
use crate::{console, files};
pub use compare::Compare;
use runner::Exchange;

/// Build a spec or a model, and run an entry on tensors from files
#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Run {
    #[command(flatten)]
    call: CallArgs,

    /// Where to run: cpu, or cuda:0 and so on
    #[arg(long, default_value = "cpu")]
    device: Device,

    /// The folder for the outputs
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// An entry and its operands.
#[derive(Args)]
struct CallArgs {
    #[command(flatten)]
    target: Target,

    /// The entry, unless there is only one
    #[arg(long, value_name = "ENTRY")]
    op: Option<String>,

    /// An input or a weight, from FILE.npy or FILE.safetensors[:TENSOR]
    #[arg(long = "input", value_name = "NAME=FILE", value_parser = assignment)]
    inputs: Vec<(String, String)>,

    /// A runtime attribute. The default is its value in the spec
    #[arg(long = "attr", value_name = "NAME=VALUE", value_parser = assignment)]
    attributes: Vec<(String, String)>,
}

/// A built program, and the folder that has its inputs.
struct Program<'a> {
    call: &'a CallArgs,
    path: PathBuf,
    folder: TempDir,
    inputs: Inputs,
    /// It may be temporary too.
    _cache: Cache,
}

impl Run {
    pub fn run(mut self) -> anyhow::Result<()> {
        self.call.target.backend.push(if self.device == Device::Cpu { Backend::Cpu } else { Backend::Cuda });
        self.call.note_inputs();
        let program = self.call.build(&[])?;
        let (outcome, outputs) = (program.start(runner::RUN, self.device)?, program.outputs()?);
        let paths = tensors::write_all(&outputs, &self.out, &program.inputs)?;
        let written = outputs
            .iter()
            .zip(paths)
            .map(|((name, tensor), path)| format!("\n{name}: {} in {}", tensor.spec(), path.display()));
        console::print(outcome + &written.collect::<String>())
    }
}

impl CallArgs {
    /// Keeps every write away from the files of `--input`.
    fn note_inputs(&mut self) {
        self.target.inputs.extend(self.inputs.iter().map(|(_, file)| TensorFiles::locate(file).0.into()));
    }

    /// With some options changed.
    fn build(&self, changes: &[(String, String)]) -> anyhow::Result<Program<'_>> {
        let builder = self.target.builder_with(changes)?;
        let prepared = console::with_progress("generating", || builder.prepare())?;
        let cache = Cache::open(prepared.cache())?;
        let package = prepared.write_program(cache.dir(), self.op.as_deref(), include_str!("runner.rs"), &[])?;
        console::warn(&prepared.warnings());

        // A faulty input should not have to wait for the build.
        let folder = files::temporary_folder()?;
        let exchange = Exchange(folder.path());
        for (number, (name, file)) in self.inputs.iter().enumerate() {
            let tensor =
                tensors::read(name, file).with_context(|| format!("cannot read input `{name}` from `{file}`"))?;
            exchange.put(runner::INPUT, number, name, &tensor).context("cannot write a temporary file")?;
        }
        if let Some(weights) = prepared.weights() {
            fs::write(folder.path().join(runner::WEIGHTS), weights).context("cannot write a temporary file")?;
        }
        let path = cache.build_program(&package)?;
        Ok(Program { call: self, path, folder, inputs: prepared.inputs().clone(), _cache: cache })
    }
}

impl Program<'_> {
    /// Runs it for one of the runner's tasks, and returns what it says.
    fn start(&self, task: &str, device: Device) -> anyhow::Result<String> {
        let (folder, outcome) = (self.folder.path(), self.folder.path().join(runner::OUTCOME));
        let _ = fs::remove_file(&outcome);
        let status = Command::new(&self.path)
            .arg(folder)
            .args([task, &device.to_string(), self.call.op.as_deref().unwrap_or_default()])
            .args(self.call.attributes.iter().map(|(name, value)| format!("{name}={value}")))
            .status()
            .with_context(|| format!("cannot start `{}`", self.path.display()))?;
        match fs::read_to_string(outcome) {
            Ok(outcome) if status.success() => Ok(outcome),
            Ok(error) => bail!(error),
            Err(_) => bail!("the kernels' program failed ({status})"),
        }
    }

    fn outputs(&self) -> anyhow::Result<Vec<(String, Tensor)>> {
        Exchange(self.folder.path()).take(runner::OUTPUT).context("cannot read a temporary file")
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("expected a name, `=` and a value")
}
