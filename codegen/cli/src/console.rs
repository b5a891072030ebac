//! Results go to standard output, and messages to standard error, in colour on a terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anstream::ColorChoice;
use anyhow::Context;
use clap::builder::styling::{AnsiColor, Style};
use gearsmith_codegen::Diagnostics;

/// Prints a result, ending in one newline.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    print_with(|out| writeln!(out, "{}", text.to_string().trim_end()))
}

/// Prints a result. A reader that stops early is no error.
pub fn print_with(write: impl FnOnce(&mut BufWriter<StdoutLock<'_>>) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Does some work, and says every few seconds that it is still at it.
pub fn with_progress<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    let (start, (working, done)) = (Instant::now(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_secs(5)) == Err(RecvTimeoutError::Timeout) {
                say(format_args!("  {doing}… {} s", start.elapsed().as_secs()));
            }
        });
        let _working = working;
        work()
    })
}

pub fn warn(warnings: &Diagnostics) {
    if !warnings.is_empty() {
        say(format_args!("{}\n", warnings.render(has_colour())));
    }
}

pub fn fail(error: &anyhow::Error) {
    let style = if has_colour() { AnsiColor::BrightRed.on_default().bold() } else { Style::new() };
    match error.downcast_ref::<Diagnostics>() {
        Some(diagnostics) => say(diagnostics.render(has_colour())),
        None => say(format_args!("{style}error{style:#}: {error:#}")),
    }
}

/// A message that cannot be shown is no reason to stop, and the exit status still tells of a failure.
pub fn say(message: impl Display) {
    let _ = writeln!(anstream::stderr(), "{message}");
}

/// A model's names could hold a terminal's commands.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect()
}

/// Each column has a title, and whether it holds numbers.
pub fn table(columns: &[(&str, bool)], rows: impl Iterator<Item = Vec<String>>, indent: &str) -> String {
    let titles = columns.iter().map(|column| column.0.to_owned()).collect();
    let rows: Vec<Vec<String>> =
        [titles].into_iter().chain(rows.map(|row| row.iter().map(|cell| plain(cell)).collect())).collect();
    let widths: Vec<usize> = (0..columns.len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(columns).zip(&widths).map(|((cell, column), &width)| match column.1 {
            true => format!("{cell:>width$}"),
            false => format!("{cell:width$}"),
        });
        format!("{indent}{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

fn has_colour() -> bool {
    anstream::AutoStream::choice(&io::stderr()) != ColorChoice::Never
}
