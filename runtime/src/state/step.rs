//! One call of a state. It keeps the program of the last, and fits that to the new lengths on its way through the steps.
//!
//! A call writes only behind what the caches hold, and into spare tensors. So it can begin again whenever it needs a new
//! program, and nothing counts until it is committed.

use std::sync::Arc;

use gearsmith_core::{Dims, Move};

use super::State;
use super::buffer::{Buffer, Layout};
use crate::definition::{Definition, Extent, StateSlot, Stateful, Variant};
use crate::error::{Result, refuse};
use crate::execute::{External, Program, Run};
use crate::signature::{Call, names};
use crate::tensor::Raw;
use crate::weights::{LOADER, Placed};
use crate::workspace::with_slack;
use crate::{DType, Device, Entry, Input, Session, Tensor, TensorSpec, Workspace, plan};

/// What a state keeps so that a call need not allocate.
#[derive(Default)]
pub(super) struct Stepper {
    /// With where its weights lie.
    program: Option<(Program, Arc<[Placed]>)>,
    /// The caller's.
    pub outputs: Vec<Tensor>,
    /// For each slot, where a call writes it unless that is in place.
    spares: Vec<Tensor>,
    specs: Vec<Option<TensorSpec>>,
    operands: Vec<Option<Raw>>,
    /// For each value, whether its layout differs from that in the last call.
    changed: Vec<bool>,
    /// The sizes from data that this call has read, each after its node.
    sizes: Vec<(usize, Dims)>,
}

/// What stays the same during a call.
struct Step<'a> {
    definition: &'static Definition,
    stateful: &'static Stateful,
    /// Those of the entry that the state was made for. One that only fills it does not know along which dims it grows.
    own_slots: &'static [StateSlot],
    session: &'a Session,
    capacity: usize,
    dtype: Option<DType>,
}

impl State {
    /// A new state gets its buffers in `new`.
    pub(super) fn step(&mut self, entry: &'static Entry, inputs: &[Input<'_>], new: &mut Vec<Buffer>) -> Result<()> {
        let (definition, device) = (entry.definition(), self.session.device());
        let is_alike = |it: &&Stateful| it.slots.iter().map(|it| it.name).eq(self.slots().iter().map(|it| it.name));
        let Some(stateful) = definition.state.filter(is_alike) else {
            refuse!(Argument, "the state was made for `{}`, whose state has other tensors", self.entry.name());
        };
        if inputs.len() != stateful.inputs.len() {
            refuse!(Argument, "it takes {}, but got {}", names("input", entry.inputs()), inputs.len());
        }
        let step = Step {
            definition,
            stateful,
            own_slots: self.slots(),
            session: &self.session,
            capacity: self.capacity,
            dtype: self.dtype,
        };
        let (stepper, mut copies) = (&mut self.stepper, Vec::new());
        stepper.operands.clear();
        stepper.operands.resize(definition.inputs + definition.outputs, None);
        for (&value, Input(source, ..)) in stateful.inputs.iter().zip(inputs) {
            let name = definition.values[value].name;
            stepper.operands[value] = Some(match source.raw {
                None => refuse!(Argument, "input `{name}` is missing"),
                Some(raw) if !raw.initialised => refuse!(Argument, "input `{name}` is uninitialised"),
                Some(raw) if raw.device != device && raw.device != Device::Cpu => {
                    refuse!(Device, "`{name}` is on {}, but the state is on {device}", raw.device)
                }
                // SAFETY: the caller's view borrows the elements for the whole call.
                Some(raw) => unsafe { raw.brought_to(device, &mut copies) }?,
            });
        }
        if self.buffers.is_empty() {
            *new = stateful.slots.iter().map(|slot| step.zeros(slot, &stepper.operands)).collect::<Result<_>>()?;
        }
        let buffers = if self.buffers.is_empty() { new } else { &mut self.buffers };
        stepper.run(&step, entry, buffers)?;
        if device != Device::Cpu && copies.len() == inputs.len() {
            stepper.outputs.iter_mut().try_for_each(|output| output.to(Device::Cpu).map(|own| *output = own))?;
        }
        Ok(())
    }
}

impl Step<'_> {
    fn zeros(&self, slot: &StateSlot, operands: &[Option<Raw>]) -> Result<Buffer> {
        let size = |dim: &Extent| match *dim {
            Extent::Fixed(size) => size,
            Extent::Symbol(symbol) => {
                let mut all = self.stateful.inputs.iter().flat_map(|&input| {
                    let shape = operands[input].iter().flat_map(|raw| raw.spec.shape());
                    self.definition.values[input].dims.unwrap_or_default().iter().zip(shape)
                });
                // The check of the call reports an input that lacks the dim.
                all.find(|(own, _)| matches!(**own, Extent::Symbol(own) if own == symbol)).map_or(0, |(_, &size)| size)
            }
            Extent::Computed(_) => unreachable!("only outputs have these"),
        };
        let shape: Dims = slot.start.iter().map(size).collect();
        Tensor::zeros_on(self.session.device(), self.declared(slot), shape).map(Buffer::of)
    }

    fn declared(&self, slot: &StateSlot) -> DType {
        slot.input.or(slot.output).and_then(|value| self.definition.values[value].dtype).unwrap_or(DType::F32)
    }

    /// Gives a slot the dtype that its readers get, and if it is appended to, room for so many tokens.
    fn lay_out(&self, slot: &StateSlot, buffer: &mut Buffer, length: usize) -> Result<()> {
        let dtype = match (self.dtype, slot.least_bits) {
            (Some(DType::I8), Some(16)) => DType::F16,
            (Some(dtype), Some(_)) => dtype,
            _ => self.declared(slot),
        };
        let (own, axis) = (buffer.layout(), slot.axis.filter(|_| !slot.appended.is_empty()));
        let rank = self.definition.values[slot.input.unwrap_or_default()].dims.map_or(0, <[_]>::len);
        if buffer.shape.len() != rank || (own.dtype != dtype && (own.is_scaled || self.session.gpu().is_some())) {
            refuse!(DType, "the state has `{}` as {}, which this entry cannot read", slot.name, buffer.raw()?.spec);
        }
        if own.dtype == dtype && axis.is_none_or(|axis| buffer.room().shape()[axis] >= length.min(self.capacity)) {
            return Ok(());
        }
        // Only on the CPU is room free until it is used.
        let least = if self.session.gpu().is_some() { 256 } else { 8192 };
        let room =
            axis.map(|axis| (axis, length.saturating_mul(2).max(least).min(self.capacity).max(buffer.shape[axis])));
        let is_scaled = dtype == DType::I8 && self.declared(slot).is_float();
        buffer.copied(self.session, Layout { dtype, is_scaled, room }).map(|copy| *buffer = copy)
    }

    /// Refuses a call that passes the capacity, and makes room for one that does not. Returns whether there was enough.
    fn make_room(&self, program: &Program, buffers: &mut [Buffer]) -> Result<bool> {
        let mut had_room = true;
        for ((slot, own), buffer) in self.stateful.slots.iter().zip(self.own_slots).zip(buffers) {
            let Some(axis) = slot.axis.or(own.axis) else { continue };
            for &value in slot.appended.iter().chain(&slot.output) {
                let along = |shape: &[usize]| shape.get(axis).copied().unwrap_or(0);
                let (length, capacity) = (program.values[value].map_or(0, |spec| along(spec.shape())), self.capacity);
                if length > capacity {
                    let held = along(&buffer.shape);
                    refuse!(
                        Bounds,
                        "the state holds {held} tokens, and this call would make that {length}, over its capacity of {capacity}"
                    );
                }
                if program.caches.home(value).is_some() && length > buffer.room().shape()[axis] {
                    self.lay_out(slot, buffer, length)?;
                    had_room = false;
                }
            }
        }
        Ok(had_room)
    }
}

impl Stepper {
    fn run(&mut self, step: &Step<'_>, entry: &'static Entry, buffers: &mut [Buffer]) -> Result<()> {
        let &Step { definition, stateful, session, .. } = step;
        self.outputs.resize_with(stateful.outputs.len(), || Tensor::NONE);
        self.spares.resize_with(stateful.slots.len(), || Tensor::NONE);
        self.sizes.clear();
        // The entry checks the dtypes that the model declares.
        self.specs.clear();
        self.specs.extend(self.operands[..definition.inputs].iter().map(|raw| raw.map(|raw| raw.spec)));
        for (slot, buffer) in stateful.slots.iter().zip(&mut *buffers) {
            let Some(input) = slot.input else { continue };
            let held = slot.axis.and_then(|axis| buffer.shape.get(axis));
            step.lay_out(slot, buffer, held.map_or(0, |held| held + 1))?;
            self.specs[input] = Some(TensorSpec::new(step.declared(slot), &buffer.shape)?);
        }
        let (dtype, pair, _) =
            entry.dispatch(&Call { definition, inputs: &self.specs, arguments: &[] }, session, None)?;
        let variants = entry.variants(pair, session.device());
        session.spares().lend(session.device(), 1, |workspace| {
            // A program that a call has left half fitted is not kept.
            let mut kept = self.program.take();
            loop {
                let mut own = self.begin(step, kept.take(), (dtype, variants), buffers)?;
                if self.walk(step, &mut own, buffers, workspace)? {
                    self.program = Some(own);
                    return Ok(());
                }
            }
        })
    }

    /// The program that was `kept`, with the inputs of this call; or if that cannot serve, a new one.
    fn begin(
        &mut self,
        &Step { definition, stateful, session, .. }: &Step<'_>,
        kept: Option<(Program, Arc<[Placed]>)>,
        variant: (DType, [&'static Variant; 2]),
        buffers: &[Buffer],
    ) -> Result<(Program, Arc<[Placed]>)> {
        for (input, buffer) in stateful.slots.iter().zip(buffers).filter_map(|(slot, it)| Some((slot.input?, it))) {
            self.specs[input] = Some(self.operands[input].insert(buffer.raw()?).spec);
        }
        self.changed.clear();
        self.changed.resize(definition.values.len(), false);
        let has_rooms = |program: &Program| {
            let mut slots = stateful.slots.iter().zip(buffers).zip(&program.caches.rooms);
            slots.all(|((slot, buffer), room)| slot.appended.is_empty() || buffer.room() == *room)
        };
        if let Some((mut program, weights)) = kept
            && std::ptr::eq(program.definition, definition)
            && std::ptr::eq(program.variants[0], variant.1[0])
            && has_rooms(&program)
        {
            for ((planned, spec), changed) in program.values.iter_mut().zip(&self.specs).zip(&mut self.changed) {
                *changed = std::mem::replace(planned, *spec) != *spec;
            }
            return Ok((program, weights));
        }
        let (call, rooms) =
            (Call { definition, inputs: &self.specs, arguments: &[] }, buffers.iter().map(Buffer::room));
        let given = |node: usize| self.sizes.iter().rfind(|size| size.0 == node).map(|size| size.1.clone());
        let program = Program::of_state(&call, session, variant, rooms.collect(), &given)?;
        let weights = program.weights_in(session, &LOADER)?;
        Ok((program, weights))
    }

    /// Runs the steps from one size to the next. Returns whether it came to the end without needing a new program.
    fn walk(
        &mut self,
        step @ &Step { definition, session, .. }: &Step<'_>,
        (program, weights): &mut (Program, Arc<[Placed]>),
        buffers: &mut [Buffer],
        workspace: &mut Workspace,
    ) -> Result<bool> {
        let (nodes, mut first) = (definition.nodes, 0);
        let is_size = |index: &usize| nodes[*index].as_move() == Some(&Move::Size);
        loop {
            let end = (first..program.steps.len()).find(is_size).unwrap_or(program.steps.len());
            if !program.refit(first..end, &mut self.changed, session)? || !step.make_room(program, buffers)? {
                return Ok(false);
            }
            session.memory_budget().map_or(Ok(()), |budget| program.check_budget(budget))?;
            self.place_outputs(step, program)?;
            let run = Run::new(program, session, (&[], weights), true, External::Listed(&self.operands));
            // The scratch of attention grows with the caches.
            let bytes = with_slack(run.workspace_bytes());
            let bytes = if bytes > workspace.size() { bytes.saturating_add(1 << 20) } else { bytes };
            let start = workspace.grow(program.device, if first > 0 { program.arena.bytes } else { 0 }, bytes)?;
            // SAFETY: the operands have the program's layouts, and the workspace has what the earlier steps left in it.
            unsafe { run.execute_some(first..end, start) }?;
            if end == nodes.len() {
                return Ok(true);
            }

            let known = self.sizes.len();
            first = (end..nodes.len()).find(|index| !is_size(index)).unwrap_or(nodes.len());
            for (index, node) in nodes.iter().enumerate().take(first).skip(end) {
                // SAFETY: an earlier step has written it, unless it is in a branch that was not taken.
                self.sizes.push((index, unsafe { plan::size(run.find(node.inputs[0].0, start)) }?));
            }
            if first > program.steps.len() {
                return Ok(false);
            }
            for (index, shape) in &self.sizes[known..] {
                let value = nodes[*index].outputs[0].0;
                if let Some(spec) = program.values[value].as_mut().filter(|spec| spec.shape() != &shape[..]) {
                    (*spec, self.changed[value]) = (TensorSpec::new(spec.dtype(), shape)?, true);
                }
            }
        }
    }

    fn place_outputs(&mut self, Step { stateful, .. }: &Step<'_>, program: &Program) -> Result<()> {
        let own = stateful.outputs.iter().copied().zip(&mut self.outputs);
        let of_slots = stateful.slots.iter().zip(&mut self.spares).filter_map(|(slot, it)| Some((slot.output?, it)));
        for (value, tensor) in own.chain(of_slots) {
            self.operands[value] = match (program.values[value], program.caches.home(value)) {
                (None, _) => None,
                (Some(spec), Some(input)) => self.operands[input].map(|raw| Raw { spec, ..raw }),
                // SAFETY: a call that ends has written every element, and no other shows the tensor.
                (Some(spec), None) => Some(unsafe { tensor.refit(program.device, &spec) }.map(|()| tensor.raw())?),
            };
        }
        Ok(())
    }

    /// Makes what the last call wrote the contents of the buffers.
    pub fn commit(&mut self, buffers: &mut [Buffer]) {
        let Some((program, _)) = &self.program else { return };
        for ((slot, buffer), spare) in program.definition.slots().iter().zip(buffers).zip(&mut self.spares) {
            match slot.output {
                None => {}
                Some(output) if program.caches.home(output).is_some() => {
                    buffer.shape.copy_from_slice(program.spec(output).shape());
                }
                Some(_) => {
                    let new = Buffer::of(std::mem::replace(spare, Tensor::NONE));
                    *spare = std::mem::replace(buffer, new).into_tensor();
                }
            }
        }
    }
}
