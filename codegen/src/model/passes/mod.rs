//! The passes over a model. Each is a rule that offers a better tensor for one that it is shown.
//!
//! A rule replaces only that tensor. Whatever else reads a part of the pattern still gets it as it was.

mod activations;
mod attention;
mod exact;
mod layout;
mod norms;
mod pattern;
mod rotary;
mod weights;

use std::collections::HashMap;
use std::fmt::Write;

use gearsmith_core::Listed;

use self::pattern::Match;
use super::graph::{Tensor, live};
use crate::graph::Range;
use crate::options::{Fusion, Label, Options};

type Rule = for<'a, 'g> fn(&Match<'a>, Tensor<'g>) -> Option<Tensor<'g>>;

/// Those without a fusion cannot be turned off. The other fusions happen in `graph`, for every entry.
const PASSES: &[(Option<Fusion>, Rule)] = &[
    (None, layout::tidy),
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
    (None, rotary::rotary),
    (None, exact::direct),
    (Some(Fusion::ChannelsLast), layout::channels_last),
    (None, layout::widening),
];

/// What a pass has done.
pub(super) struct Outcome<'a, 'g> {
    pub name: &'static str,
    /// The nodes of each replacement.
    pub fused: &'a [Vec<Label>],
    pub outputs: &'a [Tensor<'g>],
}

/// Runs all passes. `gears` has the range of each symbol in each gear.
pub(super) fn run<'g>(
    outputs: &mut [Tensor<'g>],
    options: &Options,
    gears: &[Vec<Range>],
    tell: &mut dyn FnMut(Outcome<'_, 'g>),
) {
    tell(Outcome { name: "Import", fused: &[], outputs });
    for &(fusion, rule) in PASSES {
        let is_allowed = |labels: &[Label]| fusion.is_none_or(|fusion| options.fuses(fusion, labels));
        let fused =
            rewrite(outputs, &|tensor, is_decisive| rule(&Match { options, gears, is_decisive }, tensor), &is_allowed);
        tell(Outcome { name: fusion.map_or("Simplify", Fusion::name), fused: &fused, outputs });
    }
}

fn rewrite<'g>(
    outputs: &mut [Tensor<'g>],
    rule: &dyn Fn(Tensor<'g>, bool) -> Option<Tensor<'g>>,
    is_allowed: &dyn Fn(&[Label]) -> bool,
) -> Vec<Vec<Label>> {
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
        // What can no longer be checked stays on its old inputs, for the check of each gear to report.
        let mut tensor =
            if inputs == old.inputs { old } else { graph.add(old.op.clone(), &inputs, old.dtype).unwrap_or(old) };
        let agrees =
            |better: &Tensor<'g>| better.rank() == old.rank() && better.dtype.is_float() == old.dtype.is_float();
        let attempt =
            || rule(tensor, decisive.contains(&old.id)).filter(agrees).filter(|_| is_allowed(&graph.labels.borrow()));
        if let Some(better) = graph.lineage.attempt(attempt) {
            fused.push(graph.labels.borrow().to_vec());
            tensor = better;
        }
        // It takes over the readers of the old one, beside any of its own.
        let own = uses.remove(&old.id).unwrap_or(1);
        tensor
            .uses
            .set(own + uses.get(&tensor.id).map_or(0, |others| others - usize::from(old.inputs.contains(&tensor))));
        uses.insert(tensor.id, tensor.uses.get());
        old.name.get().inspect(|name| _ = tensor.name.set((*name).clone()));
        new.insert(old.id, tensor);
    }
    outputs.iter_mut().for_each(|output| *output = new[&output.id]);
    fused
}

impl Outcome<'_, '_> {
    /// The operations that are left.
    pub fn count(&self) -> usize {
        live(self.outputs).iter().filter(|tensor| !tensor.inputs.is_empty()).count()
    }

    /// A line for each tensor.
    pub fn graph(&self) -> String {
        let (order, mut text) = (live(self.outputs), String::new());
        let numbers: HashMap<usize, usize> =
            order.iter().enumerate().map(|(number, tensor)| (tensor.id, number)).collect();
        for (number, tensor) in order.iter().enumerate() {
            let scalar = tensor.data().filter(|_| tensor.is_scalar()).map(|data| data.float(0));
            let op = scalar.map_or_else(|| super::nodes::kind(&tensor.op), |value| format!("{value:?}"));
            let inputs: String = tensor.inputs.iter().map(|input| format!(" %{}", numbers[&input.id])).collect();
            let (dtype, shape, name) = (tensor.dtype, Listed(&tensor.shape), tensor.name().escape_debug());
            let _ = writeln!(text, "%{number} = {op}{inputs}: {dtype}{shape}  # {name}");
        }
        text
    }
}
