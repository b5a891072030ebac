//! Gathers what checks and times the kernels on a machine that has a GPU, but no Rust and no checkout.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use cargo_metadata::Message;

use crate::{cargo, root};

const TESTS: [&str; 6] = ["variants", "numbers", "calls", "language", "contractions", "models"];
const SCRIPTS: [&str; 3] = ["models_on_gpu.py", "models.py", "architectures.py"];

#[derive(clap::Args)]
pub struct Bundle {
    /// The folder to write to [default: target/bundle]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Also builds MiniLM and ResNet-18, which are fetched into this folder with the Python of GEARSMITH_PYTHON
    #[arg(long, value_name = "FOLDER")]
    models: Option<PathBuf>,
}

impl Bundle {
    pub fn run(self) -> Result<()> {
        gearsmith_nvrtc::Nvrtc::find().map_err(|missing| anyhow!("{missing}; see docs/cuda.md"))?;
        let out = env::current_dir()?.join(self.out.unwrap_or_else(|| root().join("target/bundle")));
        let tests = TESTS.into_iter().flat_map(|test| ["--test", test]);
        let mut programs = build(["test", "--workspace", "--no-run"].into_iter().chain(tests))?;
        programs.retain(|(name, _)| TESTS.contains(&name.as_str()));
        programs.extend(build(["build", "--release", "--package", "gearsmith-bench"])?);
        programs.push(("run".into(), root().join("xtask/src/bundle.sh")));

        fs::create_dir_all(&out)?;
        for (name, path) in programs {
            fs::copy(&path, out.join(name)).with_context(|| format!("cannot copy `{}`", path.display()))?;
        }
        self.models.map_or(Ok(()), |kept| add_models(&kept, &out.join("whole_models")))?;
        println!("Copy `{}` to the machine with the GPU, and start `run` in it.", out.display());
        Ok(())
    }
}

fn add_models(kept: &Path, out: &Path) -> Result<()> {
    let (peers, command) = (root().join("xtask/peers"), build(["build", "--release", "--package", "gearsmith-cli"])?);
    fs::create_dir_all(out)?;
    SCRIPTS.iter().try_for_each(|name| fs::copy(peers.join(name), out.join(name)).map(drop))?;
    let mut python = Command::new(env::var_os("GEARSMITH_PYTHON").unwrap_or("python3".into()));
    python.arg(peers.join(SCRIPTS[0])).arg("build").args([
        &command.last().context("Cargo built no command")?.1,
        kept,
        out,
    ]);
    ensure!(python.status().context("cannot start Python")?.success(), "the models could not be built");
    Ok(())
}

/// Each executable that Cargo made, by the name of its target.
fn build<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Result<Vec<(String, PathBuf)>> {
    let format = "--message-format=json-render-diagnostics";
    let output = cargo().args(arguments).arg(format).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let executable = |message| match message {
        Message::CompilerArtifact(artifact) => Some((artifact.target.name, artifact.executable?.into())),
        _ => None,
    };
    Ok(Message::parse_stream(&output.stdout[..]).flatten().filter_map(executable).collect())
}
