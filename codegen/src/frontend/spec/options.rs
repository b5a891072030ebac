//! Reads the options of a spec, and those of an entry.

use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::ascend::Notation;
use crate::options::Options;
use crate::source::Text;

/// Any option may stand in an entry, directly or under `options`.
pub(super) fn take_options(table: &mut Table, outer: &Options, diagnostics: &mut Diagnostics) -> Options {
    let mut options = outer.clone();
    if let Some(nested) = table.take("options") {
        set_options(&mut options, &nested, diagnostics);
    }
    let is_option = |(key, _): &(Text, Value)| {
        let is_shape = Notation::KEYS.iter().any(|shape| shape.eq_ignore_ascii_case(&key.value));
        key.value == "ge" || (Options::is_known(&key.value) && !is_shape)
    };
    let (given, rest): (Vec<_>, Vec<_>) = std::mem::take(&mut table.entries).into_iter().partition(is_option);
    table.entries = rest;
    given.iter().for_each(|(key, value)| set_option(&mut options, key, value, diagnostics));
    options
}

pub(super) fn set_options(options: &mut Options, given: &Value, diagnostics: &mut Diagnostics) {
    for (key, value) in given.table("`options`", diagnostics).iter().flat_map(|table| &table.entries) {
        set_option(options, key, value, diagnostics);
    }
}

/// TOML reads an unquoted `ge.deterministic` as a table within a table, so such keys are joined again.
fn set_option(options: &mut Options, key: &Text, value: &Value, diagnostics: &mut Diagnostics) {
    if let Kind::Table(table) = &value.kind {
        for (inner, value) in &table.entries {
            let key = Text { value: format!("{}.{}", key.value, inner.value), place: inner.place.clone() };
            set_option(options, &key, value, diagnostics);
        }
    } else if let Some(text) = value.spelled(&format!("`{}`", key.value), diagnostics) {
        options.set(key, &text, diagnostics);
    }
}
