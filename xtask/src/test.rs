//! `cargo xtask test`.

use std::io::{self, Write};
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::api::Api;
use crate::{cargo, run};

/// The tests that compile whole projects without optimisation. That keeps only one core busy, so they run beside the others.
const PROJECTS: &str = "projects::";

#[derive(clap::Args)]
pub struct Test {
    /// Rewrites snapshots, pinned errors, generated pages and the lists in api
    #[arg(long)]
    bless: bool,
}

impl Test {
    pub fn run(self) -> Result<()> {
        run(self.cargo().arg("--no-run"))?;
        let (others, projects) = thread::scope(|scope| {
            let projects = scope.spawn(|| self.cargo().args(["--tests", "--quiet", PROJECTS]).output());
            let others = run(self.cargo().args(["--", "--skip", PROJECTS]));
            (others, projects.join().expect("waiting does not panic"))
        });
        let projects = projects.context("cannot start `cargo test`")?;
        io::stderr().write_all(&projects.stderr)?;
        io::stdout().write_all(&projects.stdout)?;
        ensure!(projects.status.success(), "`cargo test` failed");
        others?;
        if self.bless { Api { bless: true }.run() } else { Ok(()) }
    }

    fn cargo(&self) -> Command {
        let blessing = [("GEARSMITH_BLESS", "1"), ("INSTA_UPDATE", "always"), ("TRYBUILD", "overwrite")];
        let mut command = cargo();
        command.args(["test", "--workspace", "--no-fail-fast"]).envs(blessing.into_iter().filter(|_| self.bless));
        command
    }
}
