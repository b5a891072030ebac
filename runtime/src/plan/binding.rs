use std::fmt;

use super::Plan;
use crate::entry::signature::names;
use crate::error::{Result, refuse};
use crate::execute::Run;
use crate::memory::Memory;
use crate::{Element, Tensor, TilingKey};

/// A plan tied to buffers that it owns. Everything was checked when it was bound, so a replay only launches kernels.
pub struct Binding {
    plan: Plan,
    /// The inputs, `None` where one is absent.
    inputs: Vec<Option<Tensor>>,
    outputs: Vec<Tensor>,
    workspace: Memory,
}

impl Binding {
    pub(super) fn new(plan: &Plan, tensors: Vec<Tensor>) -> Result<Self> {
        let (program, declared) = (&plan.program, plan.program.definition);
        let present = || (0..declared.inputs).filter(|&value| program.values[value].is_some());
        if present().count() != tensors.len() {
            let planned = names("input", present().map(|value| declared.values[value].name));
            refuse!(Argument, "the plan has {planned}, but got {}", tensors.len());
        }
        let outputs =
            plan.outputs().map(|spec| Tensor::zeros(spec.dtype(), spec.shape())).collect::<Result<Vec<_>>>()?;
        let plan = plan
            .with_layouts("input", present().zip(tensors.iter().map(Tensor::spec)))?
            .with_layouts("output", (declared.inputs..).zip(outputs.iter().map(Tensor::spec)))?;

        let mut tensors = tensors.into_iter();
        let inputs = program.values[..declared.inputs].iter().map(|spec| spec.and_then(|_| tensors.next())).collect();
        Ok(Self { workspace: Memory::zeroed(plan.workspace_size())?, plan, inputs, outputs })
    }

    /// Computes the outputs from what the inputs hold now, and returns the key of the variant that ran.
    pub fn replay(&mut self) -> TilingKey {
        let Plan { session, program, arguments } = &self.plan;
        let raw = |value: usize| match value.checked_sub(self.inputs.len()) {
            None => self.inputs[value].as_ref().map(Tensor::raw),
            Some(output) => Some(self.outputs[output].raw()),
        };
        // SAFETY: the buffers are separate allocations of the planned layouts, and `self` is borrowed mutably.
        unsafe { Run::new(program, session, arguments, true, raw).execute(self.workspace.start()) }
    }

    /// The elements of an input, to change before the next replay.
    pub fn input_mut<T: Element>(&mut self, name: &str) -> Result<&mut [T]> {
        let declared = self.plan.program.definition;
        let named = self.inputs.iter_mut().zip(declared.values).find(|(_, value)| value.name == name);
        match named.and_then(|(tensor, _)| tensor.as_mut()) {
            Some(tensor) => tensor.as_mut_slice().map_err(|error| error.within(format_args!("input `{name}`"))),
            None => refuse!(Argument, "{}: no input `{name}` is bound", declared.name),
        }
    }

    /// The outputs of the last replay, in order; zeros before the first.
    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }
}

impl fmt::Debug for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binding").field(&self.plan).finish()
    }
}
