//! An output cut to its last token, with the cut moved back past every step that treats each token alone.

use std::collections::{HashMap, HashSet};

use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, Dim, DimOp, Move, Role};

use crate::ir::builder::{Built, Tensor, live};
use crate::ir::operator::AttributeKind;
use crate::ir::{Expr, Op};

/// The dim of the tokens, in `[batch, tokens, width]`.
const TOKENS: usize = 1;

/// The root at `output`, cut to its last token. An error is a phrase to follow that output's name.
pub(crate) fn last_token<'g>(roots: &[Tensor<'g>], output: usize) -> Built<'g> {
    let (root, order) = (roots[output], live(roots));
    if root.rank() != 3 {
        return Err(format!("has {} dims, but its last token needs `[batch, tokens, width]`", root.rank()));
    }
    // What anything else reads whole is computed whole, and not a second time.
    let others = roots.iter().enumerate().filter(|(index, _)| *index != output);
    let mut whole: HashSet<usize> = others.map(|(_, other)| other.id).collect();
    for x in order.iter().rev() {
        let is_cut = !whole.contains(&x.id) && takes_tokens_alone(x);
        whole.extend((!is_cut).then_some(x.id));
        let is_whole = |(position, input): &(usize, &Tensor<'g>)| !is_cut || !has_tokens(x, *position, input);
        whole.extend(x.inputs.iter().enumerate().filter(is_whole).map(|(_, input)| input.id));
    }
    let mut cut = HashMap::<usize, Tensor<'g>>::new();
    for x in order.into_iter().filter(|x| !whole.contains(&x.id)) {
        x.graph.labels.replace(x.labels.clone());
        let input = |(position, &input): (usize, &Tensor<'g>)| match cut.get(&input.id) {
            _ if !has_tokens(x, position, input) => Ok(input),
            Some(&own) => Ok(own),
            None => last(input),
        };
        let inputs = x.inputs.iter().enumerate().map(input).collect::<Result<Vec<_>, _>>()?;
        let own = match x.op {
            Op::Move(Move::Either, _) => x.graph.either([inputs[0], inputs[1]], x.name())?,
            _ => x.graph.add(x.op.clone(), &inputs, x.dtype)?,
        };
        own.name_after(x);
        cut.insert(x.id, own);
    }
    cut.get(&root.id).map_or_else(|| last(root), |&own| Ok(own))
}

/// Where there are no tokens, it has none either.
fn last(x: Tensor<'_>) -> Built<'_> {
    let (axis, one) = (x.rank() - 2, Expr::constant(1));
    x.slice(axis, &x.shape[axis].apply(DimOp::Sub, &one), &x.shape[axis].apply(DimOp::Min, &one), 1)
}

fn takes_tokens_alone(x: Tensor<'_>) -> bool {
    let are_alike = || {
        let mut own = x.inputs.iter().enumerate().filter(|&(position, input)| has_tokens(x, position, input));
        own.all(|(_, input)| input.shape[input.rank() - 2] == x.shape[TOKENS])
    };
    x.rank() == 3
        && match &x.op {
            Op::Move(Move::Either, _) => true,
            Op::Move(Move::Branch | Move::View(Rearrangement::Cast), _) => x.inputs.len() == 1,
            Op::Contract(Contraction::Product(product)) => {
                !product.transpose_a && [x.inputs[0].rank(), x.inputs[1].rank()] == [3, 2] && are_alike()
            }
            Op::Map(_) => are_alike(),
            Op::Kernel(kernel) => {
                let is_last = x.inputs.iter().all(|input| input.rank() <= 3)
                    && kernel
                        .axes()
                        .is_none_or(|(_, kind, at)| kind != AttributeKind::Groups && matches!(at.int(), Some(-1 | 2)));
                let has_rows = kernel.operator.roles().all(|role| role != Role::Channel && role != Role::PerColumn);
                is_last && has_rows && x.op.tile().is_none() && !x.op.needs_span() && are_alike()
            }
            _ => false,
        }
}

/// Whether an input of such a step has a row for each token.
fn has_tokens(x: Tensor<'_>, position: usize, input: Tensor<'_>) -> bool {
    let is_weight = matches!(x.op, Op::Contract(_)) && position == Contraction::PACKED;
    !is_weight && input.rank() >= 2 && input.shape[input.rank() - 2].known() != Some(1)
}
