//! Reads a spec into entries, and reports every fault that it can find.

mod attributes;
mod builtin;
mod entry;
mod fixed;
mod gears;
mod nodes;
mod registry;
mod shapes;
mod value;
mod weights;

use std::sync::Arc;

pub(crate) use entry::from_attribute;
pub(crate) use value::{Kind, Table, Value};

use crate::diagnostics::Diagnostics;
use crate::graph::Entry;
use crate::library::{Package, ReadFile, ReadTensor};
use crate::options::Options;
use crate::source::{Place, Source, Text};
use entry::Reader;
use registry::Registry;

/// The version of the format. A spec that gives none is of version 1.
const VERSION: i128 = 1;
const KEYS: &[&str] = &["version", "name", "options", "kernels", "op", "graph"];

pub(crate) struct Spec {
    pub name: Text,
    pub options: Options,
    /// In written order, operators before graphs. An entry with a fault is left out.
    pub entries: Vec<Entry>,
}

pub(crate) fn read(
    source: &Arc<Source>,
    default_name: &str,
    packages: &[Package],
    read_file: &mut ReadFile<'_>,
    read_tensor: &mut ReadTensor<'_>,
    diagnostics: &mut Diagnostics,
) -> Option<Spec> {
    let mut table = Table::parse(source, diagnostics)?;
    match table.take("version") {
        None | Some(Value { kind: Kind::Int(VERSION), .. }) => {}
        Some(Value { kind: Kind::Int(newer), place }) if newer > VERSION => {
            let message = format!("this spec is of version {newer}, but this Gearsmith reads only version {VERSION}");
            diagnostics.error(&place, message).help("update Gearsmith");
            return None;
        }
        Some(other) => _ = other.expected::<()>("`version`", "1", diagnostics),
    }
    let name = table.take("name").and_then(|name| name.text("`name`", diagnostics));
    let name = name.unwrap_or_else(|| Text { value: default_name.into(), place: Place::Nowhere });
    let mut options = Options::default();
    if let Some(given) = table.take("options") {
        entry::set_options(&mut options, &given, diagnostics);
    }

    let files = table.take("kernels").map_or_else(Vec::new, |files| files.texts("`kernels`", diagnostics));
    let registry = Registry::new(&files, read_file, packages, diagnostics);
    let [ops, graphs] = ["op", "graph"].map(|key| {
        table.take(key).and_then(|entries| entries.table(&format!("`{key}`"), diagnostics).cloned()).unwrap_or_default()
    });
    if let Some(models) = table.take("model") {
        diagnostics
            .error(&models.place, "this version of Gearsmith cannot import models")
            .help("`[graph.*]` chains operators");
    }
    table.refuse_rest("a spec", KEYS.iter().copied(), diagnostics);
    if ops.entries.is_empty() && graphs.entries.is_empty() && !diagnostics.has_errors() {
        let help = "add one, such as `[op.scores]` with `kind = \"softmax\"`";
        diagnostics.error(&Place::Nowhere, format!("{} has no entries", source.name)).help(help);
    }

    let read_tensor = &mut |file: &str, name: &str| read_tensor(file, name);
    let entries = Reader::new(&registry, &options, read_tensor, diagnostics).entries(&ops, &graphs);
    Some(Spec { name, options, entries })
}
