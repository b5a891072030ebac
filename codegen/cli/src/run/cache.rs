//! Builds programs in the user's cache. All share one target folder, so the runtime is compiled once.

use std::env::{self, consts::EXE_SUFFIX};
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use cargo_metadata::Message;

use crate::console;

pub fn folder() -> anyhow::Result<PathBuf> {
    let chosen = env::var_os("GEARSMITH_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("gearsmith")));
    Ok(path::absolute(folder.context("you have no cache folder; name one in GEARSMITH_CACHE")?)?)
}

/// The executable of the package in `dir`. One that is `self_contained` is built only once, and then needs no Cargo.
pub fn build(cache: &Path, dir: &Path, self_contained: bool) -> anyhow::Result<PathBuf> {
    let program = dir.join(format!("program{EXE_SUFFIX}"));
    let is_ready = || self_contained && program.exists();
    if is_ready() {
        return Ok(program);
    }
    let lock = File::create(cache.join("lock")).with_context(|| format!("cannot write to `{}`", cache.display()))?;
    // As in Cargo, a file system without locks is no error.
    let _ = lock.lock();
    if !is_ready() {
        console::say(format_args!("building in `{}`", cache.display()));
        let (built, staged) = (compile(dir, &cache.join("target"))?, dir.join("program.new"));
        let kept = fs::copy(built, &staged).and_then(|_| fs::rename(&staged, &program));
        kept.with_context(|| format!("cannot write `{}`", program.display()))?;
    }
    Ok(program)
}

fn compile(dir: &Path, target: &Path) -> anyhow::Result<PathBuf> {
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(arguments).current_dir(dir).stdin(Stdio::null());
        // The program runs here, whatever the user is cross-compiling for.
        cargo.env("CARGO_TARGET_DIR", target).env_remove("CARGO_BUILD_TARGET");
        cargo.output().context("cannot run `cargo`, which builds the kernels; install Rust")
    };
    let mut arguments = vec!["build", "--release", "--message-format=json-render-diagnostics"];
    // Each new program is resolved anew, which should not take a network if its dependencies are at hand.
    if cargo(&["fetch", "--offline"])?.status.success() || cargo(&["fetch"])?.status.success() {
        arguments.push("--offline");
    }
    let output = cargo(&arguments)?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cannot build `{}`; Cargo says:\n{}", dir.display(), log.trim_end());

    let executables = Message::parse_stream(&output.stdout[..]).flatten().filter_map(|message| match message {
        Message::CompilerArtifact(artifact) => artifact.executable,
        _ => None,
    });
    executables.last().map(PathBuf::from).context("Cargo built no program")
}
