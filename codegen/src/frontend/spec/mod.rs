//! Reads a spec into entries, and reports every fault that it can find.

mod builtin;
mod entry;
mod fit;
mod fixed;
#[cfg(feature = "onnx")]
mod images;
mod model;
mod moves;
mod nodes;
mod options;
mod score;
mod weights;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::registry::{Package, Registry};
use crate::bank::{Banked, Study, Switches};
use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::ascend::{Arguments, Config};
use crate::ir::Entry;
use crate::options::Options;
use crate::source::{Files, Place, Source, Text};

pub(crate) use entry::from_attribute;

use entry::Reader;

/// The files of a spec, among which may be models.
pub(crate) trait SpecFiles: Files {
    #[cfg(feature = "onnx")]
    fn model(&mut self, _path: &str) -> Result<std::rc::Rc<crate::frontend::onnx::Model>, String> {
        Err(NO_MODELS.into())
    }
}

const NO_MODELS: &str =
    "a model needs a build script or `gearsmith gen`, and the feature `onnx` of `gearsmith-codegen`";

/// The most nodes that all entries have together.
const MOST_NODES: usize = 3 * gearsmith_core::limits::NODES;
const KEYS: &[&str] = &["version", "name", "options", "kernels", "op", "model", "graph"];

pub(crate) struct Spec {
    pub name: Text,
    pub options: Options,
    /// Operators, then models, then graphs, each in written order. An entry with a fault is left out.
    pub entries: Vec<Entry>,
}

/// What to compile.
pub(crate) struct Compilation<'a> {
    pub target: Target<'a>,
    /// The library's, unless a spec gives one.
    pub name: &'a str,
    /// For a model, its shapes and options. For a spec, options that outrank its own.
    pub arguments: &'a Arguments,
    /// Where the banks are, unless an option says.
    pub bank_folder: Option<&'a str>,
    pub study: Option<&'a Study>,
}

impl<'a> Compilation<'a> {
    pub fn new(target: Target<'a>, name: &'a str, arguments: &'a Arguments) -> Self {
        Self { target, name, arguments, bank_folder: None, study: None }
    }

    /// The switches that stand in place of the bank, in a build for tuning.
    pub fn searched(&self) -> Option<&'a Switches> {
        self.study?.switches.as_ref()
    }
}

pub(crate) enum Target<'a> {
    Spec(&'a Arc<Source>),
    /// Its path. It becomes the entry `model`.
    Model(&'a str),
}

pub(crate) fn read(
    compilation: &Compilation<'_>,
    banked: Banked<'_>,
    packages: &[Package],
    files: &mut dyn SpecFiles,
    diagnostics: &mut Diagnostics,
) -> Option<Spec> {
    let mut forced = Options::default();
    if let Target::Spec(_) = compilation.target {
        let notation = Config::default().with(compilation.arguments, diagnostics).apply(&mut forced, diagnostics);
        if !notation.is_empty() {
            diagnostics
                .error(&notation.gear_place(), "a spec has its own shapes")
                .help("give these in an entry, or with `--model`");
        }
    }
    Config::of_changes(compilation.arguments, diagnostics).apply(&mut forced, diagnostics);
    let spec = match compilation.target {
        Target::Spec(source) => read_spec(source, compilation, (&forced, banked), packages, files, diagnostics)?,
        Target::Model(path) => {
            let source = Source::new("<command line>", format!("--model={path}"));
            let text =
                |value: &str| Text { value: value.into(), place: source.place("--model=".len()..source.text.len()) };
            let table =
                Table { entries: vec![(text("onnx"), Value { kind: Kind::Text(path.into()), place: text("").place })] };
            let (registry, options) = (&Registry::new(&[], files, packages, diagnostics), &Options::default());
            let mut reader = Reader {
                registry,
                options,
                forced: &forced,
                banked,
                compilation,
                files,
                diagnostics,
                earlier: HashMap::new(),
            };
            let entries = reader.model(&text("model"), table, Some(compilation.arguments))?;
            Spec {
                name: Text { value: compilation.name.into(), place: Place::Nowhere },
                options: entries[0].options.clone(),
                entries,
            }
        }
    };
    if !diagnostics.has_errors() {
        crate::passes::check_labels(&spec.entries, diagnostics);
    }
    if !spec.entries.iter().any(Entry::has_model) && !diagnostics.has_errors() {
        let mut keys: Vec<&Text> = spec.entries.iter().flat_map(|entry| entry.options.only_for_models()).collect();
        keys.sort_by_key(|key| &key.value);
        keys.dedup();
        keys.iter().for_each(|key| {
            _ = diagnostics.warning(&key.place, format!("`{}` has no effect, since there is no model", key.value))
        });
    }
    Some(spec)
}

fn read_spec(
    source: &Arc<Source>,
    compilation: &Compilation<'_>,
    (forced, banked): (&Options, Banked<'_>),
    packages: &[Package],
    files: &mut dyn SpecFiles,
    diagnostics: &mut Diagnostics,
) -> Option<Spec> {
    let mut table = Table::parse(source, diagnostics)?;
    table.take_version("spec", diagnostics).then_some(())?;
    let name = table.take("name").and_then(|name| name.text("`name`", diagnostics));
    let name = name.unwrap_or_else(|| Text { value: compilation.name.into(), place: Place::Nowhere });
    let mut options = Options::default();
    if let Some(given) = table.take("options") {
        options::set_options(&mut options, &given, diagnostics);
    }
    options.read_files(Path::new(""), files, diagnostics);

    let kernels = table.take("kernels").map_or_else(Vec::new, |kernels| kernels.texts("`kernels`", diagnostics));
    let registry = &Registry::new(&kernels, files, packages, diagnostics);
    let kinds = Reader::KINDS.map(|(key, read)| {
        (
            table
                .take(key)
                .and_then(|entries| entries.table(&format!("`{key}`"), diagnostics).cloned())
                .unwrap_or_default(),
            read,
        )
    });
    table.refuse_rest("a spec", KEYS.iter().copied(), diagnostics);
    if kinds.iter().all(|(table, _)| table.entries.is_empty()) && !diagnostics.has_errors() {
        let help = "add one, such as `[op.scores]` with `kind = \"softmax\"`";
        diagnostics.error(&Place::Nowhere, format!("{} has no entries", source.name)).help(help);
    }

    let (mut reader, mut entries) = (
        Reader {
            registry,
            options: &options,
            forced,
            banked,
            compilation,
            files,
            diagnostics,
            earlier: HashMap::new(),
        },
        Vec::new(),
    );
    let mut nodes = 0;
    for ((name, value), read) in kinds.iter().flat_map(|(table, read)| table.entries.iter().map(move |it| (it, read))) {
        let new = reader.entries(name, value, *read);
        // An entry that uses another has a copy of its nodes, so a short text can stand for very many.
        nodes += new.iter().map(|entry| entry.graph.nodes.len()).sum::<usize>();
        if nodes > MOST_NODES {
            let message = format!("with this entry, the spec is over the limit of {MOST_NODES} nodes");
            reader.diagnostics.error(&name.place, message).help("move some entries to another spec");
            return None;
        }
        entries.extend(new);
    }
    Some(Spec { name, options: options.clone().and(forced), entries })
}
