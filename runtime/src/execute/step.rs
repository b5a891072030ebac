//! Runs one step of a program, or queues it on a GPU.

use arrayvec::ArrayVec;
use gearsmith_core::{Alignment, Move, limits};

use super::fault::Reporter;
use super::{
    Addresses, Fault, GpuCall, Launch, MoveWork, Planned, Program, Run, Work, column_sums, cuda, rows, scalars, tiled,
};
use crate::contraction::{ContractionCall, MOST_JOINED};
use crate::cuda::Handle;
use crate::definition::Node;
use crate::error::Result;
use crate::kernel::Shared;
use crate::memory::Address;
use crate::moves;
use crate::ranks::Summand;

impl Run<'_> {
    #[inline]
    pub(super) unsafe fn queue_step(
        &self,
        index: usize,
        workspace: *mut u8,
        stream: Handle,
        fault: Option<&Fault>,
    ) -> Result<()> {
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

/// A node's scalars as integers, which are part of a program.
fn integers(node: &Node, program: &Program) -> [i64; limits::ATTRIBUTES] {
    std::array::from_fn(|index| node.scalars.get(index).map_or(0, |setting| setting.get(&program.arguments).int()))
}
