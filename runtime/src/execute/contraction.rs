//! Gathers the operands of a contraction, of its epilogue and of what is joined to it, and fits them to the threads.

use arrayvec::ArrayVec;
use gearsmith_core::contraction::Path;
use gearsmith_core::{Blocking, Contraction, DType, limits};

use super::{Planned, Program, Work, scalars};
use crate::Isa;
use crate::contraction::{ContractionCall, Epilogue, MOST_JOINED, Map, Operand, Pairing, Runner, units};
use crate::tensor::Raw;

#[derive(Clone, Copy)]
pub(crate) struct ContractionWork {
    pub runner: Runner,
    pub contraction: &'static Contraction,
    pub blocking: Blocking,
    /// How many of the next steps are its epilogue.
    pub maps: usize,
    /// Whether its epilogue reads the output of a product that it is joined to.
    pub is_chained: bool,
    /// Whether its result is summed over the session's ranks.
    pub over_ranks: bool,
}

impl ContractionWork {
    /// Whether it pairs its terms if a weight of this shape allows that. Pairs take a copy of each window of a
    /// convolution, so its windows must not overlap much.
    pub fn takes_pairs(&self, weight: &[usize]) -> bool {
        let Contraction::Convolution(convolution) = self.contraction else { return true };
        let [down, across] = convolution.window.strides;
        self.blocking.path != Path::Winograd && weight[2].div_ceil(down) * weight[3].div_ceil(across) <= 16
    }
}

impl Program {
    /// Gives `then` the calls of a step on operands that have only shapes.
    fn with_shapes<T>(&self, lead: usize, then: impl FnOnce(&[ContractionCall<'_>]) -> T) -> T {
        let raw = |value| Raw::new(*self.spec(value), std::ptr::null_mut());
        let pairing = |value| self.pairs.then(|| self.definition.pairable(value)).flatten().map(|_| Pairing::ANY);
        self.with_calls(lead, (Isa::Portable, &[0.0; limits::ATTRIBUTES]), &pairing, &raw, then)
    }

    pub(super) fn size_scratch(&mut self, lead: usize, threads: usize) {
        let scratch = self.with_shapes(lead, |calls| (calls[0].runner.loops.scratch)(calls, threads));
        (self.steps[lead].needs.scratch, self.threads) = (scratch, Some(threads));
    }

    /// The units of work of a contraction, and the most threads that it is worth.
    pub fn units(&self, lead: usize) -> [usize; 2] {
        self.with_shapes(lead, units)
    }

    /// Makes the blocks or the bands of a contraction smaller until so many threads have some each, if that changes
    /// no bit. The defaults serve two threads.
    pub fn spread(&mut self, lead: usize, threads: usize) {
        const LEAST_ROWS: u32 = 24;
        let (node, is_alone) = (self.steps[lead].node, |step: &Planned| !matches!(step.work, Work::Contraction(_)));
        let has_bytes = self.spec(node.inputs[0].0).dtype() == DType::U8;
        let has_free_bands = (has_bytes || self.definition.format(node, Contraction::PACKED).is_none())
            && self.with_fused(lead)[1..].iter().all(is_alone);
        while threads > 2
            && let [units, worth] = self.units(lead)
            && units < 2 * (threads.min(worth) - 1)
            && let Work::Contraction(ContractionWork { blocking, .. }) = &mut self.steps[lead].work
        {
            match blocking.path {
                Path::Small | Path::Blocked if blocking.rows >= 2 * LEAST_ROWS => blocking.rows /= 2,
                Path::Pointwise | Path::Direct | Path::Depthwise | Path::Pooling
                    if has_free_bands && blocking.lines > 1 =>
                {
                    blocking.lines = blocking.lines.div_ceil(2);
                }
                _ => return,
            }
        }
    }

    /// Makes the calls of step `index` from the tensor that `raw` gives for each value, and any `pairing` of a weight.
    pub(super) fn with_calls<'w, T>(
        &self,
        index: usize,
        (isa, arguments): (Isa, &[f32]),
        pairing: &dyn Fn(usize) -> Option<&'w Pairing>,
        raw: &dyn Fn(usize) -> Raw,
        then: impl FnOnce(&[ContractionCall<'_>]) -> T,
    ) -> T {
        let steps = self.with_fused(index);
        let works = || {
            steps.iter().enumerate().filter_map(|(at, step)| match &step.work {
                Work::Contraction(work) => Some((step.node, work, &steps[at + 1..][..work.maps])),
                _ => None,
            })
        };
        let mut operands: [(ArrayVec<Raw, 6>, Epilogue<'_>); MOST_JOINED] = Default::default();
        for ((node, work, maps), (tensors, epilogue)) in works().zip(&mut operands) {
            for step in maps {
                let Work::Formula { wiring, kernels, frame, .. } = &step.work else { unreachable!("it is a map") };
                let operand =
                    |value| if self.is_fused_away[value] { Operand::Block } else { Operand::Tensor(raw(value)) };
                epilogue.operands.extend(wiring.operands.iter().map(|wire| operand(wire.value)));
                let scalars = scalars(step.node, arguments);
                epilogue.maps.push(Map { kernel: kernels[0], wires: wiring.operands, frame, scalars });
            }
            epilogue.is_chained = work.is_chained;
            let values = node.outputs.iter().chain(node.inputs).map(|port| port.0);
            tensors.extend(values.filter(|&value| self.values[value].is_some()).map(raw));
        }
        let calls = works().zip(&mut operands).map(|((node, work, _), (tensors, epilogue))| {
            let is_exact = tensors[0].spec.dtype() == DType::I32;
            if is_exact {
                tensors[0].spec = tensors[0].spec.with_dtype(DType::F32);
            }
            let count = tensors.len() - if tensors[1].spec.dtype() == DType::U8 { 2 } else { 0 };
            let format = self.definition.format(node, Contraction::PACKED);
            let is_packed = self.definition.is_packed(node);
            let takes_pairs = is_packed && work.takes_pairs(tensors[2].spec.shape());
            ContractionCall {
                runner: work.runner,
                contraction: work.contraction,
                blocking: &work.blocking,
                inputs: &tensors[1..count],
                scale_and_zero: &tensors[count..],
                is_packed,
                stripes: format.and_then(|format| work.contraction.stripes(tensors[2].spec.shape(), format)),
                pairing: takes_pairs.then(|| pairing(node.inputs[Contraction::PACKED].0)).flatten(),
                is_exact,
                output: &tensors[0],
                epilogue,
                prologue: None,
                part: None,
                isa,
            }
        });
        then(&calls.collect::<ArrayVec<_, MOST_JOINED>>())
    }
}
