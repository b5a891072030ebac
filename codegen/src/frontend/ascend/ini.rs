//! The syntax of a config file: sections, `key=value`, quotes and comments.

use crate::span::{Span, fold};

pub(super) enum Line<'a> {
    Section(Span<'a>),
    Setting { key: Span<'a>, value: Span<'a>, comment: Option<Span<'a>> },
    Malformed { at: Span<'a>, cause: &'static str, help: &'static str },
}

impl<'a> Line<'a> {
    /// What it says, without a comment that follows.
    pub fn parts(&self) -> Vec<Span<'a>> {
        match *self {
            Self::Section(part) | Self::Malformed { at: part, .. } => vec![part],
            Self::Setting { key, value, .. } => vec![key, value],
        }
    }
}

/// The lines of `file` that are neither blank nor comments.
pub(super) fn lines(file: Span<'_>) -> impl Iterator<Item = Line<'_>> {
    file.split('\n').filter(|line| !is_blank_or_comment(*line)).map(|line| match line.strip_prefix('[') {
        Some(opened) => section(line, opened),
        None => setting(line),
    })
}

fn section<'a>(line: Span<'a>, opened: Span<'a>) -> Line<'a> {
    match opened.split_once(']') {
        Some((name, rest)) if is_blank_or_comment(rest) => Line::Section(name),
        _ => Line::Malformed {
            at: line,
            cause: "this line starts with `[`, but is not a section's header",
            help: "write a header alone on its line, as `[ascend_context]`, and keep each value on one line",
        },
    }
}

fn setting(line: Span<'_>) -> Line<'_> {
    let malformed = |at, cause, help| Line::Malformed { at, cause, help };
    let Some((key, value)) = line.split_once('=').filter(|(key, _)| !key.is_empty() && !key.contains('#')) else {
        return malformed(line, "this line is not `key=value`", "keep each value on one line; comments start with `#`");
    };
    let key = key.unquoted();
    let Some((quote, opened)) = ['"', '\''].into_iter().find_map(|quote| Some((quote, value.strip_prefix(quote)?)))
    else {
        let (value, comment) = value.split_once('#').map_or((value, None), |(before, after)| (before, Some(after)));
        return Line::Setting { key, value, comment };
    };
    match opened.split_once(quote) {
        Some((value, rest)) if is_blank_or_comment(rest) => {
            Line::Setting { key, value, comment: Some(rest).filter(|it| !it.is_empty()) }
        }
        Some((_, rest)) => {
            malformed(rest, "text follows the closing quote", "put the whole value in one pair of quotes")
        }
        None => {
            malformed(value, "this quote is never closed", "close it on the same line, with the same kind of quote")
        }
    }
}

/// A `;` separates items inside a value, so it starts a comment only where no value can go on.
fn is_blank_or_comment(text: Span) -> bool {
    text.as_str().chars().next().map(fold).is_none_or(|first| first == '#' || first == ';')
}
