//! `gearsmith gears`, run as users run it.

mod config;
mod notation;
mod usage;
mod whole;

use std::process::Command;

use serde_json::Value;

/// A command line of `gearsmith gears --json`.
struct Gears {
    arguments: Vec<String>,
    config: Option<Vec<u8>>,
}

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Flags, separated by ` --`, so that a value may hold spaces.
fn flags(line: &str) -> Gears {
    Gears { arguments: Vec::new(), config: None }.and(line)
}

fn config(contents: impl Into<Vec<u8>>) -> Gears {
    Gears { arguments: vec!["--config=config.ini".into()], config: Some(contents.into()) }
}

fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gearsmith"));
    command.arg("gears");
    command
}

fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Gears {
    fn and(mut self, line: &str) -> Self {
        self.arguments.extend(format!(" {line}").split(" --").skip(1).map(|flag| format!("--{flag}")));
        self
    }

    fn run(&self, more: &[&str]) -> Outcome {
        let folder = tempfile::tempdir().unwrap();
        if let Some(contents) = &self.config {
            std::fs::write(folder.path().join("config.ini"), contents).unwrap();
        }
        run(command().current_dir(&folder).arg("--json").args(&self.arguments).args(more))
    }

    /// Even strict reading gives `expected`, and says nothing.
    #[track_caller]
    fn gives(&self, expected: Value) {
        let outcome = self.run(&["--strict"]);
        assert_eq!((outcome.json(), outcome.stderr.as_str()), (expected, ""));
    }

    #[track_caller]
    fn fails(&self, message: &str) {
        self.run(&[]).is_error(message);
    }

    /// It is read with a warning that Ascend's tools refuse `what`, and strict reading refuses it too.
    #[track_caller]
    fn is_quirk(&self, what: &str) -> Value {
        self.run(&["--strict"]).is_error(&format!("Ascend's tools refuse {what}"));
        self.run(&[]).says(&format!("warning: Ascend's tools refuse {what}")).json()
    }
}

impl Outcome {
    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    fn says(&self, message: &str) -> &Self {
        assert!(self.stderr.contains(message), "expected: {message}\ngot:\n{}", self.stderr);
        self
    }

    #[track_caller]
    fn is_error(&self, message: &str) {
        self.says(&format!("error: {message}")).says("= help: ");
        assert_eq!((self.status, self.stdout.as_str()), (Some(1), ""));
    }
}
