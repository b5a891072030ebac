//! Programs, and the one executor that walks their steps, for plain runs and replays alike.

mod caches;
mod column_sums;
mod contraction;
mod cuda;
mod fault;
mod fusion;
mod gpu_op;
#[cfg(feature = "cuda")]
mod gpu_ops;
mod gpu_planner;
mod gpu_queue;
mod later;
mod launch;
mod placement;
mod planner;
mod program;
mod refit;
mod rows;
mod step;
mod streams;
mod tiled;
mod tiles;
mod watch;
mod work;

use std::ops::Range;

use arrayvec::ArrayVec;
use gearsmith_core::{Alignment, TilingKey, limits};

use crate::Session;
use crate::cuda::Handle;
use crate::definition::{Node, Setting};
use crate::error::Result;
use crate::memory::Address;
use crate::tensor::Raw;
use crate::weights::Placed;
pub(crate) use contraction::ContractionWork;
pub(crate) use cuda::CudaWork;
pub(crate) use fault::Fault;
use fault::Reporter;
use gpu_op::{Epilogue, GpuCall, GpuNode, GpuOp, GpuWork};
pub(crate) use gpu_queue::GpuQueue;
pub(crate) use later::Shapes;
pub(crate) use launch::{Launch, Needs};
pub(crate) use program::{Planned, Program};
pub(crate) use rows::ReadyCall;
pub(crate) use tiles::TileWork;
pub(crate) use work::{MoveWork, Work};

/// The first element of each operand of a step.
pub(crate) type Addresses = ArrayVec<Address, { limits::OPERANDS }>;

/// The inputs and the outputs of a run, by their values' numbers.
#[derive(Clone, Copy)]
pub(crate) enum External<'a> {
    /// `None` is an absent input.
    Listed(&'a [Option<Raw>]),
    Given(&'a (dyn Operands + Sync)),
}

pub(crate) trait Operands {
    fn raw(&self, value: usize) -> Option<Raw>;
    /// Null for an absent input.
    fn start(&self, value: usize) -> *mut u8;
}

impl External<'_> {
    fn raw(self, value: usize) -> Option<Raw> {
        match self {
            Self::Listed(all) => all[value],
            Self::Given(operands) => operands.raw(value),
        }
    }

    #[inline(always)]
    fn start(self, value: usize) -> *mut u8 {
        match self {
            Self::Listed(all) => all[value].as_ref().map_or(std::ptr::null_mut(), |raw| raw.start),
            Self::Given(operands) => operands.start(value),
        }
    }
}

/// A program with its inputs and outputs.
pub(crate) struct Run<'a> {
    program: &'a Program,
    session: &'a Session,
    arguments: &'a [f32],
    weights: &'a [Placed],
    /// Whether the operands have the planned strides. If not, each step is prepared anew, on the stack.
    as_planned: bool,
    external: External<'a>,
    needs: Needs,
}

impl<'a> Run<'a> {
    #[inline]
    pub fn new(
        program: &'a Program,
        session: &'a Session,
        (arguments, weights): (&'a [f32], &'a [Placed]),
        as_planned: bool,
        external: External<'a>,
    ) -> Self {
        let mut run = Self { program, session, arguments, weights, as_planned, external, needs: program.needs };
        if !as_planned {
            run.needs = run.needs_as_they_lie();
        }
        let starts = (0..program.external()).fold(0, |bits, value| bits | external.start(value).addr());
        run.needs.aligned &= starts.is_multiple_of(Alignment::BYTES);
        run
    }

    #[inline(never)]
    fn needs_as_they_lie(&self) -> Needs {
        let needs = |step: &Planned| if step.launch.is_some() { self.relaunch(step).needs } else { step.needs };
        self.program.steps.iter().map(needs).fold(Needs::NOTHING, Needs::and)
    }

    pub fn workspace_bytes(&self) -> usize {
        self.program.scratch_of(self.program.stream_schedule.streams, self.needs)
    }

    /// The key of the variant that runs.
    pub fn key(&self) -> TilingKey {
        self.program.keys[usize::from(!self.needs.aligned)]
    }

    /// The whole run as calls that need no more work, if each step is one call of a formula's kernel on this thread.
    pub fn as_ready_calls(&self, workspace: *mut u8) -> Option<Vec<ReadyCall>> {
        let (&Self { program, session, arguments, .. }, alignment) = (self, usize::from(!self.needs.aligned));
        let call = |&index: &usize| {
            let Planned { node, work: Work::Formula { wiring, kernels, tiling, .. }, launch: Some(launch), .. } =
                &program.steps[index]
            else {
                return None;
            };
            let start = |operand: &launch::Mapped| Address(operand.first(self.start(operand.value, workspace)));
            let addresses: &Addresses = &launch.operands.iter().map(start).collect();
            let (kernel, scalars) = (kernels[alignment], (node.scalars, arguments));
            let step = rows::Step { session, kernel, tiling, launch, addresses, scalars, shared: None };
            step.as_one_call().filter(|_| !wiring.profile.only_rows)
        };
        let is_plain = self.as_planned && program.stream_schedule.streams == 1 && !program.definition.guard_zones;
        is_plain.then(|| program.running.iter().map(call).collect())?
    }

    /// Runs the steps, and waits for them.
    ///
    /// # Safety
    /// The inputs and outputs are on the session's device and have the program's dtypes and shapes, outputs overlap
    /// nothing except in place, and `workspace` is aligned and has [`Run::workspace_bytes`] initialised bytes.
    #[inline]
    pub unsafe fn execute(&self, workspace: *mut u8) -> Result<TilingKey> {
        // SAFETY, throughout: both paths need of the operands and the workspace what this function does.
        let Some(gpu) = self.session.gpu() else { return unsafe { self.on_cpu(workspace) }.map(|()| self.key()) };
        let gpu_queue = GpuQueue::new(gpu, self.program, || Fault::new(gpu, self.program.definition))?;
        unsafe { self.execute_with(&gpu_queue, workspace) }
    }

    /// The same on a GPU, with a GPU queue that is for this run.
    pub unsafe fn execute_with(&self, gpu_queue: &GpuQueue, workspace: *mut u8) -> Result<TilingKey> {
        // SAFETY: the buffers are valid until this returns, and even after a failure it waits for what was queued.
        unsafe {
            let queued = self.queue(gpu_queue, workspace, Handle::THREAD_STREAM);
            let waited = self.session.gpu().map_or(Ok(()), |gpu| gpu.synchronize(Handle::THREAD_STREAM));
            queued.and(waited).and(gpu_queue.check()).map(|()| self.key())
        }
    }

    /// The same for some steps, one after another, when those before them have run.
    pub unsafe fn execute_some(&self, steps: Range<usize>, workspace: *mut u8) -> Result<()> {
        let Program { running, definition, .. } = self.program;
        let mut steps = running.iter().copied().filter(|step| steps.contains(step));
        // SAFETY, throughout: the buffers are valid until this returns, and it waits for what was queued.
        let Some(gpu) = self.session.gpu() else {
            return steps.try_for_each(|step| unsafe { self.on_this_thread(step, workspace) });
        };
        let (fault, stream) = (Fault::new(gpu, definition)?, Handle::THREAD_STREAM);
        let queued = steps.try_for_each(|step| unsafe { self.queue_step(step, workspace, stream, Some(&fault)) });
        queued.and(unsafe { gpu.synchronize(stream) }).and(fault.take())
    }

    /// Queues the steps on a stream of the GPU.
    ///
    /// # Safety
    /// As for [`Run::execute`], until the steps have ended.
    pub unsafe fn queue(&self, gpu_queue: &GpuQueue, workspace: *mut u8, stream: Handle) -> Result<()> {
        let fault = gpu_queue.fault.as_deref();
        // SAFETY: the GPU queue was made for this program, and the buffers outlive the steps.
        unsafe {
            gpu_queue
                .queue(&self.program.stream_schedule, stream, &|step, on| self.queue_step(step, workspace, on, fault))
        }
    }

    /// Has a GPU queue make graphs of this run, which it replays from then on.
    pub fn record(&self, gpu_queue: &mut GpuQueue, workspace: *mut u8) {
        let fault = gpu_queue.fault.clone();
        // SAFETY: a recording runs nothing.
        let queue = |step, stream| unsafe { self.queue_step(step, workspace, stream, fault.as_deref()) };
        gpu_queue.record(&self.program.stream_schedule, &queue);
    }

    #[inline]
    unsafe fn on_cpu(&self, workspace: *mut u8) -> Result<()> {
        let (stream_schedule, workspace) = (&self.program.stream_schedule, &Address(workspace));
        // SAFETY: the buffers are valid during the call, and steps that may overlap have buffers apart.
        let step = move |index| unsafe { self.on_this_thread(index, workspace.0) };
        // Ranks must meet in one order.
        match stream_schedule.streams == 1 || self.session.ranks().is_some() {
            true => self.program.running.iter().copied().try_for_each(step),
            false => streams::run(self.session, stream_schedule, &step),
        }
    }

    #[inline]
    unsafe fn on_this_thread(&self, index: usize, workspace: *mut u8) -> Result<()> {
        // SAFETY, throughout: the operands and the workspace are as `execute` needs them.
        match self.program.definition.guard_zones {
            true => unsafe { self.between_guards(index, workspace) },
            false => unsafe { self.run_step(index, workspace) },
        }
    }

    #[inline]
    unsafe fn run_step(&self, index: usize, workspace: *mut u8) -> Result<()> {
        // SAFETY: the operands and the workspace are as `execute` needs them.
        unsafe { self.queue_step(index, workspace, Handle::THREAD_STREAM, None) }
    }

    /// Where a value lies, unless it is in a branch that was not taken.
    pub fn find(&self, value: usize, workspace: *mut u8) -> Option<Raw> {
        self.program.values[value].map(|_| Raw { device: self.program.device, ..self.raw(value, workspace) })
    }

    fn relaunch(&self, step: &Planned) -> Launch {
        Launch::new(step.node, &step.work, &|value| self.raw(value, std::ptr::null_mut()).spec)
    }

    fn raw(&self, value: usize, workspace: *mut u8) -> Raw {
        match value < self.program.external() {
            true => self.external.raw(value).expect(program::ABSENT),
            false => Raw::new(*self.program.spec(value), self.start(value, workspace)),
        }
    }

    #[inline(always)]
    fn start(&self, value: usize, workspace: *mut u8) -> *mut u8 {
        match value.checked_sub(self.program.external()) {
            Some(index) if index < self.weights.len() => self.weights[index].start.0,
            Some(_) => {
                let home = self.program.caches.home(value).map_or(workspace, |input| self.external.start(input));
                home.wrapping_add(self.program.arena.offsets[value])
            }
            None => self.external.start(value),
        }
    }
}

fn scalars(node: &Node, arguments: &[f32]) -> [f32; limits::ATTRIBUTES] {
    let mut scalars = [0.0; limits::ATTRIBUTES];
    fill_scalars(&mut scalars, (node.scalars, arguments));
    scalars
}

#[inline]
fn fill_scalars(scalars: &mut [f32], (settings, arguments): (&[Setting], &[f32])) {
    for (scalar, setting) in scalars.iter_mut().zip(settings) {
        *scalar = match *setting {
            Setting::Fixed(value) => value.float(),
            Setting::Argument(index) => arguments[index],
        };
    }
}
