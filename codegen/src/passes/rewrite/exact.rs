//! The tensors whose last bit can decide a result, because it goes on to be rounded or compared.
//!
//! A convolution of whole numbers is exact as it is written. By another route it may give 8.999999, which a cast then
//! turns into 8. So no rule reorders the arithmetic of these tensors.

use std::collections::HashSet;

use gearsmith_core::contraction::Convolution;
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, Move};

use super::pattern::Match;
use crate::ir::builder::Tensor;
use crate::ir::dag::{Compare, Unary};
use crate::ir::{Map, Op};

/// The ids of those tensors. `order` has each tensor after its inputs.
pub(super) fn decisive(order: &[Tensor<'_>]) -> HashSet<usize> {
    let mut found = HashSet::new();
    for x in order.iter().rev() {
        if decides(x) || (found.contains(&x.id) && keeps_exactness(x)) {
            found.extend(x.inputs.iter().filter(|input| input.dtype.is_float()).map(|input| input.id));
        }
    }
    found
}

fn decides(x: Tensor<'_>) -> bool {
    // These compare only to pick between two sides that give the same where they meet.
    const CONTINUOUS: [&str; 4] = ["PRelu", "Celu", "DynamicQuantizeLinear", "DynamicQuantizeMatMul"];
    let is_continuous = x.labels.first().is_some_and(|label| CONTINUOUS.contains(&&*label.kind));
    match x.op {
        Op::Map(Map::Compare(Compare::Ne)) => x.inputs[0] != x.inputs[1],
        Op::Map(Map::Compare(_)) => !is_continuous && x.inputs[1].scalar().is_none_or(f32::is_finite),
        Op::Map(Map::Unary(Unary::Floor | Unary::Ceil | Unary::RoundTiesEven)) | Op::Move(Move::Top { .. }, _) => true,
        Op::Move(Move::View(Rearrangement::Cast), _) => !x.dtype.is_float(),
        _ => false,
    }
}

/// Whether its result can be exact. The search also ends at a product, so that the layers before that keep their speed.
fn keeps_exactness(x: Tensor<'_>) -> bool {
    match &x.op {
        Op::Map(Map::Unary(op)) => matches!(op, Unary::Neg | Unary::Abs | Unary::Sqrt),
        Op::Kernel(kernel) => x.op.is_plain_map() || kernel.operator.name.value.starts_with("reduce_"),
        Op::Contract(own) => matches!(own, Contraction::Pooling(_)),
        _ => true,
    }
}

/// Keeps a convolution off Winograd's path, unless its weights have too many digits for an exact sum anyway.
pub(super) fn direct<'g>(it: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let Op::Contract(Contraction::Convolution(own)) = root.op else { return None };
    let (w, own) = (root.inputs[1], Contraction::Convolution(Convolution { direct: true, ..own }));
    let may_be_exact = || w.data().is_none() || w.is_within(|weight| weight.to_bits().trailing_zeros() >= 8);
    (it.is_decisive && may_be_exact()).then(|| root.graph.add(Op::Contract(own), &root.inputs, root.dtype).ok())?
}
