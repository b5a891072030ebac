//! Gathers the operands of a contraction and of its epilogue.

use arrayvec::ArrayVec;
use gearsmith_core::{Blocking, Contraction};

use super::{Program, Work, scalars};
use crate::Isa;
use crate::contraction::{Call, Epilogue, Map, Operand, Runner};
use crate::tensor::Raw;

#[derive(Clone)]
pub(crate) struct ContractionWork {
    pub runner: &'static Runner,
    pub contraction: &'static Contraction,
    pub blocking: Blocking,
    /// How many of the next steps are its epilogue.
    pub maps: usize,
    /// Whether its result is summed over the session's ranks.
    pub over_ranks: bool,
}

impl ContractionWork {
    /// Makes the call of step `index` from the tensor that `raw` gives for each value.
    pub fn with_call<T>(
        &self,
        (program, index): (&Program, usize),
        (isa, arguments): (Isa, &[f32]),
        raw: &dyn Fn(usize) -> Raw,
        then: impl FnOnce(&Call<'_>) -> T,
    ) -> T {
        let (node, mut epilogue) = (program.steps[index].node, Epilogue::default());
        for step in &program.steps[index + 1..][..self.maps] {
            let Work::Formula { wiring, kernels, frame, .. } = &step.work else { unreachable!("only maps are fused") };
            let operand =
                |value| if program.is_fused_away[value] { Operand::Block } else { Operand::Tensor(raw(value)) };
            epilogue.operands.extend(wiring.operands.iter().map(|wire| operand(wire.value)));
            let scalars = scalars(step.node, arguments);
            epilogue.maps.push(Map { kernel: kernels[0], wires: wiring.operands, frame, scalars });
        }
        let present = node.inputs.iter().map(|port| port.0).filter(|&value| program.values[value].is_some());
        let inputs: ArrayVec<Raw, 5> = present.map(raw).collect();
        let weight = node.inputs.get(Contraction::PACKED).and_then(|port| program.definition.weight(port.0));
        then(&Call {
            contraction: self.contraction,
            blocking: &self.blocking,
            inputs: &inputs,
            is_packed: weight.is_some_and(|weight| weight.packed_for.is_some()),
            output: &raw(node.outputs[0].0),
            epilogue: &epilogue,
            isa,
        })
    }
}
