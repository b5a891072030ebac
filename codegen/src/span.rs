//! Slices of users' text that know their place, and that take full-width punctuation for ASCII.

use std::fmt;
use std::ops::Range;

use crate::source::{Place, Text};

/// The ASCII character that a Chinese keyboard or a word processor replaced with `c`; otherwise `c`.
pub(crate) fn fold(c: char) -> char {
    match c {
        '！'..='～' => char::from_u32(u32::from(c) - u32::from('！') + u32::from('!')).unwrap_or(c),
        '、' => ',',
        '〜' => '~',
        '【' => '[',
        '】' => ']',
        '−' | '–' => '-',
        '“' | '”' => '"',
        '‘' | '’' => '\'',
        '\u{200B}' | '\u{FEFF}' => ' ',
        _ if c.is_whitespace() && !c.is_ascii() => ' ',
        _ => c,
    }
}

/// A part of a [`Text`], without the white space around it.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    text: &'a str,
    whole: &'a Place,
    /// Where `text` starts in the source of `whole`, if it stands there letter for letter.
    offset: Option<usize>,
}

impl<'a> Span<'a> {
    pub fn new(text: &'a Text) -> Self {
        let offset = match text.place_of(0..text.value.len()) {
            Place::Bytes(source, bytes) if source.text.get(bytes.clone()) == Some(&text.value) => Some(bytes.start),
            _ => None,
        };
        Self { text: &text.value, whole: &text.place, offset }.slice(0..text.value.len())
    }

    pub fn as_str(self) -> &'a str {
        self.text
    }

    pub fn is_empty(self) -> bool {
        self.text.is_empty()
    }

    pub fn folded(self) -> String {
        self.text.chars().map(fold).collect()
    }

    pub fn place(self) -> Place {
        self.place_of(0..self.text.len())
    }

    pub fn to_text(self) -> Text {
        Text { value: self.text.into(), place: self.place() }
    }

    /// The first character that is `wanted`, as it was written, and its place.
    pub fn find(self, wanted: impl Fn(char) -> bool) -> Option<(char, Place)> {
        let (start, c) = self.text.char_indices().find(|(_, c)| wanted(*c))?;
        Some((c, self.place_of(start..start + c.len_utf8())))
    }

    pub fn contains(self, mark: char) -> bool {
        self.marks(mark).next().is_some()
    }

    pub fn split(self, mark: char) -> impl Iterator<Item = Self> {
        let mut rest = 0;
        let end = self.text.len()..self.text.len();
        self.marks(mark).chain([end]).map(move |at| self.slice(std::mem::replace(&mut rest, at.end)..at.start))
    }

    pub fn split_once(self, mark: char) -> Option<(Self, Self)> {
        self.marks(mark).next().map(|at| self.around(at))
    }

    pub fn rsplit_once(self, mark: char) -> Option<(Self, Self)> {
        self.marks(mark).next_back().map(|at| self.around(at))
    }

    pub fn strip_prefix(self, mark: char) -> Option<Self> {
        let first = self.text.chars().next().filter(|c| fold(*c) == mark)?;
        Some(self.slice(first.len_utf8()..self.text.len()))
    }

    pub fn strip_suffix(self, mark: char) -> Option<Self> {
        let last = self.text.chars().next_back().filter(|c| fold(*c) == mark)?;
        Some(self.slice(0..self.text.len() - last.len_utf8()))
    }

    /// What stands between `open` at the start and `close` at the end.
    pub fn inside(self, open: char, close: char) -> Option<Self> {
        self.strip_prefix(open)?.strip_suffix(close)
    }

    /// Without the quotes that a shell has left on: typographic ones, or single ones on Windows.
    pub fn unquoted(self) -> Self {
        self.inside('"', '"').or_else(|| self.inside('\'', '\'')).unwrap_or(self)
    }

    fn marks(self, mark: char) -> impl DoubleEndedIterator<Item = Range<usize>> {
        self.text.char_indices().filter(move |(_, c)| fold(*c) == mark).map(|(start, c)| start..start + c.len_utf8())
    }

    fn around(self, mark: Range<usize>) -> (Self, Self) {
        (self.slice(0..mark.start), self.slice(mark.end..self.text.len()))
    }

    fn slice(self, bytes: Range<usize>) -> Self {
        let blank = |c| fold(c).is_whitespace();
        let tail = self.text[bytes.clone()].trim_start_matches(blank);
        let offset = self.offset.map(|offset| offset + bytes.end - tail.len());
        Self { text: tail.trim_end_matches(blank), offset, ..self }
    }

    fn place_of(self, bytes: Range<usize>) -> Place {
        match (self.whole, self.offset) {
            (Place::Bytes(source, _), Some(offset)) => source.place(offset + bytes.start..offset + bytes.end),
            _ => self.whole.clone(),
        }
    }
}

/// Cut short where it would flood a message.
impl fmt::Display for Span<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text.char_indices().nth(60) {
            Some((end, _)) => write!(f, "{}…", &self.text[..end]),
            None => f.write_str(self.text),
        }
    }
}
