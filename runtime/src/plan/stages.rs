//! Calls whose shapes or branches follow from data. A program ends where it needs a size that a step has computed, and
//! the next stage is planned when that is known.

use gearsmith_core::Move;

use super::buffers::Buffers;
use super::{Plan, Shared};
use crate::definition::ShapeRule;
use crate::error::Result;
use crate::execute::{External, Run};
use crate::tensor::{Input, Raw};
use crate::workspace::with_slack;
use crate::{Device, Tensor, Workspace};

impl Plan {
    pub(super) fn call_in_stages(&self, inputs: &[Input<'_>], outputs: &mut [Tensor]) -> Result<()> {
        let (buffers, device) = (Buffers { program: &self.program, inputs, outputs: &[] }, self.program.device);
        let (mut as_planned, mut operands, mut copies) = (buffers.check_inputs()?, Vec::new(), Vec::new());
        buffers.check_devices(true)?;
        for mut raw in inputs.iter().map(|input| input.0.raw) {
            if let Some(on_host) = raw.as_mut().filter(|raw| raw.device != device) {
                // SAFETY: the copy writes every element, from an input that is borrowed.
                let copy = unsafe { Tensor::uninit(device, &on_host.spec.without_gaps()) }?;
                unsafe { on_host.copy_to(&copy.raw()) }?;
                (*on_host, as_planned) = (copy.raw(), false);
                copies.push(copy);
            }
            operands.push(raw);
        }
        operands.resize(self.program.external(), None);
        self.session.spares().lend(device, self.workspace_size().max(1), |workspace| {
            // SAFETY: the inputs were checked, and they and their copies outlive the run.
            self.observed(|| unsafe { self.run_stages(&mut operands, as_planned, outputs, workspace) })
        })?;
        if device != Device::Cpu && inputs.iter().all(|input| input.device() == Device::Cpu) {
            outputs.iter_mut().try_for_each(|output| output.to(Device::Cpu).map(|on_host| *output = on_host))?;
        }
        Ok(())
    }

    /// # Safety
    /// `operands` has valid inputs of the plan's shapes, on its device.
    unsafe fn run_stages(
        &self,
        operands: &mut [Option<Raw>],
        as_planned: bool,
        outputs: &mut [Tensor],
        workspace: &mut Workspace,
    ) -> Result<()> {
        let (mut program, mut weights, mut sizes, mut kept) =
            (self.program.clone(), self.weights.clone(), Vec::new(), 0);
        let (definition, device) = (program.definition, program.device);
        loop {
            for (output, value) in outputs.iter_mut().zip(definition.inputs..) {
                if let (None, Some(spec)) = (operands[value], &program.values[value]) {
                    // SAFETY: this stage writes every element.
                    *output = unsafe { Tensor::uninit(device, spec) }?;
                    operands[value] = Some(output.raw());
                }
            }
            let constants = (&self.arguments[..], weights.as_deref().unwrap_or_default());
            let run = Run::new(&program, &self.session, constants, as_planned, External::Listed(operands));
            let start = workspace.grow(device, kept, with_slack(run.workspace_bytes()))?;
            // SAFETY: the operands are as planned, and the workspace still has what the earlier stages left in it.
            unsafe { run.execute(start) }?;

            let (known, later) = (sizes.len(), definition.nodes[program.steps.len()..].iter());
            for node in later.take_while(|node| matches!(node.shapes, ShapeRule::Move(Move::Size, _))) {
                // SAFETY: a stage has written what a size is read from, unless that is in a branch that was not taken.
                sizes.push(unsafe { run.integer(node.inputs[0].0, start) }?);
            }
            if sizes.len() == known {
                return Ok(());
            }
            let next = self.program.later.get(&sizes, || program.next_stage(&self.session, &sizes[known..]))?;
            self.session.memory_budget().map_or(Ok(()), |budget| next.check_budget(budget))?;
            // A GPU's steps choose how their weights lie.
            if let Some(loader) = self.loader.filter(|_| device != Device::Cpu) {
                weights = Some(next.weights_in(&self.session, loader)?);
            }
            (kept, program) = (program.arena.bytes, Shared::Own(next));
        }
    }
}
