//! Moves that change nothing, or that follow another of their kind.

use gearsmith_core::moves::Rearrangement::{Cast, Expand, Permute, Reshape, Slice};
use gearsmith_core::{DType, Dim, Move};

use super::conditions::may_be_invalid;
use super::tensor::{Built, Tensor};
use crate::ir::{Expr, Map, Op};

pub(crate) fn simpler<'g>(op: &Op, inputs: &[Tensor<'g>], dtype: DType, shape: &[Expr]) -> Option<Built<'g>> {
    let (Op::Move(own, sizes), &[x]) = (op, inputs) else { return None };
    let is_same =
        x.shape == shape && x.dtype == dtype && !(*own == Move::View(Expand) && may_be_invalid(op, inputs, shape));
    match (*own, x.view()) {
        (Move::View(Cast | Reshape | Expand) | Move::Concat { .. }, _) if is_same => Some(Ok(x)),
        (Move::View(Slice { step: 1, .. }), _) if is_same && sizes[0].known() == Some(0) => Some(Ok(x)),
        (Move::View(Permute(order)), _) if order.is_sorted() => Some(Ok(x)),
        (Move::View(Reshape), Some((Reshape, inner))) if !x.may_be_invalid() => Some(inner.reshape(shape)),
        (Move::View(Permute(second)), Some((Permute(first), inner))) => {
            Some(inner.permute(&second.map(|axis| first[usize::from(axis)].into())[..inner.rank()]))
        }
        // The truth of a comparison is a float already.
        (Move::View(Cast), Some((Cast, inner)))
            if dtype == DType::F32 && matches!(inner.op, Op::Map(Map::Compare(_))) =>
        {
            Some(Ok(inner))
        }
        (Move::View(Cast), Some((Cast, inner))) if [dtype, inner.dtype] == [DType::Bool; 2] => Some(Ok(inner)),
        _ => None,
    }
}
