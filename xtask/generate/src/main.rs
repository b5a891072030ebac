//! Writes a crate under `examples/generated` for each spec in `specs`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Parser;
use gearsmith_codegen::Builder;

#[derive(Parser, Default)]
#[command(bin_name = "cargo xtask gen", about)]
struct Generate {
    /// Writes nothing, and fails if any output is stale or orphaned
    #[arg(long)]
    check: bool,
}

fn main() -> Result<()> {
    Generate::parse().run()
}

impl Generate {
    fn run(self) -> Result<()> {
        self.run_in(Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask lies in the repository"))
    }

    fn run_in(&self, root: &Path) -> Result<()> {
        let is_spec = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "toml");
        let specs: Vec<PathBuf> = list(&root.join("specs"))?.into_iter().filter(is_spec).collect();
        let output = |spec: &Path| root.join("examples/generated").join(spec.file_stem().unwrap_or_default());

        let mut faults = 0;
        for spec in &specs {
            let builder = Builder::new(spec);
            match if self.check { builder.check_crate(output(spec)) } else { builder.write_crate(output(spec)) } {
                Ok(report) if report.warnings().is_empty() => println!("{report}"),
                Ok(report) => println!("{}\n\n{report}", report.warnings()),
                Err(diagnostics) => {
                    eprintln!("{diagnostics}\n");
                    faults += 1;
                }
            }
        }
        let is_orphan = |folder: &PathBuf| specs.iter().all(|spec| output(spec) != *folder);
        if let Some(orphan) = list(&root.join("examples/generated"))?.into_iter().find(is_orphan) {
            bail!("`{}` is orphaned: `specs` has no spec of that name, so remove it", orphan.display());
        }
        ensure!(faults == 0, "{faults} of {} specs failed", specs.len());
        Ok(())
    }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.is_dir().then(|| fs::read_dir(folder)).transpose()?;
    let mut paths = entries.into_iter().flatten().map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHECK: Generate = Generate { check: true };

    #[test]
    fn the_committed_output_is_current() {
        CHECK.run().expect("run `cargo xtask gen`");
    }

    #[test]
    fn stale_and_orphaned_output_is_found() {
        let root = tempfile::tempdir().unwrap();
        let (root, spec) = (root.path(), root.path().join("specs/one.toml"));
        fs::create_dir(root.join("specs")).unwrap();
        fs::write(&spec, "[op.a]\nkind = 'relu'").unwrap();
        Generate::default().run_in(root).unwrap();
        CHECK.run_in(root).unwrap();

        fs::write(&spec, "[op.a]\nkind = 'silu'").unwrap();
        assert_eq!(CHECK.run_in(root).unwrap_err().to_string(), "1 of 1 specs failed");
        fs::remove_file(&spec).unwrap();
        assert!(CHECK.run_in(root).unwrap_err().to_string().contains("one` is orphaned"));
    }
}
