//! `If`, `Loop` and `Scan`. A branch that the build cannot decide is left to each call, and loops are unrolled.

use gearsmith_core::moves::Condition;
use gearsmith_core::{DType, Dim, DimOp, limits};

use super::{Fault, Importer, Results};
use crate::frontend::onnx::node::{Node, Outcome, axis};
use crate::frontend::onnx::proto;
use crate::frontend::onnx::scope::Named;
use crate::ir::builder::{Built, Tensor};
use crate::ir::{Expr, Int};

fn subgraph<'a>(node: &Node<'a, '_>, name: &str) -> Outcome<&'a proto::Graph> {
    node.required(name)?.graph.as_ref().ok_or_else(|| format!("its attribute `{name}` is no graph"))
}

fn is_lost(values: &[Named<'_, '_>]) -> bool {
    values.iter().any(|value| matches!(value, Named::Lost))
}

impl<'a, 'g> Importer<'a, 'g> {
    /// The outputs of a subgraph, which only calls with a `condition` other than 0 run.
    fn body(
        &mut self,
        graph: &'a proto::Graph,
        inputs: Vec<Named<'a, 'g>>,
        condition: Option<&Expr>,
    ) -> Results<'a, 'g> {
        if inputs.len() != graph.inputs.len() {
            return Err(format!("its subgraph has {} inputs, but gets {}", graph.inputs.len(), inputs.len()));
        }
        let (outer, labels) = (self.graph.guard.borrow().clone(), self.graph.labels.borrow().clone());
        let guard = |own: &Expr| outer.as_ref().map_or(own.clone(), |outer| outer.apply(DimOp::Min, own));
        self.graph.guard.replace(condition.map(guard).or(outer.clone()));
        self.scope.enter(graph, condition.cloned());
        graph.inputs.iter().zip(inputs).for_each(|(input, value)| self.scope.define(&input.name, value));
        let outputs = self.nested(&graph.nodes, graph.outputs.iter().map(|output| &*output.name));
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

        let (before, checked) = ([self.faults.len(), self.notes.len()], graph.checked.borrow().len());
        let first = self.body(bodies[0], Vec::new(), Some(&conditions[0]))?;
        let (between, second) = (self.faults.len(), self.body(bodies[1], Vec::new(), Some(&conditions[1]))?);
        let differs = |pair| matches!(pair, (&Named::Tensor(a), &Named::Tensor(b)) if a.rank() != b.rank());
        // Exporters also write branches that no call with the model's real shapes can take.
        let (kept, cause) = match (&self.faults[before[0]..between], &self.faults[between..]) {
            ([], []) if first.iter().zip(&second).any(differs) => (0, "its results have another rank".into()),
            ([], []) if !is_lost(&first) && !is_lost(&second) => {
                let pairs = first.into_iter().zip(second).zip(node.outputs);
                return pairs.map(|((a, b), name)| self.merged([a, b], &conditions, symbols, name)).collect();
            }
            ([], faults @ [fault, ..]) | (faults @ [fault, ..], []) if faults.iter().all(|it| it.is_of_form) => {
                (usize::from(between > before[0]), format!("of its node `{}`: {}", fault.node.name, fault.cause))
            }
            _ => return Ok(Vec::new()),
        };
        self.faults.truncate(before[0]);
        self.notes.truncate(before[1]);
        graph.checked.borrow_mut().truncate(checked);
        let cause =
            format!("a call that takes its `{}` is refused, because {cause}", ["else_branch", "then_branch"][kept]);
        self.notes.push(Fault { node: graph.labels.borrow()[0].clone(), cause, is_of_form: true });
        graph.require((Condition::Taken, [conditions[kept].clone(), Expr::default()]))?;
        self.body(bodies[kept], Vec::new(), None)
    }

    /// One result of both branches. There were so many `symbols` before them.
    fn merged(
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
            let is_outer = |int: &Int| [&int.plus, &int.minus].iter().all(|side| !side.mentions(|it| it >= symbols));
            match (a.fixed_shape().filter(|_| a.shape == b.shape), a.ints().zip(b.ints())) {
                (Some(shape), Some((x, y))) if x.iter().chain(&y).all(is_outer) && x.len() <= limits::RANK => {
                    let ints = x.iter().zip(&y).map(|(x, y)| Int::from(&conditions[0]).select(x, y));
                    Ok(self.graph.ints(ints.collect(), shape, a.dtype))
                }
                _ => self.graph.either([a.only_if(&conditions[0])?, b.only_if(&conditions[1])?], name),
            }
        };
        match pair {
            [Named::Tensor(a), Named::Tensor(b)] => merge(a, b).map(Named::Tensor),
            [Named::Sequence(a), Named::Sequence(b)] if a.len() == b.len() => {
                a.iter().zip(&*b).map(|(a, b)| merge(a, b)).collect::<Outcome<_>>().map(Named::Sequence)
            }
            _ => Err(format!("its branches give `{name}` different kinds of value, or sequences of different lengths")),
        }
    }

    pub(super) fn repeat(&mut self, node: &Node<'a, 'g>, named: &[Named<'a, 'g>]) -> Results<'a, 'g> {
        let (graph, body) = (self.graph, subgraph(node, "body")?);
        let number = |x: Tensor<'g>| {
            let known = x.sizes()?.and_then(|ints| ints.first()?.known());
            known.ok_or_else(|| format!("it ends by `{}`, but the build must know how often a loop runs", x.name()))
        };
        let (most, mut carried) =
            (node.optional(0).map(number).transpose()?, named.get(2..).unwrap_or_default().to_vec());
        let (mut goes_on, mut turns) =
            (node.optional(1).unwrap_or(graph.ints(vec![1.into()], Vec::new(), DType::Bool)), Vec::new());
        while most.is_none_or(|most| (turns.len() as i64) < most) && number(goes_on)? != 0 {
            let (count, own) = (carried.len(), [graph.int(turns.len() as i64), goes_on].map(Named::Tensor));
            let mut results = self.turn(body, [&own[..], &carried].concat(), 1 + count)?;
            if is_lost(&results) {
                return Ok(Vec::new());
            }
            turns.push(results.split_off(1 + count));
            (carried, goes_on) = (results.split_off(1), results[0].tensor()?);
        }
        let gathered =
            (0..body.outputs.len().saturating_sub(1 + carried.len())).map(|index| stacked(&turns, index, 0, false));
        carried.into_iter().map(Ok).chain(gathered.map(|x| x.map(Named::Tensor))).collect()
    }

    pub(super) fn scan(&mut self, node: &Node<'a, 'g>, named: &[Named<'a, 'g>]) -> Results<'a, 'g> {
        let (body, scanned) =
            (subgraph(node, "body")?, node.positive("num_scan_inputs", node.int("num_scan_inputs", 0))?);
        let count = named.len().checked_sub(scanned).filter(|_| node.opset > 8);
        let count = count.ok_or("it has too few inputs, or is of opset 8, whose form is not supported")?;
        let [axes, directions, output_axes, output_directions] =
            ["input_axes", "input_directions", "output_axes", "output_directions"]
                .map(|name| node.list(&format!("scan_{name}")).unwrap_or_default())
                .map(|list| move |index: usize| list.get(index).copied().unwrap_or(0));
        let input = |index: usize| {
            let (x, along) = node.input(count + index).and_then(|x| Ok((x, axis(axes(index), x.rank())?)))?;
            Ok((if directions(index) == 0 { x } else { x.reversed(along)? }, along))
        };
        let inputs = (0..scanned).map(input).collect::<Outcome<Vec<_>>>()?;
        let lengths = Vec::from_iter(inputs.iter().map(|(x, axis)| x.shape[*axis].known()));
        let length = lengths[0].filter(|_| lengths.iter().all(|it| *it == lengths[0]));
        let (mut carried, mut turns) = (named[..count].to_vec(), Vec::new());
        for turn in 0..length.ok_or("what it scans must have one fixed length")? {
            carried.extend(
                inputs.iter().map(|&(x, axis)| x.at(axis, turn).map(Named::Tensor)).collect::<Outcome<Vec<_>>>()?,
            );
            carried = self.turn(body, carried, count)?;
            if is_lost(&carried) {
                return Ok(Vec::new());
            }
            turns.push(carried.split_off(count));
        }
        let gathered = (0..body.outputs.len().saturating_sub(count))
            .map(|index| stacked(&turns, index, output_axes(index), output_directions(index) != 0));
        carried.into_iter().map(Ok).chain(gathered.map(|x| x.map(Named::Tensor))).collect()
    }

    /// One turn of a loop, which gives at least so many results.
    fn turn(&mut self, body: &'a proto::Graph, inputs: Vec<Named<'a, 'g>>, least: usize) -> Results<'a, 'g> {
        self.count += 1;
        if self.count + body.nodes.len() >= limits::NODES {
            return Err(format!("with each of its turns, the model is over the limit of {} nodes", limits::NODES));
        }
        let results = self.body(body, inputs, None)?;
        if results.len() < least { Err("its body has too few outputs".into()) } else { Ok(results) }
    }
}

/// One result of each turn, along a new axis.
fn stacked<'g>(turns: &[Vec<Named<'_, 'g>>], index: usize, along: i64, is_reversed: bool) -> Built<'g> {
    let mut parts = turns.iter().map(|turn| turn[index].tensor()).collect::<Outcome<Vec<_>>>()?;
    if is_reversed {
        parts.reverse();
    }
    super::sequences::joined(&parts, along, true)
}
