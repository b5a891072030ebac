//! Makes `a * b + c` one operation, which rounds once.
//!
//! This happens only inside one kernel's body. The nodes of a graph or a model each round their own result, also when
//! they are merged into one kernel.

use crate::ir::dag::{Binary, Dag, Id, Op};

/// The DAG and its outputs, with each product fused that only one sum needs.
pub(super) fn fuse(dag: &Dag, outputs: &[Id]) -> (Dag, Vec<Id>) {
    let (live, mut uses) = (dag.reachable(outputs.iter().copied()), vec![0; dag.nodes.len()]);
    live.iter().flat_map(|&id| dag.nodes[id].op.operands()).chain(outputs).for_each(|&id| uses[id] += 1);

    let (mut fused, mut new) = (Dag::default(), vec![0; dag.nodes.len()]);
    for id in live {
        // A product of per-row values is computed once a row, and should stay there.
        let factors = |product: Id| match dag.nodes[product].op {
            Op::Binary(Binary::Mul, factors)
                if uses[product] == 1 && dag.nodes[product].level == dag.nodes[id].level =>
            {
                Some(factors.map(|factor| new[factor]))
            }
            _ => None,
        };
        let terms = match dag.nodes[id].op {
            Op::Binary(Binary::Add, [a, b]) => {
                factors(a).map(|product| (product, new[b])).or_else(|| Some((factors(b)?, new[a])))
            }
            Op::Binary(Binary::Sub, [a, b]) => {
                factors(a).zip(dag.value_of(b)).map(|(product, constant)| (product, fused.constant(-constant)))
            }
            _ => None,
        };
        let plain = || dag.nodes[id].op.with_operands(|operand| new[operand]);
        new[id] = fused.add(terms.map_or_else(plain, |([x, y], addend)| Op::MulAdd([x, y, addend])));
        fused.nodes[new[id]].name.clone_from(&dag.nodes[id].name);
    }
    (fused, outputs.iter().map(|&id| new[id]).collect())
}
