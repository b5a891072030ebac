//! The order of the nodes, and which neighbours are one step.

use std::collections::HashMap;

use gearsmith_core::{Contraction, Move, Role};

use crate::Backend;
use crate::ir::{Entry, Graph, Node, Op};

/// Puts each node that waits after all that do not depend on it. So sizes from data are read in few stages, and the
/// other nodes run while the host does what a GPU leaves to it. No node crosses either end of a loop, and what the loop
/// holds comes right after those. The sizes that a plan can compute come before all else.
pub(super) fn defer_waiting_nodes(Entry { graph, options, .. }: &mut Entry) {
    // How many nodes of either kind lie on the longest way to each value.
    let (mut depths, overlaps_host) = (vec![[0; 2]; graph.values.len()], options.scheduling().overlaps_host);
    // How many ends of loops there are so far, and up to each of them.
    let (mut ends, mut ends_at) = (0, HashMap::new());
    let key = |(node, is_early): (&Node, bool)| {
        let place = match node.op {
            _ if is_early => (0, 0),
            Op::Move(Move::Enter { .. } | Move::Again { .. }, _) => {
                ends += 1;
                ends_at.insert(node.outputs[0], ends);
                (ends, 0)
            }
            Op::Move(Move::Held { .. }, _) => (ends_at[&node.inputs[0]], 1),
            _ => (ends, 2),
        };
        let depth = [0, 1].map(|kind| node.reads().into_iter().map(|value| depths[value][kind]).max().unwrap_or(0));
        let waits = [matches!(node.op, Op::Move(Move::Size, _)), overlaps_host && node.is_on_host(Backend::Cuda)];
        node.outputs
            .iter()
            .for_each(|&value| depths[value] = [0, 1].map(|kind| depth[kind] + usize::from(waits[kind])));
        (place, depth[0], waits[0], depth[1], waits[1])
    };
    graph.sort_nodes(graph.nodes.iter().zip(of_early_sizes(graph)).map(key).collect());
}

/// For each node, whether it is a size that follows from shapes, or leads to one.
fn of_early_sizes(graph: &Graph) -> Vec<bool> {
    let (mut marks, mut is_needed) = (graph.follows_from_shapes(), vec![false; graph.values.len()]);
    for (node, mark) in graph.nodes.iter().zip(&mut marks).rev() {
        *mark &= matches!(node.op, Op::Move(Move::Size, _)) || node.outputs.iter().any(|&value| is_needed[value]);
        node.reads().into_iter().for_each(|value| is_needed[value] |= *mark);
    }
    marks
}

/// Moves each product, with its epilogue, up behind an earlier one of the same `a`, if all that it reads is ready
/// there. None crosses either end of a loop.
pub(super) fn group_products(Entry { graph, .. }: &mut Entry) {
    // A node's place is its own index, or that of the first product of its group.
    let (mut places, mut written_at, mut groups) = (Vec::new(), vec![0; graph.values.len()], HashMap::new());
    while let Some(lead) = graph.nodes.get(places.len()) {
        let (mut place, nodes) = (places.len(), &graph.nodes[places.len()..][..=lead.epilogue]);
        if let Op::Move(Move::Enter { .. } | Move::Again { .. }, _) = lead.op {
            groups.clear();
        } else if let Op::Contract(Contraction::Product(_)) = lead.op {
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

/// Marks the products that a plan will join to those before them: neighbours that multiply one `a` by matrices of
/// weights. An epilogue may read an earlier one's result element for element, if all have the same columns.
pub(super) fn join_products(Entry { graph, .. }: &mut Entry) {
    const MOST_JOINED: usize = 3;
    let (mut group, mut written, mut is_chained) = (Vec::new(), Vec::new(), false);
    for (index, _) in graph.in_epilogue().into_iter().enumerate().filter(|(_, in_epilogue)| !in_epilogue) {
        let (lead, maps) = (&graph.nodes[index], &graph.nodes[index + 1..][..graph.nodes[index].epilogue]);
        let (shape, b) = (&graph.values[lead.outputs[0]].ty.shape, lead.inputs.get(1).map(|&b| &graph.values[b]));
        let is_matrix =
            b.is_some_and(|b| b.packed_for().is_some() && b.declared_shape().is_some_and(|it| it.len() == 2));
        let (Op::Contract(Contraction::Product(product)), true) = (&lead.op, is_matrix && !lead.over_ranks) else {
            group.clear();
            continue;
        };
        let left =
            (lead.inputs[0], lead.inputs.get(3..).unwrap_or_default().to_vec(), product.transpose_a, lead.stream);
        let chained: Vec<_> = maps.iter().flat_map(Node::operands).filter(|it| written.contains(&it.0)).collect();
        let can_chain = !product.gated
            && group.iter().all(|(_, own, is_gated): &(_, _, bool)| own == shape && !is_gated)
            && chained.iter().all(|&(value, role)| role == Role::Row && graph.values[value].ty.shape == *shape);
        let joins = (1..MOST_JOINED).contains(&group.len())
            && group[0].0 == left
            && !lead.inputs.iter().any(|value| written.contains(value))
            && (can_chain || (chained.is_empty() && !is_chained));
        is_chained = joins && (is_chained || !chained.is_empty());
        if !joins {
            (group, written) = Default::default();
        }
        group.push((left, shape.clone(), product.gated));
        written.extend(&maps.last().unwrap_or(lead).outputs);
        graph.nodes[index].is_joined = joins;
    }
}
