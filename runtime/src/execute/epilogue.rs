//! Settles which of the maps that the build put after a contraction run inside it.

use gearsmith_core::{Contraction, Role, limits};

use super::{Launch, Planned, Program, Work};
use crate::Isa;
use crate::tensor::Raw;

impl Program {
    /// Fuses as many as go element for element with the contraction, and sizes its scratch. A map that broadcasts the
    /// result to a larger shape runs on its own.
    pub(super) fn fuse_epilogues(&mut self, threads: usize) {
        for index in 0..self.steps.len() {
            let Work::Contraction(mut work) = self.steps[index].work.clone() else { continue };
            let mut value = self.steps[index].node.outputs[0].0;
            let mut shape: gearsmith_core::Dims = self.spec(value).shape().iter().copied().collect();
            if let (Contraction::Product(product), Some(columns)) = (work.contraction, shape.last_mut()) {
                *columns /= product.halves(self.spec(self.steps[index].node.inputs[1].0).shape());
            }

            let (offered, mut operands) = (std::mem::take(&mut work.maps), 0);
            for Planned { node, work: map, is_fused, launch } in &mut self.steps[index + 1..][..offered] {
                let Work::Formula { wiring, frame, .. } = map else { unreachable!("only maps are offered") };
                operands += wiring.operands.len();
                let splits_elsewhere = node.inputs.contains(&(value, Role::Split(2))) && frame.axes.end != shape.len();
                if frame.domain != shape || splits_elsewhere || operands > limits::OPERANDS {
                    break;
                }
                (*is_fused, *launch, self.is_fused_away[value]) = (true, Launch::with_scratch(0), true);
                (value, work.maps) = (node.outputs[0].0, work.maps + 1);
            }

            let raw = |value| Raw::new(*self.spec(value), std::ptr::null_mut());
            let context = (Isa::Portable, &[0.0; limits::ATTRIBUTES][..]);
            let scratch = work.with_call((self, index), context, &raw, |call| (work.runner.scratch)(call, threads));
            (self.steps[index].work, self.steps[index].launch) =
                (Work::Contraction(work), Launch::with_scratch(scratch));
            self.threads = Some(threads);
        }
    }
}
