//! This repository's chores, run as `cargo xtask CHORE`.

mod bench;

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
enum Chore {
    /// Times the kernels beside other libraries, and checks the targets
    #[command(disable_help_flag = true)]
    Bench(bench::Bench),
}

fn main() -> Result<()> {
    match Chore::parse() {
        Chore::Bench(bench) => bench.run(),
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
