//! Keeps a convolution off Winograd's path if maps go on to round its result to whole numbers, where 8.999999 would
//! become 8. The rewrites of a model decide that for its own nodes.

use gearsmith_core::Contraction;

use crate::ir::dag::{self, Unary};
use crate::ir::{Entry, Kernel, Op};

pub(super) fn keep_sums_exact(Entry { graph, .. }: &mut Entry) {
    let mut is_rounded = vec![false; graph.values.len()];
    for node in graph.nodes.iter_mut().rev().filter(|node| node.labels().is_empty()) {
        let is_decisive = node.outputs.iter().any(|&value| is_rounded[value]);
        if let Op::Contract(Contraction::Convolution(convolution)) = &mut node.op {
            convolution.direct |= is_decisive;
        } else if node.op.is_map() && (is_decisive || node.op.kernel().is_some_and(rounds)) {
            node.inputs.iter().for_each(|&value| is_rounded[value] = true);
        }
    }
}

fn rounds(kernel: &Kernel) -> bool {
    use Unary::{Ceil, Floor, RoundTiesEven, Trunc};
    let traced = kernel.operator.trace(&kernel.statics(|_| false));
    let mut nodes = traced.iter().flat_map(|it| &it.dag.nodes);
    nodes.any(|it| {
        matches!(it.op, dag::Op::Unary(Ceil | Floor | RoundTiesEven | Trunc, _) | dag::Op::Cast(dag::Type::Int(_), _))
    })
}
