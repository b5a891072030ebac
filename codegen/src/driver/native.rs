//! A spec as a C library: the package that the CLI builds, and the folder that users get.

use std::fs;
use std::path::{Path, PathBuf};

use super::Report;
use super::files::cannot;
use super::output::Output;
use super::program::{Package, Prepared};
use super::weights::WeightsFile;
use crate::diagnostics::Diagnostics;
use crate::foreign::{CInterface, python_module};

/// A compiled spec with its C interface.
pub struct Native<'a> {
    prepared: Prepared<'a>,
    interface: CInterface,
}

impl<'a> Prepared<'a> {
    /// Adds the C interface, under another `name` if one is given, and the aclnn layer on request.
    pub fn native(mut self, name: Option<&str>, aclnn: bool) -> Result<Native<'a>, Diagnostics> {
        if let Some(name) = name {
            self.compiled.library.rename(name)?;
        }
        Ok(Native { interface: CInterface::new(&self.compiled.library, aclnn)?, prepared: self })
    }
}

impl Native<'_> {
    /// What its files and symbols are named after.
    pub fn name(&self) -> &str {
        self.prepared.compiled.library.name()
    }

    /// Writes a package under `cache` whose library has both C forms.
    pub fn write_package(&self, cache: &Path, has_mpi: bool) -> Result<Package, Diagnostics> {
        self.prepared.write_package(cache, Some(self.name()), has_mpi, &|_, output| {
            output.append("src/lib.rs", &format!("\n{}", self.interface.exports));
        })
    }

    /// Puts the `built` files into `dir`, with the headers, the weights and the Python module, which loads the file `shared`.
    pub fn install(&self, dir: &Path, built: &[PathBuf], shared: &str) -> Result<Report, Diagnostics> {
        let (compiled, mut output) = (&self.prepared.compiled, Output::default());
        for path in built {
            let bytes = fs::read(path).map_err(cannot("read", path))?;
            output.add_library(path.file_name().unwrap_or_default().to_string_lossy(), bytes);
        }
        for (path, text) in &self.interface.headers {
            output.add(path, text);
        }
        let module = python_module(&compiled.library, shared, self.add_weights(&mut output));
        output.add(module.file(), &module.to_string());
        self.publish(output, dir)
    }

    /// Puts only the weights into `dir`, for a library that was built before.
    pub fn install_weights(&self, dir: &Path) -> Result<Report, Diagnostics> {
        let mut output = Output::default();
        let none =
            || Diagnostics::of(format!("`{}` has no weights file: it stores no weights, or embeds them", self.name()));
        self.add_weights(&mut output).ok_or_else(none)?;
        self.publish(output, dir)
    }

    /// Returns the name of the file, if the library has one beside it.
    fn add_weights(&self, output: &mut Output) -> Option<String> {
        let name = WeightsFile::name(&self.prepared.compiled.library);
        output.add_weights(&name, self.prepared.compiled.external_weights()?.clone());
        Some(name)
    }

    /// The report has only the warnings that writing gives.
    fn publish(&self, output: Output, dir: &Path) -> Result<Report, Diagnostics> {
        let (Prepared { builder, compiled, .. }, mut warnings) = (&self.prepared, Diagnostics::default());
        let files = output.paths().collect::<Vec<_>>().join(", ");
        let outcome = builder.publish(compiled, output, dir, &mut warnings)?;
        Ok(Report { warnings, ..compiled.report(format_args!("; {outcome} `{}`: {files}", dir.display())) })
    }
}
