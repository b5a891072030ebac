//! Merges chains of maps into one kernel, with at most one row operator among them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use gearsmith_core::Role;

use super::{Entry, Inferred, Literal, Node, Origin, Setting, infer};
use crate::language::{AttributeKind, Dag, Form, Id, Input, Op, Operator, RowBody, Statics, Traced};
use crate::options::Fusion;
use crate::source::Text;

/// Far enough under the limits of a kernel that a contraction can still take the result as its epilogue.
const MOST_INPUTS: usize = 10;
const MOST_NODES: usize = 24;
/// A row operator may compute what comes before it in each of its passes.
const MOST_COST_BEFORE_A_ROW: usize = 4;

pub(super) fn merge_maps(entry: &mut Entry) {
    let Ok(shapes) = infer(entry, &entry.ranges(None), &[]) else { return };
    let mut writers = vec![None; entry.values.len()];
    for (index, node) in entry.nodes.iter().enumerate() {
        node.outputs.iter().flatten().for_each(|&value| writers[value] = Some(index));
    }
    let merger = Merger { entry, shapes: &shapes, readers: entry.readers(), writers };
    let (mut is_taken, mut nodes) = (vec![false; entry.nodes.len()], Vec::new());
    for root in (0..entry.nodes.len()).rev() {
        if !is_taken[root] {
            let group = merger.group(root);
            group.iter().for_each(|&node| is_taken[node] = true);
            nodes.push(if group.len() == 1 { entry.nodes[root].clone() } else { merger.merged(&group) });
        }
    }
    nodes.reverse();
    entry.nodes = nodes;
}

struct Merger<'a> {
    entry: &'a Entry,
    shapes: &'a Inferred,
    readers: Vec<Vec<(usize, usize)>>,
    writers: Vec<Option<usize>>,
}

impl Merger<'_> {
    /// Whether the build knows all about a node that its DAG depends on.
    fn can_merge(&self, index: usize) -> bool {
        let node = &self.entry.nodes[index];
        let is_whole = node.operator.inputs.iter().all(|input| !matches!(input.role, Role::Split(_)));
        self.shapes.frames[index].is_some()
            && (node.operator.is_plain_map() || (self.reduces(index) && is_whole))
            && node.settings.iter().all(|setting| matches!(setting, Setting::Fixed(_)))
            && node.inputs.iter().flatten().all(|&value| !self.entry.values[value].optional)
    }

    fn reduces(&self, node: usize) -> bool {
        matches!(self.entry.nodes[node].operator.form, Form::Row { reduces: true, .. })
    }

    /// Whether a value has the shape of a node's frame.
    fn fills(&self, value: usize, node: usize) -> bool {
        self.shapes.shapes[value].as_ref() == self.shapes.frames[node].as_ref().map(|frame| &frame.shape)
    }

    /// A node, and those before it whose results only the group reads.
    fn group(&self, root: usize) -> BTreeSet<usize> {
        let writers =
            |node: usize| self.entry.nodes[node].inputs.iter().flatten().filter_map(|&value| self.writers[value]);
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
        let (Entry { nodes, options, .. }, node) = (self.entry, &self.entry.nodes[index]);
        let Some(value) = self.entry.hidden_result(index).filter(|_| self.can_merge(index)) else { return false };
        let is_inside = |&(reader, position): &(usize, usize)| {
            group.contains(&reader) && nodes[reader].operator.inputs[position].role == Role::Row
        };
        let has_elements = node
            .outputs
            .iter()
            .zip(&node.operator.outputs)
            .all(|(value, own)| value.is_none() || own.role == Role::Row);
        let members = || group.iter().chain([&index]).map(|&member| &nodes[member]);
        let labels: Vec<_> = members().flat_map(Node::labels).cloned().collect();
        let inputs = members().map(|node| node.inputs.iter().flatten().count()).sum::<usize>() - group.len();
        let fits = has_elements
            && node.stream == nodes[root].stream
            && self.readers[value].iter().all(is_inside)
            && self.fills(value, root)
            && self.fills(value, index)
            && node.is_quick(options) == nodes[root].is_quick(options)
            && inputs + nodes[root].outputs.len() <= MOST_INPUTS
            && group.len() < MOST_NODES;
        match group.iter().copied().find(|&member| self.reduces(member)) {
            _ if !fits => false,
            None => options.fuses(Fusion::Maps, &labels),
            Some(row) => {
                let fusion =
                    if nodes[row].operator.name.value == "layer_norm" { Fusion::AddLayerNorm } else { Fusion::Maps };
                let before = group.range(..row).chain([&index]).map(|&member| self.trace(member).dag.nodes);
                let cost: usize =
                    before.flatten().filter(|it| !it.op.operands().is_empty()).map(|it| it.op.cost()).sum();
                !self.reduces(index)
                    && cost <= MOST_COST_BEFORE_A_ROW
                    && node.inputs.iter().flatten().any(|&input| self.fills(input, root))
                    && options.fuses(fusion, &labels)
            }
        }
    }

    fn trace(&self, node: usize) -> Traced {
        let node = &self.entry.nodes[node];
        let statics = Statics::new(&node.switches(|_| false), &node.inputs);
        node.operator.trace(&statics).expect("only the row form is merged")
    }

    fn merged(&self, group: &BTreeSet<usize>) -> Node {
        let (nodes, last) = (&self.entry.nodes, *group.last().expect("a group has its root"));
        let (root, row) = (&nodes[last], group.iter().find(|&&node| self.reduces(node)).map(|&node| &nodes[node]));
        let mut reads: Vec<(usize, Role)> = Vec::new();
        for node in group.iter().map(|&node| &nodes[node]) {
            for read in
                node.inputs.iter().zip(&node.operator.inputs).filter_map(|(value, input)| Some(((*value)?, input.role)))
            {
                if !self.writers[read.0].is_some_and(|writer| group.contains(&writer)) && !reads.contains(&read) {
                    reads.push(read);
                }
            }
        }
        // In a row operator the first input sets the shape.
        reads.sort_by_key(|&(value, role)| role != Role::Row || !self.fills(value, last));

        let (mut dag, mut computed, mut outputs) = (Dag::default(), HashMap::new(), Vec::new());
        for &index in group {
            outputs = self.splice(index, &reads, &computed, &mut dag);
            computed.extend(nodes[index].outputs.iter().zip(&outputs).filter_map(|(value, &id)| Some(((*value)?, id))));
        }

        let mut kinds: Vec<&str> = group.iter().map(|&node| &*nodes[node].operator.name.value).collect();
        kinds.dedup();
        kinds.drain(2.min(kinds.len())..kinds.len().saturating_sub(2).max(2).min(kinds.len()));
        let text = |value: String| Text { value, place: root.operator.name.place.clone() };
        let input = |&(value, role): &(usize, Role)| Input {
            name: text(self.entry.values[value].name.clone()),
            role,
            dtype: None,
            optional: false,
        };
        let form = Form::Row { body: RowBody::Traced(Traced { dag, outputs }), reduces: row.is_some() };
        let mut operator = Operator::of(text(kinds.join("_")), reads.iter().map(input).collect(), form, None);
        let kept = row.iter().flat_map(|row| row.operator.attributes.iter().cloned().zip(row.settings.iter().copied()));
        let settings;
        (operator.attributes, settings) =
            kept.filter(|(it, _)| it.kind.places_rows() || it.kind == AttributeKind::KeepDim).unzip();
        operator.outputs = root.operator.outputs.clone();

        let mut labels: Vec<_> = group.iter().rev().flat_map(|&node| nodes[node].labels()).cloned().collect();
        labels.dedup();
        let (is_quick, dtype) = (root.is_quick(&self.entry.options), gearsmith_core::DType::F32);
        Node {
            operator: operator.into(),
            inputs: reads.iter().map(|read| Some(read.0)).collect(),
            settings,
            of_image: row.is_some_and(|row| row.of_image),
            origin: (!labels.is_empty() || is_quick).then(|| Rc::new(Origin { labels, is_quick, dtype })),
            ..root.clone()
        }
    }

    /// Adds a node's DAG to the group's, and returns its outputs there.
    fn splice(&self, index: usize, reads: &[(usize, Role)], computed: &HashMap<usize, Id>, dag: &mut Dag) -> Vec<Id> {
        let (node, traced, mut new) = (&self.entry.nodes[index], self.trace(index), Vec::<Id>::new());
        let scalars: Vec<Setting> = node.settings_of(AttributeKind::Scalar).map(|(_, setting)| setting).collect();
        let place = |input: usize| {
            reads.iter().position(|&read| {
                Some(read) == node.inputs[input].map(|value| (value, node.operator.inputs[input].role))
            })
        };
        for own in &traced.dag.nodes {
            new.push(match own.op {
                Op::Element { input, part } => {
                    match (place(input), node.inputs[input].and_then(|value| computed.get(&value))) {
                        (_, Some(&id)) => id,
                        (input, None) => dag.add(Op::Element { input: input.unwrap_or(usize::MAX), part }),
                    }
                }
                Op::PerRow { input } => dag.add(Op::PerRow { input: place(input).unwrap_or(usize::MAX) }),
                Op::Scalar(index) => match scalars[index] {
                    Setting::Fixed(Literal::Float(value)) => dag.constant(value.into()),
                    _ => unreachable!("the scalars of a merged node are fixed"),
                },
                ref other => dag.add(other.with_operands(|operand| new[operand])),
            });
        }
        traced.outputs.iter().map(|&id| new[id]).collect()
    }
}
