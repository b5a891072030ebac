//! Where the readers send their messages, and the one place that knows what strict means.

use std::fmt::Display;

use crate::diagnostics::{Diagnostic, Diagnostics, Severity};
use crate::source::Place;
use crate::span::fold;

pub(super) struct Report<'a> {
    strict: bool,
    diagnostics: &'a mut Diagnostics,
    errors: usize,
}

impl<'a> Report<'a> {
    pub fn new(strict: bool, diagnostics: &'a mut Diagnostics) -> Self {
        Self { strict, diagnostics, errors: 0 }
    }

    pub fn error(&mut self, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.say(Severity::Error, place, message)
    }

    /// Reports something that has one evident meaning, but that Ascend's tools refuse.
    pub fn quirk(&mut self, place: &Place, what: impl Display) -> &mut Diagnostic {
        let severity = if self.strict { Severity::Error } else { Severity::Warning };
        self.say(severity, place, format!("Ascend's tools refuse {what}"))
    }

    /// Reports a character that stands for an ASCII one, such as a full-width comma.
    pub fn look_alike(&mut self, place: &Place, written: char) {
        self.quirk(place, format!("`{written}`, which is not ASCII")).help(format!("write `{}`", fold(written)));
    }

    pub fn say(&mut self, severity: Severity, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.errors += usize::from(severity == Severity::Error);
        self.diagnostics.report(severity, place, message)
    }

    pub fn has_errors(&self) -> bool {
        self.errors > 0
    }
}

/// "1 value", "2 values".
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Like collecting into an `Option`, but goes on after a `None`, so that every item gets to report its errors.
pub(super) fn every<T>(items: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    let items: Vec<Option<T>> = items.into_iter().collect();
    items.into_iter().collect()
}
