//! Has the parts of a concatenation written where they end up, so that it need not copy them.

use gearsmith_core::Move;

use super::{Planned, Program, Work};
use crate::Device;
use crate::tensor::Raw;

/// A smaller part is copied in no time, and finding its readers would slow planning down.
const LEAST_BYTES: usize = 16 << 10;

/// A value that lies so many bytes into another.
pub(super) struct Placement {
    pub part: usize,
    pub whole: usize,
    pub offset: isize,
}

impl Program {
    /// Gives a part the strides of its place, if the steps that write and read it take any strides at no cost.
    pub(super) fn place_parts(&mut self) -> Vec<Placement> {
        let (definition, mut placements) = (self.definition, Vec::new());
        if self.device != Device::Cpu || definition.state.is_some() || definition.streams.iter().any(|&it| it > 0) {
            return placements;
        }
        for (index, Planned { node, work, .. }) in self.steps.iter().enumerate() {
            let (Work::Move(_), Some(&Move::Concat { axis, .. })) = (work, node.as_move()) else { continue };
            let (whole, mut end) = (node.outputs[0].0, 0);
            for &(part, _) in node.inputs.iter().filter(|_| definition.is_intermediate(whole)) {
                let (own, all) = (*self.spec(part), Raw::new(*self.spec(whole), std::ptr::null_mut()));
                let place = all.slice(axis, end..end + own.shape()[axis]);
                end += own.shape()[axis];
                if own.bytes() >= LEAST_BYTES && own.dtype() == place.spec.dtype() && self.may_lie_in(part, index) {
                    self.values[part] = Some(place.spec);
                    placements.push(Placement { part, whole, offset: place.start.addr() as isize });
                }
            }
        }
        placements
    }

    fn may_lie_in(&self, part: usize, concatenation: usize) -> bool {
        let is_contraction = |step: &Planned| step.is_fused || matches!(step.work, Work::Contraction(_));
        let is_gather =
            |step: &Planned| matches!((&step.work, step.node.as_move()), (Work::Move(_), Some(Move::Gather(_))));
        let mut writer = self.steps.iter().filter(|step| step.node.outputs.iter().any(|port| port.0 == part));
        self.definition.is_intermediate(part)
            && writer.any(|step| is_contraction(step) || is_gather(step))
            && self
                .readers(part)
                .filter(|&index| !self.steps.get(index).is_some_and(is_contraction))
                .eq([concatenation])
    }
}
