//! A contraction of bytes on a GPU, as one of the floats that they stand for.

use std::sync::Arc;

use gearsmith_core::DType;

use super::mover::{Mover, Moving, Op};
use super::stage::Room;
use crate::TensorSpec;
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp};
use crate::tensor::Raw;

pub(super) struct BytesOp {
    inner: Arc<dyn GpuOp>,
    mover: Mover,
    /// The value, the layout and the place of the floats, and those of sums that are to be integers.
    floats: (usize, TensorSpec, usize),
    sums: Option<(usize, TensorSpec, usize)>,
    /// What comes before the scratch of the inner op.
    room: Room,
}

impl BytesOp {
    pub fn new(
        gpu_node: &mut GpuNode<'_>,
        inner: impl FnOnce(&mut GpuNode<'_>) -> Result<Arc<dyn GpuOp>>,
    ) -> Result<Self> {
        let (x, y, mut room) = (gpu_node.input(0), gpu_node.output(), Room::default());
        let (own, is_exact) = ([x, y].map(|value| gpu_node.values[value]), gpu_node.spec(y).dtype() == DType::I32);
        for value in [x].into_iter().chain(is_exact.then_some(y)) {
            gpu_node.values[value] = Some(gpu_node.spec(value).without_gaps().with_dtype(DType::F32));
        }
        let inner = inner(gpu_node);
        let mut place = |value: usize, own: Option<TensorSpec>| {
            let spec = std::mem::replace(&mut gpu_node.values[value], own).expect("it is present");
            (value, spec, room.take(spec.bytes()))
        };
        let (floats, sums) = (place(x, own[0]), is_exact.then(|| place(y, own[1])));
        Ok(Self { inner: inner?, mover: Mover::new(gpu_node)?, floats, sums, room })
    }
}

impl GpuOp for BytesOp {
    fn symbol(&self) -> &'static str {
        self.inner.symbol()
    }

    fn scratch(&self) -> usize {
        self.room.0.saturating_add(self.inner.scratch())
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let placed = |(_, spec, at): (usize, TensorSpec, usize)| Raw::new(spec, call.scratch.wrapping_add(at));
        let raw = |value| {
            self.sums
                .into_iter()
                .chain([self.floats])
                .find(|it| it.0 == value)
                .map_or_else(|| (call.raw)(value), placed)
        };
        let count = call.program.steps[call.index].node.inputs.len();
        let [scale, zero] = [count - 2, count - 1].map(|position| call.input(position));
        let [scale, zero] =
            [scale, zero].map(|one| TensorSpec::new(one.spec.dtype(), [1; 0]).map(|it| Raw::new(it, one.start)));
        let operands = [&placed(self.floats), &call.input(0), &scale?, &zero?];
        // SAFETY: the operands are the call's, or lie in its scratch before that of the inner op.
        unsafe {
            self.mover.launch(Moving::over(Op::Dequantize, operands, None), call.stream)?;
            self.inner.queue(&GpuCall { raw: &raw, scratch: call.scratch.wrapping_add(self.room.0), ..*call })?;
            let round = self.sums.map(|sums| Moving::over(Op::Round, [&call.output(), &placed(sums)], None));
            round.map_or(Ok(()), |round| self.mover.launch(round, call.stream))
        }
    }
}
