//! This repository's chores, run as `cargo xtask CHORE`.

mod api;
mod bundle;
mod install;
mod layers;
mod lint;
mod test;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use api::Api;
use bundle::Bundle;
use clap::Parser;
use install::Install;
use test::Test;

/// The published crates, but for the command.
const LIBRARIES: [&str; 6] =
    ["gearsmith", "gearsmith-codegen", "gearsmith-core", "gearsmith-macros", "gearsmith-nvrtc", "gearsmith-templates"];

/// The examples outside the workspace, and what checks each.
const STANDALONE: [(&str, &str); 6] = [
    ("examples/fused/Cargo.toml", "test"),
    ("examples/candle/Cargo.toml", "run"),
    ("examples/sentence_search/Cargo.toml", "test"),
    ("examples/chat/Cargo.toml", "test"),
    ("examples/transcribe/Cargo.toml", "test"),
    ("examples/tensor_parallel/Cargo.toml", "test"),
];

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Chore {
    /// Generates from specs/demo.toml, then runs, verifies and times each gear
    Demo,
    /// Writes a crate under examples/generated for each spec in specs
    #[command(disable_help_flag = true)]
    Gen(Arguments),
    /// Runs the tests of the workspace
    Test(Test),
    /// Checks formatting, clippy, rustdoc, dependencies and the public API
    Lint,
    /// Compares the crates' public items with the lists in api
    Api(Api),
    /// Installs the command away from this checkout, builds a model with it, and runs a fresh crate
    Install(Install),
    /// Lints, tests and runs the examples outside the workspace, which build all their dependencies anew
    Examples,
    /// Builds a folder that checks and times the CUDA kernels on a machine with a GPU
    Bundle(Bundle),
    /// Times the kernels beside other libraries, and checks the targets
    #[command(disable_help_flag = true)]
    Bench(Arguments),
}

/// Those of a chore that is a crate of its own, so that the others never wait for what it compiles.
#[derive(clap::Args)]
struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    all: Vec<OsString>,
}

fn main() -> Result<()> {
    if let Some(result) = api::stand_in_for_rustdoc() {
        return result;
    }
    match Chore::parse() {
        Chore::Demo => {
            eprintln!("Compiling the generator, then the runtime and the demo's kernels. A first time takes minutes.");
            run(cargo().args(["run", "--package", "xtask-generate"]))?;
            run(cargo().args(["run", "--release", "--package", "demo-runner"]))
        }
        Chore::Gen(Arguments { all }) => run(cargo().args(["run", "--package", "xtask-generate", "--"]).args(all)),
        Chore::Test(test) => test.run(),
        Chore::Bundle(bundle) => bundle.run(),
        Chore::Examples => STANDALONE.into_iter().try_for_each(|(manifest, command)| {
            run(cargo().args(["clippy", "--manifest-path", manifest, "--all-targets", "--", "-D", "warnings"]))?;
            run(cargo().args([command, "--manifest-path", manifest]))
        }),
        Chore::Lint => lint::all(),
        Chore::Api(api) => api.run(),
        Chore::Install(install) => install.run(),
        Chore::Bench(Arguments { all }) => {
            run(cargo().args(["run", "--release", "--package", "gearsmith-bench", "--"]).args(all))
        }
    }
}

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the repository")
}

fn target_dir() -> Result<PathBuf> {
    Ok(cargo_metadata::MetadataCommand::new().current_dir(root()).no_deps().exec()?.target_directory.into())
}

/// The Cargo that started this process, in the root.
fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root());
    command
}

/// Documents the published crates. The feature `mpi` is left out, since it needs MPI and libclang to be installed.
fn cargo_doc() -> Command {
    let mut command = cargo();
    command.args([
        "doc",
        "--no-deps",
        "--lib",
        "--features",
        "gearsmith/capi,gearsmith/cuda,gearsmith/ndarray,gearsmith/rayon",
    ]);
    command.args(LIBRARIES.iter().flat_map(|package| ["--package", package]));
    command
}

fn run(command: &mut Command) -> Result<()> {
    let program = Path::new(command.get_program()).file_stem().unwrap_or_default();
    let name = format!("`{} {}`", program.display(), command.get_args().next().unwrap_or_default().display());
    ensure!(command.status().with_context(|| format!("cannot start {name}"))?.success(), "{name} failed");
    Ok(())
}
