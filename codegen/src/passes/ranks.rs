//! Makes a sum over the ranks part of the product before it, so that some rows travel while the next are computed.

use gearsmith_core::{Contraction, Move};

use crate::ir::{Entry, Op};
use crate::options::Fusion;

pub(super) fn fuse_all_reduces(Entry { graph, options, .. }: &mut Entry) {
    let (readers, mut is_kept) = (graph.readers(), vec![true; graph.nodes.len()]);
    for index in 0..graph.nodes.len() {
        let Some(&[(reader, _)]) = graph.hidden_result(index).map(|value| &readers[value][..]) else { continue };
        let (product, sum) = (&graph.nodes[index], &graph.nodes[reader]);
        if matches!((&product.op, &sum.op), (Op::Contract(Contraction::Product(_)), Op::Move(Move::AllReduce, _)))
            && !product.over_ranks
            && product.stream == sum.stream
            && options.fuses(Fusion::MatMulAllReduce, &[product.labels(), sum.labels()].concat())
        {
            let outputs = sum.outputs.clone();
            graph.nodes[index].kind = "matmul_all_reduce".into();
            (graph.nodes[index].outputs, graph.nodes[index].over_ranks, is_kept[reader]) = (outputs, true, false);
        }
    }
    if is_kept.contains(&false) {
        let mut is_kept = is_kept.into_iter();
        graph.nodes.retain(|_| is_kept.next() == Some(true));
        graph.sort_values();
    }
}
