//! A tile function in a graph that is on a GPU: its inputs go to the host, and its outputs come back.

use super::mover::Mover;
use super::stage::{Room, Stage};
use crate::Device;
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp, Launch, TileWork, Work};
use crate::memory::{Address, Memory};

pub(super) struct HostOp {
    work: TileWork,
    alignment: usize,
    mover: Mover,
    /// The inputs, then the outputs.
    stages: Vec<Stage>,
    inputs: usize,
    room: Room,
}

impl HostOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, work: TileWork) -> Result<Self> {
        let (node, mut room) = (gpu_node.node, Room::default());
        let is_aligned =
            Launch::new(node, &Work::Tiles(work.clone()), &|value| gpu_node.spec(value).without_gaps()).needs.aligned;
        let values = work.operands.iter().flatten();
        let stages: Vec<_> =
            values.map(|&value| room.stage(gpu_node, value, gpu_node.spec(value).without_gaps())).collect();
        let (alignment, mover) = (usize::from(!is_aligned), Mover::new(gpu_node)?);
        Ok(Self { work, alignment, mover, inputs: stages.len() - node.outputs.len(), stages, room })
    }
}

impl GpuOp for HostOp {
    fn symbol(&self) -> &'static str {
        self.work.kernels[self.alignment].symbol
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

            let step = (call.program, call.program.steps[call.index].node);
            let addresses = copies.iter().map(|copy| Address(copy.start())).collect();
            self.work.run(step, (call.session, call.arguments), addresses, self.alignment)?;

            let returned = pairs().skip(self.inputs).filter(is_needed).try_for_each(|(stage, copy)| {
                gpu.copy(copy.start(), stage.place(call).start, copy.len(), stream)?;
                stage.leave(mover, call)
            });
            returned.and(gpu.synchronize(stream))
        }
    }
}
