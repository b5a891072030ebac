//! This repository's chores, run as `cargo xtask CHORE`.

mod bundle;
mod generate;
mod lint;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bundle::Bundle;
use clap::Parser;
use generate::Generate;

/// The examples outside the workspace, and what checks each.
const STANDALONE: [(&str, &str); 4] = [
    ("examples/fused/Cargo.toml", "test"),
    ("examples/candle/Cargo.toml", "run"),
    ("examples/sentence_search/Cargo.toml", "test"),
    ("examples/tensor_parallel/Cargo.toml", "test"),
];

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Chore {
    /// Generates from specs/demo.toml, then runs, verifies and times each gear
    Demo,
    /// Writes a crate under examples/generated for each spec in specs
    Gen(Generate),
    /// Runs the tests of the workspace
    Test {
        /// Rewrites snapshots, pinned errors and generated pages, where it would compare them
        #[arg(long)]
        bless: bool,
    },
    /// Checks formatting, clippy, rustdoc and dependencies
    Lint,
    /// Lints, tests and runs the examples outside the workspace, which build all their dependencies anew
    Examples,
    /// Builds a folder that checks and times the CUDA kernels on a machine with a GPU
    Bundle(Bundle),
    /// Times the kernels beside other libraries, and checks the targets
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Demo => {
            Generate::default().run()?;
            run(cargo().args(["run", "--release", "--package", "demo-runner"]))
        }
        Chore::Gen(generate) => generate.run(),
        Chore::Test { bless } => {
            let blessing = [("GEARSMITH_BLESS", "1"), ("INSTA_UPDATE", "always"), ("TRYBUILD", "overwrite")];
            run(cargo().args(["test", "--workspace", "--no-fail-fast"]).envs(blessing.into_iter().filter(|_| bless)))
        }
        Chore::Bundle(bundle) => bundle.run(),
        Chore::Examples => STANDALONE.into_iter().try_for_each(|(manifest, command)| {
            run(cargo().args(["clippy", "--manifest-path", manifest, "--all-targets", "--", "-D", "warnings"]))?;
            run(cargo().args([command, "--manifest-path", manifest]))
        }),
        Chore::Lint => lint::all(),
        // The benchmarks are a crate of their own, so that other chores never wait for their kernels.
        Chore::Bench { arguments } => {
            run(cargo().args(["run", "--release", "--package", "gearsmith-bench", "--"]).args(arguments))
        }
    }
}

/// The root of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the repository")
}

/// The Cargo that started this process, in the root.
fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root());
    command
}

fn run(command: &mut Command) -> Result<()> {
    let name = format!("`cargo {}`", command.get_args().next().unwrap_or_default().display());
    ensure!(command.status().with_context(|| format!("cannot start {name}"))?.success(), "{name} failed");
    Ok(())
}
