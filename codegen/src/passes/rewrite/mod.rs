//! The rewrites of a model. Each is a rule that offers a better tensor for one that it is shown.
//!
//! A rule replaces only that tensor. Whatever else reads a part of the pattern still gets it as it was.

mod activations;
mod attention;
mod exact;
mod integers;
mod last_token;
mod layout;
mod linearize;
mod norms;
mod pattern;
mod precision;
mod rotary;
mod weights;

use std::collections::HashMap;

pub(crate) use self::last_token::last_token;
pub(crate) use self::linearize::{Output, linearize};
use self::pattern::Match;
use crate::ir::builder::{Tensor, live};
use crate::ir::{Expr, Op, Range};
use crate::options::{Fusion, Label, Options};

type Rule = for<'a, 'g> fn(&Match<'a>, Tensor<'g>) -> Option<Tensor<'g>>;

/// Those without a fusion cannot be turned off. The other fusions happen later, for every entry.
const PASSES: &[(Option<Fusion>, Rule)] = &[
    (None, layout::tidy),
    (None, integers::sums_as_floats),
    (None, integers::scale_of_bytes),
    (Some(Fusion::BatchMatmulToMatmul), weights::whole_batch),
    (Some(Fusion::Gelu), activations::gelu),
    (Some(Fusion::Silu), activations::silu),
    (Some(Fusion::LayerNorm), norms::layer_norm),
    (Some(Fusion::RmsNorm), norms::rms_norm),
    (Some(Fusion::GroupNormSilu), norms::group_norm),
    (Some(Fusion::Gate), activations::gate),
    (Some(Fusion::Attention), attention::attention),
    (Some(Fusion::FoldTransposes), weights::transposes),
    (None, weights::constants),
    (Some(Fusion::FoldBias), weights::bias),
    (Some(Fusion::FoldBatchNorm), weights::scale),
    (Some(Fusion::FoldBias), weights::bias),
    (Some(Fusion::Rotary), rotary::rotary),
    (None, exact::direct),
    (None, integers::pixels),
    (None, integers::contraction),
    (None, integers::static_scale),
    (None, integers::requantize),
    (Some(Fusion::ChannelsLast), layout::channels_last),
    (None, layout::widening),
];

/// What a pass has done.
pub(crate) struct Outcome<'a, 'g> {
    pub name: &'static str,
    /// The nodes of each replacement.
    pub fused: &'a [Vec<Label>],
    pub outputs: &'a [Tensor<'g>],
}

/// Runs all passes, and fails on a node that one shows to be invalid. `gears` has the ranges of the symbols in each.
pub(crate) fn run<'g>(
    outputs: &mut [Tensor<'g>],
    options: &Options,
    gears: &[Vec<Range>],
    tell: &mut dyn FnMut(Outcome<'_, 'g>),
) -> Result<(), (Tensor<'g>, String)> {
    tell(Outcome { name: "Import", fused: &[], outputs });
    for &(fusion, rule) in PASSES {
        let is_allowed = |labels: &[Label]| fusion.is_none_or(|fusion| options.fuses(fusion, labels));
        let fused =
            rewrite(outputs, &|tensor, is_decisive| rule(&Match { options, gears, is_decisive }, tensor), &is_allowed)?;
        tell(Outcome { name: fusion.map_or("Simplify", Fusion::name), fused: &fused, outputs });
    }
    Ok(())
}

fn rewrite<'g>(
    outputs: &mut [Tensor<'g>],
    rule: &dyn Fn(Tensor<'g>, bool) -> Option<Tensor<'g>>,
    is_allowed: &dyn Fn(&[Label]) -> bool,
) -> Result<Vec<Vec<Label>>, (Tensor<'g>, String)> {
    let (order, mut new, mut fused) = (live(outputs), HashMap::<usize, Tensor<'g>>::new(), Vec::new());
    order.iter().for_each(|tensor| tensor.uses.set(0));
    order
        .iter()
        .flat_map(|tensor| &tensor.inputs)
        .chain(&*outputs)
        .for_each(|tensor| tensor.uses.update(|uses| uses + 1));
    let mut uses: HashMap<usize, usize> = order.iter().map(|tensor| (tensor.id, tensor.uses.get())).collect();
    let decisive = exact::decisive(&order);

    for old in order {
        let (graph, inputs) = (old.graph, old.inputs.iter().map(|input| new[&input.id]).collect::<Vec<_>>());
        graph.labels.replace(old.labels.clone());
        let rebuilt = if inputs == old.inputs { Ok(old) } else { graph.add(old.op.clone(), &inputs, old.dtype) };
        let mut tensor = rebuilt.map_err(|cause| (old, cause))?;
        let agrees =
            |better: &Tensor<'g>| better.rank() == old.rank() && better.dtype.is_float() == old.dtype.is_float();
        let attempt =
            || rule(tensor, decisive.contains(&old.id)).filter(agrees).filter(|_| is_allowed(&graph.labels.borrow()));
        if let Some(better) = graph.lineage.attempt(attempt) {
            debug_assert!(!Expr::shapes_differ(&better.shape, &old.shape), "`{}` changed its shape", old.name());
            fused.push(graph.labels.borrow().to_vec());
            tensor = better;
        }
        // It takes over the readers of the old one, beside any of its own.
        let own = uses.remove(&old.id).unwrap_or(1);
        tensor
            .uses
            .set(own + uses.get(&tensor.id).map_or(0, |others| others - usize::from(old.inputs.contains(&tensor))));
        uses.insert(tensor.id, tensor.uses.get());
        tensor.name_after(old);
        if matches!(old.op, Op::Move(own, _) if own.defines_dims()) {
            graph.definers.borrow_mut().iter_mut().filter(|it| **it == old).for_each(|definer| *definer = tensor);
        }
        new.insert(old.id, tensor);
    }
    outputs.iter_mut().for_each(|output| *output = new[&output.id]);
    Ok(fused)
}
