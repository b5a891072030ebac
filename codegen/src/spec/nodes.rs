//! The `nodes` of a graph: operators, kernels and earlier entries, chained by value name.

use std::collections::HashMap;

use gearsmith_core::{DType, limits};

use super::attributes;
use super::builtin::Site;
use super::entry::{Body, Reader};
use super::shapes::Shapes;
use crate::graph::{self, Entry, Node, Setting};
use crate::language::Form;
use crate::source::{Place, Text};
use crate::value::{Table, Value};

/// A graph while it is read. Its values are in the order in which they arise.
#[derive(Default)]
struct Chain {
    values: Vec<graph::Value>,
    /// `None` for an output of a node that had a fault.
    named: HashMap<String, Option<usize>>,
    nodes: Vec<Node>,
}

impl Reader<'_> {
    pub(super) fn chain(
        &mut self,
        name: &Text,
        shapes: &Shapes,
        nodes: Option<Value>,
        outputs: Option<Value>,
        priority: &[String],
    ) -> Option<Body> {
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
        let mut chain = Chain::default();
        for input in &shapes.inputs {
            chain.named.insert(input.name.value.clone(), Some(chain.values.len()));
            chain.values.push(input.value());
        }
        let mut complete = true;
        for node in nodes?.items() {
            complete &= self.node(node, &mut chain, shapes.channels_last, priority).is_some();
            if chain.nodes.len() > limits::NODES {
                self.diagnostics.error(&node.place, format!("this graph is over the limit of {} nodes", limits::NODES));
                return None;
            }
        }

        let mut results = Vec::new();
        for output in outputs?.texts("`outputs`", self.diagnostics) {
            match self.find(&output, &chain) {
                Some(value) if value < shapes.inputs.len() => {
                    self.diagnostics.error(
                        &output.place,
                        format!("`{}` is an input, but an output comes from a node", output.value),
                    );
                }
                value => results.extend(value),
            }
        }
        (complete && self.diagnostics.errors().count() == errors).then(|| chain.finish(shapes.inputs.len(), &results))
    }

    fn find(&mut self, name: &Text, chain: &Chain) -> Option<usize> {
        if !chain.named.contains_key(&name.value) {
            let recent = chain.values.iter().rev().take(12).map(|value| &*value.name);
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
        let part = match (self.registry.builtin(&kind.value), earlier) {
            (Some(builtin), _) => {
                let present = &input_names.iter().map(|name| !name.value.is_empty()).collect::<Vec<_>>();
                let site = Site { place: &kind.place, attrs: attrs.as_ref(), present, channels_last, priority };
                builtin.expand(&site, self.registry, self.diagnostics)?
            }
            (_, Some(entry)) => self.entry_as_part(entry.clone()?, attrs, &kind.place)?,
            (None, None) => self.operator_as_part(&kind, attrs, priority)?,
        };
        let reads = reads?;
        let missing =
            |(index, input): (usize, &graph::Value)| !input.optional && reads.get(index).is_none_or(Option::is_none);
        let list = |values: &[graph::Value]| {
            values.iter().map(|value| format!("`{}`", value.name)).collect::<Vec<_>>().join(", ")
        };
        if reads.len() > part.inputs || part.values[..part.inputs].iter().enumerate().any(missing) {
            self.diagnostics.error(
                &inputs.place,
                format!("`{}` takes the inputs {}", kind.value, list(&part.values[..part.inputs])),
            );
            return None;
        }
        if output_names.len() > part.outputs {
            self.diagnostics.error(
                &outputs.place,
                format!("`{}` has only the outputs {}", kind.value, list(&part.values[part.inputs..][..part.outputs])),
            );
            return None;
        }
        chain.insert(part, &reads, &output_names, &written.place);
        Some(())
    }

    fn operator_as_part(&mut self, kind: &Text, attrs: Option<Value>, priority: &[String]) -> Option<Body> {
        // Listing the entries for each node would take quadratic time, and they serve only a suggestion.
        let is_wanted = !self.registry.knows(&kind.value) && self.diagnostics.shows_more();
        let entries: Vec<&str> = if is_wanted { self.earlier.keys().map(String::as_str).collect() } else { Vec::new() };
        let operator = self.registry.find(kind, priority, &entries, self.diagnostics)?;
        let (settings, arguments) = attributes::settle(&operator, attrs.as_ref(), &[], &kind.place, self.diagnostics)?;
        let (inputs, outputs) = (operator.inputs.len(), operator.outputs.len());
        let operand = |input: &crate::language::Input| graph::Value {
            optional: input.optional,
            ..graph::Value::computed(&input.name.value, None)
        };
        let mut values: Vec<_> = operator.inputs.iter().map(operand).collect();
        let (reads, writes) = ((0..inputs).map(Some).collect(), (inputs..inputs + outputs).map(Some).collect());
        let node = Node { outputs: writes, place: kind.place.clone(), ..Node::new(operator, reads, inputs, settings) };
        values
            .extend((0..outputs).map(|output| graph::Value::computed(&node.operator.outputs[output].name.value, None)));
        Some(Body { values, inputs, outputs, nodes: vec![node], arguments })
    }

    /// An entry brings its nodes and their attributes. Its shapes, dtypes and gears are the graph's to set.
    fn entry_as_part(&mut self, entry: Entry, attrs: Option<Value>, place: &Place) -> Option<Body> {
        let Entry { values, inputs, outputs, mut nodes, arguments, name, .. } = entry;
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
        for setting in nodes.iter_mut().flat_map(|node| &mut node.settings) {
            if let Setting::Argument(index) = *setting {
                *setting = Setting::Fixed(arguments[index].value?);
            }
        }
        Some(Body { values, inputs, outputs, nodes, arguments: Vec::new() })
    }
}

impl Body {
    /// A part with one output as a whole graph, whose inputs are `values`.
    pub(super) fn applied_to(self, values: Vec<graph::Value>, reads: &[Option<usize>], place: &Place) -> Self {
        let (inputs, mut chain) = (values.len(), Chain { values, ..Chain::default() });
        chain.insert(self, reads, &[], place);
        chain.finish(inputs, &[inputs])
    }
}

impl Chain {
    fn insert(&mut self, part: Body, reads: &[Option<usize>], names: &[Text], place: &Place) {
        let mut renumbered: Vec<Option<usize>> =
            (0..part.inputs).map(|input| reads.get(input).copied().flatten()).collect();
        for (index, value) in part.values[part.inputs..].iter().enumerate() {
            let name = names.get(index).map(|name| &name.value).filter(|name| !name.is_empty());
            self.named.extend(name.map(|name| (name.clone(), Some(self.values.len()))));
            renumbered.push(Some(self.values.len()));
            let computed = || graph::Value::computed(name.unwrap_or(&value.name), None);
            // The same entry may be several nodes, so its weights are named after this one's result.
            let result = names.iter().map(|name| &*name.value).find(|name| !name.is_empty()).unwrap_or_default();
            let weight = || graph::Value { name: format!("{result}.{}", value.name), ..value.clone() };
            self.values.push(if value.weight.is_some() { weight() } else { computed() });
        }
        self.nodes
            .extend(part.nodes.into_iter().map(|node| Node { place: place.clone(), ..node.renumbered(&renumbered) }));
    }

    /// Drops what no output needs, puts the outputs right after the inputs, and gives each value its dtype.
    fn finish(mut self, inputs: usize, results: &[usize]) -> Body {
        let mut needed = vec![false; self.values.len()];
        results.iter().for_each(|&value| needed[value] = true);
        let mut nodes = Vec::new();
        for node in self.nodes.into_iter().rev() {
            if node.outputs.iter().flatten().any(|&value| needed[value]) {
                let all = matches!(node.operator.form, Form::Tile(_));
                node.inputs
                    .iter()
                    .chain(node.outputs.iter().filter(|_| all))
                    .flatten()
                    .for_each(|&value| needed[value] = true);
                nodes.push(node);
            }
        }
        nodes.reverse();

        let mut renumbered = vec![None; self.values.len()];
        let computed =
            nodes.iter().flat_map(|node| node.outputs.iter().flatten().copied()).filter(|&value| needed[value]);
        let weights = (0..self.values.len()).filter(|&value| needed[value] && self.values[value].weight.is_some());
        let mut order = Vec::new();
        for value in (0..inputs).chain(results.iter().copied()).chain(weights).chain(computed) {
            renumbered[value].get_or_insert_with(|| {
                order.push(value);
                order.len() - 1
            });
        }

        // Intermediates are f32, so that a chain rounds once. A tile function has one type for all its operands.
        let mut stored: Vec<bool> = renumbered.iter().map(|&index| index < Some(inputs + results.len())).collect();
        for node in nodes.iter().filter(|node| matches!(node.operator.form, Form::Tile(_))) {
            let follows = node
                .operator
                .inputs
                .iter()
                .map(|input| input.dtype)
                .chain(node.operator.outputs.iter().map(|output| output.dtype));
            let operands = node.inputs.iter().chain(&node.outputs).zip(follows);
            operands
                .filter(|(_, dtype)| dtype.is_none())
                .filter_map(|(value, _)| *value)
                .for_each(|value| stored[value] = true);
        }
        for node in &nodes {
            for (output, value) in
                node.outputs.iter().enumerate().filter_map(|(output, value)| Some((output, (*value)?)))
            {
                self.values[value].dtype = node.declared_dtype(output).or((!stored[value]).then_some(DType::F32));
            }
        }
        let values = order.iter().map(|&value| self.values[value].clone()).collect();
        let nodes = nodes.into_iter().map(|node| node.renumbered(&renumbered)).collect();
        Body { values, inputs, outputs: results.len(), nodes, arguments: Vec::new() }
    }
}
