//! Errors and warnings: collected, then shown together in rustc's style.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::source::Place;

/// How many messages are shown, and how many names one of them lists.
const MOST_SHOWN: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Error,
    Warning,
    Note,
}

/// One message: the place, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Diagnostic {
    pub severity: Severity,
    pub place: Place,
    pub message: String,
    pub help: Vec<String>,
    /// Its position among the errors, or among the other messages.
    rank: usize,
}

impl Diagnostic {
    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help.push(help.into());
        self
    }

    /// For help that takes a search. Searching for each of many messages would take quadratic time, so those that are
    /// not shown go without.
    pub fn help_with(&mut self, search: impl FnOnce() -> Option<String>) -> &mut Self {
        self.help.extend((self.rank < MOST_SHOWN).then(search).flatten());
        self
    }

    /// Offers the candidate that `written` is a likely slip for, or else lists them all.
    pub fn suggest<'a>(&mut self, written: &str, candidates: impl IntoIterator<Item = &'a str>) -> &mut Self {
        self.help_with(|| Some(suggestion(written, candidates)))
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Place::Bytes(source, bytes) = &self.place
            && source.text.get(bytes.clone()).is_some()
        {
            let start = source.text[..bytes.start].rfind('\n').map_or(0, |end| end + 1);
            let end = source.text[bytes.end..].find('\n').map_or(source.text.len(), |end| bytes.end + end);
            let line = source.text[..start].matches('\n').count() + 1;
            // Laying out a huge excerpt takes long, and nobody could read it.
            group = if end - start > 20_000 {
                let column = source.text[start..bytes.start].chars().count() + 1;
                group.element(Origin::path(&source.name).line(line).char_column(column))
            } else {
                let annotation = AnnotationKind::Primary.span(bytes.start - start..bytes.end - start);
                group.element(
                    Snippet::source(&source.text[start..end])
                        .line_start(line)
                        .path(&source.name)
                        .annotation(annotation),
                )
            };
        }
        renderer.render(&[group.elements(self.help.iter().map(|help| Level::HELP.message(help)))])
    }
}

/// Everything that the generator has to say about its input. `Display` prints it as rustc would.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Diagnostics {
    errors: Vec<Diagnostic>,
    /// The warnings and notes, each with the number of errors that came before it.
    others: Vec<(usize, Diagnostic)>,
}

impl Diagnostics {
    /// Whether there is nothing to show, not even a warning.
    pub fn is_empty(&self) -> bool {
        self.errors.is_empty() && self.others.is_empty()
    }

    /// The messages as text, with ANSI colours on request.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        // Errors have the first claim on the room, and all keep their order.
        let others = self.others.iter().map(|(errors, other)| (*errors, other));
        let mut chosen: Vec<_> = self.errors.iter().enumerate().chain(others).take(MOST_SHOWN).collect();
        chosen.sort_by_key(|(errors, each)| (*errors, each.severity == Severity::Error));
        let mut shown: Vec<String> = chosen.iter().map(|(_, each)| each.render(&renderer)).collect();
        if let more @ 1.. = self.errors.len() + self.others.len() - shown.len() {
            shown.push(format!("… and {more} more"));
        }
        shown.join("\n\n")
    }

    /// A single error that points at no text.
    pub(crate) fn of(message: impl Into<String>) -> Self {
        Self::at(&Place::Nowhere, message)
    }

    pub(crate) fn at(place: &Place, message: impl Into<String>) -> Self {
        let mut diagnostics = Self::default();
        diagnostics.error(place, message);
        diagnostics
    }

    /// With help for its last error.
    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.errors.last_mut().expect("it has an error").help(help);
        self
    }

    pub(crate) fn error(&mut self, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.report(Severity::Error, place, message)
    }

    pub(crate) fn warning(&mut self, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.report(Severity::Warning, place, message)
    }

    pub(crate) fn report(&mut self, severity: Severity, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        let new = |rank| Diagnostic { severity, place: place.clone(), message: message.into(), help: Vec::new(), rank };
        let (errors, others) = (self.errors.len(), self.others.len());
        if severity == Severity::Error {
            self.errors.push(new(errors));
            &mut self.errors[errors]
        } else {
            self.others.push((errors, new(others)));
            &mut self.others[others].1
        }
    }

    pub(crate) fn extend(&mut self, more: Self) {
        self.others.extend(more.others.into_iter().map(|(errors, other)| (self.errors.len() + errors, other)));
        self.errors.extend(more.errors);
    }

    pub(crate) fn and(mut self, more: Self) -> Self {
        self.extend(more);
        self
    }

    /// Counting them takes constant time.
    pub(crate) fn errors(&self) -> std::slice::Iter<'_, Diagnostic> {
        self.errors.iter()
    }

    /// The bare text of the errors, for another message to give as its cause.
    pub(crate) fn into_cause(self) -> String {
        self.errors.into_iter().map(|error| error.message).collect()
    }

    /// Whether another error would still be shown.
    pub(crate) fn shows_more(&self) -> bool {
        self.errors.len() < MOST_SHOWN
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

/// The same as `Display`, so that `unwrap` and a `?` in `main` show readable messages.
impl fmt::Debug for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Diagnostics {}

/// The candidate that `written` is a likely slip for.
pub(crate) fn nearest<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written: String = written.to_lowercase().chars().take(64).collect();
    let distances = candidates.into_iter().map(|name| (strsim::osa_distance(&written, &name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= written.chars().count() / 3).map(|(_, name)| name)
}

/// "did you mean …", or the list of candidates.
fn suggestion<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(written, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "there are none here".into(),
        None if candidates.len() > MOST_SHOWN => format!("none of the {} here has a similar name", candidates.len()),
        None => format!("expected one of `{}`", candidates.join("`, `")),
    }
}

pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Diagnostics {
    Diagnostics::of(format!("the spec has no {what} `{name}`")).help(suggestion(name, known))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Source;

    #[test]
    fn an_error_is_not_lost_among_warnings_or_in_a_huge_line() {
        let (mut diagnostics, source) =
            (Diagnostics::default(), Source::new("big", format!("\n{}", "x".repeat(1 << 20))));
        for _ in 0..150 {
            diagnostics.warning(&source.place(5..6), "minor");
        }
        diagnostics.error(&source.place(900..901), "major");
        let text = diagnostics.to_string();
        assert!(text.ends_with("error: major\n--> big:2:900\n\n… and 51 more"), "{}", &text[text.len() - 200..]);
    }

    #[test]
    fn only_a_message_that_is_shown_searches_for_help() {
        let (mut diagnostics, mut searches) = (Diagnostics::default(), 0..);
        for _ in 0..1000 {
            diagnostics.error(&Place::Nowhere, "unknown").help_with(|| searches.next().map(|at| at.to_string()));
        }
        assert_eq!((searches.start, diagnostics.to_string().matches("help").count()), (100, 100));
    }
}
