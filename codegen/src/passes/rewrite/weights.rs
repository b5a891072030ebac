//! What a product or a convolution can take in: transpositions, constant scales and biases.

use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, Dim};

use super::pattern::Match;
use crate::ir::Op;
use crate::ir::builder::{Tensor, fold};
use crate::ir::dag::Binary;

/// `Gemm` takes only matrices, so exporters put it between two reshapes.
pub(super) fn whole_batch<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let (Rearrangement::Reshape, product) = root.view()? else { return None };
    let (&Op::Contract(own @ Contraction::Product(flags)), [a, b, bias @ ..]) =
        (&product.alone()?.op, &product.inputs[..])
    else {
        return None;
    };
    let fits = !flags.transpose_a && [a, b].map(|x| x.rank()) == [2; 2] && bias.iter().all(|bias| bias.rank() <= 1);
    // Without columns, the reshape could have any number of rows.
    let fits = fits && product.shape[1].known().is_some_and(|columns| columns > 0);
    let rows = root.shape.strip_suffix(&product.shape[product.rank().saturating_sub(1)..]).filter(|_| fits)?;
    a.with_dims(0..1, rows).and_then(|x| x.contract(own, &[Some(b), bias.first().copied()])).ok()
}

pub(super) fn transposes<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let Op::Contract(Contraction::Product(mut product)) = root.op else { return None };
    let mut inputs = root.inputs.clone();
    for (input, is_transposed) in inputs.iter_mut().zip([&mut product.transpose_a, &mut product.transpose_b]) {
        if let Some((Rearrangement::Permute(_), inner)) = input.view()
            && inner.transposed().is_ok_and(|it| it == *input)
        {
            (*input, *is_transposed) = (input.taken().inputs[0], !*is_transposed);
        }
    }
    (inputs != root.inputs)
        .then(|| root.graph.add(Op::Contract(Contraction::Product(product)), &inputs, root.dtype).ok())?
}

/// Folds the transpositions of weights that no product has taken.
pub(super) fn constants<'g>(_: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    root.view().and_then(|_| fold(root.graph, &root.op, &root.inputs, root.dtype, &root.shape).ok()?)
}

/// A product with a matrix or a convolution, a constant that meets it channel by channel, and its own constant bias.
struct Meeting<'g> {
    own: Contraction,
    x: Tensor<'g>,
    w: Tensor<'g>,
    bias: Option<Tensor<'g>>,
    list: Tensor<'g>,
}

fn meeting<'g>(it: &Match<'_>, root: Tensor<'g>, op: Binary) -> Option<Meeting<'g>> {
    if it.is_decisive {
        return None;
    }
    root.either(op, |result, other| {
        let (&Op::Contract(own), &[x, w, ref bias @ ..]) = (&result.op, &result.inputs[..]) else { return None };
        let channels = match own {
            Contraction::Product(_) if w.rank() >= 2 => result.rank() - 1,
            Contraction::Convolution(_) => 1,
            _ => return None,
        };
        let is_constant = x.dtype.is_float() && bias.iter().all(|bias| bias.data().is_some());
        let list = other.along(&result.shape, channels).filter(|_| is_constant && result.alone().is_some())?;
        Some(Meeting { own, x, w, bias: bias.first().copied(), list })
    })
}

pub(super) fn bias<'g>(it: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let Meeting { own, x, w, bias, list } = meeting(it, root, Binary::Add)?;
    let bias = bias.map_or(Ok(list), |bias| bias.plus(list)).ok()?;
    _ = bias.name.set(format!("{}.bias", root.labels.first()?.name));
    x.contract(own, &[Some(w), Some(bias)]).ok()
}

pub(super) fn scale<'g>(it: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let Meeting { own, x, w, bias, list } = meeting(it, root, Binary::Mul)?;
    let after = match own {
        _ if w.data().is_none() || w.uses.get() > 1 || !list.is_finite() => return None,
        Contraction::Product(product) => product.transpose_b.into(),
        _ => 3,
    };
    let scaled = |own: Tensor<'g>, after: usize| {
        let result = match own.data()?.grid {
            Some(_) => {
                own.rescaled(list, own.rank().checked_sub(after + 1).filter(|&axis| own.shape[axis] == list.shape[0])?)?
            }
            None => own.times(list.unsqueeze(1, after).ok()?).ok()?,
        };
        // The original keeps its name, under which a replacement is scaled again.
        _ = result.name.set(format!("{}.scaled", own.name()));
        // A weight that overflows would make NaN of an input of 0.
        result.is_finite().then_some(result)
    };
    let bias = if let Some(bias) = bias { Some(scaled(bias, 0)?) } else { None };
    x.contract(own, &[Some(scaled(w, after)?), bias]).ok()
}
