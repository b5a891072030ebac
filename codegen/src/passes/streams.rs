//! Puts nodes on the streams that `stream_label_file` gives them.

use std::collections::{HashMap, HashSet};

use gearsmith_core::{Move, StepAccess, StreamSchedule};

use crate::Backend;
use crate::diagnostics::Diagnostics;
use crate::ir::{Entry, Node, Op};
use crate::source::Text;

/// Refuses each name that no entry which was given it has a node for.
pub(crate) fn check_labels(entries: &[Entry], diagnostics: &mut Diagnostics) {
    let labelled: Vec<(&Entry, Vec<Text>)> = entries
        .iter()
        .map(|entry| (entry, entry.options.stream_labels().into_iter().flat_map(|label| label.1).collect::<Vec<_>>()))
        .filter(|(_, names)| !names.is_empty())
        .collect();
    let mut found = HashSet::new();
    for (entry, names) in &labelled {
        let known: HashSet<&str> = entry.node_names().collect();
        found.extend(names.iter().map(|name| &name.value).filter(|name| known.contains(name.as_str())));
    }
    for (entry, names) in &labelled {
        for Text { value, place } in names.iter().filter(|name| found.insert(&name.value)) {
            diagnostics.error(place, format!("there is no node `{value}`")).suggest(value, entry.node_names());
        }
    }
}

impl Entry {
    /// A node is known by those of the model that it was made from, and by its results.
    fn names_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a str> {
        let results = node.outputs.iter().map(|&value| &*self.graph.values[value].name);
        node.labels().iter().map(|label| &*label.name).chain(results)
    }

    fn node_names(&self) -> impl Iterator<Item = &str> {
        self.model_nodes.iter().map(String::as_str).chain(self.graph.nodes.iter().flat_map(|node| self.names_of(node)))
    }

    /// The schedule that a plan will have, if the plan fuses each epilogue and joins each product that it may.
    pub fn stream_schedule(&self, backend: Backend) -> StreamSchedule {
        let task = |(node, in_epilogue): (&Node, bool)| {
            let is_fused = (in_epilogue || node.is_joined) && backend == Backend::Cpu;
            let [reads, writes] = [&node.reads(), &node.outputs].map(|values| values.iter().map(|it| it.0).collect());
            StepAccess { stream: node.stream, on_host: node.is_on_host(backend), is_fused, reads, writes }
        };
        let tasks: Vec<StepAccess> = self.graph.nodes.iter().zip(self.graph.in_epilogue()).map(task).collect();
        StreamSchedule::new(&tasks, self.graph.values.len(), self.options.scheduling())
    }
}

pub(super) fn assign_streams(entry: &mut Entry) {
    let labels = entry.options.stream_labels();
    let by_name: HashMap<&str, usize> =
        labels.iter().enumerate().flat_map(|(label, it)| it.1.iter().map(move |name| (&*name.value, label))).collect();
    let label = |node: &Node| entry.names_of(node).find_map(|name| by_name.get(name).copied());
    let mut chosen: Vec<Option<usize>> = entry.graph.nodes.iter().map(label).collect();
    // The nodes that one operator of a `[graph.*]` has become are known by the result of the last.
    for index in (1..chosen.len()).rev() {
        let [earlier, later] = [index - 1, index].map(|index| &entry.graph.nodes[index]);
        if earlier.place == later.place && earlier.labels().is_empty() {
            chosen[index - 1] = chosen[index - 1].or(chosen[index]);
        }
    }

    let mut of_value = vec![None; entry.graph.values.len()];
    let used: Vec<usize> = (0..labels.len()).filter(|label| chosen.contains(&Some(*label))).collect();
    for (node, label) in entry.graph.nodes.iter_mut().zip(chosen) {
        // A view is no work, and so no reason to change streams.
        let is_view = matches!(node.op, Op::Move(Move::View(_), _));
        let label = label.or_else(|| of_value[*node.inputs.first().filter(|_| is_view)?]);
        node.outputs.iter().for_each(|&value| of_value[value] = label);
        node.stream = used.iter().position(|&each| Some(each) == label).map_or(0, |position| position + 1);
    }
    entry.stream_labels = used.into_iter().map(|label| labels[label].0.value.clone()).collect();
}

/// Puts all nodes on one stream if the options ask for that. Labels limit fusion, so doing this after fusion changes
/// no result.
pub(super) fn join_streams(entry: &mut Entry) {
    if entry.options.single_stream() {
        entry.graph.nodes.iter_mut().for_each(|node| node.stream = 0);
        entry.stream_labels.clear();
    }
}
