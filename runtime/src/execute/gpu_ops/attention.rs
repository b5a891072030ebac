//! Attention on a GPU. A warp has 16 queries on the tensor cores, or else one query and 128 of its values.

use gearsmith_core::contraction::{Attention, Heads, Undefined};
use gearsmith_core::{Alignment, Dim, GpuBuiltin};

use super::builtin::{Builtin, Operand};
use super::mover::Mover;
use super::stage::{Room, Stage};
use crate::TensorSpec;
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp};
use crate::moves::loops::step;
use crate::tensor::Raw;

const WARP: usize = 32;

pub(super) struct AttentionOp {
    attention: &'static Attention,
    heads: Heads,
    builtin: Builtin,
    mover: Mover,
    /// `q`, `k` and `v`, if they go to the tensor cores, which read 16 bytes at a time.
    stages: Option<[Stage; 3]>,
    room: Room,
}

/// As `attention.cuh` declares it. Dims are in the order BNSD.
#[repr(C)]
struct Parameter {
    inputs: [Operand<4>; 3],
    mask: Operand<4>,
    is_seen: Operand<4>,
    y: Operand<4>,
    warps: u64,
    warps_per_head: u64,
    heads: u64,
    heads_per_key: u64,
    queries: i64,
    keys: i64,
    key_size: i64,
    value_size: i64,
    scale: f32,
    causal: u32,
    undefined: Undefined,
}

impl AttentionOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, attention: &'static Attention) -> Result<Self> {
        let (specs, mut room) = ([0, 1, 2].map(|position| gpu_node.spec(gpu_node.input(position))), Room::default());
        let heads = attention.heads(&specs.each_ref().map(TensorSpec::shape));
        let builtin = GpuBuiltin::attention(specs.map(|spec| spec.dtype()), [heads.key_size, heads.value_size]);
        let stage = |position: usize| {
            let spec = specs[position];
            let is_aligned = |&stride: &isize| stride > 0 && (2 * stride as usize).is_multiple_of(Alignment::BYTES);
            let has_rows = matches!(spec.strides(), [outer @ .., 1] if outer.iter().all(is_aligned));
            room.stage(gpu_node, gpu_node.input(position), if has_rows { spec } else { spec.without_gaps() })
        };
        let stages = (builtin != GpuBuiltin::Attention).then(|| [0, 1, 2].map(stage));
        Ok(Self {
            attention,
            heads,
            builtin: Builtin::new(gpu_node, builtin)?,
            mover: Mover::new(gpu_node)?,
            stages,
            room,
        })
    }
}

impl GpuOp for AttentionOp {
    fn symbol(&self) -> &'static str {
        if self.stages.is_some() { "attention_tensor_cores" } else { "attention" }
    }

    fn scratch(&self) -> usize {
        self.room.0
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let Heads { batch, heads, key_heads, queries, keys, key_size, value_size } = self.heads;
        let (Attention { input, output, scale, causal, undefined, .. }, y) = (*self.attention, call.output());
        if y.spec.is_empty() {
            return Ok(());
        }
        let mut inputs = [Operand::ABSENT; 3];
        for (position, size) in [key_size, key_size, value_size].into_iter().enumerate() {
            // SAFETY: the call's operands and scratch stay valid until the stream has run the step.
            let staged = self.stages.map(|stages| unsafe { stages[position].enter(&self.mover, call) });
            let raw = staged.unwrap_or_else(|| Ok(call.input(position)))?;
            inputs[position] = Operand::new(&raw, input.strides(raw.spec.strides(), size));
        }
        let mask = |mask: Raw| {
            let along = |dim: usize| (dim + mask.spec.shape().len()).checked_sub(4).map_or(0, |dim| step(&mask, dim));
            Operand { steps: [0, 1, 2, 3].map(|dim| along(dim) as i64), ..Operand::new(&mask, [0; 4]) }
        };
        let warps_per_head =
            if self.stages.is_some() { queries.div_ceil(16) } else { queries * value_size.div_ceil(4 * WARP) };
        let warps = Dim::product(&[batch, heads, warps_per_head]);
        let parameter = Parameter {
            inputs,
            mask: call.optional(3).map_or(Operand::ABSENT, mask),
            is_seen: call.optional(4).map_or(Operand::ABSENT, mask),
            y: Operand::new(&y, output.strides(y.spec.strides(), value_size)),
            warps: warps as u64,
            warps_per_head: warps_per_head as u64,
            heads: heads as u64,
            heads_per_key: (heads / key_heads) as u64,
            queries: queries as i64,
            keys: keys as i64,
            key_size: key_size as i64,
            value_size: value_size as i64,
            scale: scale.unwrap_or((1.0 / (key_size as f64).sqrt()) as f32),
            causal: causal.into(),
            undefined,
        };
        // Warps that share a block share its cache, but a few had better spread over the GPU.
        let each = if warps < 1024 { WARP } else { GpuBuiltin::THREADS };
        // SAFETY: the parameter is that of this kernel, and has only the call's operands and their staged copies.
        unsafe { self.builtin.launch(&parameter, [warps.saturating_mul(WARP), each], call.stream) }
    }
}
