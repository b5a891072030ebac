//! The faster, looser math of `high_performance`.

use crate::ir::dag::{Binary, Dag, Id, Op, Traced, Unary};

/// The same kernel with the quick exponential, and with the sigmoid and the error function made of it.
pub(super) fn loosen(traced: &Traced) -> Traced {
    let (mut dag, mut new) = (Dag::default(), Vec::<Id>::new());
    for node in &traced.dag.nodes {
        let id = match node.op.with_operands(|operand| new[operand]) {
            Op::Unary(Unary::Exp, x) => dag.add(Op::Unary(Unary::QuickExp, x)),
            Op::Unary(Unary::Sigmoid, x) => {
                let negated = dag.add(Op::Unary(Unary::Neg, x));
                falling(&mut dag, 1.0, negated)
            }
            Op::Unary(Unary::Erfc, x) => erfc(&mut dag, x),
            Op::Unary(Unary::Erf, x) => {
                let (one, rest) = (dag.constant(1.0), erfc(&mut dag, x));
                dag.binary(Binary::Sub, one, rest)
            }
            op => dag.add(op),
        };
        dag.nodes[id].name.clone_from(&node.name);
        new.push(id);
    }
    Traced { dag, outputs: traced.outputs.iter().map(|&id| new[id]).collect() }
}

/// `height / (1 + eˣ)`.
fn falling(dag: &mut Dag, height: f64, x: Id) -> Id {
    let (height, one, grown) = (dag.constant(height), dag.constant(1.0), dag.add(Op::Unary(Unary::QuickExp, x)));
    let sum = dag.binary(Binary::Add, one, grown);
    dag.binary(Binary::Div, height, sum)
}

/// The cubic is that of the tanh form of GELU.
fn erfc(dag: &mut Dag, x: Id) -> Id {
    let (square, linear, cubic) = (dag.binary(Binary::Mul, x, x), dag.constant(2.256758), dag.constant(0.201822));
    let slope = dag.add(Op::MulAdd([square, cubic, linear]));
    let exponent = dag.binary(Binary::Mul, x, slope);
    falling(dag, 2.0, exponent)
}
