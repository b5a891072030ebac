//! The steps of contractions.

use gearsmith_core::contraction::Bits;
use gearsmith_core::{Contraction, DType, Dims, Listed, Space, Tuning};

use super::Step;
use super::steps::{Case, Steps};
use crate::ir::{Expr, ValueId};

/// The parts of the runtime that a contraction reaches.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Runner {
    /// The name of its loops there.
    pub loops: &'static str,
    /// The dtype of its right factor, if the micro-kernels read one of 16 bits.
    pub half: Option<DType>,
    /// The bits of its weight, if that has a format, and whether it is sparse.
    pub integers: Option<(Bits, bool)>,
    /// The score function of attention, and its kernel.
    pub score: Option<[usize; 2]>,
}

impl Steps<'_> {
    /// It has a blocking if the gear fixes every shape.
    pub fn contraction_step(&mut self, index: usize, contraction: &Contraction, case: &Case<'_>) -> Step {
        let (node, hardware, deterministic) =
            (&self.entry.graph.nodes[index], self.hardware, self.entry.options.deterministic());
        let shape = |&value: &ValueId| Expr::all_known::<Dims>(case.inferred.shapes[value].as_ref()?);
        let required = node.inputs.iter().zip(0..).filter(|&(_, position)| !node.op.is_optional(position));
        let inputs: Option<Vec<_>> = required.map(|(value, _)| shape(value)).collect();
        let blocking = inputs.zip(shape(&node.outputs[0])).map(|(inputs, output)| {
            let inputs: Vec<&[usize]> = inputs.iter().map(|shape| &shape[..]).collect();
            let problem = || {
                let shapes: Vec<String> = inputs.iter().map(|shape| Listed(shape).to_string()).collect();
                (shapes.join(" "), Space::of_contraction(contraction, (&inputs, &output), deterministic, &hardware))
            };
            let blocking = match self.tuning(index, case, problem) {
                Some((_, Tuning::Contraction(blocking))) => blocking,
                _ => contraction.blocking(&inputs, &output, &hardware),
            };
            let name = self.tiling_name(case);
            self.pool.blockings.share(blocking, || (name, blocking))
        });
        let (loops, right) = match contraction {
            Contraction::Product(_) => ("PRODUCT", Some(node.inputs[1])),
            Contraction::Convolution(_) => ("CONVOLUTION", Some(node.inputs[1])),
            Contraction::Pooling(_) => ("POOLING", None),
            Contraction::Attention(_) => ("ATTENTION", None),
        };
        let right = right.map(|value| &self.entry.graph.values[value]);
        let integers = right.and_then(|value| value.format().map(|it| (it.bits, it.is_sparse)));
        let half = right
            .map(|value| value.ty.dtype.unwrap_or(case.dtype))
            .filter(|&it| it != DType::F32 && integers.is_none());
        let runner =
            Runner { loops, half, integers, score: self.score(node).map(|score| [score, self.score_kernel(score)]) };
        match node.over_ranks {
            true => Step::AllReduce { runner, blocking },
            false => Step::Contract { runner, blocking, maps: node.epilogue },
        }
    }
}
