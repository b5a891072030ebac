//! Checks the buffers of a run against the plan and against each other, before anything is written.

use gearsmith_core::{Dims, Listed, Role};

use super::Program;
use crate::definition::ShapeRule;
use crate::definition::Value;
use crate::error::{Result, refuse};
use crate::execute::Operands;
use crate::execute::{TileWork, Work};
use crate::signature::names;
use crate::tensor::{Input, Output, Raw, Source, Target};
use crate::{Device, Tensor, TensorSpec};

/// The operands of a run.
#[derive(Clone, Copy)]
pub(super) struct Buffers<'a, 'i, 'o> {
    pub program: &'a Program,
    pub inputs: &'a [Input<'i>],
    pub outputs: &'a [Output<'o>],
}

impl Buffers<'_, '_, '_> {
    /// Returns whether all have the strides that were planned for.
    pub fn check(&self) -> Result<bool> {
        self.program.check_finished()?;
        let (mut as_planned, definition) = (self.check_inputs()?, self.program.definition);
        let outputs = &definition.values[definition.inputs..self.program.external()];
        check_count("output", outputs, self.outputs.len())?;
        for (index, declared) in outputs.iter().enumerate() {
            let raw = self.output(index)?;
            as_planned &= agrees("output", declared, self.program.spec(definition.inputs + index), &raw.spec)?;
            self.check_apart(index, &raw)?;
        }
        Ok(as_planned)
    }

    /// The same of the inputs alone.
    #[inline]
    pub fn check_inputs(&self) -> Result<bool> {
        let inputs = &self.program.definition.values[..self.program.definition.inputs];
        check_count("input", inputs, self.inputs.len())?;
        let mut as_planned = true;
        for ((declared, planned), Input(source, ..)) in inputs.iter().zip(&self.program.values).zip(self.inputs) {
            match (planned, &source.raw) {
                (Some(_), Some(raw)) if !raw.initialised => {
                    refuse!(Argument, "input `{}` is uninitialised", declared.name)
                }
                (Some(planned), Some(raw)) => as_planned &= agrees("input", declared, planned, &raw.spec)?,
                (None, None) => {}
                (Some(_), None) => refuse!(Argument, "input `{}` was planned for, but is missing", declared.name),
                (None, Some(_)) => refuse!(Argument, "input `{}` was left out of the plan", declared.name),
            }
        }
        Ok(as_planned)
    }

    /// Every input and output, by value.
    pub fn all(&self) -> Vec<Option<Raw>> {
        (0..self.program.external()).map(|value| self.raw(value)).collect()
    }

    /// Refuses an operand that is neither on the plan's device nor, if the run `copies` such ones, on the host. Returns
    /// the name of one that is on the host.
    #[inline]
    pub fn check_devices(&self, copies: bool) -> Result<Option<&'static str>> {
        let outputs = self.outputs.iter().map(|output| if let Target::At(raw) = &output.0 { Some(raw) } else { None });
        let (planned, mut on_host) = (self.program.device, None);
        for (value, raw) in self.inputs.iter().map(|input| input.0.raw.as_ref()).chain(outputs).enumerate() {
            let Some(&Raw { device, .. }) = raw else { continue };
            if device != planned && !(copies && device == Device::Cpu) {
                refuse!(Device, "`{}` is on {device}, but the plan is for {planned}", self.name(value));
            }
            on_host = on_host.or((device == Device::Cpu).then(|| self.name(value)));
        }
        Ok(on_host)
    }

    fn name(&self, value: usize) -> &'static str {
        self.program.definition.values[value].name
    }

    #[inline]
    fn output(&self, index: usize) -> Result<Raw> {
        match self.outputs[index].0 {
            Target::At(raw) => Ok(raw),
            Target::Over(input) => self.in_place(index, input),
        }
    }

    fn in_place(&self, index: usize, input: usize) -> Result<Raw> {
        let name = self.name(self.inputs.len() + index);
        let Some(&Input(Source { raw: Some(raw), writable }, ..)) = self.inputs.get(input) else {
            refuse!(Argument, "`{name}` is to be written over input {input}, but there is none");
        };
        if !writable {
            refuse!(Argument, "`{name}` is to be written over `{}`, which must then be a `ViewMut`", self.name(input));
        }
        let part = self.outputs[..index].iter().filter(|other| matches!(other.0, Target::Over(same) if same == input));
        match self.places_over(index, input, &raw).nth(part.count()) {
            Some(place) => Ok(place),
            None => refuse!(Overlap, "`{name}` cannot be written over `{}`: {IN_PLACE}", self.name(input)),
        }
    }

    /// Where an output may lie on an input: on each part of it, element for element, if no step after the one that
    /// writes the output reads the input. A kernel reads all its inputs at an element before it writes there.
    fn places_over(&self, output: usize, input: usize, raw: &Raw) -> impl Iterator<Item = Raw> {
        let (output, raw) = (self.inputs.len() + output, *raw);
        let reads = |step: &&super::Planned| step.node.inputs.iter().any(|port| port.0 == input);
        let writes = |step: &&super::Planned| step.node.outputs.iter().any(|port| port.0 == output);
        let step = self.program.steps.iter().rfind(|step| reads(step) || writes(step));
        let place = step.filter(|step| writes(step) && self.program.stream_schedule.streams == 1).and_then(|step| {
            let planned = self.program.spec(output);
            if let (Work::Tiles(TileWork { operands, .. }), ShapeRule::Patterns { patterns, .. }) =
                (&step.work, &step.node.shapes)
            {
                let is_pair = |&(from, to): &(usize, usize)| {
                    [operands[from], operands[patterns.inputs.len() + to]] == [Some(input), Some(output)]
                };
                let is_alone = operands.iter().filter(|&&value| value == Some(input)).count() == 1;
                return (is_alone && patterns.in_place.iter().any(is_pair)).then_some((raw.spec, 1, 0));
            }
            let frame = step.work.frame(input).filter(|_| !step.is_fused)?;
            let mut roles = step.node.inputs.iter().filter(|port| port.0 == input).map(|port| port.1);
            // If this step does not read the input, an earlier one was the last to.
            let role = roles.next().unwrap_or(Role::Row);
            if roles.any(|other| other != role) {
                return None;
            }
            if step.node.outputs.contains(&(output, role)) && role.parts() > 1 {
                return (planned.shape() == raw.spec.shape()).then_some((raw.spec, 1, 0));
            }
            let (Role::Row | Role::Split(_), true) =
                (role, step.node.outputs.iter().all(|port| port.0 != output || port.1.parts() == 1))
            else {
                return None;
            };
            let (parts, stride) = (role.parts(), frame.part_stride(role, raw.spec.shape(), raw.spec.strides()));
            let mut shape: Dims = raw.spec.shape().iter().copied().collect();
            if let Some(dim) = shape.get_mut(frame.axes.start).filter(|_| parts > 1) {
                *dim /= usize::from(parts);
            }
            let fits = planned.shape() == &shape[..] && shape == frame.shape;
            let spec = TensorSpec::strided(raw.spec.dtype(), &shape, raw.spec.strides()).ok().filter(|_| fits)?;
            Some((spec, parts, stride * raw.spec.dtype().size() as isize))
        });
        place.into_iter().flat_map(move |(spec, parts, stride)| {
            (0..parts).map(move |part| Raw {
                spec,
                start: raw.start.wrapping_offset(isize::from(part) * stride),
                ..raw
            })
        })
    }

    fn check_apart(&self, index: usize, raw: &Raw) -> Result<()> {
        let name = || self.name(self.inputs.len() + index);
        if raw.overlaps_itself() {
            refuse!(Overlap, "output `{}` overlaps itself: {}", name(), raw.spec);
        }
        for earlier in 0..index {
            if raw.overlaps(&self.output(earlier)?) {
                refuse!(Overlap, "output `{}` overlaps output `{}`", name(), self.name(self.inputs.len() + earlier));
            }
        }
        for (input, Input(source, ..)) in self.inputs.iter().enumerate() {
            let Some(other) = source.raw.as_ref().filter(|other| raw.overlaps(other)) else { continue };
            if !self.places_over(index, input, other).any(|place| place.start == raw.start && place.spec == raw.spec) {
                refuse!(Overlap, "output `{}` partly overlaps input `{}`: {IN_PLACE}", name(), self.name(input));
            }
        }
        Ok(())
    }
}

/// Once [`Buffers::check`] has passed.
impl Operands for Buffers<'_, '_, '_> {
    fn raw(&self, value: usize) -> Option<Raw> {
        match value.checked_sub(self.inputs.len()) {
            None => self.inputs[value].0.raw,
            Some(output) => self.output(output).ok(),
        }
    }

    fn start(&self, value: usize) -> *mut u8 {
        let start = |raw: Option<&Raw>| raw.map_or(std::ptr::null_mut(), |raw| raw.start);
        match value.checked_sub(self.inputs.len()).map(|output| &self.outputs[output].0) {
            None => start(self.inputs[value].0.raw.as_ref()),
            Some(Target::At(raw)) => raw.start,
            Some(Target::Over(_)) => start(self.raw(value).as_ref()),
        }
    }
}

/// The operands of a run that has allocated its outputs.
pub(super) struct Fresh<'a, 'i> {
    pub inputs: &'a [Input<'i>],
    pub outputs: &'a [Tensor],
}

impl Operands for Fresh<'_, '_> {
    fn raw(&self, value: usize) -> Option<Raw> {
        self.inputs.get(value).map_or_else(|| Some(self.outputs[value - self.inputs.len()].raw()), |input| input.0.raw)
    }

    fn start(&self, value: usize) -> *mut u8 {
        self.raw(value).map_or(std::ptr::null_mut(), |raw| raw.start)
    }
}

#[inline]
fn check_count(noun: &str, declared: &[Value], given: usize) -> Result<()> {
    if declared.len() != given {
        refuse!(Argument, "it has {}, but the run got {given}", names(noun, declared.iter().map(|value| value.name)));
    }
    Ok(())
}

const IN_PLACE: &str = "in place, the output of a map or row operator lies element for element on an input that nothing reads afterwards, \
     in a graph with one stream";

/// Refuses another dtype or shape, and returns whether the strides are the same too.
#[inline]
pub(super) fn agrees(noun: &str, declared: &Value, planned: &TensorSpec, given: &TensorSpec) -> Result<bool> {
    let name = declared.name;
    if planned == given {
        return Ok(true);
    }
    if planned.dtype() != given.dtype() {
        refuse!(DType, "{noun} `{name}` is {}, but the plan has {}", given.dtype(), planned.dtype());
    }
    if planned.shape() != given.shape() {
        refuse!(
            Shape,
            "{noun} `{name}` has shape {}, but the plan has {}",
            Listed(given.shape()),
            Listed(planned.shape())
        );
    }
    Ok(false)
}
