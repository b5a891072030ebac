//! The `nodes` of a graph: operators, kernels and earlier entries, chained by value name.

use std::collections::{BTreeSet, HashMap};

use gearsmith_core::{DType, limits};

use super::builtin::{Builtin, Invocation, part};
use super::entry::Reader;
use super::fit::{self, Requirement};
use super::fixed::Fixed;
use super::moves::{self, Mover};
use crate::diagnostics::Diagnostics;
use crate::document::{Table, Value};
use crate::frontend::attributes;
use crate::frontend::shapes::Shapes;
use crate::ir::{self, Argument, Entry, Fault, Graph, Inferred, Node, Op, Range, Setting, ValueId};
use crate::source::{Place, Text};

/// A graph while it is read. Its values are in the order in which they arise.
#[derive(Default)]
struct Chain {
    graph: Graph,
    /// `None` for an output of a node that had a fault.
    named: HashMap<String, Option<ValueId>>,
    /// The shapes of its values, inferred as far as the last node that needed them.
    shapes: Inferred,
    /// The attributes that its nodes take with each call. Those of one name are one.
    arguments: Vec<Argument>,
    /// The outputs of the nodes that only check a call's shapes.
    checks: Vec<ValueId>,
}

/// What the nodes of a graph have in common.
pub(super) struct Context<'a> {
    pub shapes: &'a Shapes,
    pub priority: &'a [String],
    /// The graph's own `runtime_attrs`, for each node that has such an attribute.
    pub runtime: Vec<Text>,
}

const NODE_KEYS: [&str; 5] = ["kind", "inputs", "outputs", "attrs", "runtime_attrs"];

impl Reader<'_> {
    pub(super) fn chain(
        &mut self,
        name: &Text,
        context @ Context { shapes, runtime, .. }: &Context<'_>,
        nodes: Option<Value>,
        outputs: Option<Value>,
    ) -> Option<(Graph, Vec<Argument>)> {
        let errors = self.diagnostics.errors().count();
        let listed = |value: &Option<Value>| value.as_ref().is_some_and(|value| !value.items().is_empty());
        for (key, given) in [
            ("inputs", shapes.inputs.iter().any(|input| input.weight.is_none())),
            ("nodes", listed(&nodes)),
            ("outputs", listed(&outputs)),
        ] {
            if !given {
                self.diagnostics.error(&name.place, format!("graph `{}` has no `{key}`", name.value));
                return None;
            }
        }
        let named = shapes.inputs.iter().zip(0..).map(|(input, id)| (input.name.value.clone(), Some(ValueId(id))));
        let mut chain = Chain { graph: shapes.graph(), named: named.collect(), ..Chain::default() };
        let mut complete = true;
        for node in nodes?.items() {
            complete &= self.node(node, &mut chain, context).is_some();
            if chain.graph.nodes.len() > limits::NODES {
                self.diagnostics.error(&node.place, format!("this graph is over the limit of {} nodes", limits::NODES));
                return None;
            }
        }

        let mut results = Vec::new();
        for output in outputs?.texts("`outputs`", self.diagnostics) {
            match self.find(&output, &chain) {
                Some(value) if chain.graph.is_external(value) => {
                    self.diagnostics.error(
                        &output.place,
                        format!("`{}` is an input, but an output comes from a node", output.value),
                    );
                }
                value => results.extend(value),
            }
        }
        let is_taken = |name: &&Text| chain.arguments.iter().any(|it| it.name.eq_ignore_ascii_case(&name.value));
        for name in runtime.iter().filter(|name| complete && !is_taken(name)) {
            self.diagnostics
                .error(&name.place, format!("no node of this graph can take `{}` with each call", name.value));
        }
        (complete && self.diagnostics.errors().count() == errors)
            .then(|| (finish(chain.graph, &results, &chain.checks), chain.arguments))
    }

    fn find(&mut self, name: &Text, chain: &Chain) -> Option<ValueId> {
        if !chain.named.contains_key(&name.value) {
            let recent = chain.graph.values.iter().rev().take(12).map(|value| &*value.name);
            let message = format!("`{}` is neither an input nor the output of an earlier node", name.value);
            self.diagnostics.error(&name.place, message).suggest(&name.value, recent);
        }
        *chain.named.get(&name.value)?
    }

    fn node(&mut self, written: &Value, chain: &mut Chain, context: &Context<'_>) -> Option<()> {
        let (channels_last, priority) = (context.shapes.channels_last, context.priority);
        let mut table = written.table("a node", self.diagnostics)?.clone();
        let [kind, inputs, outputs, attrs, runtime] = NODE_KEYS.map(|key| table.take(key));
        table.refuse_rest("a node", NODE_KEYS.into_iter(), self.diagnostics);
        let runtime = runtime.map_or_else(Vec::new, |names| names.texts("`runtime_attrs`", self.diagnostics));
        let (Some(kind), Some(inputs), Some(outputs)) = (kind, inputs, outputs) else {
            self.diagnostics.error(&written.place, "a node needs `kind`, `inputs` and `outputs`");
            return None;
        };
        let mut names = |list: &Value| -> Vec<Text> {
            list.items().iter().filter_map(|item| item.text("a value's name", self.diagnostics)).collect()
        };
        let (input_names, output_names) = (names(&inputs), names(&outputs));
        // As in ONNX, an empty name skips an optional input or an unwanted output.
        let find = |name: &Text| if name.value.is_empty() { Some(None) } else { self.find(name, chain).map(Some) };
        let reads: Option<Vec<_>> = input_names.iter().map(find).collect::<Vec<_>>().into_iter().collect();
        for name in output_names.iter().filter(|name| !name.value.is_empty()) {
            if chain.named.insert(name.value.clone(), None).is_some() {
                self.diagnostics.error(&name.place, format!("there is already a value named `{}`", name.value));
            }
        }

        let kind = kind.text("`kind`", self.diagnostics)?;
        let earlier = self.earlier.get(&kind.value).filter(|_| !self.registry.knows(&kind.value));
        let builtin = Builtin::named(&kind.value, self.registry);
        let is_move = moves::KINDS.contains(&&*kind.value) && earlier.is_none() && !self.registry.knows(&kind.value);
        if let Some(name) = runtime.first().filter(|_| builtin.is_some() || is_move) {
            let message = format!("the attributes of `{}` must be known at build time", kind.value);
            self.diagnostics
                .error(&name.place, message)
                .help("give them in `attrs`; a map with run-time attributes can be the next node");
            return None;
        }
        let is_entry = builtin.is_none() && earlier.is_some();
        let (mut part, arguments) = match (builtin, earlier) {
            _ if is_move => return self.move_node(&kind, reads?, &output_names, attrs, chain, context),
            (Some(builtin), _) => {
                let present = &input_names.iter().map(|name| !name.value.is_empty()).collect::<Vec<_>>();
                let site = Invocation { place: &kind.place, attrs: attrs.as_ref(), present, channels_last, priority };
                (builtin.expand(&site, self.registry, self.diagnostics)?, Vec::new())
            }
            (_, Some(entry)) => self.entry_as_part(entry.clone()?, attrs, &runtime)?,
            (None, None) => self.operator_as_part(&kind, attrs, &runtime, context)?,
        };
        self.pass_arguments(&mut part, arguments, [&runtime, &context.runtime], chain, &kind.place)?;
        let reads = reads?;
        let missing =
            |(index, input): (usize, &ir::Value)| !input.optional && reads.get(index).is_none_or(Option::is_none);
        let list = |values: &[ir::Value]| {
            values.iter().map(|value| format!("`{}`", value.name)).collect::<Vec<_>>().join(", ")
        };
        if reads.len() > part.inputs || part.inputs().iter().enumerate().any(missing) {
            self.diagnostics.error(&inputs.place, format!("`{}` takes the inputs {}", kind.value, list(part.inputs())));
            return None;
        }
        if output_names.len() > part.outputs {
            self.diagnostics
                .error(&outputs.place, format!("`{}` has only the outputs {}", kind.value, list(part.outputs())));
            return None;
        }
        let entry = self.earlier.get(&kind.value).and_then(Option::as_ref).filter(|_| is_entry);
        if let Some(entry) = entry.filter(|entry| fit::depends_on_shapes(entry)) {
            let ranges = chain.infer(context, self.diagnostics)?;
            // An absent value has no shape to check, and what takes one has no use for its shape.
            let given = Vec::from_iter(reads.iter().map(|read| read.filter(|&it| !chain.graph.values[it].optional)));
            for Requirement { input, op, measures } in fit::requirements(entry, &given, &chain.shapes, &ranges) {
                let name = format!("{}.{}", kind.value, part.values[input].name);
                let output = chain.graph.add(ir::Value::computed(&name, None));
                chain.graph.nodes.push(Node { measures, ..Node::new(op, Vec::new(), vec![output], &written.place) });
                chain.checks.push(output);
            }
        }
        chain.insert(part, &reads, &output_names, &written.place);
        Some(())
    }

    fn move_node(
        &mut self,
        kind: &Text,
        reads: Vec<Option<ValueId>>,
        names: &[Text],
        attrs: Option<Value>,
        chain: &mut Chain,
        context: &Context<'_>,
    ) -> Option<()> {
        let (place, joins, symbols) = (&kind.place, kind.value == "concat", &context.shapes.symbols);
        let inputs =
            reads.into_iter().collect::<Option<Vec<_>>>().filter(|all| all.len() == 1 || (joins && !all.is_empty()));
        let (Some(inputs), [name]) = (inputs, names) else {
            let takes = if joins { "at least one input" } else { "one input" };
            self.diagnostics.error(place, format!("`{}` takes {takes}, and has one output", kind.value));
            return None;
        };
        chain.infer(context, self.diagnostics)?;
        let Some(rank) = chain.shapes.shapes[inputs[0]].as_ref().map(|shape| shape.len()) else {
            let message = format!("`{}` must know the rank of its input at build time", kind.value);
            self.diagnostics.error(place, message).help("give earlier nodes their axes and sizes in `attrs`");
            return None;
        };
        let (errors, graph) = (self.diagnostics.errors().count(), &chain.graph);
        let rest = attrs.and_then(|attrs| attrs.table("`attrs`", self.diagnostics).cloned()).unwrap_or_default();
        let attrs = Fixed { rest, known: Vec::new(), diagnostics: self.diagnostics };
        let node = Mover { attrs, graph, symbols, inputs, rank, place, measures: Vec::new() }.node(&kind.value)?;
        let output = chain.graph.add(ir::Value::computed(&name.value, None));
        chain.named.insert(name.value.clone(), Some(output));
        chain.graph.nodes.push(Node { outputs: vec![output], ..node });
        (self.diagnostics.errors().count() == errors).then_some(())
    }

    fn operator_as_part(
        &mut self,
        kind: &Text,
        attrs: Option<Value>,
        runtime: &[Text],
        context: &Context<'_>,
    ) -> Option<(Graph, Vec<Argument>)> {
        // Listing the entries for each node would take quadratic time, and they serve only a suggestion.
        let is_wanted = !self.registry.knows(&kind.value) && self.diagnostics.shows_more();
        let mut others = [&Builtin::names()[..], &moves::KINDS].concat();
        others.extend(self.earlier.keys().take_while(|_| is_wanted).map(String::as_str));
        let operator = self.registry.find(kind, context.priority, &others, self.diagnostics)?;
        let has = |name: &&Text| operator.attributes.iter().any(|it| it.name.value.eq_ignore_ascii_case(&name.value));
        let runtime = Vec::from_iter(runtime.iter().chain(context.runtime.iter().filter(has)).cloned());
        let (settings, arguments) =
            attributes::settle(&operator, attrs.as_ref(), &runtime, &kind.place, self.diagnostics)?;
        let mut part = part(&operator.inputs, operator.outputs.iter().map(|output| &*output.name.value));
        part.nodes.push(Node::call(operator, settings, &kind.place));
        Some((part, arguments))
    }

    /// An entry brings its nodes and their attributes. Its shapes, dtypes and gears are the graph's to set.
    fn entry_as_part(
        &mut self,
        entry: Entry,
        attrs: Option<Value>,
        runtime: &[Text],
    ) -> Option<(Graph, Vec<Argument>)> {
        let Entry { graph, arguments, name, .. } = entry;
        let is_given =
            |attrs: &Value| attrs.table("`attrs`", self.diagnostics).is_some_and(|it: &Table| !it.entries.is_empty());
        let is_fixed = |name: &&Text| !arguments.iter().any(|it| it.name.eq_ignore_ascii_case(&name.value));
        let place = attrs
            .filter(is_given)
            .map(|attrs| attrs.place)
            .or(runtime.iter().find(is_fixed).map(|it| it.place.clone()));
        if let Some(place) = place {
            self.diagnostics.error(&place, format!("`{}` is an entry, and has set its own attributes", name.value));
            return None;
        }
        Some((graph, arguments))
    }

    /// Makes a part's arguments the graph's. One that has a value keeps that, unless one of the `listed` names it.
    fn pass_arguments(
        &mut self,
        part: &mut Graph,
        arguments: Vec<Argument>,
        listed: [&[Text]; 2],
        chain: &mut Chain,
        place: &Place,
    ) -> Option<()> {
        let mut settings = Vec::new();
        for argument in arguments {
            let is_listed =
                listed.iter().copied().flatten().any(|name| name.value.eq_ignore_ascii_case(&argument.name));
            let index = chain.arguments.iter().take_while(|it| it.name != argument.name).count();
            settings.push(argument.value.filter(|_| !is_listed).map_or(Setting::Argument(index), Setting::Fixed));
            match chain.arguments.get(index) {
                _ if argument.value.is_some() && !is_listed => {}
                None => chain.arguments.push(argument),
                // With two values in the spec, neither is the default.
                Some(earlier) if earlier.kind == argument.kind => {
                    chain.arguments[index].value = earlier.value.filter(|&value| Some(value) == argument.value);
                }
                Some(_) => {
                    let message =
                        format!("an earlier node takes `{}` with each call too, but with another type", argument.name);
                    self.diagnostics.error(place, message).help("give one of them its value in `attrs`");
                    return None;
                }
            }
        }
        for node in &mut part.nodes {
            let Op::Kernel(kernel) = &mut node.op else { continue };
            for setting in &mut kernel.settings {
                if let Setting::Argument(index) = *setting {
                    *setting = settings[index];
                }
            }
        }
        Some(())
    }
}

/// A part with one output as a whole graph, on the inputs of `graph`.
pub(super) fn applied(part: Graph, graph: Graph, reads: &[Option<ValueId>], place: &Place) -> Graph {
    let (result, mut chain) = (ValueId(graph.inputs), Chain { graph, ..Chain::default() });
    chain.insert(part, reads, &[], place);
    finish(chain.graph, &[result], &[])
}

impl Chain {
    /// Infers the shapes of the values so far, and returns the ranges of the symbols in them.
    fn infer(&mut self, context: &Context<'_>, diagnostics: &mut Diagnostics) -> Option<Vec<Range>> {
        let ranges = Vec::from_iter(context.shapes.symbols.iter().map(|symbol| symbol.bounds));
        if let Err(Fault { node, cause }) = self.shapes.catch_up(&self.graph, &ranges) {
            diagnostics.error(&self.graph.nodes[node].place, cause);
            return None;
        }
        Some(ranges)
    }

    fn insert(&mut self, part: Graph, reads: &[Option<ValueId>], names: &[Text], place: &Place) {
        let mut new: Vec<_> = (0..part.inputs).map(|input| reads.get(input).copied().flatten()).collect();
        // The same entry may be several nodes, so its weights are named after this one's result.
        let result = names.iter().map(|name| &*name.value).find(|name| !name.is_empty()).unwrap_or_default();
        for (index, value) in part.values[part.inputs..].iter().enumerate() {
            let name = names.get(index).map(|name| &name.value).filter(|name| !name.is_empty());
            let id = self.graph.add(match value.weight {
                Some(_) => ir::Value { name: format!("{result}.{}", value.name), ..value.clone() },
                None => ir::Value::computed(name.unwrap_or(&value.name), None),
            });
            self.named.extend(name.map(|name| (name.clone(), Some(id))));
            new.push(Some(id));
        }
        let readers = part.readers();
        let is_idle = |&value: &ValueId| readers[value].is_empty() && !part.is_external(value);
        let checks = part.nodes.iter().filter(|node| node.outputs.iter().all(is_idle));
        self.checks.extend(checks.flat_map(|node| &node.outputs).filter_map(|&value| new[value]));
        for mut node in part.nodes {
            node.renumber(|value| new[value]);
            self.graph.nodes.push(Node { place: place.clone(), ..node });
        }
    }
}

/// Drops what no result or check needs, puts the results right after the inputs, and gives each value its dtype.
fn finish(mut graph: Graph, results: &[ValueId], checks: &[ValueId]) -> Graph {
    let (mut needed, mut nodes) = (BTreeSet::from_iter(results.iter().copied()), Vec::new());
    // Intermediates are f32, so that a chain rounds once. A tile function has one type for all its operands.
    let mut follow_entry = needed.clone();
    needed.extend(checks);
    for node in graph.nodes.drain(..).rev() {
        if !node.outputs.iter().any(|value| needed.contains(value)) {
            continue;
        }
        needed.extend(node.reads());
        if let Some(tile) = node.op.kernel().filter(|_| node.op.tile().is_some()) {
            needed.extend(&node.outputs);
            let inputs =
                node.inputs.iter().zip(&tile.inputs).filter(|&(_, &at)| tile.operator.inputs[at].dtype.is_none());
            follow_entry.extend(inputs.map(|(value, _)| value).chain(&node.outputs));
        }
        for (at, &value) in node.outputs.iter().enumerate() {
            let wide = (!follow_entry.contains(&value)).then_some(DType::F32);
            graph.values[value].ty.dtype = node.declared_dtype(at).or(wide);
        }
        nodes.push(node);
    }
    nodes.reverse();
    for node in nodes.iter().filter(|node| moves::is_one(node)) {
        let own = graph.values[node.inputs[0]].ty.dtype.filter(|dtype| !dtype.is_float());
        graph.values[node.outputs[0]].ty.dtype = own.or(graph.values[node.outputs[0]].ty.dtype);
    }
    let ends: Vec<ValueId> = graph.ids().take(graph.inputs).chain(results.iter().copied()).collect();
    ends.iter().for_each(|value| _ = needed.remove(value));
    (graph.nodes, graph.outputs) = (nodes, results.len());
    graph.keep_values(&Vec::from_iter(ends.into_iter().chain(needed)));
    graph
}
