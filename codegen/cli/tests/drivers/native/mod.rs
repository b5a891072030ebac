//! What `gearsmith build` and the tiling export write, used from C, C++ and Python. The programs are in `fixtures`.

mod allocating;
mod c;
mod command;
#[cfg(unix)]
mod fork;
mod images;
mod interface;
mod manual;
mod panics;
mod python;
mod tiling;

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use gearsmith_test_support::skip;

use crate::{Folder, Outcome};

const WARNINGS: &str = "-Wall -Wextra -Werror -pedantic";

impl Folder {
    /// The libraries `odd`, `layers` and `geglu`, in `lib`, which is not where they were written. Each is compiled only once.
    fn with_libraries() -> Self {
        let folder = Self::with_fixtures(&["odd.toml"]);
        let as_a_user = |line| Outcome::of(&mut folder.users_command(line));
        as_a_user("build odd.toml --out first").prints("written to `first`");
        as_a_user("build --aclnn --out first").prints("acl/acl.h, aclnnop/aclnn_geglu.h, geglu.h, geglu.pc, geglu.py");
        folder.with_layers().gearsmith("build layers.toml --out first").prints("layers.py, layers.weights");
        fs::rename(folder.path("first"), folder.path("lib")).unwrap();
        folder
    }

    fn with_fixtures(names: &[&str]) -> Self {
        let folder = Self::new();
        folder.fixtures(names);
        folder
    }

    fn fixtures(&self, names: &[&str]) -> &Self {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/drivers/native/fixtures");
        names.iter().fold(self, |folder, name| folder.write(name, fs::read(fixtures.join(name)).unwrap()))
    }

    /// Runs a command line, in which programs find the shared libraries.
    fn execute(&self, line: &str) -> Outcome {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let program = program.strip_prefix("./").map_or(program.into(), |own| self.path(own).display().to_string());
        Outcome::of(self.command(&program, arguments).env("LD_LIBRARY_PATH", self.path("lib")))
    }
}

/// Whether a program runs with these arguments. If not, `what` is skipped.
fn has(program: impl AsRef<OsStr>, arguments: &[&str], what: &str) -> bool {
    let runs = Command::new(&program).args(arguments).output().is_ok_and(|output| output.status.success());
    if !runs {
        skip(&format!("{what}: `{} {}` fails", program.as_ref().display(), arguments.join(" ")));
    }
    runs
}

/// Whether the tests' command lines, which are for GCC on Linux, can run.
fn has_gcc(what: &str) -> bool {
    if cfg!(not(target_os = "linux")) {
        skip(&format!("{what}: its command lines are for Linux"));
    }
    cfg!(target_os = "linux") && has("g++", &["--version"], what)
}
