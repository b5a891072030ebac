//! The score function of attention, as a formula of its own.

use gearsmith_core::{Contraction, DType, Role, Schedule};

use super::formula::{Formula, Port};
use super::loosen::loosen;
use super::passes::{Keep, Passes};
use super::pool::{Constants, Kernel};
use super::steps::Steps;
use crate::ir::dag::{Binary, Dag, Op, Traced, Unary};
use crate::ir::{Node, ValueId};

/// A formula over a block of scores.
pub(crate) struct Score {
    pub formula: Formula,
    /// For each operand: 0 for the score, 1 the head, 2 the query, 3 the key, and 4 the result.
    pub operands: Vec<usize>,
}

impl Score {
    /// The node's soft cap, and then its user's function; if it has either.
    pub fn of(node: &Node) -> Option<Self> {
        let Some(Contraction::Attention(attention)) = node.op.contraction() else { return None };
        let (mut dag, mut new) = (Dag::default(), Vec::new());
        let mut score = dag.add(Op::Element { input: 0, part: None });
        if let Some(cap) = attention.cap.map(f64::from) {
            let [cap, factor] = [cap, 1.0 / cap].map(|value| dag.constant(value));
            let ratio = dag.binary(Binary::Mul, score, factor);
            let bent = dag.add(Op::Unary(Unary::Tanh, ratio));
            score = dag.binary(Binary::Mul, bent, cap);
        } else {
            node.score.as_ref()?;
        }
        for own in node.score.iter().flat_map(|traced| &traced.dag.nodes) {
            new.push(match own.op.input() {
                Some((0, _)) => score,
                Some((input @ (1 | 2), _)) => dag.add(Op::PerRow { input }),
                _ => dag.add(own.op.with_operands(|operand| new[operand])),
            });
            dag.nodes[new[new.len() - 1]].name.clone_from(&own.name);
        }
        let traced = Traced { outputs: vec![node.score.as_ref().map_or(score, |traced| new[traced.outputs[0]])], dag };
        let traced = if attention.quick { loosen(&traced) } else { traced };

        let port = |(slot, role)| Some(Port { value: ValueId(slot), role, dtype: Some(DType::F32), broadcast: false });
        let ports = Vec::from_iter(
            [Role::Row, Role::PerRow, Role::PerRow, Role::Row, Role::Row].into_iter().enumerate().map(port),
        );
        let (formula, wires) = Formula::new(&traced, &ports[..4], &ports[4..]);
        Some(Self { formula, operands: wires.iter().map(|wire| wire.value.0).collect() })
    }
}

impl Steps<'_> {
    /// The position of a node's score function in the pool.
    pub fn score(&mut self, node: &Node) -> Option<usize> {
        let score = Score::of(node)?;
        let key = (score.formula.identity(), score.operands.clone());
        Some(self.pool.scores.share(key, || (format!("{}_score", self.entry.name.value), score)))
    }

    /// The position in the pool of a score function's kernel for a CPU.
    pub fn score_kernel(&mut self, score: usize) -> usize {
        let (name, formula) = (self.pool.scores[score].name.clone(), self.pool.scores[score].item.formula.clone());
        let passes = Passes::new(&formula, Keep::Nowhere);
        let formula =
            self.pool.formulas.share((formula.identity(), passes.clone()), || (name.clone(), (formula.into(), passes)));
        let kernel = Kernel::Formula { formula, dtype: None, schedule: Schedule::Rows, constants: Constants::Open };
        self.pool.kernels.share(kernel, || (name, kernel))
    }
}
