//! The order of a graph's nodes, which some tools leave unsorted.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use super::proto::Node;

impl Node {
    /// Adds every name that it reads, also inside its subgraphs.
    pub(super) fn reads<'a>(&'a self, names: &mut HashSet<&'a str>) {
        names.extend(self.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()));
        for graph in self.attributes.iter().filter_map(|attribute| attribute.graph.as_ref()) {
            let mut inner = HashSet::from_iter(graph.outputs.iter().map(|output| &*output.name));
            graph.nodes.iter().for_each(|node| node.reads(&mut inner));
            let own = graph.nodes.iter().flat_map(|node| &node.outputs).chain(graph.inputs.iter().map(|it| &it.name));
            own.chain(graph.initializers.iter().map(|it| &it.name)).for_each(|name| _ = inner.remove(&**name));
            names.extend(inner);
        }
    }
}

/// Puts each node after those that it reads from, and otherwise keeps their order. Those of a cycle come last.
pub(super) fn sort(nodes: &mut Vec<Node>) {
    let outputs =
        nodes.iter().enumerate().rev().flat_map(|(index, node)| node.outputs.iter().map(move |it| (&**it, index)));
    let (writers, mut readers, mut waits): (HashMap<&str, usize>, _, _) =
        (outputs.collect(), vec![Vec::new(); nodes.len()], vec![0; nodes.len()]);
    for (index, node) in nodes.iter().enumerate() {
        let mut names = HashSet::new();
        node.reads(&mut names);
        for &writer in names.into_iter().filter_map(|name| writers.get(name)).filter(|&&writer| writer != index) {
            readers[writer].push(index);
            waits[index] += 1;
        }
    }
    let mut ready = BinaryHeap::from_iter((0..nodes.len()).filter(|&index| waits[index] == 0).map(Reverse));
    let mut unsorted = Vec::from_iter(nodes.drain(..).map(Some));
    while let Some(Reverse(index)) = ready.pop() {
        nodes.extend(unsorted[index].take());
        for &reader in &readers[index] {
            waits[reader] -= 1;
            ready.extend((waits[reader] == 0).then_some(Reverse(reader)));
        }
    }
    nodes.extend(unsorted.into_iter().flatten());
}
