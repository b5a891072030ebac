//! The `nodes` of a graph: operators, kernels and earlier entries, chained by value name.

use std::collections::{BTreeSet, HashMap};

use gearsmith_core::{DType, limits};

use super::builtin::{Builtin, Invocation, part};
use super::entry::Reader;
use crate::document::{Table, Value};
use crate::frontend::attributes;
use crate::frontend::shapes::Shapes;
use crate::ir::{self, Entry, Graph, Node, Op, Setting, ValueId};
use crate::source::{Place, Text};

/// A graph while it is read. Its values are in the order in which they arise.
struct Chain {
    graph: Graph,
    /// `None` for an output of a node that had a fault.
    named: HashMap<String, Option<ValueId>>,
}

impl Reader<'_> {
    pub(super) fn chain(
        &mut self,
        name: &Text,
        shapes: &Shapes,
        nodes: Option<Value>,
        outputs: Option<Value>,
        priority: &[String],
    ) -> Option<Graph> {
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
        let mut chain = Chain { graph: shapes.graph(), named: named.collect() };
        let mut complete = true;
        for node in nodes?.items() {
            complete &= self.node(node, &mut chain, shapes.channels_last, priority).is_some();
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
        (complete && self.diagnostics.errors().count() == errors).then(|| finish(chain.graph, &results))
    }

    fn find(&mut self, name: &Text, chain: &Chain) -> Option<ValueId> {
        if !chain.named.contains_key(&name.value) {
            let recent = chain.graph.values.iter().rev().take(12).map(|value| &*value.name);
            let message = format!("`{}` is neither an input nor the output of an earlier node", name.value);
            self.diagnostics.error(&name.place, message).suggest(&name.value, recent);
        }
        *chain.named.get(&name.value)?
    }

    fn node(&mut self, written: &Value, chain: &mut Chain, channels_last: bool, priority: &[String]) -> Option<()> {
        let mut table = written.table("a node", self.diagnostics)?.clone();
        let [kind, inputs, outputs, attrs] = ["kind", "inputs", "outputs", "attrs"].map(|key| table.take(key));
        table.refuse_rest("a node", ["kind", "inputs", "outputs", "attrs"].into_iter(), self.diagnostics);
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
        let part = match (Builtin::named(&kind.value, self.registry), earlier) {
            (Some(builtin), _) => {
                let present = &input_names.iter().map(|name| !name.value.is_empty()).collect::<Vec<_>>();
                let site = Invocation { place: &kind.place, attrs: attrs.as_ref(), present, channels_last, priority };
                builtin.expand(&site, self.registry, self.diagnostics)?
            }
            (_, Some(entry)) => self.entry_as_part(entry.clone()?, attrs, &kind.place)?,
            (None, None) => self.operator_as_part(&kind, attrs, priority)?,
        };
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
        chain.insert(part, &reads, &output_names, &written.place);
        Some(())
    }

    fn operator_as_part(&mut self, kind: &Text, attrs: Option<Value>, priority: &[String]) -> Option<Graph> {
        // Listing the entries for each node would take quadratic time, and they serve only a suggestion.
        let is_wanted = !self.registry.knows(&kind.value) && self.diagnostics.shows_more();
        let mut others = Builtin::names();
        others.extend(self.earlier.keys().take_while(|_| is_wanted).map(String::as_str));
        let operator = self.registry.find(kind, priority, &others, self.diagnostics)?;
        let (settings, _) = attributes::settle(&operator, attrs.as_ref(), &[], &kind.place, self.diagnostics)?;
        let mut part = part(&operator.inputs, operator.outputs.iter().map(|output| &*output.name.value));
        part.nodes.push(Node::call(operator, settings, &kind.place));
        Some(part)
    }

    /// An entry brings its nodes and their attributes. Its shapes, dtypes and gears are the graph's to set.
    fn entry_as_part(&mut self, entry: Entry, attrs: Option<Value>, place: &Place) -> Option<Graph> {
        let Entry { mut graph, arguments, name, .. } = entry;
        if let Some(attrs) = attrs.filter(|attrs| {
            attrs.table("`attrs`", self.diagnostics).is_some_and(|table: &Table| !table.entries.is_empty())
        }) {
            self.diagnostics
                .error(&attrs.place, format!("`{}` is an entry, and has set its own attributes", name.value));
            return None;
        }
        if let Some(unset) = arguments.iter().find(|argument| argument.value.is_none()) {
            self.diagnostics
                .error(
                    place,
                    format!("`{}` takes `{}` with each call, but a graph passes no attributes", name.value, unset.name),
                )
                .help("give it a value in that entry's `attrs`");
            return None;
        }
        for node in &mut graph.nodes {
            let Op::Kernel(kernel) = &mut node.op else { continue };
            for setting in &mut kernel.settings {
                if let Setting::Argument(index) = *setting {
                    *setting = Setting::Fixed(arguments[index].value?);
                }
            }
        }
        Some(graph)
    }
}

/// A part with one output as a whole graph, on the inputs of `graph`.
pub(super) fn applied(part: Graph, graph: Graph, reads: &[Option<ValueId>], place: &Place) -> Graph {
    let (result, mut chain) = (ValueId(graph.inputs), Chain { graph, named: HashMap::new() });
    chain.insert(part, reads, &[], place);
    finish(chain.graph, &[result])
}

impl Chain {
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
        for mut node in part.nodes {
            node.renumber(|value| new[value]);
            self.graph.nodes.push(Node { place: place.clone(), ..node });
        }
    }
}

/// Drops what no result needs, puts the results right after the inputs, and gives each value its dtype.
fn finish(mut graph: Graph, results: &[ValueId]) -> Graph {
    let (mut needed, mut nodes) = (BTreeSet::from_iter(results.iter().copied()), Vec::new());
    // Intermediates are f32, so that a chain rounds once. A tile function has one type for all its operands.
    let mut follow_entry = needed.clone();
    for node in graph.nodes.drain(..).rev() {
        if !node.outputs.iter().any(|value| needed.contains(value)) {
            continue;
        }
        needed.extend(node.reads());
        if let Some(tile) = node.op.kernel().filter(|_| node.op.tile().is_some()) {
            needed.extend(&node.outputs);
            let inputs = node.inputs.iter().zip(&tile.operator.inputs).filter(|(_, input)| input.dtype.is_none());
            follow_entry.extend(inputs.map(|(value, _)| value).chain(&node.outputs));
        }
        for (at, &value) in node.outputs.iter().enumerate() {
            let wide = (!follow_entry.contains(&value)).then_some(DType::F32);
            graph.values[value].ty.dtype = node.declared_dtype(at).or(wide);
        }
        nodes.push(node);
    }
    nodes.reverse();
    let ends: Vec<ValueId> = graph.ids().take(graph.inputs).chain(results.iter().copied()).collect();
    ends.iter().for_each(|value| _ = needed.remove(value));
    (graph.nodes, graph.outputs) = (nodes, results.len());
    graph.keep_values(&Vec::from_iter(ends.into_iter().chain(needed)));
    graph
}
