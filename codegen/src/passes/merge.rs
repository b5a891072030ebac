//! Merges chains of maps into one kernel, with at most one row operator among them. A lone map becomes a kernel too.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use gearsmith_core::moves::Integer::{Div, Mod, Pow, Rem};
use gearsmith_core::{Role, limits};

use super::recorder::Recorder;
use crate::ir::dag::Traced;
use crate::ir::operator::{AttributeKind, Form, Input, Operator, Output, RowBody};
use crate::ir::{Entry, Graph, Inferred, Kernel, Map, Node, Op, Origin, Setting, ValueId};
use crate::options::{Fusion, Options};
use crate::source::Text;

/// Far enough under the limits of a kernel that a contraction can still take the result as its epilogue.
const MOST_INPUTS: usize = 10;
const MOST_NODES: usize = 24;
/// A row operator may compute what comes before it in each of its passes.
const MOST_COST_BEFORE_A_ROW: usize = 4;

pub(super) fn merge_maps(entry: &mut Entry) {
    let shapes = entry.infer_types().expect("the entry was checked");
    let graph = &entry.graph;
    let merger = Merger { graph, options: &entry.options, shapes, readers: graph.readers(), writers: graph.writers() };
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
        let is_known = |kernel: &Kernel| {
            kernel.settings_of(|kind| !kind.is_scalar()).all(|(_, it)| matches!(it, Setting::Fixed(_)))
        };
        self.shapes.frames[index].is_some()
            && (node.op.is_plain_map() || has_rows(node))
            && node.op.kernel().is_none_or(is_known)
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
        let reads = members().flat_map(|node| HashSet::<_>::from_iter(node.operands()));
        let inputs = reads.map(|(_, role)| usize::from(role.parts())).sum::<usize>() - group.len();
        let outputs = nodes[root]
            .op
            .kernel()
            .map_or(1, |it| it.operator.outputs.iter().map(|it| usize::from(it.role.parts())).sum());
        let kernels = members().filter_map(|node| node.op.kernel());
        let scalars = kernels
            .flat_map(|it| it.settings_of(AttributeKind::is_scalar))
            .filter(|it| matches!(it.1, Setting::Argument(_)));
        let fits = node.op.output_role(0) == Role::Row
            // That would cost a reduction the schedules that it is quick with.
            && !(members().any(|it| it.op.needs_span()) && members().any(|it| it.op.reduces() && !it.op.needs_span()))
            && scalars.count() <= limits::ATTRIBUTES
            // A step that fails is named after its last node.
            && !matches!(node.op, Op::Map(Map::Integer(Div | Rem | Mod | Pow)))
            && node.stream == nodes[root].stream
            && self.readers[value].iter().all(is_inside)
            && self.fills(value, root)
            && self.fills(value, index)
            && node.is_quick(options) == nodes[root].is_quick(options)
            && inputs + outputs <= MOST_INPUTS
            && group.len() < MOST_NODES;
        match group.iter().copied().find(|&member| has_rows(&nodes[member])) {
            _ if !fits => false,
            None => options.fuses(Fusion::Maps, &labels),
            Some(row) => {
                let fusion = if nodes[row].kind == "layer_norm" { Fusion::AddLayerNorm } else { Fusion::Maps };
                let before = group.range(..row).chain([&index]).map(|&member| cost(self.graph, &nodes[member]));
                !has_rows(node)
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

        let (mut recorder, mut results) = (Recorder::new(self.graph, &reads), Vec::new());
        members().for_each(|node| results = recorder.record(node));
        let Recorder { dag, arguments, .. } = recorder;

        let mut kinds: Vec<&str> = members().map(|node| &*node.kind).collect();
        kinds.dedup();
        kinds.drain(2.min(kinds.len())..kinds.len().saturating_sub(2).max(2).min(kinds.len()));
        let text = |value: &str| Text { value: value.into(), place: root.place.clone() };
        let name = |value: ValueId| text(&self.graph.values[value].name);
        let input = |&(value, role): &(ValueId, Role)| Input { name: name(value), role, dtype: None, optional: false };
        let output = |(value, role)| Output { name: name(value), role, dtype: None };
        let row = members().find(|node| has_rows(node)).and_then(|node| node.op.kernel());
        let kept = row.iter().flat_map(|row| row.operator.attributes.iter().cloned().zip(row.settings.iter().copied()));
        let (attributes, settings) =
            kept.filter(|(it, _)| it.kind.places_rows() || it.kind == AttributeKind::KeepDim).chain(arguments).unzip();
        let (traced, reduces) = (Traced { dag, outputs: results }.pruned(), members().any(|node| node.op.reduces()));
        let operator = Rc::new(Operator {
            name: text(&kinds.join("_")),
            aliases: Vec::new(),
            inputs: reads.iter().map(input).collect(),
            attributes,
            outputs: root.results().map(output).collect(),
            form: Form::Row { needs_span: traced.dag.needs_span(), body: RowBody::Traced(traced), reduces },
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

/// Whether it reduces, or has operands in parts. A merged kernel has only one such node, which says where its rows lie.
fn has_rows(node: &Node) -> bool {
    node.op.tile().is_none()
        && node.op.kernel().is_some_and(|kernel| kernel.axes().is_some() && !node.op.is_plain_map())
}

/// The arithmetic of a node, in vector instructions.
fn cost(graph: &Graph, node: &Node) -> usize {
    let reads = Vec::from_iter(node.operands());
    let mut recorder = Recorder::new(graph, &reads);
    recorder.record(node);
    recorder.dag.nodes.iter().filter(|it| !it.op.operands().is_empty()).map(|it| it.op.cost()).sum()
}
