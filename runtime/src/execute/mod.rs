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
mod streams;
mod tiled;
mod tiles;
mod watch;

use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayVec;
use gearsmith_core::{Alignment, Few, Frame, Move, Tiling, TilingKey, limits};

use crate::Session;
use crate::contraction::{ContractionCall, MOST_JOINED};
use crate::cuda::Handle;
use crate::definition::{Node, Setting};
use crate::error::Result;
use crate::kernel::{Access, Kernel, Shared, Wiring};
use crate::memory::Address;
use crate::moves::{self, Mover};
use crate::ranks::Summand;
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

/// What a step does, whatever the strides of its operands. `kernels` are the aligned and the unaligned one.
#[derive(Clone)]
pub(crate) enum Work {
    Formula {
        wiring: &'static Wiring,
        kernels: [&'static Kernel; 2],
        tiling: Tiling,
        frame: Frame,
    },
    Tiles(TileWork),
    Cuda(CudaWork),
    /// Any step on a GPU but a formula.
    GpuOp(Arc<dyn GpuOp>),
    Contraction(ContractionWork),
    Move(MoveWork),
    /// Its output lies in another value, so many bytes from the first element.
    View {
        of: usize,
        offset: isize,
    },
    /// It only gives dims, belongs to an earlier stage, or is in a branch that is not taken.
    Skipped,
}

#[derive(Clone)]
pub(crate) struct MoveWork {
    pub mover: &'static Mover,
    pub own: &'static Move,
    pub sizes: Few,
}

impl Work {
    /// The frame of a step that reads a value at an element before it writes there, and nowhere else.
    pub fn frame(&self, value: usize) -> Option<&Frame> {
        match self {
            Self::Formula { frame, wiring, .. } | Self::Cuda(CudaWork { frame, wiring, .. }) => wiring
                .operands
                .iter()
                .all(|wire| wire.value != value || wire.access != Access::Gathered)
                .then_some(frame),
            Self::Tiles(_)
            | Self::GpuOp(_)
            | Self::Contraction(_)
            | Self::Move(_)
            | Self::View { .. }
            | Self::Skipped => None,
        }
    }

    pub fn symbol(&self, alignment: usize) -> &'static str {
        match self {
            Self::Formula { kernels, .. } => kernels[alignment].symbol,
            Self::Tiles(work) => work.kernels[alignment].symbol,
            Self::GpuOp(gpu_op) => gpu_op.symbol(),
            Self::Cuda(work) => work.kernels[alignment].symbol.to_str().unwrap_or_default(),
            Self::Contraction(work) => work.blocking.path.symbol(),
            Self::Move(work) => work.own.symbol(),
            Self::View { .. } => "view",
            Self::Skipped => "skipped",
        }
    }
}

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

    #[inline]
    unsafe fn queue_step(&self, index: usize, workspace: *mut u8, stream: Handle, fault: Option<&Fault>) -> Result<()> {
        let (program, step) = (self.program, &self.program.steps[index]);
        let scratch =
            workspace.wrapping_add(program.scratch_of(program.stream_schedule.turns[index].stream, self.needs));
        // SAFETY: the scratch is this stream's part of the workspace, and a launch is used only with the strides it was
        // made for.
        let done = match &step.launch {
            Some(launch) if self.as_planned => unsafe {
                self.launch(index, launch, [workspace, scratch], stream, fault)
            },
            _ => unsafe { self.without_launch(index, [workspace, scratch], stream, fault) },
        };
        done.map_err(|error| program.definition.at_node(index, error))
    }

    /// A step that takes any strides, or whose launch is for other ones. Its large frame stays out of the loop.
    #[inline(never)]
    unsafe fn without_launch(
        &self,
        index: usize,
        [workspace, scratch]: [*mut u8; 2],
        stream: Handle,
        fault: Option<&Fault>,
    ) -> Result<()> {
        let Self { program, session, arguments, .. } = *self;
        let (step, raw) = (&program.steps[index], &|value| self.raw(value, workspace));
        let pairing = &|value: usize| self.weights[value - program.external()].pairing.as_deref();
        // SAFETY: `raw` gives each value in the shape that the step was planned for, and the scratch has the bytes it
        // asked for.
        match &step.work {
            _ if step.is_fused => Ok(()),
            Work::View { .. } | Work::Skipped => Ok(()),
            Work::Contraction(work) => {
                program.with_calls(index, (session.isa(), arguments), pairing, raw, |calls| unsafe {
                    match session.ranks().filter(|_| work.over_ranks) {
                        Some(ranks) => ranks.all_reduce(Summand::Product(&calls[0]), session),
                        None => {
                            (work.runner.loops.run)(calls, session, scratch);
                            Ok(())
                        }
                    }
                })
            }
            Work::Move(MoveWork { mover, own, sizes }) => {
                let (input, output) =
                    (&|position: usize| raw(step.node.inputs[position].0), raw(step.node.outputs[0].0));
                let format = program.definition.format(step.node, 0);
                let call =
                    moves::MoveCall { own, sizes, input, format, output, threads: session, draws: session.draws() };
                match (own, session.ranks()) {
                    (Move::AllReduce, Some(ranks)) => unsafe {
                        ranks.all_reduce(Summand::Tensor(input(0), output), session)
                    },
                    _ if program.is_fused_away[step.node.outputs[0].0] => {
                        program.with_calls(index, (session.isa(), arguments), pairing, raw, |calls| unsafe {
                            (mover.lend)(&call, &mut |pixels| {
                                let mut own: ArrayVec<ContractionCall<'_>, MOST_JOINED> =
                                    calls.iter().copied().collect();
                                own[0].prologue = Some(pixels);
                                (own[0].runner.loops.run)(&own, session, scratch);
                            })
                        })
                    }
                    _ => unsafe { (mover.run)(&call, scratch) },
                }
            }
            Work::GpuOp(gpu_op) => unsafe {
                gpu_op.queue(&GpuCall { program, index, session, arguments, raw, scratch, stream, fault })
            },
            Work::Formula { .. } | Work::Tiles(_) | Work::Cuda(_) => unsafe {
                self.launch(index, &self.relaunch(step), [workspace, scratch], stream, fault)
            },
        }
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

    #[inline(always)]
    unsafe fn launch(
        &self,
        index: usize,
        launch: &Launch,
        [workspace, scratch]: [*mut u8; 2],
        stream: Handle,
        fault: Option<&Fault>,
    ) -> Result<()> {
        let (Planned { node, work, .. }, mut addresses) = (&self.program.steps[index], Addresses::new());
        for operand in &launch.operands {
            // SAFETY: the launch maps this value, and the scratch has room for its copy.
            addresses.push(Address(unsafe { operand.enter(self.start(operand.value, workspace), scratch) }));
        }
        let (session, alignment) = (self.session, usize::from(!self.needs.aligned));
        match work {
            Work::Formula { wiring, kernels, tiling, .. } => {
                let (kernel, scalars) = (kernels[alignment], (node.scalars, self.arguments));
                let shared = wiring
                    .profile
                    .only_rows
                    .then(|| Shared { integers: integers(node, self.program), ..Shared::default() });
                let (addresses, partials) = (&addresses[..], Address(scratch.wrapping_add(launch.partials_at)));
                let step = rows::Step { session, kernel, tiling, launch, addresses, scalars, shared: shared.as_ref() };
                // SAFETY: the launch gives each operand the strides that the schedule needs, and the partials their room.
                if kernel.schedule.is_tiled() {
                    unsafe { tiled::run(&step, wiring.folds, partials) }
                } else if shared.is_some() && column_sums::outputs(wiring).next().is_some() {
                    unsafe { column_sums::run(&step, wiring, &partials) }
                } else {
                    unsafe { step.run(wiring.profile.reduces) }
                }
                shared.and_then(|shared| shared.failure.into_inner()).map_or(Ok(()), Err)?;
            }
            Work::Cuda(work) => {
                let gpu = session.gpu().expect("only a session on a GPU reaches these steps");
                // An unaligned kernel is far slower here, so one odd step does not make the others take theirs.
                let is_aligned = |address: &Address| address.0.addr().is_multiple_of(Alignment::BYTES);
                let is_fit = self.needs.aligned || (launch.needs.aligned && addresses.iter().all(is_aligned));
                let (scalars, reporter) =
                    ((scalars(node, self.arguments), integers(node, self.program)), Reporter::new(fault, index));
                let call = cuda::KernelParameter::new(work, launch, &addresses, scalars, scratch, reporter);
                // SAFETY: the aligned kernel runs only if the launch found every operand fit for it.
                unsafe { call.launch(gpu, work, usize::from(!is_fit), stream) }?;
            }
            Work::Contraction(_) | Work::Move(_) | Work::GpuOp(_) | Work::View { .. } | Work::Skipped => {
                unreachable!("it takes its operands as they lie")
            }
            Work::Tiles(work) => {
                // SAFETY: the launch has staged whatever was not contiguous.
                unsafe { work.run((self.program, node), (session, self.arguments), addresses, alignment) }?;
            }
        }

        for operand in launch.operands.iter().filter(|operand| operand.is_copied_out()) {
            // SAFETY: the operand was mapped from this value, and `scratch` is the one that it entered with.
            unsafe { operand.leave(self.start(operand.value, workspace), scratch) };
        }
        Ok(())
    }
}

fn scalars(node: &Node, arguments: &[f32]) -> [f32; limits::ATTRIBUTES] {
    let mut scalars = [0.0; limits::ATTRIBUTES];
    fill_scalars(&mut scalars, (node.scalars, arguments));
    scalars
}

/// The same scalars as integers, which are part of a program.
fn integers(node: &Node, program: &Program) -> [i64; limits::ATTRIBUTES] {
    std::array::from_fn(|index| node.scalars.get(index).map_or(0, |setting| setting.get(&program.arguments).int()))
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
