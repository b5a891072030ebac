//! A step that a GPU has no kernel for: its inputs go to the host, and its outputs come back.

use gearsmith_core::Move;

use super::mover::Mover;
use super::stage::{Room, Stage};
use crate::Device;
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp, Launch, TileWork, Work};
use crate::memory::{Address, Memory};
use crate::moves::{self, MOVER, MoveCall};
use crate::tensor::Raw;

pub(super) struct HostOp {
    work: HostWork,
    mover: Mover,
    /// The inputs, then the outputs.
    stages: Vec<Stage>,
    inputs: usize,
    room: Room,
}

enum HostWork {
    /// With the alignment of its kernel.
    Tiles(TileWork, usize),
    /// With its sizes.
    Move(&'static Move, Vec<usize>),
}

impl HostOp {
    pub fn of_tiles(gpu_node: &mut GpuNode<'_>, work: TileWork) -> Result<Self> {
        let launch =
            Launch::new(gpu_node.node, &Work::Tiles(work.clone()), &|value| gpu_node.spec(value).without_gaps());
        let values = work.operands.iter().flatten().copied().collect();
        Self::new(gpu_node, values, HostWork::Tiles(work, usize::from(!launch.needs.aligned)))
    }

    pub fn of_move(gpu_node: &mut GpuNode<'_>, own: &'static Move, sizes: Vec<usize>) -> Result<Self> {
        let ports = gpu_node.node.inputs[..own.reads()].iter().chain(gpu_node.node.outputs);
        Self::new(gpu_node, ports.map(|port| port.0).collect(), HostWork::Move(own, sizes))
    }

    fn new(gpu_node: &mut GpuNode<'_>, values: Vec<usize>, work: HostWork) -> Result<Self> {
        let (mut room, inputs) = (Room::default(), values.len() - gpu_node.node.outputs.len());
        let stage = |value: usize| room.stage(gpu_node, value, gpu_node.spec(value).without_gaps());
        let stages = values.into_iter().map(stage).collect();
        Ok(Self { work, mover: Mover::new(gpu_node)?, inputs, stages, room })
    }

    /// # Safety
    /// The copies have the inputs, and room for the outputs.
    unsafe fn run(&self, call: &GpuCall<'_>, copies: &[Memory]) -> Result<()> {
        let (session, operand) = (call.session, |at: usize| Raw::new(self.stages[at].wanted, copies[at].start()));
        // SAFETY, throughout: the copies are dense operands of the planned shapes.
        match &self.work {
            HostWork::Tiles(work, alignment) => {
                let step = (call.program, call.program.steps[call.index].node);
                let addresses = copies.iter().map(|copy| Address(copy.start())).collect();
                unsafe { work.run(step, (session, call.arguments), addresses, *alignment) }
            }
            HostWork::Move(own, sizes) => {
                let (input, output, draws) = (&operand, operand(self.inputs), session.draws());
                let scratch = Memory::zeroed(Device::Cpu, moves::scratch(own, &|at| input(at).spec, &output.spec))?;
                let call = MoveCall { own, sizes, input, format: None, output, threads: session, draws };
                unsafe { (MOVER.run)(&call, scratch.start()) }
            }
        }
    }
}

impl GpuOp for HostOp {
    fn symbol(&self) -> &'static str {
        match &self.work {
            HostWork::Tiles(work, alignment) => work.kernels[*alignment].symbol,
            HostWork::Move(own, _) => own.symbol(),
        }
    }

    fn scratch(&self) -> usize {
        self.room.0
    }

    fn is_on_host(&self) -> bool {
        true
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let (gpu, mover, stream) = (self.mover.gpu(), &self.mover, call.stream);
        let copies = self.stages.iter().map(|stage| Memory::zeroed(Device::Cpu, stage.wanted.bytes()));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let pairs = || self.stages.iter().zip(&copies);
        let is_needed = |(_, copy): &(&Stage, &Memory)| copy.len() > 0;
        // SAFETY: each copy has the bytes of its stage. Even after a failure, the stream is done with the copies before
        // they are freed.
        unsafe {
            let fetched = pairs().take(self.inputs).filter(is_needed).try_for_each(|(stage, copy)| {
                gpu.copy(stage.enter(mover, call)?.start, copy.start(), copy.len(), stream)
            });
            fetched.and(gpu.synchronize(stream))?;
            self.run(call, &copies)?;
            let returned = pairs().skip(self.inputs).filter(is_needed).try_for_each(|(stage, copy)| {
                gpu.copy(copy.start(), stage.place(call).start, copy.len(), stream)?;
                stage.leave(mover, call)
            });
            returned.and(gpu.synchronize(stream))
        }
    }
}
