//! Gathers what checks and times the kernels on a machine that has a GPU, but no Rust and no checkout.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Result, anyhow, ensure};
use cargo_metadata::Message;

use crate::{cargo, root, run, target_dir};

const TESTS: [&str; 6] = ["variants", "numbers", "calls", "language", "contractions", "models"];
const SCRIPTS: [&str; 3] = ["models_on_gpu.py", "models.py", "architectures.py"];

#[derive(clap::Args)]
pub struct Bundle {
    /// The folder that MiniLM and ResNet-18 are fetched into, with the Python of GEARSMITH_PYTHON
    #[arg(value_name = "FOLDER")]
    models: PathBuf,
}

impl Bundle {
    pub fn run(self) -> Result<()> {
        gearsmith_nvrtc::Nvrtc::find().map_err(|missing| anyhow!("{missing}; see docs/cuda.md"))?;
        let tests = TESTS.into_iter().flat_map(|test| ["--test", test]);
        let mut programs = build(["test", "--workspace", "--no-run"].into_iter().chain(tests))?;
        programs.retain(|(name, _)| TESTS.contains(&name.as_str()));
        programs.extend(build(["build", "--release", "--package", "gearsmith-bench", "--package", "gearsmith-cli"])?);

        let (target, peers) = (target_dir()?, root().join("xtask/peers"));
        let out = target.join("bundle");
        if out.exists() {
            fs::remove_dir_all(&out)?;
        }
        fs::create_dir_all(&out)?;
        for (name, path) in programs {
            run(Command::new("strip").arg(path).arg("-o").arg(out.join(name)))?;
        }
        SCRIPTS.iter().try_for_each(|name| fs::copy(peers.join(name), out.join(name)).map(drop))?;
        fs::copy(peers.join("bundle.py"), out.join("run"))?;

        let mut python = Command::new(env::var_os("GEARSMITH_PYTHON").unwrap_or("python3".into()));
        python.arg("-B").arg(peers.join(SCRIPTS[0])).args(["build", "./gearsmith"]);
        run(python.arg(std::path::absolute(self.models)?).current_dir(&out))?;
        // Each program has the runtime, which a window this long finds again.
        let xz = "xz -T1 --x86 --lzma2=preset=2,dict=128MiB";
        run(Command::new("tar").args(["-c", "-I", xz, "-f", "bundle.tar.xz", "bundle"]).current_dir(target))?;
        println!("Unpack `{}.tar.xz` on the machine with the GPU, and start `bundle/run`.", out.display());
        Ok(())
    }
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
