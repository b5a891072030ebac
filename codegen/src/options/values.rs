//! The kinds of value that options take, and how each is validated.

use std::fmt;

use crate::diagnostics::{Diagnostics, nearest};
use crate::span::Span;

/// The choices of an option. Each is a list of spellings, with the usual one first.
pub(crate) type Choices = &'static [&'static [&'static str]];

/// What an option accepts.
#[derive(Clone, Copy)]
pub(crate) enum Values {
    /// Anything, since it is not used.
    Any,
    Switch,
    AtLeast(i64),
    OneOf(Choices),
    /// Separated by commas.
    SomeOf(Choices),
    /// Any names, separated by commas.
    Names,
    /// Any text but the empty one. The field says what it is: "a file".
    Text(&'static str),
    /// Items with the given form, separated by `;`, and a test of an item's parts between its colons.
    Items(&'static str, fn(&[String]) -> bool),
    /// `[[in,…],[out,…]]`, once or more.
    Blocks,
}

#[derive(Clone, Debug)]
pub(super) enum OptionValue {
    /// The usual spelling of a choice; "true" or "false" for a switch.
    Word(&'static str),
    Number(i64),
    List(Vec<String>),
    Text(String),
}

const SWITCH: Choices = &[&["true", "1", "on", "yes"], &["false", "0", "off", "no"]];

impl OptionValue {
    /// Whether this is the word or the number that is usually spelt `spelling`.
    pub fn is(&self, spelling: &str) -> bool {
        match self {
            Self::Word(word) => *word == spelling,
            Self::Number(number) => spelling.parse() == Ok(*number),
            Self::List(_) | Self::Text(_) => false,
        }
    }
}

impl Values {
    pub(super) fn parse(self, key: Span, value: Span, diagnostics: &mut Diagnostics) -> Option<OptionValue> {
        let fault = match self.read(value) {
            Ok(value) => return Some(value),
            Err(fault) => fault,
        };
        let error = diagnostics.error(&fault.place(), not_a_value(key.as_str(), fault));
        if let Self::OneOf(choices) | Self::SomeOf(choices) = self
            && let Some(meant) = nearest(fault.as_str(), choices.iter().copied().flatten().copied())
        {
            error.help(format!("did you mean `{meant}`?"));
        } else {
            error.help(format!("it takes {self}"));
        }
        None
    }

    /// Whether it lists this value.
    pub(super) fn has(self, value: Span<'_>) -> bool {
        !matches!(self, Self::Any) && self.read(value.unquoted()).is_ok()
    }

    /// The value, or the part of it that is wrong.
    fn read(self, value: Span<'_>) -> Result<OptionValue, Span<'_>> {
        let text = OptionValue::Text(value.as_str().into());
        let items = |mark| value.split(mark).filter(|item| !item.is_empty());
        match self {
            Self::Any => Ok(text),
            Self::Names => Ok(OptionValue::List(items(',').map(|name| name.as_str().into()).collect())),
            _ if value.is_empty() => Err(value),
            Self::Switch => choose(SWITCH, value).map(OptionValue::Word),
            Self::AtLeast(min) => {
                value.folded().parse().ok().filter(|n| *n >= min).map(OptionValue::Number).ok_or(value)
            }
            Self::OneOf(choices) => choose(choices, value).map(OptionValue::Word),
            Self::SomeOf(choices) => items(',')
                .map(|item| choose(choices, item).map(String::from))
                .collect::<Result<_, _>>()
                .map(OptionValue::List),
            Self::Text(_) => Ok(text),
            Self::Items(_, fits) => {
                let parts = |item: Span| item.split(':').map(|part| part.folded().to_lowercase()).collect::<Vec<_>>();
                items(';').find(|item| !fits(&parts(*item))).map_or(Ok(text), Err)
            }
            Self::Blocks => blocks(value).map(|_| text),
        }
    }
}

/// The message for a value that `key` does not take.
pub(crate) fn not_a_value(key: &str, value: Span) -> String {
    if value.is_empty() {
        format!("a value of `{key}` is missing")
    } else {
        format!("`{value}` is not a value of `{key}`")
    }
}

fn choose(choices: Choices, value: Span<'_>) -> Result<&'static str, Span<'_>> {
    let written = value.unquoted().folded();
    let choice = choices.iter().find(|spellings| spellings.iter().any(|each| each.eq_ignore_ascii_case(&written)));
    choice.map(|spellings| spellings[0]).ok_or(value)
}

/// The list of inputs and that of outputs, which may not be empty, of each block. Or else what is no block.
pub(crate) fn blocks(value: Span<'_>) -> Result<Vec<[Span<'_>; 2]>, Span<'_>> {
    fn list(text: Span<'_>) -> Option<(Span<'_>, Span<'_>)> {
        text.strip_prefix('[')?.split_once(']').filter(|(names, _)| !names.contains('['))
    }
    fn block(text: Span<'_>) -> Option<([Span<'_>; 2], Span<'_>)> {
        let (inputs, rest) = list(text.strip_prefix('[')?)?;
        let (outputs, rest) = list(rest.strip_prefix(',')?)?;
        Some(([inputs, outputs], rest.strip_prefix(']').filter(|_| !outputs.is_empty())?))
    }
    let (mut rest, mut blocks) = (value, Vec::new());
    while !rest.is_empty() {
        let (lists, after) = block(rest).ok_or(rest)?;
        blocks.push(lists);
        rest = after.strip_prefix(',').or_else(|| after.strip_prefix(';')).unwrap_or(after);
    }
    Ok(blocks)
}

/// For help lines and the manual.
impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |choices: Choices| {
            choices.iter().map(|spellings| format!("`{}`", spellings.join("` = `"))).collect::<Vec<_>>().join(", ")
        };
        match *self {
            Self::Any => f.write_str("anything"),
            Self::Switch => f.write_str("`true` or `false`"),
            Self::AtLeast(min) => write!(f, "a whole number, at least {min}"),
            Self::OneOf(choices) => write!(f, "one of {}", listed(choices)),
            Self::SomeOf(choices) => write!(f, "a comma list of {}", listed(choices)),
            Self::Names => f.write_str("a comma list of names"),
            Self::Text(what) => f.write_str(what),
            Self::Items(form, _) => write!(f, "a `;` list of {form}"),
            Self::Blocks => f.write_str("blocks of `[[in,…],[out,…]]`, each with at least one output"),
        }
    }
}
