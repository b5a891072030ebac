//! What a run of the tests leaves out.

use std::env;
use std::io::{self, Write};

/// Prints past the test runner's capture, so that a passing run shows it too.
pub fn announce(message: &str) {
    io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
}

/// Says that a check cannot run here. With `GEARSMITH_TEST_NO_SKIPS` set, as in CI, the test fails instead.
#[track_caller]
pub fn skip(what_and_why: &str) {
    assert!(env::var_os("GEARSMITH_TEST_NO_SKIPS").is_none(), "may not skip {what_and_why}");
    announce(&format!("skipped {what_and_why}"));
}
