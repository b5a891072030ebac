//! Where NVIDIA's libraries may be: in a toolkit, in a conda environment, or where `pip` puts them.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// A library's files in the order in which they are tried, and its folder among NVIDIA's packages for CUDA 12.
pub struct Library {
    pub files: &'static [&'static str],
    pub package: &'static str,
}

/// The path that a variable has, unless it is empty.
pub fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Library {
    /// Its files in the toolkit or the environment that is active.
    pub fn in_environment(&self) -> Vec<PathBuf> {
        let roots = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
        roots.flat_map(|root| self.below(&root)).collect()
    }

    /// Its bare names, for the system's loader to find, and then its files in the toolkit's usual place.
    pub fn in_system(&self) -> Vec<PathBuf> {
        self.files.iter().map(PathBuf::from).chain(self.below(Path::new("/usr/local/cuda"))).collect()
    }

    /// Its files below the root of a toolkit, of an environment, or of what `pip` installs.
    pub fn below(&self, root: &Path) -> Vec<PathBuf> {
        let pythons = fs::read_dir(root.join("lib")).into_iter().flatten().flatten().map(|entry| entry.path());
        let sites = pythons.chain([root.join("Lib")]).map(|python| python.join("site-packages"));
        let packages =
            sites.chain([root.to_owned()]).flat_map(|it| [self.package, "cu13"].map(|own| it.join("nvidia").join(own)));
        let folders = ["", "lib64", "lib", "bin", "bin/x64", "bin/x86_64"];
        let folders = [root.to_owned()].into_iter().chain(packages).flat_map(|base| folders.map(|it| base.join(it)));
        folders.flat_map(|folder| self.files.iter().map(move |it| folder.join(it))).filter(|it| it.is_file()).collect()
    }
}
