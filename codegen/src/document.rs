//! Values with their places, from a spec's TOML or a kernel's attribute.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::decode::check_decoded;
use crate::diagnostics::Diagnostics;
use crate::source::{Place, Source, Text};

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub kind: Kind,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Text(String),
    Int(i128),
    Float(f64),
    Bool(bool),
    List(Vec<Value>),
    Table(Table),
}

/// Keys and values in written order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub entries: Vec<(Text, Value)>,
}

impl Table {
    /// Reads TOML. `None` comes with an error.
    pub fn parse(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Option<Self> {
        let (table, errors) = DeTable::parse_recoverable(&source.text);
        let mut lines = std::collections::HashSet::new();
        // One slip confuses the parser for the rest of its line.
        for error in errors.iter().take(1000) {
            let span = error.span().unwrap_or(0..0);
            let start = source.text.get(..span.start).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
            let so_far = source.place(start..source.text.ceil_char_boundary(span.end.max(span.start + 1)));
            if lines.insert(start) && check_decoded(&so_far, diagnostics) {
                let diagnostic =
                    diagnostics.error(&source.place(span), format!("this is not valid TOML: {}", error.message()));
                let line = source.text[start..].lines().next().unwrap_or_default();
                if let Some(character) = line.chars().find(|&c| "“”‘’\u{a0}".contains(c) || crate::span::fold(c) != c)
                {
                    diagnostic
                        .help(format!("this line has {character:?}, where TOML needs ASCII punctuation and spaces"));
                }
            }
        }
        let table = errors.is_empty().then(|| Self::from_toml(table.get_ref(), source))?;
        table.check_decoded(diagnostics).then_some(table)
    }

    /// Whether its keys and strings could all be decoded. The first that could not is an error.
    pub fn check_decoded(&self, diagnostics: &mut Diagnostics) -> bool {
        self.entries
            .iter()
            .all(|(key, value)| check_decoded(&key.place, diagnostics) && value.check_decoded(diagnostics))
    }

    fn from_toml(table: &DeTable<'_>, source: &Arc<Source>) -> Self {
        let entry = |(key, value): (&Spanned<std::borrow::Cow<'_, str>>, _)| {
            (
                Text { value: key.get_ref().to_string(), place: source.place(key.span()) },
                Value::from_toml(value, source),
            )
        };
        Self { entries: table.iter().map(entry).collect() }
    }

    /// The value of one of Gearsmith's own keys, which may be in any letter case.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.entries.iter().find(|(written, _)| written.value.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    pub fn take(&mut self, key: &str) -> Option<Value> {
        let index = self.entries.iter().position(|(written, _)| written.value.eq_ignore_ascii_case(key))?;
        Some(self.entries.remove(index).1)
    }

    /// Takes `version`, and returns false if this `what` is from a later Gearsmith. Only version 1 exists.
    pub fn take_version(&mut self, what: &str, diagnostics: &mut Diagnostics) -> bool {
        match self.take("version") {
            None | Some(Value { kind: Kind::Int(1), .. }) => {}
            Some(Value { kind: Kind::Int(newer @ 2..), place }) => {
                let message = format!("this {what} is of version {newer}, but this Gearsmith reads only version 1");
                diagnostics.error(&place, message).help("update Gearsmith");
                return false;
            }
            Some(other) => _ = other.expected::<()>("`version`", "1", diagnostics),
        }
        true
    }

    /// Reports each key that nothing took.
    pub fn refuse_rest<'a>(
        &self,
        within: &str,
        known: impl Iterator<Item = &'a str> + Clone,
        diagnostics: &mut Diagnostics,
    ) {
        for (key, _) in &self.entries {
            if known.clone().any(|known| known.eq_ignore_ascii_case(&key.value)) {
                diagnostics.error(&key.place, format!("`{}` is given twice", key.value.to_lowercase()));
            } else {
                diagnostics
                    .error(&key.place, format!("{within} has no key `{}`", key.value))
                    .suggest(&key.value, known.clone());
            }
        }
    }
}

impl Value {
    fn check_decoded(&self, diagnostics: &mut Diagnostics) -> bool {
        match &self.kind {
            Kind::List(items) => items.iter().all(|item| item.check_decoded(diagnostics)),
            Kind::Table(table) => table.check_decoded(diagnostics),
            Kind::Text(_) | Kind::Int(_) | Kind::Float(_) | Kind::Bool(_) => check_decoded(&self.place, diagnostics),
        }
    }

    fn from_toml(value: &Spanned<DeValue<'_>>, source: &Arc<Source>) -> Self {
        let kind = match value.get_ref() {
            DeValue::String(text) => Kind::Text(text.to_string()),
            DeValue::Integer(number) => {
                Kind::Int(i128::from_str_radix(number.as_str(), number.radix()).unwrap_or(i128::MAX))
            }
            DeValue::Float(number) => Kind::Float(number.as_str().parse().unwrap_or(f64::NAN)),
            DeValue::Boolean(value) => Kind::Bool(*value),
            DeValue::Datetime(date) => Kind::Text(date.to_string()),
            DeValue::Array(items) => Kind::List(items.iter().map(|item| Self::from_toml(item, source)).collect()),
            DeValue::Table(table) => Kind::Table(Table::from_toml(table, source)),
        };
        Self { kind, place: source.place(value.span()) }
    }

    /// Reports that `what` must be something else.
    pub fn expected<T>(&self, what: &str, expected: &str, diagnostics: &mut Diagnostics) -> Option<T> {
        let found = match &self.kind {
            Kind::Text(text) => format!("{:?}", text.chars().take(40).collect::<String>()),
            Kind::Int(number) => number.to_string(),
            Kind::Float(number) => format!("{number:?}"),
            Kind::Bool(value) => value.to_string(),
            Kind::List(_) => "a list".into(),
            Kind::Table(_) => "a table".into(),
        };
        diagnostics.error(&self.place, format!("{what} must be {expected}, not {found}"));
        None
    }

    pub fn text(&self, what: &str, diagnostics: &mut Diagnostics) -> Option<Text> {
        match &self.kind {
            Kind::Text(text) => Some(Text { value: text.clone(), place: self.place.clone() }),
            _ => self.expected(what, "a string", diagnostics),
        }
    }

    /// `true` or `false`, or 1 or 0.
    pub fn switch(&self) -> Option<bool> {
        match self.kind {
            Kind::Bool(value) => Some(value),
            Kind::Int(number @ (0 | 1)) => Some(number == 1),
            _ => None,
        }
    }

    pub fn table(&self, what: &str, diagnostics: &mut Diagnostics) -> Option<&Table> {
        if let Kind::Table(table) = &self.kind { Some(table) } else { self.expected(what, "a table", diagnostics) }
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self) -> &[Self] {
        if let Kind::List(items) = &self.kind { items } else { std::slice::from_ref(self) }
    }

    /// A list of different strings.
    pub fn texts(&self, what: &str, diagnostics: &mut Diagnostics) -> Vec<Text> {
        let (mut texts, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for item in self.items() {
            match item.text(&format!("an item of {what}"), diagnostics) {
                Some(text) if seen.insert(text.value.clone()) => texts.push(text),
                Some(text) => _ = diagnostics.error(&text.place, format!("{what} has `{}` twice", text.value)),
                None => {}
            }
        }
        texts
    }

    /// As the text of an option or a notation would have it. A list is joined with commas.
    pub fn spelled(&self, what: &str, diagnostics: &mut Diagnostics) -> Option<Text> {
        let value = match &self.kind {
            Kind::Text(text) => text.clone(),
            Kind::Int(number) => number.to_string(),
            Kind::Float(number) => number.to_string(),
            Kind::Bool(value) => value.to_string(),
            Kind::List(items) if !items.iter().any(|item| matches!(item.kind, Kind::List(_))) => items
                .iter()
                .map(|item| Some(item.spelled(what, diagnostics)?.value))
                .collect::<Option<Vec<_>>>()?
                .join(","),
            _ => return self.expected(what, "a string", diagnostics),
        };
        Some(Text { value, place: self.place.clone() })
    }
}
