//! What the programs that answer the command's requests have in common.
//!
//! This file is compiled twice: into those programs, and into the command, so that it is checked. It may depend on
//! `gearsmith` alone.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use gearsmith::measure::{ANSWER, FAILED, SHARED};
use gearsmith::{Entry, Weights};

pub type Fallible<T> = Result<T, Box<dyn Error>>;

/// Answers each line of the input with one line. If the server could not start, every answer is that error.
pub fn answer_all<S>(mut server: Fallible<S>, answer: impl Fn(&mut S, &str) -> Fallible<String>) -> ExitCode {
    for request in io::stdin().lines().map_while(Result::ok) {
        let result = server.as_mut().map_err(|error| error.to_string().into()).and_then(|it| answer(it, &request));
        let line = result.unwrap_or_else(|error| format!("{FAILED}{error}")).replace('\n', " ");
        println!("\n{ANSWER}{line}");
    }
    ExitCode::SUCCESS
}

/// Those of the file that is the program's argument, if it has one.
pub fn weights(entries: &[&'static Entry]) -> gearsmith::Result<Weights> {
    Ok(env::args_os().nth(1).map(|file| Weights::open(entries, file)).transpose()?.unwrap_or_default())
}

/// A file in the folder that the program shares with the command, or with another program.
pub fn shared_file(name: &str) -> PathBuf {
    Path::new(&env::var_os(SHARED).unwrap_or_default()).join(name)
}

/// With a space between each two.
pub fn joined(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}

/// ‖ours − theirs‖ / ‖theirs‖, from pairs of elements. It is infinite if only one of a pair is NaN.
pub fn relative_error(pairs: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (mut error, mut norm) = (0.0, 0.0);
    for (ours, theirs) in pairs {
        error += if ours == theirs || (ours.is_nan() && theirs.is_nan()) { 0.0 } else { (ours - theirs).powi(2) };
        norm += if theirs.is_finite() { theirs * theirs } else { 0.0 };
    }
    let ratio = if error == 0.0 { 0.0 } else { (error / norm).sqrt() };
    if ratio.is_nan() { f64::INFINITY } else { ratio }
}
