//! The Python module. `GEARSMITH_PYTHON` names the interpreter.

use std::env;

use super::{has, skip};
use crate::{Folder, Outcome};

/// A folder with the libraries and the tests beside them, if the interpreter has these modules.
fn prepared(modules: &str, what: &str) -> Option<Folder> {
    has(interpreter(), &["-c", &format!("import {modules}")], what).then(|| {
        let folder = Folder::with_libraries();
        folder.fixtures(&["pyproject.toml", "reference.py", "with_numpy.py", "with_torch.py", "with_weights.py"]);
        folder
    })
}

pub(super) fn interpreter() -> String {
    env::var("GEARSMITH_PYTHON").unwrap_or("python3".into())
}

impl Folder {
    pub(super) fn python(&self, line: &str) -> Outcome {
        Outcome::of(self.command(&interpreter(), line).env("PYTHONPATH", self.path("lib")))
    }
}

#[test]
fn numpy_arrays() {
    // Older versions of NumPy cannot share a read-only array through DLPack.
    if let Some(folder) = prepared("numpy; numpy.ones(1).__dlpack__(max_version=(1, 0))", "the Python module") {
        let outcome = folder.python("with_numpy.py --verbose");
        outcome.succeeds().says("\nOK");
        outcome.stderr.lines().filter_map(|line| line.split_once("... skipped ")).for_each(|(_, why)| skip(why));
    }
}

#[test]
fn weights() {
    if let Some(folder) = prepared("numpy", "weights from Python") {
        folder.python("with_weights.py").succeeds().says("\nOK");
    }
}

#[test]
#[ignore = "it needs PyTorch, which `.ci/run --all` installs"]
fn pytorch_tensors() {
    let folder = Folder::with_libraries();
    folder.fixtures(&["reference.py", "with_torch.py"]).python("with_torch.py").succeeds().says("\nOK");
}

#[test]
fn the_modules_and_their_tests_pass_mypy_and_ruff() {
    if let Some(folder) = prepared("numpy, mypy, ruff", "the lints of the Python module") {
        for line in ["-m ruff check .", "-m ruff format --diff .", "-m mypy ."] {
            let outcome = folder.python(line);
            assert_eq!(outcome.status, Some(0), "{}{}", outcome.stdout, outcome.stderr);
        }
    }
}
