//! Shape inference over a graph, for one gear or for the fallback.

use std::collections::HashMap;

use gearsmith_core::{Dims, Frame, Listed, Move, Operand, element_count};

use super::dim::{Expr, Range};
use super::entry::Entry;
use super::graph::{Graph, Node, ValueId};
use super::op::{Op, Shapes};

/// `None` where it takes the call to tell: after an input of any rank, or an axis that is an argument.
#[derive(Default)]
pub(crate) struct Inferred {
    pub shapes: Vec<Option<Dims<Expr>>>,
    /// Per node, if it is a map or in the row form.
    pub frames: Vec<Option<Frame<Expr>>>,
    /// How many branches each value lies in, if any.
    branches: HashMap<usize, usize>,
}

/// A node whose inputs do not fit, and why.
#[derive(Debug)]
pub(crate) struct Fault {
    pub node: usize,
    pub cause: String,
}

impl Entry {
    /// The shapes in a gear or in the fallback, when some optional inputs are `absent`. A symbol whose range is one
    /// value counts as that number.
    pub fn infer(&self, gear: Option<usize>, absent: &[ValueId]) -> Result<Inferred, Fault> {
        let (graph, ranges) = (&self.graph, self.ranges(gear));
        let pinned = |dim: &Expr| dim.pinned(&ranges);
        let shapes = graph.values.iter().map(|value| Some(value.declared_shape()?.iter().map(pinned).collect()));
        let mut inferred = Inferred { shapes: shapes.collect(), ..Inferred::default() };
        for (index, node) in graph.nodes.iter().enumerate() {
            inferred.add(graph, node, absent, &ranges).map_err(|cause| Fault { node: index, cause })?;
        }
        Ok(inferred)
    }

    /// Infers the shapes of the fallback, and makes them part of the values' types.
    pub fn infer_types(&mut self) -> Result<Inferred, Fault> {
        let inferred = self.infer(None, &[])?;
        for (value, shape) in self.graph.values.iter_mut().zip(&inferred.shapes).filter(|it| !it.0.is_declared) {
            value.ty.shape = shape.as_deref().map(Vec::from);
        }
        Ok(inferred)
    }
}

impl Inferred {
    /// Goes on through the nodes and values that a graph has gained.
    pub fn catch_up(&mut self, graph: &Graph, ranges: &[Range]) -> Result<(), Fault> {
        let values = graph.values[self.shapes.len()..].iter();
        self.shapes.extend(values.map(|value| Some(value.declared_shape()?.iter().cloned().collect())));
        let mut nodes = graph.nodes.iter().enumerate().skip(self.frames.len());
        nodes.try_for_each(|(index, node)| {
            self.add(graph, node, &[], ranges).map_err(|cause| Fault { node: index, cause })
        })
    }

    /// A fault in a branch is left to the calls that take it.
    fn add(&mut self, graph: &Graph, node: &Node, absent: &[ValueId], ranges: &[Range]) -> Result<(), String> {
        let around = node.reads().iter().filter_map(|value| self.branches.get(&value.0)).max().copied().unwrap_or(0);
        let depth = match node.op {
            Op::Move(Move::Branch, _) => around + 1,
            Op::Move(Move::Either, _) => around.saturating_sub(1),
            Op::Move(Move::Again { .. }, _) => self.branches.get(&node.inputs[0].0).copied().unwrap_or(0),
            _ => around,
        };
        let (count, done) = (self.frames.len(), self.apply(graph, node, absent, ranges));
        if depth == 0 {
            return done;
        }
        self.branches.extend(node.outputs.iter().map(|value| (value.0, depth)));
        self.frames.resize(count + 1, None);
        Ok(())
    }

    fn apply(&mut self, graph: &Graph, node: &Node, absent: &[ValueId], ranges: &[Range]) -> Result<(), String> {
        let id = |value: ValueId, axis: usize| value.0 * Dims::<Expr>::new().capacity() + axis;
        let unknown = |axis: usize| Expr::unknown(id(node.outputs[0], axis));
        let only = |shape| Shapes { frame: None, outputs: vec![shape] };
        let operand = |(value, role): (ValueId, _)| {
            Some(Operand { name: &graph.values[value].name, role, shape: self.shapes[value].as_deref()? })
        };
        let inputs: Option<Vec<_>> = node.operands().filter(|it| !absent.contains(&it.0)).map(operand).collect();
        let Shapes { frame, outputs } = match (inputs, &node.op) {
            (_, Op::Move(Move::Size, _)) => only(Some([Expr::default(), unknown(1), unknown(2)].into_iter().collect())),
            (_, Op::Move(Move::Enter { .. }, _)) => only(Some([Expr::default(), unknown(1)].into_iter().collect())),
            (_, Op::Move(Move::Again { .. }, _)) => only(Some([Expr::default()].into_iter().collect())),
            (Some(inputs), Op::Move(Move::Held { varying, .. }, _)) => {
                let dim = |(axis, size)| if varying >> axis & 1 == 1 { unknown(axis) } else { size };
                only(Some(Move::sizes(&node.sizes(), &inputs)?.into_iter().enumerate().map(dim).collect()))
            }
            (_, Op::Move(Move::Either, _)) => only(match [0, 1].map(|side| self.shapes[node.inputs[side]].clone()) {
                [Some(a), Some(b)] => Some(
                    a.into_iter()
                        .zip(b)
                        .enumerate()
                        .map(|(axis, (a, b))| if a == b { a } else { unknown(axis) })
                        .collect(),
                ),
                [a, b] => a.or(b),
            }),
            (None, _) => Shapes::default(),
            (Some(inputs), Op::Move(own, _)) => {
                Op::Move(*own, Move::sizes(&node.sizes(), &inputs)?.into_vec()).infer(&inputs)?
            }
            (Some(inputs), Op::Kernel(_)) if inputs.len() < node.inputs.len() => {
                let mut present = node.clone();
                present.renumber(|value| (!absent.contains(&value)).then_some(value));
                present.op.infer(&inputs)?
            }
            (Some(inputs), op) => op.infer(&inputs)?,
        };
        self.frames.push(frame);
        for (&value, shape) in node.outputs.iter().zip(outputs) {
            let bounded = |(axis, dim): (usize, Expr)| dim.or_unknown(id(value, axis));
            self.shapes[value] = shape.map(|shape| shape.into_iter().enumerate().map(bounded).collect());
        }
        let check = |&value: &ValueId| {
            let shape = self.shapes[value].as_deref().unwrap_or_default();
            check_size(shape, ranges).map_err(|cause| format!("`{}` {cause}", graph.values[value].name))
        };
        node.reads().iter().chain(&node.outputs).try_for_each(check)
    }
}

/// Refuses a shape that is too large even at its least. The error goes on from the tensor's name.
pub(super) fn check_size(shape: &[Expr], ranges: &[Range]) -> Result<(), String> {
    let count = element_count(&shape.iter().map(|dim| dim.range(ranges).0).collect::<Vec<_>>());
    count.map(drop).ok_or_else(|| format!("has shape {}, more than memory can hold", Listed(shape)))
}
