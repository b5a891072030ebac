//! `gearsmith run`: builds a spec into a program, and runs an entry on tensors from files.

mod npy;
mod runner;
mod tensors;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail};
use clap::Args;
use gearsmith::Device;
use gearsmith_codegen::{Backend, TensorFiles};

use crate::cache::{Cache, Job};
use crate::console;
use crate::generate::Target;
use runner::Exchange;

/// Build a spec, and run an entry on tensors from files
#[derive(Args)]
#[command(after_help = "GEARSMITH_ISA caps the instruction set, and GEARSMITH_THREADS sets the threads.\n\
                        Builds are kept in GEARSMITH_CACHE, or else in your cache folder.")]
pub struct Run {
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

    /// Where to run: cpu, or cuda:0 and so on
    #[arg(long, default_value = "cpu")]
    device: Device,

    /// The folder for the outputs
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Run {
    pub fn run(mut self) -> anyhow::Result<()> {
        self.target.backend.push(if self.device == Device::Cpu { Backend::Cpu } else { Backend::Cuda });
        let builder = self.target.builder();
        let prepared = builder.prepare()?;
        let cache = Cache::open(prepared.cache())?;
        let package = prepared.write_program(cache.dir(), self.op.as_deref(), include_str!("runner.rs"))?;
        console::warn(&prepared.warnings());

        // A faulty input should not have to wait for the build.
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let exchange = Exchange(folder.path());
        for (number, (name, file)) in self.inputs.iter().enumerate() {
            let tensor =
                tensors::read(name, file).with_context(|| format!("cannot read input `{name}` from `{file}`"))?;
            exchange.put(runner::INPUT, number, name, &tensor).context("cannot write a temporary file")?;
        }

        if let Some(weights) = prepared.weights() {
            fs::write(folder.path().join(runner::WEIGHTS), weights).context("cannot write a temporary file")?;
        }

        let built = cache.build(&package, &Job::program())?;
        let outcome = self.call(built.first().context("Cargo built no program")?, folder.path())?;
        let outputs = exchange.take(runner::OUTPUT).context("cannot read a temporary file")?;
        let inputs: Vec<&Path> = self.inputs.iter().map(|(_, file)| TensorFiles::locate(file).0).collect();
        let paths = tensors::write_all(&outputs, &self.out, &inputs)?;
        let written = outputs
            .iter()
            .zip(paths)
            .map(|((name, tensor), path)| format!("\n{name}: {} in {}", tensor.spec(), path.display()));
        console::print(outcome + &written.collect::<String>())
    }

    /// Runs the program on the inputs in `folder`, and returns what it says of the gear.
    fn call(&self, program: &Path, folder: &Path) -> anyhow::Result<String> {
        let status = Command::new(program)
            .arg(folder)
            .arg(self.device.to_string())
            .arg(self.op.as_deref().unwrap_or_default())
            .args(self.attributes.iter().map(|(name, value)| format!("{name}={value}")))
            .status()
            .with_context(|| format!("cannot start `{}`", program.display()))?;
        match fs::read_to_string(folder.join(runner::OUTCOME)) {
            Ok(outcome) if status.success() => Ok(outcome),
            Ok(error) => bail!(error),
            Err(_) => bail!("the kernels' program failed ({status})"),
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("expected a name, `=` and a value")
}
