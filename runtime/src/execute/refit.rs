//! Gives a program the shapes of another call, in place. Only the steps that a change reaches are planned again.

use std::mem::discriminant;
use std::ops::Range;

use gearsmith_core::{Contraction, Move};

use super::{Program, Work};
use crate::Session;
use crate::error::Result;

impl Program {
    /// `changed` marks the values that have another layout, and gains those of these steps. Unless it returns `true`, the
    /// change was too great, and the program is only to be dropped.
    pub fn refit(&mut self, steps: Range<usize>, changed: &mut [bool], session: &Session) -> Result<bool> {
        let (mut lead, mut is_changed) = (steps.start, false);
        while lead < steps.end {
            let group = self.with_fused(lead);
            let reads_change = group.iter().flat_map(|step| step.node.inputs).any(|port| changed[port.0]);
            let group = lead..lead + group.len();
            if reads_change && self.steps[lead].node.as_move() != Some(&Move::Size) {
                for index in group.clone() {
                    if session.gpu().is_some() || !self.refit_step(index, changed, session)? {
                        return Ok(false);
                    }
                }
                if matches!(self.steps[lead].work, Work::Contraction(_)) {
                    self.size_scratch(lead, session.threads());
                }
                is_changed = true;
            }
            lead = group.end;
        }
        if is_changed {
            self.needs = self.needs_of_steps();
        }
        Ok(true)
    }

    fn refit_step(&mut self, index: usize, changed: &mut [bool], session: &Session) -> Result<bool> {
        let (node, definition, variants) = (self.steps[index].node, self.definition, self.variants);
        let before = gearsmith_core::Few::from_iter(node.outputs.iter().map(|port| self.values[port.0]));
        let was_in_cache = self.caches.home(node.outputs[0].0).is_some();
        let work = self.planner(session).work(index, variants.map(|variant| &variant.steps[index]), None);
        let mut work = work.map_err(|error| definition.at_node(index, error))?;

        let (step, output) = (&self.steps[index], node.outputs[0].0);
        let is_alike = match (&mut work, &step.work) {
            (Work::Contraction(new), Work::Contraction(old)) => {
                new.maps = old.maps;
                !step.is_fused && !matches!(new.contraction, Contraction::Product(product) if product.gated)
            }
            (Work::Formula { frame, .. }, Work::Formula { .. }) if step.is_fused => {
                frame.domain[..] == *self.spec(self.steps[index - 1].node.outputs[0].0).shape()
            }
            (&mut Work::View { of, offset }, &Work::View { of: old, .. }) => {
                let offset = self.arena.offsets[of].wrapping_add_signed(offset);
                changed[output] = std::mem::replace(&mut self.arena.offsets[output], offset) != offset;
                of == old
            }
            (new, old) => discriminant(new) == discriminant(old),
        };
        let has_buffers = !matches!(work, Work::View { .. }) && !was_in_cache;
        let mut fits = is_alike && was_in_cache == self.caches.home(output).is_some();
        for (&(value, _), before) in node.outputs.iter().zip(before) {
            changed[value] |= self.values[value] != before;
            if has_buffers && definition.is_intermediate(value) && !self.is_fused_away[value] {
                fits &= self.values[value].is_none_or(|spec| spec.bytes() <= self.arena.rooms[value]);
            }
        }
        if fits {
            self.steps[index].work = work;
            self.steps[index].prepare(&self.values);
        }
        Ok(fits)
    }
}
