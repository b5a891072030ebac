//! Reads `[op.*]` and `[graph.*]`, and the attribute of a kernel as if it were an `[op.*]`.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use gearsmith_core::DType;

use super::builtin::{Builtin, Invocation};
use super::nodes::{Context, applied};
use super::options::take_options;
use super::weights;
use crate::diagnostics::Diagnostics;
use crate::document::{Table, Value};
use crate::frontend::ascend::Notation;
use crate::frontend::attributes;
use crate::frontend::registry::Registry;
use crate::frontend::shapes::{self, Shapes};
use crate::ir::operator::{Form, Input, Operator};
use crate::ir::{self, Entry, Graph, Node, ValueId};
use crate::options::Options;
use crate::source::{Files, Text};

const OP_KEYS: &[&str] = &["kind", "dtypes", "attrs", "runtime_attrs", "outputs", "weights"];
const GRAPH_KEYS: &[&str] = &["nodes", "dtypes", "runtime_attrs", "outputs", "weights"];
const COMMON_OPTIONS: &[&str] = &["options", "on_miss", "cores", "deterministic"];

pub(super) struct Reader<'a> {
    pub registry: &'a Registry,
    pub options: &'a Options,
    /// Those of the command line, which outrank all others.
    pub forced: &'a Options,
    pub banked: crate::bank::Banked<'a>,
    pub compilation: &'a super::Compilation<'a>,
    pub files: &'a mut dyn super::SpecFiles,
    pub diagnostics: &'a mut Diagnostics,
    /// The entries read so far, which a graph may use as nodes. One with a fault is `None`.
    pub earlier: HashMap<String, Option<Entry>>,
}

/// Reads the table of one entry, which may make several. `None` comes with an error.
pub(super) type Read<'a> = fn(&mut Reader<'a>, &Text, Table) -> Option<Vec<Entry>>;

impl<'a> Reader<'a> {
    /// Each kind of entry, in the order in which they are read.
    pub const KINDS: [(&'static str, Read<'a>); 3] = [
        ("op", |reader, name, table| reader.op(name, table).map(|entry| vec![entry])),
        ("model", |reader, name, table| reader.model(name, table, None)),
        ("graph", |reader, name, table| reader.graph(name, table).map(|entry| vec![entry])),
    ];

    pub fn entries(&mut self, name: &Text, value: &Value, read: Read<'a>) -> Vec<Entry> {
        let table = value.table(&format!("entry `{}`", name.value), self.diagnostics).cloned();
        let entries = table.and_then(|table| read(self, name, table)).unwrap_or_default();
        let failed = entries.is_empty().then_some((name, None));
        for (name, entry) in entries.iter().map(|entry| (&entry.name, Some(entry.clone()))).chain(failed) {
            if self.earlier.insert(name.value.clone(), entry).is_some() {
                self.diagnostics.error(&name.place, format!("there is already an entry named `{}`", name.value));
            }
        }
        entries
    }

    /// The options of an entry, over the `outer` ones, with their files read.
    pub fn options(&mut self, name: &Text, table: &mut Table, outer: &Options, folder: &Path) -> Options {
        let mut options = take_options(table, outer, self.diagnostics).and(self.forced);
        options.read_files(folder, self.files, self.diagnostics);
        options.switches = self.banked.0.get(&name.value).cloned().unwrap_or_default();
        options.calibration = self.banked.1.get(&name.value).cloned().unwrap_or_default();
        options
    }

    fn op(&mut self, name: &Text, mut table: Table) -> Option<Entry> {
        let kind = table.take("kind");
        let options = self.options(name, &mut table, self.options, Path::new(""));
        if kind.is_none() {
            self.diagnostics
                .error(&name.place, format!("entry `{}` has no `kind`", name.value))
                .help("name its operator, as in `kind = \"softmax\"`");
        }
        let kind = kind.and_then(|kind| kind.text("`kind`", self.diagnostics));
        if let Some(builtin) = kind.as_ref().and_then(|kind| Builtin::named(&kind.value, self.registry)) {
            return self.builtin(name, builtin, table, options);
        }
        let operator = kind
            .and_then(|kind| self.registry.find(&kind, options.load_priority(), &Builtin::names(), self.diagnostics));
        if let Some(operator) = &operator {
            inherit(&mut table, &operator.entry);
        }
        single(name, table, operator, options, Some(&mut *self.files), self.diagnostics)
    }

    /// The keys that a builtin and a graph have alike.
    fn operands(&mut self, table: &mut Table, options: &Options) -> Option<(Vec<DType>, Shapes)> {
        let dtypes = take_dtypes(table, false, self.diagnostics);
        let shapes = shapes::take(table, options, self.diagnostics);
        dtypes.zip(weights::take(table, shapes, self.files, self.diagnostics))
    }

    fn builtin(&mut self, name: &Text, builtin: &Builtin, mut table: Table, options: Options) -> Option<Entry> {
        let (kind, operands) = (builtin.names[0], self.operands(&mut table, &options));
        let [attrs, runtime, outputs] = ["attrs", "runtime_attrs", "outputs"].map(|key| table.take(key));
        refuse_rest(&table, "an operator", OP_KEYS, self.diagnostics);
        if let Some(runtime) = runtime.filter(|names| !names.items().is_empty()) {
            let message = format!("the attributes of `{kind}` must be known at build time");
            self.diagnostics.error(&runtime.place, message).help("give them in `attrs`");
        }
        for output in outputs.iter().flat_map(|names| names.texts("`outputs`", self.diagnostics)).collect::<Vec<_>>() {
            if output.value != "y" {
                self.diagnostics
                    .error(&output.place, format!("`{kind}` has no output `{}`", output.value))
                    .help("it has `y`");
            }
        }
        let (dtypes, shapes) = operands?;
        let (graph, reads) = bind_inputs(name, kind, &builtin.inputs(&name.place), &shapes, false, self.diagnostics)?;
        let (present, priority) = (&reads.iter().map(Option::is_some).collect::<Vec<_>>(), options.load_priority());
        let site = Invocation {
            place: &name.place,
            attrs: attrs.as_ref(),
            present,
            channels_last: shapes.channels_last,
            priority,
        };
        let graph = applied(builtin.expand(&site, self.registry, self.diagnostics)?, graph, &reads, &name.place);
        assemble(shapes.entry(name, graph, dtypes, options), self.diagnostics)
    }

    fn graph(&mut self, name: &Text, mut table: Table) -> Option<Entry> {
        let options = self.options(name, &mut table, self.options, Path::new(""));
        let operands = self.operands(&mut table, &options);
        let [nodes, outputs, runtime] = ["nodes", "outputs", "runtime_attrs"].map(|key| table.take(key));
        let runtime = runtime.map_or_else(Vec::new, |names| names.texts("`runtime_attrs`", self.diagnostics));
        refuse_rest(&table, "a graph", GRAPH_KEYS, self.diagnostics);
        let (dtypes, shapes) = operands?;
        let context = Context { shapes: &shapes, priority: options.load_priority(), runtime };
        let (graph, arguments) = self.chain(name, &context, nodes, outputs)?;
        assemble(Entry { arguments, ..shapes.entry(name, graph, dtypes, options) }, self.diagnostics)
    }
}

/// Where a spec gives no shapes, or no dtypes, the kernel's own attribute may.
fn inherit(table: &mut Table, attribute: &Table) {
    let (has_shapes, has_dtypes) = (shapes::given(table), table.get("dtypes").is_some());
    let missing = |(key, _): &&(Text, Value)| match &*key.value {
        "dtypes" => !has_dtypes,
        key => !has_shapes && (shapes::KEYS.contains(&key) || Notation::KEYS.contains(&key)),
    };
    table.entries.extend(attribute.entries.iter().filter(missing).cloned());
}

/// The entry that `#[kernel]` makes of its own function: it has every output, and takes each attribute that has no
/// value, and each optional operand, with the call.
pub(crate) fn from_attribute(operator: &Rc<Operator>, diagnostics: &mut Diagnostics) -> Option<Entry> {
    let mut table = operator.entry.clone();
    let options = take_options(&mut table, &Options::default(), diagnostics);
    single(&operator.name, table, Some(operator.clone()), options, None, diagnostics)
}

/// Without `files` it is the kernel's own entry, which has no weights.
fn single(
    name: &Text,
    mut table: Table,
    operator: Option<Rc<Operator>>,
    options: Options,
    files: Option<&mut dyn Files>,
    diagnostics: &mut Diagnostics,
) -> Option<Entry> {
    let is_tile = operator.as_ref().is_none_or(|operator| matches!(operator.form, Form::Tile(_)));
    let dtypes = take_dtypes(&mut table, is_tile, diagnostics);
    let (own, mut shapes) = (files.is_none(), shapes::take(&mut table, &options, diagnostics));
    if let Some(files) = files {
        shapes = weights::take(&mut table, shapes, files, diagnostics);
    }
    let mut runtime =
        table.take("runtime_attrs").map_or_else(Vec::new, |names| names.texts("`runtime_attrs`", diagnostics));
    let (attrs, outputs) = (table.take("attrs"), table.take("outputs"));
    let (within, keys) = if own { ("`#[kernel]`", &OP_KEYS[1..OP_KEYS.len() - 1]) } else { ("an operator", OP_KEYS) };
    refuse_rest(&table, within, keys, diagnostics);

    let operator = operator?;
    let unset = operator.attributes.iter().filter(|attribute| own && attribute.default.is_none());
    runtime.extend(unset.map(|attribute| attribute.name.clone()));
    let settled = attributes::settle(&operator, attrs.as_ref(), &runtime, &name.place, diagnostics);
    let chosen = chosen_outputs(&operator, outputs.as_ref(), own, diagnostics);
    let shapes = shapes?;
    let (mut graph, inputs) = bind_inputs(name, &operator.name.value, &operator.inputs, &shapes, own, diagnostics)?;
    let ((settings, arguments), chosen) = (settled?, chosen?);

    let mut outputs = vec![None; operator.outputs.len()];
    for &output in &chosen {
        outputs[output] = Some(graph.add(ir::Value::computed(&operator.outputs[output].name.value, None)));
    }
    let (mut node, new) = (Node::call(operator, settings, &name.place), [inputs, outputs].concat());
    node.renumber(|value| new[value]);
    node.outputs.iter().enumerate().for_each(|(at, &value)| graph.values[value].ty.dtype = node.declared_dtype(at));
    (graph.nodes, graph.outputs) = (vec![node], chosen.len());
    assemble(Entry { arguments, ..shapes.entry(name, graph, dtypes?, options) }, diagnostics)
}

/// A graph with the inputs, in the operator's order, and for each of its operands the value that it reads.
fn bind_inputs(
    entry: &Text,
    kind: &str,
    operands: &[Input],
    shapes: &Shapes,
    own: bool,
    diagnostics: &mut Diagnostics,
) -> Option<(Graph, Vec<Option<ValueId>>)> {
    let errors = diagnostics.errors().count();
    let mut declared = vec![None; operands.len()];
    for (position, input) in shapes.inputs.iter().enumerate() {
        let named = operands.iter().position(|operand| operand.name.value == input.name.value);
        match declared.get_mut(if input.positional { position } else { named.unwrap_or(usize::MAX) }) {
            Some(Some(_)) => _ = diagnostics.error(&input.name.place, format!("`{}` is given twice", input.name.value)),
            Some(slot) => *slot = Some(input),
            None => {
                let known = operands.iter().map(|operand| &*operand.name.value);
                diagnostics
                    .error(&input.name.place, format!("`{kind}` has no input `{}`", input.name.value))
                    .suggest(&input.name.value, known);
            }
        }
    }
    let names_are_known = diagnostics.errors().count() == errors;

    let (mut values, mut inputs) = (Vec::new(), Vec::new());
    for (operand, input) in operands.iter().zip(declared) {
        let name = &operand.name.value;
        let any = shapes.inputs.iter().all(|input| input.weight.is_some()) && (own || !operand.optional);
        inputs.push((input.is_some() || any).then_some(ValueId(values.len())));
        match input {
            None if any => {
                values.push(ir::Value { optional: operand.optional, ..ir::Value::declared(name, operand.dtype, None) })
            }
            None if operand.optional || !names_are_known => {}
            None => {
                _ = diagnostics
                    .error(&entry.place, format!("`{kind}` needs a shape for its input `{name}`"))
                    .help("list it with the others")
            }
            Some(input) => {
                if input.optional && !operand.optional {
                    diagnostics.error(&input.name.place, format!("`{kind}` cannot do without `{name}`"));
                }
                let optional = operand.optional && (own || input.optional);
                let declared = ir::Value::declared(name, input.dtype.or(operand.dtype), input.dims.clone());
                values.push(ir::Value { optional, weight: input.weight.clone(), ..declared });
            }
        }
    }
    (diagnostics.errors().count() == errors)
        .then_some((Graph { inputs: values.len(), values, ..Graph::default() }, inputs))
}

fn chosen_outputs(
    operator: &Operator,
    written: Option<&Value>,
    all: bool,
    diagnostics: &mut Diagnostics,
) -> Option<Vec<usize>> {
    // A tile function writes all its outputs.
    let needs_all = matches!(operator.form, Form::Tile(_));
    let Some(written) = written else {
        return Some((0..if all || needs_all { operator.outputs.len() } else { 1 }).collect());
    };
    let known = || operator.outputs.iter().map(|output| &*output.name.value);
    let mut chosen = Vec::new();
    for name in written.texts("`outputs`", diagnostics) {
        chosen.push(known().position(|known| known == name.value).or_else(|| {
            diagnostics
                .error(&name.place, format!("`{}` has no output `{}`", operator.name.value, name.value))
                .suggest(&name.value, known());
            None
        }));
    }
    if written.items().is_empty() || (needs_all && chosen.len() < operator.outputs.len()) {
        let least = if needs_all { "all" } else { "at least one" };
        diagnostics.error(
            &written.place,
            format!("`outputs` must list {least} of `{}`", known().collect::<Vec<_>>().join("`, `")),
        );
        return None;
    }
    chosen.into_iter().collect::<Option<Vec<_>>>().filter(|chosen| !chosen.is_empty())
}

/// Gives the weights their dtypes and their places, and checks the entry.
fn assemble(mut entry: Entry, diagnostics: &mut Diagnostics) -> Option<Entry> {
    let Entry { name, dtypes, graph: Graph { values, inputs, .. }, .. } = &mut entry;
    let inputs = *inputs;
    if values[..inputs].iter().all(|input| input.weight.is_some()) {
        diagnostics.error(&name.place, format!("entry `{}` has weights, but no input", name.value));
        return None;
    }
    let mut seen = HashSet::new();
    let mut named = values.iter().enumerate().filter(|(index, value)| *index < inputs || value.weight.is_some());
    if let Some((_, twice)) = named.find(|(_, value)| !seen.insert(&value.name)) {
        diagnostics.error(&name.place, format!("this entry has two inputs or weights named `{}`", twice.name));
        return None;
    }
    for weight in values.iter_mut().filter(|value| value.weight.is_some()) {
        weight.ty.dtype.get_or_insert(weights::default_dtype(dtypes));
    }
    if dtypes.len() > 1 && values[..inputs].iter().all(|input| input.ty.dtype.is_some() || input.optional) {
        diagnostics
            .error(&name.place, "this entry lists several dtypes, but each of its inputs has a dtype of its own")
            .help("a call picks among `dtypes` by an input that has none");
        return None;
    }
    entry.graph.sort_values();
    entry.check(diagnostics).then_some(entry)
}

fn take_dtypes(table: &mut Table, any: bool, diagnostics: &mut Diagnostics) -> Option<Vec<DType>> {
    let Some(written) = table.take("dtypes") else { return Some(vec![DType::F32]) };
    let mut dtypes = Vec::new();
    for item in written.items() {
        match attributes::dtype(item, if any { DType::OF_KERNELS } else { &attributes::FLOATS }, diagnostics) {
            Some(dtype) if dtypes.contains(&dtype) => {
                _ = diagnostics.error(&item.place, format!("`dtypes` has `{dtype}` twice"))
            }
            dtype => dtypes.extend(dtype),
        }
    }
    if written.items().is_empty() {
        diagnostics.error(&written.place, "`dtypes` is empty").help("leave it out for f32");
    }
    Some(dtypes).filter(|dtypes| !dtypes.is_empty())
}

pub(super) fn refuse_rest(table: &Table, within: &str, own: &[&'static str], diagnostics: &mut Diagnostics) {
    let known = own.iter().chain(shapes::KEYS).chain(Notation::KEYS).chain(COMMON_OPTIONS).copied();
    table.refuse_rest(within, known, diagnostics);
}
