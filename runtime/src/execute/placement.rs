//! Places the intermediates in the workspace. The parts of a concatenation lie where they end up, so that it need not
//! copy them.

use gearsmith_core::{Arena, Liveness, Move};

use super::{Planned, Program, Work};
use crate::tensor::Raw;
use crate::{Device, TensorSpec};

/// The bytes for a value that grows with a state. They hold an `i64` for each of 8,192 tokens.
const LEAST_ROOM: usize = 64 << 10;

/// A smaller part is copied in no time, and finding its readers would slow planning down.
const LEAST_BYTES: usize = 16 << 10;

/// A value that lies so many bytes into another.
pub(super) struct Placement {
    pub part: usize,
    pub whole: usize,
    pub offset: isize,
}

impl Program {
    pub(super) fn place_intermediates(&self, before: &Self, parts: &[Placement]) -> Arena {
        let (definition, mut lifetimes) = (self.definition, Liveness::new(self.values.len()));
        let steps = self.steps.iter().zip(&self.stream_schedule.turns);
        // What a loop holds is written before the stage runs.
        for (Planned { node, .. }, turn) in steps.clone().skip(before.steps.len()) {
            if let (Some(Move::Held { .. }), &[(value, _)]) = (node.as_move(), node.outputs) {
                lifetimes.write(value, self.values[value].as_ref().map_or(0, TensorSpec::bytes), turn);
                lifetimes.keep(value);
            }
        }
        let is_of_state = !self.caches.rooms.is_empty();
        let growing = definition.state.filter(|_| is_of_state).map_or(&[][..], |state| state.growing);
        for (Planned { node, work, .. }, turn) in steps {
            // A state reads each size on its way through the steps.
            if !matches!(work, Work::Skipped) || (is_of_state && node.as_move() == Some(&Move::Size)) {
                node.inputs.iter().for_each(|port| lifetimes.read(port.0, turn));
            }
            for &(value, _) in node.outputs.iter().filter(|port| definition.is_intermediate(port.0)) {
                // A concatenation has its buffer from the first of the parts that lie in it.
                if let Some(&Placement { part, whole, offset }) =
                    parts.iter().find(|it| [it.part, it.whole].contains(&value))
                {
                    if lifetimes.steps(whole).is_none() {
                        lifetimes.write(whole, self.spec(whole).bytes(), turn);
                    }
                    if value == part {
                        lifetimes.view(part, whole, offset);
                    }
                    continue;
                }
                match *work {
                    Work::View { of, offset } => lifetimes.view(value, of, offset),
                    Work::Skipped => {}
                    _ if self.is_fused_away[value] || self.caches.home(value).is_some() => {}
                    _ if growing.contains(&value) => {
                        lifetimes.write(value, self.spec(value).bytes().saturating_mul(2).max(LEAST_ROOM), turn);
                    }
                    _ => {
                        let whole = self.concatenations.iter().find(|it| it.values[0] == value).map(|it| &it.whole);
                        lifetimes.write(value, whole.unwrap_or(self.spec(value)).bytes(), turn);
                    }
                }
            }
        }
        definition.nodes[self.steps.len()..]
            .iter()
            .flat_map(|node| node.inputs)
            .for_each(|port| lifetimes.keep(port.0));
        lifetimes.place(&before.arena, definition.reuse_memory, definition.guard_zones)
    }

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
