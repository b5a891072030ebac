//! Merges chains of maps into one kernel, with at most one row operator among them. A lone map becomes a kernel too.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::Role;
use gearsmith_core::moves::Integer::{Div, Mod, Pow, Rem};

use crate::ir::dag::{self, Dag, Id, Type};
use crate::ir::operator::{AttributeKind, Form, Input, Operator, Output, RowBody, Traced};
use crate::ir::{Entry, Graph, Inferred, Kernel, Literal, Map, Node, Op, Origin, Setting, ValueId};
use crate::options::{Fusion, Options};
use crate::source::Text;

/// Far enough under the limits of a kernel that a contraction can still take the result as its epilogue.
const MOST_INPUTS: usize = 10;
const MOST_NODES: usize = 24;
/// A row operator may compute what comes before it in each of its passes.
const MOST_COST_BEFORE_A_ROW: usize = 4;

pub(super) fn merge_maps(entry: &mut Entry) {
    let shapes = entry.infer_types().expect("the entry was checked");
    let (graph, mut writers) = (&entry.graph, vec![None; entry.graph.values.len()]);
    for (index, node) in graph.nodes.iter().enumerate() {
        node.outputs.iter().for_each(|&value| writers[value] = Some(index));
    }
    let merger = Merger { graph, options: &entry.options, shapes, readers: graph.readers(), writers };
    let (mut is_taken, mut nodes) = (vec![false; graph.nodes.len()], Vec::new());
    for (root, node) in graph.nodes.iter().enumerate().rev() {
        if !is_taken[root] {
            let group = merger.group(root);
            group.iter().for_each(|&node| is_taken[node] = true);
            let stays = group.len() == 1 && !matches!(node.op, Op::Map(_));
            nodes.push(if stays { node.clone() } else { merger.merged(&group) });
        }
    }
    nodes.reverse();
    entry.graph.nodes = nodes;
}

struct Merger<'a> {
    graph: &'a Graph,
    options: &'a Options,
    shapes: Inferred,
    readers: Vec<Vec<(usize, usize)>>,
    writers: Vec<Option<usize>>,
}

impl Merger<'_> {
    /// Whether the build knows all about a node that its DAG depends on.
    fn can_merge(&self, index: usize) -> bool {
        let node = &self.graph.nodes[index];
        let is_whole = |kernel: &Kernel| kernel.operator.inputs.iter().all(|it| !matches!(it.role, Role::Split(_)));
        self.shapes.frames[index].is_some()
            && (node.op.is_plain_map() || (node.op.reduces() && node.op.kernel().is_some_and(is_whole)))
            && node.op.kernel().iter().flat_map(|it| &it.settings).all(|setting| matches!(setting, Setting::Fixed(_)))
            && node.inputs.iter().all(|&value| !self.graph.values[value].optional)
    }

    /// Whether a value has the shape of a node's frame.
    fn fills(&self, value: ValueId, node: usize) -> bool {
        self.shapes.shapes[value].as_ref() == self.shapes.frames[node].as_ref().map(|frame| &frame.shape)
    }

    /// A node, and those before it whose results only the group reads.
    fn group(&self, root: usize) -> BTreeSet<usize> {
        let writers = |node: usize| self.graph.nodes[node].inputs.iter().filter_map(|&value| self.writers[value]);
        let (mut group, mut candidates) = (BTreeSet::from([root]), BTreeSet::new());
        candidates.extend(writers(root).filter(|_| self.can_merge(root)));
        // From the last, so that all readers of a candidate have been decided.
        while let Some(node) = candidates.pop_last() {
            if self.joins(node, root, &group) {
                group.insert(node);
                candidates.extend(writers(node));
            }
        }
        group
    }

    fn joins(&self, index: usize, root: usize, group: &BTreeSet<usize>) -> bool {
        let (nodes, options, node) = (&self.graph.nodes, self.options, &self.graph.nodes[index]);
        let Some(value) = self.graph.hidden_result(index).filter(|_| self.can_merge(index)) else { return false };
        let is_inside = |&(reader, position): &(usize, usize)| {
            group.contains(&reader) && nodes[reader].op.input_role(position) == Role::Row
        };
        let members = || group.iter().chain([&index]).map(|&member| &nodes[member]);
        let labels: Vec<_> = members().flat_map(Node::labels).cloned().collect();
        let inputs = members().map(|node| HashSet::<_>::from_iter(node.operands()).len()).sum::<usize>() - group.len();
        let outputs = nodes[root].op.kernel().map_or(1, |kernel| kernel.operator.outputs.len());
        let fits = node.op.output_role(0) == Role::Row
            && !(members().any(|it| it.op.has_integers()) && members().any(|it| it.op.reduces()))
            // A step that fails is named after its last node.
            && !matches!(node.op, Op::Map(Map::Integer(Div | Rem | Mod | Pow)))
            && node.stream == nodes[root].stream
            && self.readers[value].iter().all(is_inside)
            && self.fills(value, root)
            && self.fills(value, index)
            && node.is_quick(options) == nodes[root].is_quick(options)
            && inputs + outputs <= MOST_INPUTS
            && group.len() < MOST_NODES;
        match group.iter().copied().find(|&member| nodes[member].op.reduces()) {
            _ if !fits => false,
            None => options.fuses(Fusion::Maps, &labels),
            Some(row) => {
                let fusion = if nodes[row].kind == "layer_norm" { Fusion::AddLayerNorm } else { Fusion::Maps };
                let before = group.range(..row).chain([&index]).map(|&member| cost(self.graph, &nodes[member]));
                !node.op.reduces()
                    && before.sum::<usize>() <= MOST_COST_BEFORE_A_ROW
                    && node.inputs.iter().any(|&input| self.fills(input, root))
                    && options.fuses(fusion, &labels)
            }
        }
    }

    fn merged(&self, group: &BTreeSet<usize>) -> Node {
        let last = *group.last().expect("a group has its root");
        let (root, members) = (&self.graph.nodes[last], || group.iter().map(|&node| &self.graph.nodes[node]));
        let (mut reads, mut seen) = (Vec::from_iter(members().flat_map(Node::operands)), HashSet::new());
        reads.retain(|read| !self.writers[read.0].is_some_and(|writer| group.contains(&writer)) && seen.insert(*read));
        // In a row operator the first input sets the shape.
        reads.sort_by_key(|&(value, role)| group.len() > 1 && (role != Role::Row || !self.fills(value, last)));

        let (mut dag, mut computed, mut results) = (Dag::default(), HashMap::new(), Vec::new());
        for node in members() {
            results = record(self.graph, node, &reads, &computed, &mut dag);
            computed.insert(node.outputs[0], results[0]);
        }

        let mut kinds: Vec<&str> = members().map(|node| &*node.kind).collect();
        kinds.dedup();
        kinds.drain(2.min(kinds.len())..kinds.len().saturating_sub(2).max(2).min(kinds.len()));
        let text = |value: &str| Text { value: value.into(), place: root.place.clone() };
        let name = |value: ValueId| text(&self.graph.values[value].name);
        let input = |&(value, role): &(ValueId, Role)| Input { name: name(value), role, dtype: None, optional: false };
        let output = |(value, role)| Output { name: name(value), role, dtype: None };
        let row = members().find(|node| node.op.reduces()).and_then(|node| node.op.kernel());
        let kept = row.iter().flat_map(|row| row.operator.attributes.iter().cloned().zip(row.settings.iter().copied()));
        let (attributes, settings) =
            kept.filter(|(it, _)| it.kind.places_rows() || it.kind == AttributeKind::KeepDim).unzip();
        let operator = Rc::new(Operator {
            name: text(&kinds.join("_")),
            aliases: Vec::new(),
            inputs: reads.iter().map(input).collect(),
            attributes,
            outputs: root.results().map(output).collect(),
            form: Form::Row { body: RowBody::Traced(Traced { dag, outputs: results }), reduces: row.is_some() },
            entry: Default::default(),
        });
        let kernel = Kernel::new(operator, settings, 0..reads.len(), 0..root.outputs.len());
        let kernel = Kernel { of_image: row.is_some_and(|row| row.of_image), ..kernel };

        let mut labels: Vec<_> = members().rev().flat_map(Node::labels).cloned().collect();
        labels.dedup();
        let is_quick = root.is_quick(self.options);
        let origin = (!labels.is_empty() || is_quick).then(|| Origin { labels, is_quick, ..Origin::default() }.into());
        let inputs = reads.iter().map(|read| read.0).collect();
        Node { origin, stream: root.stream, ..Node::new(Op::Kernel(kernel), inputs, root.outputs.clone(), &root.place) }
    }
}

/// The arithmetic of a node, in vector instructions.
fn cost(graph: &Graph, node: &Node) -> usize {
    let mut dag = Dag::default();
    record(graph, node, &Vec::from_iter(node.operands()), &HashMap::new(), &mut dag);
    dag.nodes.iter().filter(|it| !it.op.operands().is_empty()).map(|it| it.op.cost()).sum()
}

/// Adds a node to a DAG whose inputs are `reads`, and which has `computed` its other operands. Returns its results.
fn record(
    graph: &Graph,
    node: &Node,
    reads: &[(ValueId, Role)],
    computed: &HashMap<ValueId, Id>,
    dag: &mut Dag,
) -> Vec<Id> {
    let ty = |value: ValueId| graph.values[value].ty.dtype.map_or(Type::Float, Type::of);
    let as_floats = node.op == Op::Map(Map::Dequantize);
    let wanted = |value: ValueId| if as_floats { Type::Float } else { ty(value) };
    let load = |read: (ValueId, Role)| match reads.iter().position(|&own| own == read) {
        Some(input) if read.1 == Role::PerRow => dag.add(dag::Op::PerRow { input }),
        Some(input) => dag.add(match wanted(read.0) {
            Type::Int(dtype) => dag::Op::IntElement { input, dtype },
            Type::Float | Type::Mask => dag::Op::Element { input, part: None },
        }),
        None => dag.add(dag::Op::Cast(wanted(read.0), computed[&read.0])),
    };
    let mut operands: Vec<Id> = node.operands().map(load).collect();
    let kernel = match &node.op {
        Op::Kernel(kernel) => kernel,
        Op::Map(map) => {
            node.scalars.iter().for_each(|&(position, value)| operands.insert(position, dag.constant(value.into())));
            return vec![map.record(dag, &operands, ty(node.outputs[0]))];
        }
        _ => unreachable!("only maps and kernels are merged"),
    };
    let traced = kernel.operator.trace(&kernel.statics(|_| false)).expect("only the row form is merged");
    let scalars: Vec<_> = kernel.settings_of(|kind| kind == AttributeKind::Scalar).collect();
    let (operands, mut new) = (kernel.spread_inputs(&operands), Vec::<Id>::new());
    for own in &traced.dag.nodes {
        new.push(match own.op {
            // Nothing uses an input that is left out.
            dag::Op::Element { input, .. } | dag::Op::PerRow { input } => operands[input].unwrap_or_default(),
            dag::Op::Scalar(index) => match scalars[index].1 {
                Setting::Fixed(Literal::Float(value)) => dag.constant(value.into()),
                _ => unreachable!("the scalars of a merged node are fixed"),
            },
            ref other => dag.add(other.with_operands(|operand| new[operand])),
        });
    }
    kernel.outputs.iter().map(|&output| new[traced.outputs[output]]).collect()
}
