//! Protocol Buffers' text format, without a schema. Every value is kept as text, and keys may repeat.
//!
//! The libraries for it need descriptors, and keep no places for messages.

use std::sync::Arc;

use gearsmith_core::limits;

use super::report::Report;
use crate::decode::check_decoded;
use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::source::{Place, Source, Text};
use crate::span::fold;

/// Where a value without quotes ends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    Words,
    /// As in atc's compression config, whose values hold `:`, `,` and `;`.
    Lines,
}

/// `None` comes with an error.
pub(super) fn parse(
    source: &Arc<Source>,
    values: Values,
    strict: bool,
    diagnostics: &mut Diagnostics,
) -> Option<Table> {
    let mut parser = Parser { source, at: 0, values, look_alikes: Vec::new() };
    let parsed = parser.fields(None, 0);
    for (c, place) in parser.look_alikes {
        Report::new(strict, diagnostics).look_alike(&place, c);
    }
    let fault =
        |(place, cause): Fault| _ = check_decoded(&place, diagnostics).then(|| diagnostics.error(&place, cause));
    parsed.map_err(fault).ok().filter(|table| table.check_decoded(diagnostics))
}

type Fault = (Place, String);

struct Parser<'a> {
    source: &'a Arc<Source>,
    at: usize,
    values: Values,
    look_alikes: Vec<(char, Place)>,
}

impl Parser<'_> {
    /// Reads fields up to the end of the file, or `within` a block up to its closing mark. The place is where that
    /// opened.
    fn fields(&mut self, within: Option<(char, &Place)>, depth: usize) -> Result<Table, Fault> {
        let mut entries = Vec::new();
        loop {
            match (self.next(), within) {
                (None, None) => return Ok(Table { entries }),
                (None, Some((close, open))) => {
                    return Err((open.clone(), format!("this is never closed with `{close}`")));
                }
                (_, Some((close, _))) if self.eat(close) => return Ok(Table { entries }),
                _ => {}
            }
            let key = self.take_while(|c| c.is_alphanumeric() || c == '_');
            let has_colon = !key.value.is_empty() && self.eat(':');
            let key = Text { value: key.value.chars().map(fold).collect(), ..key };
            let start = self.at;
            if key.value.is_empty() {
                return Err(self.unexpected("a key"));
            } else if let Some((_, close)) = [('{', '}'), ('<', '>')].into_iter().find(|marks| self.eat(marks.0)) {
                let place = self.source.place(self.source.text.floor_char_boundary(self.at - 1)..self.at);
                if depth == limits::DEPTH {
                    return Err((place, format!("blocks are over the limit of {} deep", limits::DEPTH)));
                }
                entries.push((key, Value { kind: Kind::Table(self.fields(Some((close, &place)), depth + 1)?), place }));
            } else if !has_colon {
                return Err((key.place, format!("`{}` is followed by neither `:` nor `{{`", key.value)));
            } else if self.values == Values::Lines && self.source.text[start..self.at].contains('\n') {
                return Err((key.place, format!("`{}` has no value", key.value)));
            } else if self.values == Values::Words && self.eat('[') {
                while !self.eat(']') {
                    entries.push((key.clone(), self.value()?));
                    self.eat(',');
                }
            } else {
                entries.push((key, self.value()?));
            }
            _ = self.eat(',') || self.eat(';');
        }
    }

    fn value(&mut self) -> Result<Value, Fault> {
        let Text { value, place } = match ['"', '\''].into_iter().find(|&quote| self.eat(quote)) {
            Some(quote) => {
                let text = self.take_while(|c| c != quote && c != '\n');
                if self.rest().starts_with('\n') || !self.eat(quote) {
                    return Err((text.place, "this quote is never closed".into()));
                }
                text
            }
            None => {
                let ends = if self.values == Values::Words { " \t\n#,;:{}<>[]\"'" } else { "\n#}" };
                Some(self.take_while(|c| !ends.contains(c)))
                    .filter(|it| !it.value.is_empty())
                    .ok_or_else(|| self.unexpected("a value"))?
            }
        };
        Ok(Value { kind: Kind::Text(value), place })
    }

    fn rest(&self) -> &str {
        &self.source.text[self.at..]
    }

    /// Skips white space and comments, and returns what follows.
    fn next(&mut self) -> Option<char> {
        loop {
            let rest = self.rest().trim_start_matches(|c| fold(c).is_whitespace());
            let (next, start) = (rest.chars().next(), self.source.text.len() - rest.len());
            if next.map(fold) != Some('#') {
                self.at = start;
                return next;
            }
            self.at = start + rest.find('\n').unwrap_or(rest.len());
        }
    }

    fn eat(&mut self, mark: char) -> bool {
        let Some(written) = self.next().filter(|&next| fold(next) == mark) else { return false };
        let bytes = self.at..self.at + written.len_utf8();
        self.at = bytes.end;
        self.look_alikes.extend((written != mark).then(|| (written, self.source.place(bytes))));
        true
    }

    /// Without white space at its end.
    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> Text {
        let (rest, start) = (self.rest(), self.at);
        let end = rest.find(|c| !belongs(fold(c))).unwrap_or(rest.len());
        let value = rest[..end].trim_end().to_owned();
        self.at += end;
        Text { place: self.source.place(start..start + value.len()), value }
    }

    fn unexpected(&self, expected: &str) -> Fault {
        let next = self.rest().chars().next();
        let found = next.map_or("the end of the file".into(), |c| format!("`{c}`"));
        (
            self.source.place(self.at..self.at + next.map_or(0, char::len_utf8)),
            format!("expected {expected}, but found {found}"),
        )
    }
}

/// The keys of one block, each taken as its type. A value that is not of that is an error, and counts as left out.
pub(super) struct Fields<'a> {
    pub rest: Table,
    pub known: Vec<String>,
    pub diagnostics: &'a mut Diagnostics,
}

impl<'a> Fields<'a> {
    pub fn new(rest: Table, diagnostics: &'a mut Diagnostics) -> Self {
        Self { rest, known: Vec::new(), diagnostics }
    }

    pub fn place(&self, key: &str) -> Option<Place> {
        self.rest.get(key).map(|value| value.place.clone())
    }

    pub fn text(&mut self, key: &str) -> Option<Text> {
        self.known.push(key.into());
        self.rest.take(key)?.text(&format!("`{key}`"), self.diagnostics)
    }

    /// Every value of a key that may repeat.
    pub fn all(&mut self, key: &str) -> Vec<Value> {
        self.known.push(key.into());
        self.rest.entries.extract_if(.., |entry| entry.0.value.eq_ignore_ascii_case(key)).map(|entry| entry.1).collect()
    }

    fn parsed<T>(&mut self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let Text { value, place } = self.text(key)?;
        let parsed = parse(&value.chars().map(fold).collect::<String>().to_lowercase());
        parsed.or_else(|| {
            Value { kind: Kind::Text(value), place }.expected(&format!("`{key}`"), expected, self.diagnostics)
        })
    }

    pub fn whole(&mut self, key: &str, [least, most]: [i64; 2]) -> Option<i64> {
        let within = |text: &str| text.parse().ok().filter(|number| (least..=most).contains(number));
        self.parsed(key, &format!("a whole number from {least} to {most}"), within)
    }

    pub fn float(&mut self, key: &str) -> Option<f32> {
        self.parsed(key, "a number", |text| text.trim_end_matches('f').parse().ok().filter(|it: &f32| it.is_finite()))
    }

    pub fn switch(&mut self, key: &str) -> Option<bool> {
        self.word(key, &[("true", true), ("false", false), ("1", true), ("0", false), ("t", true), ("f", false)], 2)
    }

    /// A message names the first `shown` of the words.
    pub fn word<T: Copy>(&mut self, key: &str, words: &[(&str, T)], shown: usize) -> Option<T> {
        let expected = Vec::from_iter(words[..shown].iter().map(|word| format!("`{}`", word.0))).join(" or ");
        self.parsed(key, &expected, |text| Some(words.iter().find(|word| word.0.eq_ignore_ascii_case(text))?.1))
    }

    /// Reports each key that nothing took.
    pub fn refuse_rest(&mut self, within: &str) {
        self.rest.refuse_rest(within, self.known.iter().map(String::as_str), self.diagnostics);
    }
}
