//! Rotary embeddings: `x·cos + concat(−x[h..], x[..h])·sin`, as one map.
//!
//! Seen as `[2, h]`, a dim with its halves swapped is a view that runs backwards along the 2. The first rule puts that
//! view in place of the concatenation. The second moves the maps around it to the same shape, where they can merge.

use gearsmith_core::moves::Rearrangement::{Permute, Reshape};
use gearsmith_core::{Dim, Move};

use super::pattern::Match;
use crate::ir::builder::Tensor;
use crate::ir::dag::Unary;
use crate::ir::{Expr, Op};

/// How many maps in a row are moved along with their reader.
const MOST_DEPTH: usize = 4;

pub(super) fn rotary<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (halved, halves) = swapped_halves(root).or_else(|| map_of_halves(root))?;
    let axis = halved.rank().checked_sub(halves.from_end + 1)?;
    halved.with_dims(axis..axis + 2, &root.shape[axis..=axis]).ok()
}

/// A dim that is seen as `[2, half]`. It is counted from the end, as broadcasting does: 1 is the last.
struct Halves {
    from_end: usize,
    whole: Expr,
    half: Expr,
}

/// The second half of a tensor and then the first, either of which may be negated.
fn swapped_halves(root: Tensor<'_>) -> Option<(Tensor<'_>, Halves)> {
    let (&Op::Move(Move::Concat { axis, .. }, _), &[first, second]) = (&root.op, &root.inputs[..]) else { return None };
    let parts = [first, second].map(|part| part.operand_of(Unary::Neg).map_or((part, 1.0), |inner| (inner, -1.0)));
    let (x, ..) = parts[0].0.half()?;
    if parts.map(|(part, _)| part.half()) != [false, true].map(|is_first| Some((x, axis, is_first)))
        || !x.dtype.is_float()
    {
        return None;
    }
    let halves = Halves { from_end: x.rank() - axis, whole: x.shape[axis].clone(), half: first.shape[axis].clone() };
    Some((halves.view(x)?.swapped(axis, parts.map(|(_, sign)| sign)).ok()?, halves))
}

/// A map that alone reads the joined halves of another map's result.
fn map_of_halves(root: Tensor<'_>) -> Option<(Tensor<'_>, Halves)> {
    let joined = |x: &Tensor<'_>| {
        let (Reshape, halved) = x.view()? else { return None };
        let is_split = |&axis: &usize| {
            halved.shape[axis].known() == Some(2)
                && halved.shape[..axis] == x.shape[..axis]
                && halved.shape[axis + 2..] == x.shape[axis + 1..]
        };
        let can_merge = matches!(halved.op, Op::Map(_)) && halved.uses.get() == 1 && halved.rank() == x.rank() + 1;
        let axis = (0..x.rank()).filter(|_| can_merge && !x.may_be_invalid()).rfind(is_split)?;
        let (whole, half) = (x.shape[axis].clone(), halved.shape[axis + 1].clone());
        x.alone().map(|_| Halves { from_end: x.rank() - axis, whole, half })
    };
    let halves = root.inputs.iter().filter(|_| matches!(root.op, Op::Map(_))).find_map(joined)?;
    Some((halves.map(root, 0)?, halves))
}

impl Halves {
    /// The same map on the halves of its inputs.
    fn map<'g>(&self, map: Tensor<'g>, depth: usize) -> Option<Tensor<'g>> {
        let input = |&x: &Tensor<'g>| match x.op {
            Op::Map(_) if depth < MOST_DEPTH && x.alone().is_some() => self.map(x, depth + 1),
            _ => self.view(x),
        };
        map.graph.add(map.op.clone(), &map.inputs.iter().map(input).collect::<Option<Vec<_>>>()?, map.dtype).ok()
    }

    /// `None` if it takes a call to tell whether the dim of `x` is broadcast.
    fn view<'g>(&self, x: Tensor<'g>) -> Option<Tensor<'g>> {
        let Some(axis) = x.rank().checked_sub(self.from_end) else { return Some(x) };
        let dims = match x.shape[axis].known() {
            Some(1) => [1, 1].map(Expr::constant),
            _ if x.shape[axis] == self.whole => [Expr::constant(2), self.half.clone()],
            _ => return None,
        };
        let halved = match x.view() {
            // A table is not folded, so that it keeps its name and shape in the weights file.
            None if x.data().is_some() && !x.is_scalar() => {
                let shape = [&x.shape[..axis], &dims, &x.shape[axis + 1..]].concat();
                Ok(x.graph.shared(Op::Move(Move::View(Reshape), shape.clone()), &[x], x.dtype, shape))
            }
            // Ahead of the transposition, it joins the reshape that made the heads.
            Some((Permute(order), heads)) if matches!(heads.view(), Some((Reshape, _))) => {
                let own = usize::from(order[axis]);
                let moved = |&dim: &u8| {
                    let dim = usize::from(dim);
                    dim + usize::from(dim > own)..=dim + usize::from(dim >= own)
                };
                let order: Vec<usize> = order[..x.rank()].iter().flat_map(moved).collect();
                heads.with_dims(own..own + 1, &dims).and_then(|halved| halved.permute(&order))
            }
            _ => x.with_dims(axis..axis + 1, &dims),
        };
        halved.ok()
    }
}
