//! Sizes, branches and loops that follow from data. Each such size is a new symbol, which is a dim of the tensor that defines it.

use gearsmith_core::moves::{Indexing, Integer, Rearrangement};
use gearsmith_core::{DType, Dim, DimOp, Move};

use super::tensor::{Built, GraphBuilder, Tensor, TensorDef};
use crate::ir::{Expr, Int, Op};

/// A longer list is not read into sizes.
const MOST_SIZES: usize = 64;

impl<'g> GraphBuilder<'g> {
    /// Adds a move whose sizes are the given ones, and a new symbol for each `None`.
    fn defining(
        &'g self,
        own: Move,
        inputs: &[Tensor<'g>],
        (dtype, sizes): (DType, Vec<Option<Expr>>),
        name: &str,
    ) -> Built<'g> {
        let (first, mut count) = (self.symbols(), 0);
        let new = |size: Option<Expr>| {
            count += usize::from(size.is_none());
            size.unwrap_or_else(|| Expr::symbol(first + count - 1, &format!("{name}[{}]", count - 1)))
        };
        let tensor = self.add(Op::Move(own, sizes.into_iter().map(new).collect()), inputs, dtype)?;
        self.definers.borrow_mut().extend((0..count).map(|_| tensor));
        Ok(tensor)
    }

    /// How many symbols there are so far, with those of the inputs.
    pub fn symbols(&self) -> usize {
        self.ranges.len() + self.definers.borrow().len()
    }

    /// The result of the branch that a call takes, of two with one rank.
    pub fn either(&'g self, [a, b]: [Tensor<'g>; 2], name: &str) -> Built<'g> {
        let shared = a.shape.iter().zip(&b.shape).map(|(a, b)| (a == b).then(|| a.clone()));
        self.defining(Move::Either, &[a, b], (a.dtype, shared.collect()), name)
    }

    /// Begins a loop whose turns read only what it carries and the `outer` tensors. Its dim 1 says if it has any.
    pub fn enter(&'g self, has_turns: Tensor<'g>, carried: &[Tensor<'g>], outer: &[Tensor<'g>]) -> Built<'g> {
        let copies = carried.iter().map(|x| x.copied(x.dtype)).collect::<Result<Vec<_>, _>>()?;
        let inputs = [&[has_turns.cast(DType::I64)?], &copies[..], outer].concat();
        self.defining(
            Move::Enter { carried: carried.len(), parts: inputs.len() },
            &inputs,
            (DType::Bool, vec![None]),
            "turns",
        )
    }
}

impl<'g> TensorDef<'g> {
    /// This tensor, in calls in which `condition` is not 0. In the others, nothing that reads it runs.
    pub fn only_if(&'g self, condition: &Expr) -> Built<'g> {
        self.moved(Move::Branch, &[], std::slice::from_ref(condition)).inspect(|tensor| tensor.name_after(self))
    }

    pub fn copied(&'g self, dtype: DType) -> Built<'g> {
        self.graph.add(Op::Move(Move::Copy, Vec::new()), &[self], dtype)
    }

    /// What a loop holds after this end of it. A dim that is `None` may differ from turn to turn.
    pub fn held(&'g self, slot: usize, (dtype, dims): (DType, Vec<Option<Expr>>), name: &str) -> Built<'g> {
        let varying = dims.iter().rev().fold(0, |bits, dim| bits << 1 | u8::from(dim.is_none()));
        self.graph.defining(Move::Held { slot, varying }, &[self], (dtype, dims), name)
    }

    /// Its integers as sizes. Each call reads those from it that do not follow from the input shapes.
    pub fn measured(&'g self) -> Result<Vec<Int>, String> {
        if let Some(ints) = self.sizes()? {
            return Ok(ints);
        }
        if !self.dtype.has_kernels() && !self.dtype.is_float() {
            return self.cast(DType::I64)?.measured();
        }
        let count = self.fixed_shape().map(|shape| Dim::product(&shape)).filter(|&count| count <= MOST_SIZES);
        let count = count.filter(|_| !self.dtype.is_float());
        let count = count.ok_or_else(|| {
            format!("`{}` sets a shape, so it must be a short list of integers of a fixed length", self.name())
        })?;
        // What only moves them is followed, so that the known elements of a list stay known.
        let is_wide = |x: &Tensor<'g>| matches!(x.dtype, DType::I32 | DType::I64);
        let is_short = |x: &Tensor<'g>| x.fixed_shape().is_some_and(|shape| Dim::product(&shape) <= MOST_SIZES);
        if let Op::Move(Move::View(_) | Move::Concat { .. } | Move::Gather(Indexing::Slices(_)), _) = self.op
            && self.inputs.iter().all(|x| is_wide(x) && is_short(x))
            && self.view().is_none_or(|(view, _)| view != Rearrangement::Cast || self.dtype == DType::I64)
        {
            let known =
                |x: &Tensor<'g>| Ok(self.graph.ints(x.measured()?, x.fixed_shape().unwrap_or_default(), x.dtype));
            let inputs = self.inputs.iter().map(known).collect::<Result<Vec<_>, String>>()?;
            if let Some(ints) = self.graph.add(self.op.clone(), &inputs, self.dtype)?.sizes()? {
                return Ok(ints);
            }
        }
        let (list, one) = (self.cast(DType::I64)?.reshape(&[Expr::constant(count)])?, Expr::constant(1));
        (0..count).map(|index| list.slice(0, &Expr::constant(index), &one, 1)?.read(self.name())).collect()
    }

    /// Its one element as a size, which the caller knows not to be negative.
    pub fn as_size(&'g self, name: &str) -> Result<Expr, String> {
        match self.sizes()?.as_deref() {
            Some([int]) => Ok(int.size()),
            _ => Ok(self.cast(DType::I64)?.reshape(&[Expr::constant(1)])?.read(name)?.plus),
        }
    }

    /// Its one boolean, as 1 or 0.
    pub fn as_condition(&'g self) -> Result<Expr, String> {
        let size = self.as_size(self.name())?;
        Ok(if size.range(&self.graph.ranges).1 > 1 { size.apply(DimOp::Min, &Expr::constant(1)) } else { size })
    }

    fn read(&'g self, name: &str) -> Result<Int, String> {
        let is_own = |x: &&Tensor<'g>| matches!(x.op, Op::Move(Move::Size, _)) && x.inputs[0] == self;
        let earlier = self.graph.definers.borrow().iter().find(is_own).copied();
        let size =
            earlier.map_or_else(|| self.graph.defining(Move::Size, &[self], (self.dtype, vec![None; 2]), name), Ok)?;
        Ok(Int { plus: size.shape[1].clone(), minus: size.shape[2].clone() })
    }

    /// The places of the elements of a vector that are true, in order.
    pub fn true_places(&'g self, name: &str) -> Built<'g> {
        let count = self.cast(DType::I64)?.moved(Move::Scan { axis: 0, op: Integer::Add, running: false }, &[], &[])?;
        self.moved(Move::Top { axis: 0, largest: true, last: false }, &[], &[count.as_size(name)?])
    }
}
