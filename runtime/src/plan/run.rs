//! The ways to run a plan once: on the caller's buffers, on new ones, or on a stream.

use std::ops::Range;

use super::Plan;
use super::buffers::{Buffers, Fresh};
use crate::error::{Result, refuse};
use crate::execute::{External, GpuQueue, Run};
use crate::memory::{Address, CACHE_LINE};
use crate::tensor::{Input, Inputs, Output, Outputs, Raw, ViewMut};
use crate::workspace::{self, Scratch, sealed, with_slack};
use crate::{Device, Stream, Tensor, TilingKey};

type Reserve<'a> = dyn FnMut(Device, usize, usize) -> Result<*mut u8> + 'a;

impl Plan {
    /// Runs on the caller's buffers, waits for the result, and returns the key of the variant that ran.
    ///
    /// Alignment is judged here, from the addresses. The strides may differ from those planned for, at the cost of
    /// a fraction of a microsecond a step. It allocates nothing, unless the plan is for a GPU and an operand is on the
    /// host, which is copied there or back, or a node is a move, runs on the host or has a stream of its own.
    pub fn run<'i, 'o>(
        &self,
        inputs: impl Inputs<'i>,
        outputs: impl Outputs<'o>,
        workspace: &mut (impl Scratch + ?Sized),
    ) -> Result<TilingKey> {
        let mut reserve = |device, planned, needs| sealed::Scratch::reserve(workspace, device, planned, needs);
        self.within_entry(self.run_on(inputs.into_list().as_mut(), outputs.into_list().as_mut(), &mut reserve))
    }

    /// Refuses now the operands that a run would refuse, and returns the key of the variant that would run.
    #[cfg(feature = "capi")]
    pub(crate) fn check(&self, inputs: &[Input<'_>], outputs: &[Output<'_>]) -> Result<TilingKey> {
        let buffers = Buffers { program: &self.program, inputs, outputs };
        let as_planned = self.within_entry(buffers.check())?;
        self.within_entry(buffers.check_devices(true))?;
        Ok(self.prepare(as_planned, External::Given(&buffers)).key())
    }

    /// Not generic, so that it is compiled, and optimised, with this crate.
    fn run_on(&self, inputs: &[Input<'_>], outputs: &[Output<'_>], reserve: &mut Reserve<'_>) -> Result<TilingKey> {
        let buffers = Buffers { program: &self.program, inputs, outputs };
        let as_planned = buffers.check()?;
        if let Some(name) = buffers.check_devices(true)? {
            if self.refuses_host_data() {
                refuse!(Device, "`{name}` is host data, but `enable_cuda_graph` is set; bind the plan and replay it");
            }
            if self.program.device != Device::Cpu {
                return self.run_with_copies(&buffers.all(), reserve);
            }
        }
        // SAFETY: the buffers are borrowed for this call, and were checked.
        unsafe { self.execute(&self.prepare(as_planned, External::Given(&buffers)), reserve) }
    }

    /// Runs on a GPU, with a copy there for each checked operand that is on the host.
    #[inline(never)]
    fn run_with_copies(&self, operands: &[Option<Raw>], reserve: &mut Reserve<'_>) -> Result<TilingKey> {
        let (device, inputs) = (self.program.device, self.program.definition.inputs);
        let on_host = |raw: &Option<Raw>| raw.filter(|raw| raw.device != device);
        let room = |raw: Raw| raw.spec.bytes().checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX);
        let bytes = operands.iter().filter_map(on_host).map(room).fold(0, usize::saturating_add);
        // Freeing memory would wait for all that runs on the GPU.
        self.session.spares().lend(device, bytes, |spare| {
            let mut next = sealed::Scratch::reserve(spare, device, bytes, bytes)?;
            let mut place = |raw: Raw| {
                let start = next;
                next = next.wrapping_add(room(raw));
                Raw { device, ..Raw::new(raw.spec.without_gaps(), start) }
            };
            let there = Vec::from_iter(operands.iter().map(|raw| on_host(raw).map(&mut place).or(*raw)));
            let pairs = |values: Range<usize>| values.filter_map(|value| on_host(&operands[value]).zip(there[value]));
            // SAFETY: the operands are borrowed, and each copy has its operand's dtype and shape, and room of its own.
            unsafe {
                pairs(0..inputs).try_for_each(|(raw, copy)| raw.copy_to(&copy))?;
                let key = self.execute(&self.prepare(false, External::Listed(&there)), reserve)?;
                pairs(inputs..operands.len()).try_for_each(|(raw, copy)| copy.copy_to(&raw)).map(|()| key)
            }
        })
    }

    #[inline]
    pub(super) fn prepare<'a>(&'a self, as_planned: bool, external: External<'a>) -> Run<'a> {
        Run::new(
            &self.program,
            &self.session,
            (&self.arguments, self.weights.as_deref().unwrap_or_default()),
            as_planned,
            external,
        )
    }

    /// # Safety
    /// The run's operands are what [`Run::execute`] needs.
    #[inline]
    unsafe fn execute(&self, run: &Run<'_>, reserve: &mut Reserve<'_>) -> Result<TilingKey> {
        let workspace = reserve(self.program.device, self.workspace_size(), with_slack(run.workspace_bytes()))?;
        // SAFETY: the run's operands are valid, and `reserve` gave an aligned workspace that is long enough.
        self.observed(|| unsafe { run.execute(workspace) })
    }

    /// Allocates the outputs, and runs in a workspace that the session keeps. The outputs are on the host if all inputs are.
    pub fn call<'i>(&self, inputs: impl Inputs<'i>) -> Result<Vec<Tensor>> {
        let mut outputs = self.no_outputs();
        self.call_into(inputs.into_list().as_mut(), &mut outputs).map(|()| outputs)
    }

    pub(super) fn no_outputs(&self) -> Vec<Tensor> {
        self.outputs().map(|_| Tensor::NONE).collect()
    }

    /// After an error the outputs may be uninitialised, and are only to be dropped.
    pub(crate) fn call_into(&self, inputs: &mut [Input<'_>], outputs: &mut [Tensor]) -> Result<()> {
        let program = &*self.program;
        if let Some(stages) = self.linked.stages.filter(|_| program.is_unfinished()) {
            return self.within_entry((stages.call)(self, inputs, outputs));
        }
        let is_on_host = inputs.iter().all(|input| input.device() == Device::Cpu);
        let device = if is_on_host { Device::Cpu } else { program.device };
        for (output, value) in outputs.iter_mut().zip(program.definition.inputs..) {
            // SAFETY: a run writes every element.
            *output = unsafe { Tensor::uninit(device, program.spec(value)) }?;
        }
        let is_fresh = |output: usize| program.spec(program.definition.inputs + output).is_contiguous();
        let is_plain = is_on_host && program.device == Device::Cpu && !self.refuses_host_data();
        if !is_plain || outputs.len() != program.definition.outputs || !(0..outputs.len()).all(is_fresh) {
            let mut outputs: Vec<_> = outputs.iter().map(|tensor| ViewMut::of(tensor.raw()).into()).collect();
            return self.run_in_spare(inputs, &mut outputs).map(drop);
        }
        // New outputs overlap nothing, so only the inputs are left to check.
        let as_planned = self.within_entry(Buffers { program, inputs, outputs: &[] }.check_inputs())?;
        let operands = Fresh { inputs, outputs };
        let run = self.prepare(as_planned, External::Given(&operands));
        let done = self.session.spares().lend(Device::Cpu, self.workspace_size(), |spare| {
            // SAFETY: the operands are borrowed for this call, and have the plan's dtypes and shapes.
            unsafe {
                self.execute(&run, &mut |device, planned, needs| {
                    sealed::Scratch::reserve(spare, device, planned, needs)
                })
            }
        });
        self.within_entry(done.map(drop))
    }

    fn refuses_host_data(&self) -> bool {
        self.session.refuses_host_data() || self.program.definition.enable_cuda_graph
    }

    /// Runs in a workspace of the session's.
    pub(crate) fn run_in_spare(&self, inputs: &mut [Input<'_>], outputs: &mut [Output<'_>]) -> Result<TilingKey> {
        self.session.spares().lend(self.program.device, self.workspace_size(), |spare| self.run(inputs, outputs, spare))
    }

    /// Checks a run now, and queues it on a stream. Returns the key of the variant that will run.
    ///
    /// [`Binding::replay_on`](crate::Binding::replay_on) is the safe way to use a stream.
    ///
    /// # Safety
    /// `workspace` has `workspace_size` initialised bytes on the plan's device; if that is 0 it may be null. It and the
    /// operands stay valid until the stream has been synchronised, and until then only this stream's work uses them,
    /// save that anything may read an input.
    pub unsafe fn launch<'i, 'o>(
        &self,
        stream: &Stream,
        inputs: impl Inputs<'i>,
        outputs: impl Outputs<'o>,
        workspace: *mut u8,
        workspace_size: usize,
    ) -> Result<TilingKey> {
        let (mut inputs, mut outputs) = (inputs.into_list(), outputs.into_list());
        let buffers = Buffers { program: &self.program, inputs: inputs.as_mut(), outputs: outputs.as_mut() };
        // SAFETY: the workspace and the operands stay valid until the stream has been synchronised.
        self.within_entry(unsafe { self.launch_on(stream, buffers, workspace, workspace_size) })
    }

    unsafe fn launch_on(
        &self,
        stream: &Stream,
        buffers: Buffers<'_, '_, '_>,
        start: *mut u8,
        size: usize,
    ) -> Result<TilingKey> {
        let (handle, as_planned) = (stream.handle_on(self.program.device)?, buffers.check()?);
        buffers.check_devices(false)?;
        let run = self.prepare(as_planned, External::Given(&buffers));
        let workspace = workspace::aligned(self.program.device, start, size, with_slack(run.workspace_bytes()))?;
        // SAFETY: the buffers were checked, and the caller keeps them.
        match self.session.gpu().zip(handle) {
            Some((gpu, handle)) => {
                let gpu_queue = GpuQueue::new(gpu, &self.program, || stream.fault_for(gpu, self.program.definition))?;
                unsafe { run.queue(&gpu_queue, workspace, handle) }.map(|()| self.count())?
            }
            None => unsafe { self.queue_on_host(stream, buffers.all(), as_planned, Address(workspace)) },
        }
        Ok(run.key())
    }

    /// # Safety
    /// The operands and the workspace are what [`Run::execute`] needs, until the stream has run it.
    pub(super) unsafe fn queue_on_host(
        &self,
        stream: &Stream,
        operands: Vec<Option<Raw>>,
        as_planned: bool,
        workspace: Address,
    ) {
        let plan = self.clone();
        stream.push(self.program.definition.name, move || {
            let workspace = workspace;
            // SAFETY: the operands and the workspace stay valid until the stream has run this.
            plan.observed(|| unsafe { plan.prepare(as_planned, External::Listed(&operands)).execute(workspace.0) })
                .map(drop)
        });
    }
}
