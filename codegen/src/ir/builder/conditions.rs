//! What a model needs of the shapes of a call. The build proves what it can, and each plan checks the rest.

use std::collections::HashSet;

use gearsmith_core::moves::{Condition, Integer, Interpreted, Rearrangement};
use gearsmith_core::{DType, Dim, Move};

use super::tensor::{Assumed, GraphBuilder, Requirement, Tensor, TensorDef, live};
use crate::ir::{Expr, Int, Map, Op};

impl Assumed {
    /// Adds a requirement, unless it is there already or always holds.
    pub fn require(&mut self, graph: &GraphBuilder<'_>, requirement: Requirement) {
        if !graph.proves(&requirement) && !self.requirements.contains(&requirement) {
            self.requirements.push(requirement);
        }
    }

    /// Requires that none of its integers is larger, either way.
    pub fn limit(&mut self, graph: &GraphBuilder<'_>, most: usize) {
        for Int { plus, minus } in self.ints.clone().into_iter().filter(|int| int.known().is_none()) {
            [plus, minus]
                .into_iter()
                .for_each(|side| self.require(graph, (Condition::Exact, [side, Expr::constant(most)])));
        }
    }
}

impl<'g> GraphBuilder<'g> {
    fn proves(&self, (condition, [size, other]): &Requirement) -> bool {
        let is_seen = match condition {
            Condition::Parts | Condition::Scanned | Condition::Declared | Condition::Rank => size == other,
            Condition::NewDim => other.vanishes_with(size),
            Condition::Squeezed | Condition::NotNegative | Condition::Exact | Condition::Divisor => false,
            Condition::AtMost | Condition::AtLeast | Condition::Taken => false,
        };
        is_seen || condition.holds_within(size.range(&self.ranges), other.range(&self.ranges))
    }

    /// Fails if no call can meet it.
    pub fn require(&'g self, requirement: Requirement) -> Result<(), String> {
        if !self.proves(&requirement) {
            let (condition, sizes) = requirement;
            let sizes = sizes.into_iter().chain(self.guard.borrow().clone()).collect();
            self.add(Op::Move(Move::Require(condition), sizes), &[], DType::Bool)?.must_be_valid();
        }
        Ok(())
    }

    /// An operation that calls compute. In a branch, one that can fail or grow runs only if that is taken, even if it
    /// reads nothing but constants and sizes.
    pub(super) fn computed(&'g self, op: Op, inputs: &[Tensor<'g>], dtype: DType, shape: Vec<Expr>) -> Tensor<'g> {
        let needs_gate = || match &op {
            Op::Move(own, _) if own.defines_dims() => false,
            Op::Move(Move::Branch | Move::Again { .. } | Move::Require(_), _) => false,
            Op::Move(Move::Gather(_) | Move::Scatter(_) | Move::Accumulate { .. }, _)
            | Op::Move(Move::Interpreted(Interpreted::Combine(_)), _)
            | Op::Map(Map::Integer(Integer::Div | Integer::Rem | Integer::Mod | Integer::Pow)) => true,
            Op::Move(_, sizes) if sizes.iter().any(|size| size.known().is_none()) => true,
            _ => may_be_invalid(&op, inputs, &shape),
        };
        let (mut gated, guard) = (inputs.to_vec(), self.guard.borrow().clone());
        if let Some(guard) =
            guard.filter(|_| inputs.iter().all(|x| !x.is_gated || x.assumed.get().is_some()) && needs_gate())
        {
            let gate = |x: Tensor<'g>| self.shared(Op::Move(Move::Branch, vec![guard]), &[x], x.dtype, x.shape.clone());
            match (&op, inputs.iter().position(|x| x.data().is_none()).unwrap_or(0)) {
                // A move takes one more input, which it does not read. So a table that it reads from is not copied.
                (Op::Move(..), _) => gated.push(gate(self.list(&[]))),
                (_, position) => gated[position] = gate(inputs[position]),
            }
        }
        self.shared(op, &gated, dtype, shape)
    }

    /// An integer as a dim, which it cannot be if it is negative.
    pub fn size(&'g self, int: &Int) -> Result<Expr, String> {
        self.require((Condition::NotNegative, [int.plus.clone(), int.minus.clone()])).map(|()| int.size())
    }

    /// The tensors that the outputs do not read, but whose shape rules a call must pass all the same.
    /// It takes those from the `first` that was noted on.
    pub fn take_checks(&'g self, first: usize, outputs: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
        let (read, checked): (HashSet<usize>, _) =
            (live(outputs).iter().map(|x| x.id).collect(), self.checked.borrow_mut().split_off(first));
        live(&checked).into_iter().filter(|x| !read.contains(&x.id) && x.may_be_invalid()).collect()
    }
}

impl<'g> TensorDef<'g> {
    /// Has each plan check the operations that make it, even if nothing reads its elements.
    pub fn must_be_valid(&'g self) {
        self.graph.checked.borrow_mut().push(self);
    }

    /// Whether it takes a call to tell if the inputs of its operation fit.
    pub fn may_be_invalid(&self) -> bool {
        may_be_invalid(&self.op, &self.inputs, &self.shape)
    }

    /// Its integers, if they follow from the input shapes, with what that takes.
    pub fn assumed(&self) -> Option<Assumed> {
        self.ints().map(|ints| Assumed { ints, requirements: Vec::new() }).or_else(|| self.assumed.get().cloned())
    }

    /// The same, for a tensor that sets a shape.
    pub fn sizes(&'g self) -> Result<Option<Vec<Int>>, String> {
        let Some(Assumed { ints, requirements }) = self.assumed() else { return Ok(None) };
        requirements.into_iter().try_for_each(|requirement| self.graph.require(requirement)).map(|()| Some(ints))
    }
}

pub(crate) fn may_be_invalid(op: &Op, inputs: &[Tensor<'_>], result: &[Expr]) -> bool {
    let may_clash = |shape: &[Expr]| {
        shape.iter().rev().zip(result.iter().rev()).any(|(own, wide)| own != wide && own.known() != Some(1))
    };
    match op {
        Op::Move(Move::Require(_), _) => true,
        Op::Move(Move::View(Rearrangement::Reshape), _) => Expr::product(&inputs[0].shape) != Expr::product(result),
        Op::Move(Move::View(Rearrangement::Expand), sizes) => may_clash(sizes) || may_clash(&inputs[0].shape),
        Op::Move(Move::View(_) | Move::Branch | Move::Copy | Move::Again { .. }, _) => false,
        Op::Move(own, _) if own.defines_dims() => false,
        Op::Map(_) => inputs.iter().any(|x| may_clash(&x.shape)),
        _ => inputs.iter().any(|x| x.fixed_shape().is_none()),
    }
}
