//! Starts the benchmarks. They are a crate of their own, so that other chores never wait for their kernels.

use std::ffi::OsString;

use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct Bench {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let mut cargo = crate::cargo();
        cargo.args(["run", "--release", "--package", "gearsmith-bench", "--"]).args(self.arguments);
        ensure!(cargo.status()?.success(), "the benchmarks did not run to their end");
        Ok(())
    }
}
