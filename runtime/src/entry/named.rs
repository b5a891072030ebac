//! Operands and attributes by name, for the callers that have only text: the command line, C and Python.

use super::Entry;
use crate::Attribute;
use crate::definition::Supply;
use crate::error::{Result, refuse};

impl Entry {
    /// Puts named values in the order of `names`, each of which is a `noun` of this entry.
    #[doc(hidden)]
    pub fn arrange<'a, T: Copy>(
        &self,
        noun: &str,
        names: impl Iterator<Item = &'static str>,
        given: impl IntoIterator<Item = (&'a str, T)>,
    ) -> Result<Vec<Option<T>>> {
        let names: Vec<&str> = names.collect();
        let mut values = vec![None; names.len()];
        for (name, value) in given {
            let Some(position) = names.iter().position(|known| *known == name) else {
                let (shown, more) =
                    (names[..names.len().min(24)].join("`, `"), if names.len() > 24 { " and more" } else { "" });
                let known = if names.is_empty() { "none".into() } else { format!("`{shown}`{more}") };
                refuse!(Argument, "{} has no {noun} `{name}`; it has {known}", self.name());
            };
            if values[position].replace(value).is_some() {
                refuse!(Argument, "{noun} `{name}` is given twice");
            }
        }
        Ok(values)
    }

    /// Whether the library was built with a value for a weight.
    #[doc(hidden)]
    pub fn stores(&self, weight: &str) -> bool {
        self.weights()
            .zip(self.definition.weights)
            .any(|(name, own)| name == weight && !matches!(own.supply, Supply::Given))
            || self.definition.sources().any(|source| source.name == weight)
    }

    /// All the attributes of a call. Those that are not given have their values in the spec.
    #[doc(hidden)]
    pub fn parse_attributes<'a>(&self, given: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Vec<Attribute>> {
        let given = self.arrange("runtime attribute", self.attributes().map(|(name, _)| name), given)?;
        let value = |((name, default), text): ((&str, Attribute), Option<&str>)| {
            let Some(text) = text else { return Ok(default) };
            default.parse(text).or_else(|expected| refuse!(Argument, "`{name}` is `{text}`, but must be {expected}"))
        };
        self.attributes().zip(given).map(value).collect()
    }
}
