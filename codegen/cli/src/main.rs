//! The `gearsmith` command.

mod flags;
mod gears;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use gearsmith_codegen::Diagnostics;

/// An ahead-of-time kernel compiler.
#[derive(Parser)]
#[command(name = "gearsmith", version)]
enum Command {
    Gears(gears::Gears),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Gears(gears) => gears.run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    // If standard error is closed too, the exit status has to say it all.
    let _ = match error.downcast_ref::<Diagnostics>() {
        Some(diagnostics) => writeln!(io::stderr(), "{diagnostics}"),
        None => writeln!(io::stderr(), "error: {error:#}"),
    };
    ExitCode::FAILURE
}
