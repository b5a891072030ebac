//! Lays a library out as a program in a cache, for the CLI to build.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use gearsmith_templates::Manifest;

use super::Builder;
use super::files::resolve;
use super::layout::standalone;
use super::origin::Origin;
use super::output::Output;
use super::sources::{self, RUNTIME};
use crate::diagnostics::Diagnostics;

/// A package with one binary, in a folder named after its content.
pub struct Program {
    pub dir: PathBuf,
    /// Whether the name covers all its code. It does not cover operator packages.
    pub self_contained: bool,
    pub warnings: Diagnostics,
}

impl Builder {
    /// Writes a program under `cache`, after checking that the spec has `entry`. `runner` is the text of a module with
    /// `pub fn serve(&[&'static Entry]) -> ExitCode`.
    #[doc(hidden)]
    pub fn write_program(&self, cache: &Path, entry: Option<&str>, runner: &str) -> Result<Program, Diagnostics> {
        let compiled = self.compile()?;
        if entry.is_some() {
            compiled.library.explain(entry)?;
        }
        let cache = resolve(cache);
        let runtime = compiled.linked_runtime().map_or_else(|| self.write_runtime(&cache), Ok)?;

        let package = |name: &str| {
            let dir = cache.join("programs").join(name);
            let main = format!(
                "mod runner;\n\nfn main() -> std::process::ExitCode {{\n    runner::serve({name}::ENTRIES)\n}}\n"
            );
            // The runner passes bytes, so it need not wait for `half` and its macros to build.
            let manifest = Manifest { half: false, ..standalone(&compiled, name, &runtime, &dir) };
            let mut output = Output::default();
            compiled.add_code(&mut output);
            output.add("Cargo.toml", &manifest.to_string());
            output.add(format!("src/bin/{name}/main.rs"), &main);
            output.add(format!("src/bin/{name}/runner.rs"), runner);
            (dir, output)
        };
        // Programs share a target folder, so each needs a name of its own.
        let (dir, output) = package(&format!("program_{}", digest(&package("program").1)));
        output.write(&dir)?;
        let self_contained = compiled.linked().next().is_none();
        Ok(Program { dir, self_contained, warnings: compiled.warnings() })
    }

    /// One copy serves all programs, so that it is compiled once.
    fn write_runtime(&self, cache: &Path) -> Result<Origin, Diagnostics> {
        let sources = self.load_sources()?;
        let (dir, name) = (cache.join("sources"), digest(&sources));
        let mut output = Output::default();
        sources::copy(&sources, &name, None, &mut output);
        output.write(&dir)?;
        Ok(Origin::Path(dir.join(name).join(RUNTIME)))
    }
}

fn digest(content: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
