//! Runs on the CPU that look at each step: what it has written, or how long it took.

use std::slice;
use std::time::Instant;

use gearsmith_core::Arena;

use super::{Planned, Run, Work};
use crate::error::{Error, ErrorKind, Result};
use crate::moves;

/// What a guard zone is filled with.
const GUARD: u8 = 0xA5;

impl Run<'_> {
    /// The values that a step and those inside it store, each with its node.
    fn written(&self, index: usize) -> impl Iterator<Item = (&Planned, usize)> {
        let steps = if self.program.steps[index].runs() { self.program.with_fused(index) } else { &[] };
        let outputs = steps.iter().flat_map(|step| step.node.outputs.iter().map(move |port| (step, port.0)));
        outputs.filter(|&(_, value)| !self.program.is_fused_away[value])
    }

    /// Runs a step, and refuses what it wrote beside its buffers.
    ///
    /// # Safety
    /// As for [`Run::execute`], of a program with guard zones.
    #[cold]
    pub(super) unsafe fn between_guards(&self, index: usize, workspace: *mut u8) -> Result<()> {
        let definition = self.program.definition;
        let zones = || {
            let buffers = self.written(index).map(|(_, value)| (value, self.raw(value, workspace)));
            buffers.filter(|(value, raw)| definition.is_intermediate(*value) && !raw.spec.is_empty()).flat_map(
                |(value, raw)| {
                    [
                        (value, "before", raw.start.wrapping_sub(Arena::ALIGN)),
                        (value, "after", raw.start.wrapping_add(raw.spec.bytes())),
                    ]
                },
            )
        };
        // SAFETY: the arena has left room for each zone beside its buffer, within the workspace.
        let broken = unsafe {
            zones().for_each(|(.., zone)| zone.write_bytes(GUARD, Arena::ALIGN));
            self.run_step(index, workspace)?;
            zones().find(|&(.., zone)| slice::from_raw_parts(zone, Arena::ALIGN) != [GUARD; Arena::ALIGN])
        };
        let Some((value, side, _)) = broken else { return Ok(()) };
        let cause = format!("it wrote into the guard zone {side} `{}`", definition.values[value].name);
        Err(definition.at_node(index, Error::new(ErrorKind::Kernel, cause)))
    }

    /// Runs the steps, and notes the seconds of each.
    ///
    /// # Safety
    /// As for [`Run::execute`].
    pub unsafe fn time_steps(&self, workspace: *mut u8, seconds: &mut [f64]) -> Result<()> {
        for (index, seconds) in (0..self.program.steps.len()).zip(seconds) {
            let start = self.written(index).next().map(|_| Instant::now());
            // SAFETY: the steps run in order, on buffers as `execute` needs them.
            unsafe { self.run_step(index, workspace) }?;
            *seconds = start.map_or(0.0, |start| start.elapsed().as_secs_f64());
        }
        Ok(())
    }

    /// Runs the steps, and notes the range of the first input of each contraction. No products are joined.
    ///
    /// # Safety
    /// As for [`Run::execute`].
    pub unsafe fn find_ranges(&self, workspace: *mut u8) -> Result<Vec<[f64; 2]>> {
        let mut ranges = vec![[0f64; 2]; self.program.steps.len()];
        for (index, (Planned { node, work, .. }, range)) in self.program.steps.iter().zip(&mut ranges).enumerate() {
            // SAFETY, throughout: the steps run in order, and a value is read just before its step reads it.
            if let Work::Contraction(_) = work {
                let values = unsafe { moves::floats(&self.raw(node.inputs[0].0, workspace)) };
                *range = values.fold(*range, |[least, most], value| [least.min(value), most.max(value)]);
            }
            unsafe { self.run_step(index, workspace) }?;
        }
        Ok(ranges)
    }

    /// Runs as far as the first node that writes a NaN or an infinity, and returns its name and that value.
    ///
    /// # Safety
    /// As for [`Run::execute`].
    pub unsafe fn find_overflow(&self, workspace: *mut u8) -> Result<Option<(&'static str, f32)>> {
        for index in 0..self.program.steps.len() {
            // SAFETY, throughout: the steps run in order, on buffers as `execute` needs them, and a value is read just
            // after it is written.
            unsafe { self.run_step(index, workspace) }?;
            for (Planned { node, .. }, value) in self.written(index) {
                if let Some(found) = unsafe { moves::find_overflow(&self.raw(value, workspace)) } {
                    return Ok(Some((if node.name.is_empty() { node.kind } else { node.name }, found)));
                }
            }
        }
        Ok(None)
    }
}
