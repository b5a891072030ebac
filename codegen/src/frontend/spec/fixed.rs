//! The attributes of a contraction or a move, which are all settled at build time.

use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::source::Place;

/// Each getter takes the attribute with any of the given names, and gives `None` if it is missing or has a fault.
pub(super) struct Fixed<'a> {
    pub rest: Table,
    /// The first name of each attribute that was asked for.
    pub known: Vec<&'static str>,
    pub diagnostics: &'a mut Diagnostics,
}

impl Fixed<'_> {
    /// Sums and products of a few such sizes cannot overflow.
    const MOST: i128 = 1 << 24;

    pub fn take(&mut self, names: &[&'static str]) -> Option<Value> {
        self.known.push(names[0]);
        names.iter().find_map(|name| self.rest.take(name))
    }

    /// `None` if any is left, each of which is an error.
    pub fn refuse_rest(&mut self, kind: &str) -> Option<()> {
        for (key, _) in &self.rest.entries {
            let message = format!("`{kind}` has no attribute `{}`", key.value);
            self.diagnostics.error(&key.place, message).suggest(&key.value, self.known.iter().copied());
        }
        self.rest.entries.is_empty().then_some(())
    }

    pub fn place_of(&self, name: &str) -> Option<Place> {
        self.rest.get(name).map(|value| value.place.clone())
    }

    fn read<T>(&mut self, names: &[&'static str], expected: &str, parse: impl Fn(&Value) -> Option<T>) -> Option<T> {
        let value = self.take(names)?;
        parse(&value).or_else(|| value.expected(&format!("`{}`", names[0]), expected, self.diagnostics))
    }

    pub fn switch(&mut self, names: &[&'static str]) -> bool {
        self.read(names, "`true` or `false`", Value::switch).unwrap_or(false)
    }

    pub fn number(&mut self, name: &'static str) -> Option<f32> {
        let finite = |value: &Value| match value.kind {
            Kind::Int(number) => Some(number as f32),
            Kind::Float(number) => Some(number as f32).filter(|number| number.is_finite()),
            _ => None,
        };
        self.read(&[name], "a finite number", finite)
    }

    pub fn axis(&mut self, name: &'static str) -> Option<isize> {
        self.read(
            &[name],
            "a whole number",
            |value| if let Kind::Int(axis) = value.kind { axis.try_into().ok() } else { None },
        )
    }

    /// `N` whole numbers from `least`. Fewer are repeated, if they divide `N`.
    pub fn sizes<const N: usize>(&mut self, names: &[&'static str], least: i128) -> Option<[usize; N]> {
        let size = |item: &Value| match item.kind {
            Kind::Int(size) if (least..=Self::MOST).contains(&size) => Some(size as usize),
            _ => None,
        };
        let all = |value: &Value| {
            let sizes: Vec<usize> = value.items().iter().map(size).collect::<Option<_>>()?;
            N.is_multiple_of(sizes.len()).then(|| std::array::from_fn(|index| sizes[index % sizes.len()]))
        };
        let list = match N {
            1 => "one",
            2 => "one, or two: [height, width]",
            _ => "one, two, or four: [top, left, bottom, right]",
        };
        let (value, what) = (self.take(names)?, format!("`{}`", names[0]));
        let expected = format!("a whole number from {least} to {}", Self::MOST);
        all(&value).or_else(|| match value.items().iter().find(|item| size(item).is_none()) {
            Some(item) => item.expected(&what, &expected, self.diagnostics),
            None => {
                self.diagnostics
                    .error(&value.place, format!("{what} has {} numbers, but takes {list}", value.items().len()));
                None
            }
        })
    }

    /// One of some words, in any letter case.
    pub fn word<T: Copy>(&mut self, names: &[&'static str], choices: &[(&str, T)]) -> Option<T> {
        let chosen = |value: &Value| {
            let Kind::Text(text) = &value.kind else { return None };
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())).map(|choice| choice.1)
        };
        let words: Vec<String> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
        self.read(names, &format!("one of {}", words.join(", ")), chosen)
    }
}
