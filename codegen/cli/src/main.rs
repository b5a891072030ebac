//! The `gearsmith` command.

mod advise;
mod bench;
mod build;
mod cache;
mod calibrate;
mod completions;
mod console;
mod files;
mod flags;
mod gears;
mod generate;
#[cfg(test)]
mod interface;
mod measure;
mod new;
mod requests;
mod run;
mod sources;
mod tiling;
mod tune;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// An ahead-of-time kernel compiler.
#[derive(Parser)]
#[command(name = "gearsmith", version)]
enum Command {
    New(new::New),
    Check(generate::Check),
    Gen(generate::Gen),
    Build(build::Build),
    Compile(build::Compile),
    Explain(generate::Explain),
    Run(run::Run),
    Compare(run::Compare),
    Bench(bench::Bench),
    Tune(tune::Tune),
    Calibrate(calibrate::Calibrate),
    Advise(advise::Advise),
    Gears(gears::Gears),
    Cache(cache::CacheCommand),
    Completions(completions::Completions),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::New(new) => new.run(),
        Command::Check(check) => check.run(),
        Command::Gen(generate) => generate.run(),
        Command::Build(build) => build.run(),
        Command::Compile(compile) => compile.run(),
        Command::Explain(explain) => explain.run(),
        Command::Run(run) => run.run(),
        Command::Compare(compare) => compare.run(),
        Command::Bench(bench) => bench.run(),
        Command::Tune(tune) => tune.run(),
        Command::Calibrate(calibrate) => calibrate.run(),
        Command::Advise(advise) => advise.run(),
        Command::Gears(gears) => gears.run(),
        Command::Cache(cache) => cache.run(),
        Command::Completions(completions) => completions.run(Command::command()),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    console::fail(&error);
    ExitCode::FAILURE
}
