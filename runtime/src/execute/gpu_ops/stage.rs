//! Brings an operand into the dtype, the strides and the alignment that a GPU op was planned for.

use gearsmith_core::Alignment;

use super::mover::Mover;
use crate::TensorSpec;
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode};
use crate::memory::CACHE_LINE;
use crate::tensor::Raw;

/// The scratch of a GPU op, while it is shared out.
#[derive(Clone, Copy, Default)]
pub(super) struct Room(pub usize);

/// An operand, and the place for its copy.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    value: usize,
    /// Its layout, unless that is the caller's to choose.
    lies: Option<TensorSpec>,
    pub wanted: TensorSpec,
    at: usize,
}

impl Room {
    /// What cuBLASLt asks of its workspace.
    const ALIGN: usize = 256;

    pub fn take(&mut self, bytes: usize) -> usize {
        let at = self.0;
        self.0 = at.saturating_add(bytes).checked_next_multiple_of(CACHE_LINE).unwrap_or(usize::MAX);
        at
    }

    /// The same for a library's workspace, which [`Room::workspace`] then finds.
    pub fn take_workspace(&mut self, bytes: usize) -> usize {
        self.take(if bytes == 0 { 0 } else { bytes.saturating_add(Self::ALIGN) })
    }

    pub fn workspace(call: &GpuCall<'_>, at: usize) -> *mut u8 {
        call.scratch.wrapping_add(at).map_addr(|address| address.next_multiple_of(Self::ALIGN))
    }

    /// `wanted` has a shape that the value broadcasts to. It has no gaps, unless it is the value's own layout.
    pub fn stage(&mut self, gpu_node: &mut GpuNode<'_>, value: usize, wanted: TensorSpec) -> Stage {
        let is_weight = gpu_node.definition.weight(value).is_some();
        if is_weight && gpu_node.readers[value] == 1 && gpu_node.spec(value).shape() == wanted.shape() {
            gpu_node.values[value] = Some(wanted);
        }
        // What the caller passes, and a view, may turn out to be unaligned.
        let is_intermediate = gpu_node.definition.is_intermediate(value);
        let is_written = value == gpu_node.output() || gpu_node.node.outputs.iter().any(|port| port.0 == value);
        let lies = (is_weight || is_intermediate).then(|| gpu_node.spec(value));
        let is_sure = (is_weight || is_written) && lies == Some(wanted);
        Stage {
            value,
            lies,
            wanted,
            at: self.take(if is_sure { 0 } else { wanted.span().len() * wanted.dtype().size() }),
        }
    }
}

impl Stage {
    /// The value as it was when the GPU op was planned, for which it may stand for a whole concatenation.
    fn own(&self, call: &GpuCall<'_>) -> Raw {
        let raw = (call.raw)(self.value);
        Raw { spec: self.lies.unwrap_or(raw.spec), ..raw }
    }

    /// Where the GPU op is to read or write it.
    pub fn place(&self, call: &GpuCall<'_>) -> Raw {
        match self.own(call) {
            own if own.spec == self.wanted && own.start.addr().is_multiple_of(Alignment::BYTES) => own,
            _ => Raw::new(self.wanted, call.scratch.wrapping_add(self.at)),
        }
    }

    /// Whether the value lies elsewhere than at its place.
    fn is_copied(&self, call: &GpuCall<'_>) -> bool {
        self.place(call).start != self.own(call).start
    }

    /// Has an input at its place, and returns that.
    ///
    /// # Safety
    /// As for [`GpuOp::queue`](crate::execute::GpuOp::queue).
    pub unsafe fn enter(&self, mover: &Mover, call: &GpuCall<'_>) -> Result<Raw> {
        let place = self.place(call);
        if self.is_copied(call) {
            // SAFETY: the value is an operand of the call, and its place lies in the call's scratch.
            unsafe { mover.fill(&place, Some(&self.own(call)), call.stream) }?;
        }
        Ok(place)
    }

    /// Takes an output from its place to where it belongs.
    ///
    /// # Safety
    /// The same.
    pub unsafe fn leave(&self, mover: &Mover, call: &GpuCall<'_>) -> Result<()> {
        if !self.is_copied(call) {
            return Ok(());
        }
        // SAFETY: the value is an output of the call, and its place lies in the call's scratch.
        unsafe { mover.fill(&self.own(call), Some(&self.place(call)), call.stream) }
    }
}
