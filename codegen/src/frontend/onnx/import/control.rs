//! Subgraphs, and `If`. A branch that the build cannot decide is left to each call.

use gearsmith_core::moves::Condition;
use gearsmith_core::{Dim, DimOp, limits};

use super::{Fault, Importer, Results};
use crate::frontend::onnx::node::{Node, Outcome};
use crate::frontend::onnx::proto;
use crate::frontend::onnx::scope::Named;
use crate::ir::builder::Tensor;
use crate::ir::{Expr, Int};

pub(super) fn subgraph<'a>(node: &Node<'a, '_>, name: &str) -> Outcome<&'a proto::Graph> {
    node.required(name, proto::AttributeType::Graph)?
        .graph
        .as_ref()
        .ok_or_else(|| format!("its attribute `{name}` is no graph"))
}

pub(super) fn is_lost(values: &[Named<'_, '_>]) -> bool {
    values.iter().any(|value| matches!(value, Named::Lost))
}

/// How much an importer had found at some point.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    faults: usize,
    notes: usize,
    pub checks: usize,
    pub nodes: usize,
}

impl<'a, 'g> Importer<'a, 'g> {
    pub(super) fn mark(&self) -> Mark {
        Mark {
            faults: self.faults.len(),
            notes: self.notes.len(),
            checks: self.graph.checked.borrow().len(),
            nodes: self.count,
        }
    }

    /// Gives up what was imported since. Its nodes still count, which bounds the work on nested subgraphs.
    pub(super) fn rewind(&mut self, mark: Mark) {
        self.faults.truncate(mark.faults);
        self.notes.truncate(mark.notes);
        self.graph.checked.borrow_mut().truncate(mark.checks);
    }

    /// The outputs of a subgraph, which only calls with a `condition` other than 0 run.
    pub(super) fn body(
        &mut self,
        graph: &'a proto::Graph,
        inputs: Vec<Named<'a, 'g>>,
        condition: Option<&Expr>,
    ) -> Results<'a, 'g> {
        if inputs.len() != graph.inputs.len() {
            return Err(format!("its subgraph has {} inputs, but gets {}", graph.inputs.len(), inputs.len()));
        }
        self.scope.enter(graph, condition.cloned());
        graph.inputs.iter().zip(inputs).for_each(|(input, value)| self.scope.define(&input.name, value));
        self.finish_level(&graph.nodes, graph.outputs.iter().map(|output| &*output.name))
    }

    /// Imports the nodes of the innermost level of the scope, and leaves that.
    pub(super) fn finish_level(
        &mut self,
        nodes: impl IntoIterator<Item = &'a proto::Node>,
        outputs: impl Iterator<Item = &'a str>,
    ) -> Results<'a, 'g> {
        let (outer, labels) = (self.graph.guard.borrow().clone(), self.graph.labels.borrow().clone());
        let guard = |own: &Expr| outer.as_ref().map_or(own.clone(), |outer| outer.apply(DimOp::Min, own));
        let condition = self.scope.levels.last().and_then(|level| level.condition.as_ref());
        self.graph.guard.replace(condition.map(guard).or(outer.clone()));
        let outputs = self.nested(nodes, outputs);
        self.scope.levels.pop();
        self.graph.guard.replace(outer);
        self.graph.labels.replace(labels);
        outputs
    }

    pub(super) fn branch(&mut self, node: &Node<'a, 'g>) -> Results<'a, 'g> {
        let (graph, truth) = (self.graph, node.input(0)?.as_condition()?);
        let (bodies, symbols) = ([subgraph(node, "then_branch")?, subgraph(node, "else_branch")?], graph.symbols());
        if bodies.iter().any(|body| body.outputs.len() < node.outputs.len()) {
            return Err("its branch has too few outputs".into());
        }
        let conditions = [truth.clone(), Expr::constant(1).apply(DimOp::Sub, &truth)];
        if let (least @ (0 | 1), most) = truth.range(&graph.ranges)
            && least == most
        {
            return self.body(bodies[1 - least], Vec::new(), None);
        }

        let before = self.mark();
        let first = self.body(bodies[0], Vec::new(), Some(&conditions[0]))?;
        let (between, second) = (self.faults.len(), self.body(bodies[1], Vec::new(), Some(&conditions[1]))?);
        let differs = |pair| matches!(pair, (&Named::Tensor(a), &Named::Tensor(b)) if a.rank() != b.rank());
        // Exporters also write branches that no call with the model's real shapes can take.
        let (kept, cause) = match (&self.faults[before.faults..between], &self.faults[between..]) {
            ([], []) if first.iter().zip(&second).any(differs) => (0, "its results have another rank".into()),
            ([], []) if !is_lost(&first) && !is_lost(&second) => {
                let pairs = first.into_iter().zip(second).zip(node.outputs);
                return pairs.map(|((a, b), name)| self.merged([a, b], &conditions, symbols, name)).collect();
            }
            ([], faults @ [fault, ..]) | (faults @ [fault, ..], []) if faults.iter().all(|it| it.is_of_form) => {
                (usize::from(between > before.faults), format!("of its node `{}`: {}", fault.node.name, fault.cause))
            }
            _ => return Ok(Vec::new()),
        };
        self.rewind(before);
        let cause =
            format!("a call that takes its `{}` is refused, because {cause}", ["else_branch", "then_branch"][kept]);
        self.notes.push(Fault { node: graph.labels.borrow()[0].clone(), cause, is_of_form: true });
        graph.require((Condition::Taken, [conditions[kept].clone(), Expr::default()]))?;
        self.body(bodies[kept], Vec::new(), None)
    }

    /// Joins the values that two branches give an output. `symbols` is how many the graph had before the branches.
    pub(super) fn merged(
        &self,
        pair: [Named<'a, 'g>; 2],
        conditions: &[Expr; 2],
        symbols: usize,
        name: &str,
    ) -> Outcome<Named<'a, 'g>> {
        let merge = |a: Tensor<'g>, b: Tensor<'g>| {
            if a.dtype != b.dtype || a.rank() != b.rank() {
                return Err(format!("its branches give `{name}` different dtypes or ranks"));
            }
            // A choice between two expressions is twice as long as those.
            let is_outer = |int: &Int| {
                [&int.plus, &int.minus].iter().all(|side| !side.mentions(|it| it >= symbols) && side.atoms() <= 32)
            };
            match (a.fixed_shape().filter(|_| a.shape == b.shape), a.ints().zip(b.ints())) {
                (Some(shape), Some((x, y))) if x.iter().chain(&y).all(is_outer) && x.len() <= limits::RANK => {
                    let ints = x.iter().zip(&y).map(|(x, y)| Int::from(&conditions[0]).select(x, y));
                    Ok(self.graph.ints(ints.collect(), shape, a.dtype))
                }
                _ => self.graph.either([a.only_if(&conditions[0])?, b.only_if(&conditions[1])?], name),
            }
        };
        // A merged decoder gives an empty constant for a cache that it leaves as it is.
        let kept = |x: Tensor<'g>| match (x.data(), self.continued.get(name)) {
            (Some(data), Some(&input)) if data.count() == 0 && data.shape.first() == Some(&0) => input,
            _ => x,
        };
        match pair {
            [Named::Tensor(a), Named::Tensor(b)] => merge(kept(a), kept(b)).map(Named::Tensor),
            [Named::Sequence(a), Named::Sequence(b)] if a.len() == b.len() => {
                a.iter().zip(&*b).map(|(a, b)| merge(a, b)).collect::<Outcome<_>>().map(Named::Sequence)
            }
            _ => Err(format!("its branches give `{name}` different kinds of value, or sequences of different lengths")),
        }
    }
}
