//! Where NVRTC may be.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::VARIABLE;

/// Machine code from CUDA 12 also runs under the drivers of 13, but not the reverse, so 12 comes first.
const NAMES: &[&str] =
    if cfg!(windows) { &["nvrtc64_120_0.dll", "nvrtc64_130_0.dll"] } else { &["libnvrtc.so.12", "libnvrtc.so.13"] };

/// Below the root of a toolkit, of a conda environment, or of what `pip` installs.
const FOLDERS: &[&str] = &[
    "",
    "lib64",
    "lib",
    "bin",
    "bin/x64",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cuda_nvrtc/bin",
    "nvidia/cu13/lib",
    "nvidia/cu13/bin/x86_64",
];

/// The paths to try in order, and what to say if none loads. If the variable is set, nothing else is tried.
pub(crate) fn candidates() -> (Vec<PathBuf>, String) {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(path) = variable(VARIABLE) {
        let missing = format!("{VARIABLE} is `{}`, but no NVRTC can be loaded from there", path.display());
        return (if path.is_file() { vec![path] } else { below(&path) }, missing);
    }
    let roots = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
    let mut paths: Vec<PathBuf> = roots.flat_map(|root| below(&root)).collect();
    // A bare name is for the system's loader to find.
    paths.extend(NAMES.iter().map(PathBuf::from).chain(below(Path::new("/usr/local/cuda"))));
    (paths, "NVRTC, which compiles the CUDA kernels, cannot be found".into())
}

fn below(root: &Path) -> Vec<PathBuf> {
    let pythons = fs::read_dir(root.join("lib")).into_iter().flatten().flatten().map(|entry| entry.path());
    let sites =
        pythons.chain([root.join("Lib")]).map(|python| python.join("site-packages")).filter(|site| site.is_dir());
    let folders =
        [root.to_owned()].into_iter().chain(sites).flat_map(|base| FOLDERS.iter().map(move |it| base.join(it)));
    folders.flat_map(|folder| NAMES.iter().map(move |name| folder.join(name))).filter(|path| path.is_file()).collect()
}
