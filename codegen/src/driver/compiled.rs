//! A compiled library with its device code and its weights, and the files that they become.

use std::fmt;
use std::path::{Path, PathBuf};

use super::Report;
use super::device_code::DeviceCode;
use super::inputs::Inputs;
use super::origin::Origin;
use super::output::Output;
use super::packages::{Discovery, OperatorPackage};
use super::weights::{Packed, WeightsFile};
use crate::diagnostics::Diagnostics;
use crate::library::Library;

/// A library, and what it was made from.
pub(super) struct Compiled {
    pub library: Library,
    pub discovery: Discovery,
    pub inputs: Inputs,
    /// The files that were looked for, whether or not they are there.
    pub sought: Vec<PathBuf>,
    pub device_code: Option<DeviceCode>,
    pub weights: Option<WeightsFile>,
}

/// What a library's code is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// The user's Rust, which embeds the weights unless told not to.
    Crate,
    /// A package in the cache, which leaves them out unless told to embed them.
    Package,
}

impl Compiled {
    /// Runs NVRTC, unless `earlier` or `cache` has the device code, and packs the weights.
    pub fn run_jobs(&mut self, earlier: Option<&Path>, cache: Option<&Path>) -> Result<(), Diagnostics> {
        let compile = |(source, targets): (String, Vec<u32>)| DeviceCode::new(source, &targets, earlier, cache);
        self.weights = WeightsFile::pack(&self.library)?;
        self.library.cuda_job().map(compile).transpose().map(|code| self.device_code = code)
    }

    pub fn warnings(&self) -> Diagnostics {
        let mut warnings = self.library.warnings().clone();
        self.discovery.warn(&mut warnings);
        warnings
    }

    pub fn report(&self, outcome: impl fmt::Display) -> Report {
        Report {
            text: format!("{}: {}{outcome}", self.library.name(), self.library.summary()),
            warnings: self.warnings(),
        }
    }

    /// The operator packages that the code calls.
    pub fn linked(&self) -> impl Iterator<Item = &OperatorPackage> {
        let names = self.library.linked_packages();
        self.discovery.packages.iter().filter(move |package| names.contains(&package.name.as_str()))
    }

    /// The `gearsmith` that those packages use. The code passes them its types, so it must use the same.
    pub fn linked_runtime(&self) -> Option<Origin> {
        self.linked().find_map(|package| package.runtime.clone())
    }

    pub fn add_weights(&self, output: &mut Output, folder: &str, module: &str, purpose: Use) {
        let Some(weights) = &self.weights else { return };
        let (name, embeds) = (WeightsFile::name(&self.library), weights.is_embedded(purpose == Use::Crate));
        output.add(format!("{folder}{module}"), &WeightsFile::module(&self.library, embeds));
        if embeds || purpose == Use::Crate {
            output.add_weights(format!("{folder}{name}"), weights.bytes.clone());
        }
    }

    /// The weights that a package's sessions have to load.
    pub fn external_weights(&self) -> Option<&Packed> {
        self.weights.as_ref().filter(|weights| !weights.is_embedded(false)).map(|weights| &weights.bytes)
    }

    pub fn add_code(&self, output: &mut Output, purpose: Use) {
        self.add_weights(output, "src/", "weights_file.rs", purpose);
        for (path, text) in self.library.rust_files() {
            output.add(format!("src/{path}"), &text);
        }
        if let Some(DeviceCode { source, module }) = &self.device_code {
            output.add("src/kernels.cu", source);
            output.add("src/device_code.rs", module);
        }
    }
}
