//! What each step of a plan has to do, and how long it takes.

use gearsmith_core::{Contraction, Dim, Hardware, Move, Space, Tiling};

use super::buffers::Buffers;
use super::{Plan, Planned, Program, Shared};
use crate::error::{Result, refuse};
use crate::execute::{External, Run, Work};
use crate::measure::Cost;
use crate::moves::BYTES_PER_THREAD;
use crate::workspace::{sealed::Scratch, with_slack};
use crate::{Device, Input, Output, Workspace};

impl Plan {
    /// For timing, with a state as operands: the outputs are taken to hold what its caches held, as those would.
    #[doc(hidden)]
    #[must_use]
    pub fn appending_in_place(self) -> Self {
        let mut program = Program::clone(&self.program);
        let is_appended = |value| self.program.definition.slots().iter().any(|slot| slot.appended.contains(&value));
        for step in program.steps.iter_mut().filter(|step| is_appended(step.node.outputs[0].0)) {
            if let Work::Move(work) = &mut step.work {
                work.sizes.push(1);
            }
        }
        Self { program: Shared::Own(program.into()), ..self }
    }

    /// For each step. A contraction has those of its epilogue, which are left with none.
    #[doc(hidden)]
    pub fn costs(&self) -> Vec<Cost> {
        let (program, mut costs, mut lead) = (&*self.program, Vec::new(), 0);
        let mut wide = program.clone();
        for (Planned { node, work, launch, is_fused, .. }, kernel) in program.steps.iter().zip(self.kernels()) {
            lead = if *is_fused { lead } else { costs.len() };
            costs.push(Cost { kernel, bits: 32, units: 1, threads: 1, ..Cost::default() });
            let is_stored = |&value: &usize| program.values[value].is_some() && !program.is_fused_away[value];
            let format = program.definition.format(node, Contraction::PACKED);
            let bytes = |value: usize| {
                let (spec, own) = (program.spec(value), program.definition.weight(value).and_then(|it| it.format));
                let packing = match work {
                    Work::Contraction(work) if own.is_some() => {
                        work.contraction.packing(spec.shape(), spec.strides(), own)
                    }
                    _ => None,
                };
                packing.map_or(spec.bytes(), |packing| packing.bytes(spec.dtype()))
            };
            let reads = node.inputs.iter().map(|port| port.0).filter(is_stored);
            let written: usize = node.outputs.iter().map(|port| port.0).filter(is_stored).map(bytes).sum();
            let cost = &mut costs[lead];
            match work {
                Work::View { .. } | Work::Skipped => continue,
                // It reads only what it picks.
                Work::Move(work) => {
                    let is_in_place =
                        matches!(work.own, Move::Concat { .. } | Move::Scatter(_)) && !work.sizes.is_empty();
                    cost.bytes = 2 * if is_in_place { reads.skip(1).map(bytes).sum() } else { written };
                    if matches!(work.own, Move::View(_) | Move::Concat { .. } | Move::Gather(_)) {
                        cost.threads = (written / BYTES_PER_THREAD).max(1);
                        cost.units = cost.threads;
                    }
                    cost.copied = if matches!(work.own, Move::View(_) | Move::Concat { .. }) { cost.bytes } else { 0 };
                    continue;
                }
                Work::Formula { wiring, frame, tiling, .. } => {
                    cost.operations += Dim::product(&frame.domain) * wiring.profile.cost;
                    if !is_fused {
                        let Tiling { outer, axis, inner, tile, batch, threads, .. } = *tiling;
                        let tiles = outer * inner.div_ceil(batch.max(1).into()) * axis.div_ceil(tile.max(1));
                        (cost.units, cost.threads) = (tiles as usize, threads as usize);
                    }
                }
                Work::Contraction(work) => {
                    if !is_fused {
                        wide.spread(lead, Cost::CORES);
                        [cost.units, cost.threads] = wide.units(lead);
                    }
                    let weight =
                        node.inputs.get(Contraction::PACKED).and_then(|port| port.0.checked_sub(program.external()));
                    let placed = weight.and_then(|index| self.weights.as_ref()?.get(index));
                    cost.bits = format.filter(|format| format.rounds).map_or(32, |format| format.bits.count().max(8));
                    let shapes: Vec<_> =
                        node.inputs.iter().filter_map(|port| Some(program.values[port.0].as_ref()?.shape())).collect();
                    cost.is_paired |= placed.is_some_and(|it| it.pairing.is_some()) && work.takes_pairs(shapes[1]);
                    cost.operations +=
                        work.contraction.multiplications(&shapes, program.spec(node.outputs[0].0).shape());
                }
                Work::Tiles(_) | Work::Cuda(_) | Work::GpuOp(_) => {}
            }
            let copied =
                2 * launch.iter().flat_map(|it| &it.operands).map(|operand| operand.copied_bytes()).sum::<usize>();
            cost.weights +=
                reads.clone().filter(|&value| program.definition.weight(value).is_some()).map(bytes).sum::<usize>();
            cost.bytes += reads.map(bytes).sum::<usize>() + written + copied;
            cost.copied += copied;
        }
        costs
    }

    /// Every tuning of the first step that a search may try, for tests.
    #[doc(hidden)]
    pub fn tunings(&self) -> Vec<String> {
        let (program, Planned { node, work, .. }) = (&*self.program, &self.program.steps[0]);
        let space = match work {
            Work::Formula { wiring, tiling, .. } => {
                Space::of_formula(&wiring.profile, &tiling.geometry(), &Hardware::CPU)
            }
            Work::Contraction(work) => {
                let shapes: Vec<_> =
                    node.inputs.iter().filter_map(|port| Some(program.values[port.0].as_ref()?.shape())).collect();
                Space::of_contraction(
                    work.contraction,
                    (&shapes, program.spec(node.outputs[0].0).shape()),
                    false,
                    &Hardware::CPU,
                )
            }
            _ => return Vec::new(),
        };
        space.all(self.session.threads()).into_iter().map(|tuning| space.describe(tuning)).collect()
    }

    /// [`Plan::run`], which also gives the seconds of each step.
    #[doc(hidden)]
    pub fn run_timed(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        workspace: &mut Workspace,
        seconds: &mut [f64],
    ) -> Result<()> {
        // SAFETY: `watch` vouches for the buffers.
        self.watch(inputs, outputs, workspace, |run, workspace| unsafe { run.time_steps(workspace, seconds) })
    }

    /// [`Plan::run`], which also gives for each step that is a contraction the least and the most of its first input.
    #[doc(hidden)]
    pub fn ranges(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        workspace: &mut Workspace,
    ) -> Result<Vec<[f64; 2]>> {
        // SAFETY: `watch` vouches for the buffers.
        self.watch(inputs, outputs, workspace, |run, workspace| unsafe { run.find_ranges(workspace) })
    }

    /// Gives `then` a run whose buffers are borrowed and were checked, and a workspace that is long enough.
    fn watch<T>(
        &self,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
        workspace: &mut Workspace,
        then: impl FnOnce(&Run<'_>, *mut u8) -> Result<T>,
    ) -> Result<T> {
        if self.program.device != Device::Cpu {
            refuse!(Device, "only a plan on the CPU can be watched step by step");
        }
        let buffers = Buffers { program: &self.program, inputs, outputs };
        let as_planned = buffers.check()?;
        buffers.check_devices(false)?;
        let run = self.prepare(as_planned, External::Given(&buffers));
        let workspace = workspace.reserve(Device::Cpu, self.workspace_size(), with_slack(run.workspace_bytes()))?;
        then(&run, workspace)
    }
}
