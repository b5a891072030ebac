//! The passes that only change the order of nodes.

use std::collections::HashMap;

use gearsmith_core::Contraction;

use crate::Backend;
use crate::ir::{Entry, Node, Op};

/// Puts each node that a GPU leaves to the host after all that do not depend on it, so that they run meanwhile.
pub(super) fn defer_host_nodes(Entry { graph, options, .. }: &mut Entry) {
    // How many such nodes lie on the longest way to each value.
    let mut depths = vec![0; graph.values.len()];
    let key = |node: &Node| {
        let depth = node.reads().into_iter().map(|value| depths[value]).max().unwrap_or(0);
        let is_on_host = node.is_on_host(Backend::Cuda);
        node.outputs.iter().for_each(|&value| depths[value] = depth + usize::from(is_on_host));
        (depth, is_on_host)
    };
    if options.scheduling().overlaps_host {
        graph.sort_nodes(graph.nodes.iter().map(key).collect());
    }
}

/// Moves each product, with its epilogue, up behind an earlier one of the same `a`, if all that it reads is ready
/// there. The runtime runs such neighbours as one step.
pub(super) fn group_products(Entry { graph, .. }: &mut Entry) {
    // A node's place is its own index, or that of the first product of its group.
    let (mut places, mut written_at, mut groups) = (Vec::new(), vec![0; graph.values.len()], HashMap::new());
    while let Some(lead) = graph.nodes.get(places.len()) {
        let (mut place, nodes) = (places.len(), &graph.nodes[places.len()..][..=lead.epilogue]);
        if let Op::Contract(Contraction::Product(_)) = lead.op {
            let group = groups.entry((lead.inputs[0], lead.stream)).or_insert(place);
            if nodes.iter().flat_map(|node| &node.inputs).any(|&value| written_at[value] > *group) {
                *group = place;
            }
            place = *group;
        }
        nodes.iter().flat_map(|node| &node.outputs).for_each(|&value| written_at[value] = place);
        places.extend(nodes.iter().map(|_| place));
    }
    graph.sort_nodes(places);
}
