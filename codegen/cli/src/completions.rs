//! `gearsmith completions`: a script that lets a shell complete commands and flags.

use std::io::Write;

use clap::{Args, Command};
use clap_complete::Shell;

use crate::console;

/// Print a script that makes a shell complete this command
#[derive(Args)]
pub struct Completions {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: Command) -> anyhow::Result<()> {
        // `generate` panics if it cannot write, as to a closed pipe.
        let (name, mut script) = (command.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        console::print_with(|out| out.write_all(&script))
    }
}
