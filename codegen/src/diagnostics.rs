//! Errors and warnings: collected, then shown together in rustc's style.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::source::Place;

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
}

impl Diagnostic {
    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help.push(help.into());
        self
    }

    /// Offers the candidate that `written` is a likely slip for, or else lists them all.
    pub fn suggest<'a>(&mut self, written: &str, candidates: impl IntoIterator<Item = &'a str>) -> &mut Self {
        self.help(suggestion(written, candidates))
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
            let annotation = AnnotationKind::Primary.span(bytes.clone());
            group = group.element(Snippet::source(&source.text).path(&source.name).annotation(annotation));
        }
        renderer.render(&[group.elements(self.help.iter().map(|help| Level::HELP.message(help)))])
    }
}

/// Everything that the generator has to say about its input. `Display` prints it as rustc would.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Diagnostics {
    list: Vec<Diagnostic>,
}

impl Diagnostics {
    /// Whether there is nothing to show, not even a warning.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The messages as text, with ANSI colours on request.
    pub fn render(&self, colour: bool) -> String {
        const MOST: usize = 100;
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let mut shown: Vec<String> = self.list.iter().take(MOST).map(|each| each.render(&renderer)).collect();
        if self.list.len() > MOST {
            shown.push(format!("… and {} more", self.list.len() - MOST));
        }
        shown.join("\n\n")
    }

    /// A single error that points at no text.
    pub(crate) fn of(message: impl Into<String>) -> Self {
        let mut diagnostics = Self::default();
        diagnostics.error(&Place::Nowhere, message);
        diagnostics
    }

    pub(crate) fn error(&mut self, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.report(Severity::Error, place, message)
    }

    pub(crate) fn warning(&mut self, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.report(Severity::Warning, place, message)
    }

    pub(crate) fn report(&mut self, severity: Severity, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        let index = self.list.len();
        self.list.push(Diagnostic { severity, place: place.clone(), message: message.into(), help: Vec::new() });
        &mut self.list[index]
    }

    pub(crate) fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.list.iter().filter(|each| each.severity == Severity::Error)
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.errors().next().is_some()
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
pub(crate) fn suggestion<'a>(written: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(written, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "there are none here".into(),
        None => format!("expected one of `{}`", candidates.join("`, `")),
    }
}
