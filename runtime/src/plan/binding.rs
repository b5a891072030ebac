//! Bind and replay.

use std::fmt;

use gearsmith_core::PartKind;

use super::Plan;
use super::buffers::{Buffers, agrees};
use super::stages::Bound;
use crate::definition::Definition;
use crate::error::{Result, refuse};
use crate::execute::{External, Fault, GpuQueue, ReadyCall, Run, Shapes};
use crate::memory::{Address, Memory};
use crate::signature::names;
use crate::stream::Pending;
use crate::tensor::{Input, Output, Raw};
use crate::{Device, Element, Stream, Tensor, TilingKey, View};

/// A plan tied to its buffers. Everything was checked when it was bound, so a replay only launches kernels: on a GPU,
/// as one CUDA graph.
///
/// After [`Binding::replay_on`], whatever would touch the buffers first waits for that stream.
pub struct Binding {
    plan: Plan,
    /// Where each input and output lies, `None` where one is absent.
    operands: Vec<Option<Raw>>,
    /// The tensors behind them, unless they are the caller's.
    inputs: Vec<Option<Tensor>>,
    outputs: Vec<Tensor>,
    workspace: Memory,
    /// Those of its last replay, if they depend on the data.
    shapes: Shapes,
    key: TilingKey,
    /// All that a replay does, if its steps are so small that preparing them would show.
    calls: Option<Vec<ReadyCall>>,
    /// On a GPU.
    gpu_queue: Option<GpuQueue>,
    pending: Pending,
}

impl Binding {
    pub(super) fn owning(plan: &Plan, tensors: Vec<Tensor>) -> Result<Self> {
        let (program, declared, device) = (&plan.program, plan.program.definition, plan.program.device);
        let present = (0..declared.inputs).filter(|&value| program.values[value].is_some());
        if present.clone().count() != tensors.len() {
            let planned = names("input", present.map(|value| declared.values[value].name));
            refuse!(Argument, "the plan has {planned}, but got {}", tensors.len());
        }
        let mut inputs: Vec<Option<Tensor>> = (0..declared.inputs).map(|_| None).collect();
        for (value, tensor) in present.zip(tensors) {
            agrees("input", &declared.values[value], program.spec(value), &tensor.spec())?;
            inputs[value] = Some(match tensor.device() {
                own if own == device => tensor,
                Device::Cpu => tensor.to(device)?,
                own => refuse!(Device, "`{}` is on {own}, but the plan is for {device}", declared.values[value].name),
            });
        }
        let outputs = zeros(plan)?;
        let operands = inputs.iter().map(Option::as_ref).chain(outputs.iter().map(Some)).map(|it| it.map(Tensor::raw));
        let mut binding = Self::new(plan, operands.collect())?;
        (binding.inputs, binding.outputs) = (inputs, outputs);
        Ok(binding)
    }

    pub(super) fn borrowing(plan: &Plan, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<Self> {
        let buffers = Buffers { program: &plan.program, inputs, outputs };
        buffers.check()?;
        buffers.check_devices(false)?;
        Self::new(plan, buffers.all())
    }

    /// The operands have been checked.
    fn new(plan: &Plan, operands: Vec<Option<Raw>>) -> Result<Self> {
        let layouts = operands.iter().enumerate().filter_map(|(value, raw)| Some((value, raw.as_ref()?.spec)));
        if plan.depends_on_data() {
            let (workspace, key, (inputs, outputs, pending)) =
                (Memory::empty(Device::Cpu), plan.key(), Default::default());
            return Ok(Self {
                plan: plan.clone(),
                operands,
                inputs,
                outputs,
                workspace,
                shapes: Vec::new(),
                key,
                calls: None,
                gpu_queue: None,
                pending,
            });
        }
        let plan = plan.with_layouts("operand", layouts)?;
        let workspace = Memory::zeroed(plan.program.device, plan.workspace_size())?;
        let (key, program) = (bound(&plan, &operands).key(), &plan.program);
        let calls = bound(&plan, &operands).as_ready_calls(workspace.start());
        let gpu_queue =
            plan.session.gpu().map(|gpu| GpuQueue::new(gpu, program, || Fault::new(gpu, program.definition)));
        let (gpu_queue, inputs, outputs, pending) =
            (gpu_queue.transpose()?, Vec::new(), Vec::new(), Pending::default());
        let mut binding =
            Self { plan, operands, inputs, outputs, workspace, shapes: Vec::new(), key, calls, gpu_queue, pending };
        binding.record();
        Ok(binding)
    }

    /// Makes its graphs, if it is on a GPU and has not yet.
    #[inline]
    fn record(&mut self) {
        if let Some(gpu_queue) = self.gpu_queue.as_mut().filter(|gpu_queue| !gpu_queue.is_recorded()) {
            bound(&self.plan, &self.operands).record(gpu_queue, self.workspace.start());
        }
    }

    /// Whether it is on a GPU, and has its graphs.
    #[doc(hidden)]
    pub fn is_recorded(&self) -> bool {
        self.gpu_queue.as_ref().is_some_and(GpuQueue::is_recorded)
    }

    /// Computes the outputs from what the inputs hold now, waits for that, and returns the key of the variant that ran.
    /// Only an index or a GPU can fail.
    pub fn replay(&mut self) -> Result<TilingKey> {
        self.pending.finish();
        let Some(calls) = &self.calls else { return self.replay_steps() };
        self.plan.observed(|| {
            // SAFETY: the calls were made for this binding's buffers, and `self` is borrowed mutably.
            calls.iter().for_each(|call| unsafe { call.run() });
            Ok(self.key)
        })
    }

    #[inline(never)]
    fn replay_steps(&mut self) -> Result<TilingKey> {
        if let Some(stages) = self.plan.linked.stages.filter(|_| self.plan.depends_on_data()) {
            // The outputs may be uninitialised for a while, so a kernel that panics must not leave them here.
            let (mut outputs, Self { plan, operands, shapes, .. }) = (std::mem::take(&mut self.outputs), &mut *self);
            outputs.resize_with(plan.outputs().len(), || Tensor::NONE);
            // SAFETY: the binding owns its inputs, which were checked.
            let done = unsafe { (stages.run)(plan, Bound { operands, outputs: &mut outputs, shapes }) };
            // Empty outputs stand in, should there be no memory for zeros.
            self.outputs = if done.is_ok() { outputs } else { zeros(plan).unwrap_or_else(|_| plan.no_outputs()) };
            let places = self.operands[self.inputs.len()..].iter_mut();
            places.zip(&self.outputs).for_each(|(raw, own)| *raw = Some(own.raw()));
            return self.plan.within_entry(done.map(|()| self.key));
        }
        // SAFETY: the operands have the planned layouts and are this binding's to use, and `self` is borrowed mutably.
        let replayed = self.plan.observed(|| match (&self.gpu_queue, bound(&self.plan, &self.operands)) {
            (Some(gpu_queue), run) => unsafe { run.execute_with(gpu_queue, self.workspace.start()) },
            (None, run) => unsafe { run.execute(self.workspace.start()) },
        });
        self.record();
        self.plan.within_entry(replayed)
    }

    /// Replays on the CPU, as far as the first node that writes a NaN or an infinity. Returns its name and that value.
    #[doc(hidden)]
    pub fn find_overflow(&mut self) -> Result<Option<(&'static str, f32)>> {
        self.pending.finish();
        if self.plan.program.device != Device::Cpu {
            refuse!(Device, "only a binding on the CPU can be inspected");
        }
        if self.plan.depends_on_data() {
            return Ok(None);
        }
        // SAFETY: as in `replay`.
        unsafe { self.plan.prepare(true, External::Listed(&self.operands)).find_overflow(self.workspace.start()) }
    }

    /// Queues a replay on a stream, and returns the key of the variant that will run.
    pub fn replay_on(&mut self, stream: &Stream) -> Result<TilingKey> {
        let handle = self
            .plan
            .within_entry(self.plan.program.check_finished().and(stream.handle_on(self.plan.program.device)))?;
        self.pending.move_to(stream);
        // SAFETY: as in `replay`; and everything that touches the buffers, dropping too, waits for `pending`.
        match self.gpu_queue.as_ref().zip(handle) {
            Some((gpu_queue, handle)) => {
                gpu_queue.fault.iter().for_each(|fault| stream.watch(fault));
                let queued =
                    unsafe { bound(&self.plan, &self.operands).queue(gpu_queue, self.workspace.start(), handle) };
                self.record();
                self.plan.within_entry(queued).map(|()| self.plan.count())?
            }
            None => unsafe {
                let (operands, workspace) = (self.operands.clone(), Address(self.workspace.start()));
                self.plan.queue_on_host(stream, operands, is_prepared(&self.plan), workspace)
            },
        }
        Ok(self.key)
    }

    /// The elements of an input that it owns on the host, to change before the next replay.
    pub fn input_mut<T: Element>(&mut self, name: &str) -> Result<&mut [T]> {
        let value = self.owned_input(name)?;
        let tensor = self.inputs[value].as_mut().expect("it is owned");
        tensor.as_mut_slice().map_err(|error| error.within(format_args!("input `{name}`")))
    }

    /// Copies into an input that it owns, from the host or from a GPU.
    pub fn set_input(&mut self, name: &str, from: View<'_>) -> Result<()> {
        let value = self.owned_input(name)?;
        let to = self.operands[value].expect("it is owned");
        let agreed = agrees("input", &self.definition().values[value], &to.spec, &from.spec());
        // SAFETY: the two agree, and `self` is borrowed mutably, so the view is of something else.
        self.plan.within_entry(agreed.and_then(|_| unsafe { from.raw.copy_to(&to) }))
    }

    fn owned_input(&mut self, name: &str) -> Result<usize> {
        self.pending.finish();
        let declared = self.definition();
        let is_named = |&value: &usize| self.inputs[value].is_some() && declared.values[value].name == name;
        match (0..self.inputs.len()).find(is_named) {
            Some(value) => Ok(value),
            None if self.outputs.is_empty() => {
                refuse!(Argument, "{}: the bound buffers are the caller's", declared.name)
            }
            None => refuse!(Argument, "{}: no input `{name}` is bound", declared.name),
        }
    }

    /// The outputs of the last replay, in order; zeros before the first. There are none if they are the caller's.
    pub fn outputs(&self) -> &[Tensor] {
        self.pending.wait();
        &self.outputs
    }

    /// Refuses operands other than the bound ones, and says whether a name, the count, a shape, a dtype or an address
    /// differs. They are the inputs, or the inputs and the outputs, in any order.
    pub fn check(&self, operands: &[(&str, View<'_>)]) -> Result<()> {
        let mismatch = |error: crate::Error| error.within("signature mismatch");
        self.plan.within_entry(super::mismatch::find(self.definition(), &self.operands, operands).map_err(mismatch))
    }

    fn definition(&self) -> &'static Definition {
        self.plan.program.definition
    }
}

fn zeros(plan: &Plan) -> Result<Vec<Tensor>> {
    plan.outputs().map(|spec| Tensor::zeros_on(plan.program.device, spec.dtype(), spec.shape())).collect()
}

/// Whether a replay takes its steps as they were prepared. That is all that a recording is on the CPU.
#[inline]
fn is_prepared(plan: &Plan) -> bool {
    plan.program.device != Device::Cpu || plan.program.stream_schedule.parts[0].kind == PartKind::Recorded
}

#[inline]
fn bound<'a>(plan: &'a Plan, operands: &'a [Option<Raw>]) -> Run<'a> {
    plan.prepare(is_prepared(plan), External::Listed(operands))
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.pending.wait();
    }
}

impl fmt::Debug for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binding").field(&self.plan).finish()
    }
}
