//! What many gears cost at build time, through the command line as a user meets it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Options;
use crate::markdown::{self, number, target};

const GEARS: usize = 100;
const KERNELS: usize = 200;
const GENERATE_SECONDS: f64 = 1.0;
const COMPILE_SECONDS: f64 = 60.0;

/// Times are in seconds.
struct Costs {
    kind: &'static str,
    kernels: usize,
    check: f64,
    generate: f64,
    /// A release build from nothing, the runtime included.
    compile: f64,
}

pub fn run(_: &Options) -> Result<()> {
    let cli = build_cli()?;
    let costs = [measure(&cli, "geglu")?, measure(&cli, "softmax")?];

    println!("\n## scale: {GEARS} gears of different widths × 3 dtypes");
    let row = |&Costs { kind, kernels, check, generate, compile }: &Costs| {
        vec![kind.to_owned(), kernels.to_string(), number(check), number(generate), number(compile)]
    };
    let header = ["Operator", "Distinct kernels", "Check, s", "Generate, s", "Compile with the runtime, s"];
    markdown::table(&header, &costs.each_ref().map(row));

    let kernels = costs.iter().map(|costs| costs.kernels).fold(0, usize::max);
    let generate = costs.iter().map(|costs| costs.generate).fold(0.0, f64::max);
    let compile = costs.iter().map(|costs| costs.compile).fold(0.0, f64::max);
    target(kernels <= KERNELS, format!("at most {KERNELS} distinct kernels"), kernels);
    target(generate < GENERATE_SECONDS, format!("generates in under {GENERATE_SECONDS} s"), number(generate));
    target(compile < COMPILE_SECONDS, format!("compiles in under {COMPILE_SECONDS} s"), number(compile));
    Ok(())
}

fn measure(cli: &Path, kind: &'static str) -> Result<Costs> {
    let folder = tempfile::tempdir()?;
    let (spec, out) = (folder.path().join("scale.toml"), folder.path().join("scale"));
    fs::write(&spec, spec_text(kind))?;
    let check = seconds(Command::new(cli).arg("check").arg(&spec))?;
    let generate = seconds(Command::new(cli).current_dir(&folder).arg("gen").arg(&spec).arg("--out").arg(&out))?;
    seconds(cargo(&out).arg("fetch"))?;
    let compile = seconds(cargo(&out).args(["build", "--release", "--target-dir", "target"]))?;
    let kernels = count_kernels(&out.join("src"))?;
    ensure!(kernels > 0, "found no kernel in the generated crate");
    Ok(Costs { kind, kernels, check, generate, compile })
}

/// The widths are even, and grow from 2 to about 60,000 by a steady factor, so that they meet every schedule.
fn spec_text(kind: &str) -> String {
    let widths: Vec<usize> = (0..GEARS).map(|gear| 2 * (gear + 1.11f64.powi(gear as i32) as usize)).collect();
    format!(
        r#"[op.wide]
kind = "{kind}"
dtypes = ["f32", "f16", "bf16"]
inputs = {{ x = [64, "width"] }}
gears = {{ width = {widths:?} }}
"#
    )
}

fn count_kernels(path: &Path) -> Result<usize> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| count_kernels(&entry?.path())).sum();
    }
    Ok(fs::read_to_string(path)?.matches("declare_kernel!").count())
}

fn build_cli() -> Result<PathBuf> {
    let arguments = ["build", "--release", "--package", "gearsmith-cli", "--message-format", "json"];
    let messages = output(cargo(crate::root()).args(arguments))?;
    let executable = |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().find_map(executable).context("Cargo built no executable for gearsmith-cli")
}

fn cargo(folder: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(folder);
    command
}

fn seconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    output(command).map(|_| start.elapsed().as_secs_f64())
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
