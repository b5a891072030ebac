//! The commands, and the generator's `Builder`, used as users use them.

mod advise;
mod bank;
mod bench;
mod cache;
mod calibrate;
mod commands;
mod completions;
mod formats;
mod inputs;
mod manual;
mod models;
mod native;
mod output;
mod projects;
mod run;
mod tune;
mod weights;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// The smallest spec with a gear and a fallback.
const SPEC: &str = r#"
[op.scores]
kind = "softmax"
inputs = { x = ["rows", 4] }
gears = { rows = [2] }
"#;

/// A folder outside every workspace, with [`SPEC`] in `demo.toml`.
struct Folder(TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("demo.toml", SPEC);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Writes a library package. `more` follows the `[package]` table.
    fn package(&self, dir: &str, name: &str, more: &str) -> &Self {
        let manifest = format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2024\"\n{more}");
        self.write(&format!("{dir}/Cargo.toml"), manifest).write(&format!("{dir}/src/lib.rs"), "")
    }

    /// What is built is kept for other tests, and for the next time.
    fn command(&self, program: &str, line: &str) -> Command {
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let mut command = Command::new(program);
        command.args(line.split_whitespace()).current_dir(&self.0);
        command.env("CARGO_TARGET_DIR", kept.join("projects")).env("GEARSMITH_CACHE", kept.join("cache"));
        command.env("CARGO_INCREMENTAL", "0").env("CARGO_PROFILE_DEV_DEBUG", "false");
        command
            .env("CARGO_TERM_COLOR", "never")
            .env_remove("CLICOLOR_FORCE")
            .env_remove("NO_COLOR")
            .env_remove("TUNE_BANK_PATH");
        command
    }

    fn users_command(&self, line: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_gearsmith"), line)
    }

    /// It optimises less than for a user, which takes a third of the time. Programs and libraries then share one runtime.
    fn gearsmith_command(&self, line: &str) -> Command {
        let mut command = self.users_command(line);
        command.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1").env("CARGO_PROFILE_RELEASE_LTO", "off");
        command.env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo");
        command
    }

    fn gearsmith(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.gearsmith_command(line))
    }

    /// Optimising the runtime for each project would take longer than all the rest.
    fn cargo_command(&self, line: &str) -> Command {
        self.command(env!("CARGO"), &format!("--config=profile.dev.package.gearsmith.opt-level=0 {line}"))
    }

    fn cargo(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.cargo_command(line))
    }
}

/// A folder of this repository, quoted for a manifest.
fn checkout(folder: &str) -> String {
    format!("'{}'", Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(folder).display())
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    fn succeeds(&self) -> &Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn prints(&self, text: &str) -> &Self {
        assert!(self.succeeds().stdout.contains(text), "expected: {text}\ngot:\n{}", self.stdout);
        self
    }

    #[track_caller]
    fn says(&self, message: &str) -> &Self {
        assert!(self.stderr.contains(message), "expected: {message}\ngot:\n{}", self.stderr);
        self
    }

    #[track_caller]
    fn fails(&self, message: &str) -> &Self {
        assert_eq!((self.says(message).status, self.stdout.as_str()), (Some(1), ""));
        self
    }
}
