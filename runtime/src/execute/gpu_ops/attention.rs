//! Attention on a GPU. A block has 64 rows on the tensor cores, or else a warp has one row and 128 of its values.

use gearsmith_core::contraction::{Attention, Heads, Undefined};
use gearsmith_core::{Alignment, Dim, GpuBuiltin, GpuMask};

use super::builtin::{Builtin, Operand};
use super::mover::Mover;
use super::stage::{Room, Stage};
use crate::TensorSpec;
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp};
use crate::moves::loops::step;
use crate::tensor::Raw;

const WARP: usize = 32;
/// With fewer warps than this, long rows of keys are cut into spans: multiples of `KEYS`, and no shorter than `SPAN`.
const ENOUGH_WARPS: usize = 2048;
const KEYS: usize = 64;
const SPAN: usize = 2 * KEYS;

pub(super) struct AttentionOp {
    attention: &'static Attention,
    heads: Heads,
    builtin: Builtin,
    /// How many units of work share the rows of a group, and how many keys each has.
    parts: usize,
    span: usize,
    /// The second kernel and the place of what it merges, if there are several spans.
    merge: Option<(Builtin, usize)>,
    mover: Mover,
    /// `q`, `k` and `v`, if they go to the tensor cores, which read 16 bytes at a time.
    stages: Option<[Stage; 3]>,
    /// A mask that they take with its keys as neighbours.
    mask: Option<Stage>,
    room: Room,
}

/// As `attention.cuh` declares it. Dims are in the order BNSD.
#[repr(C)]
struct Parameter {
    inputs: [Operand<4>; 3],
    mask: Operand<4>,
    is_seen: Operand<4>,
    y: Operand<4>,
    units: u64,
    parts: u64,
    spans: u64,
    key_heads: u64,
    heads_per_key: u64,
    queries: i64,
    keys: i64,
    span: i64,
    window: i64,
    key_size: i64,
    value_size: i64,
    partials: *mut u8,
    scale: f32,
    causal: u32,
    undefined: Undefined,
    takes_pairs: u32,
}

impl AttentionOp {
    pub fn new(gpu_node: &mut GpuNode<'_>, attention: &'static Attention, score: Option<usize>) -> Result<Self> {
        let (specs, mut room) = ([0, 1, 2].map(|position| gpu_node.spec(gpu_node.input(position))), Room::default());
        let heads = attention.heads(&specs.each_ref().map(TensorSpec::shape));
        let dtypes: Vec<_> =
            (0..5).filter_map(|position| Some(gpu_node.spec(gpu_node.optional(position)?).dtype())).collect();
        let builtin = GpuBuiltin::attention(&dtypes, [heads.key_size, heads.value_size]);
        let stage = |position: usize| {
            let spec = specs[position];
            let is_aligned = |&stride: &isize| stride > 0 && (2 * stride as usize).is_multiple_of(Alignment::BYTES);
            let has_rows = matches!(spec.strides(), [outer @ .., 1] if outer.iter().all(is_aligned));
            room.stage(gpu_node, gpu_node.input(position), if has_rows { spec } else { spec.without_gaps() })
        };
        let stages = (builtin != GpuBuiltin::Attention).then(|| [0, 1, 2].map(stage));
        let mask = gpu_node.optional(3).filter(|_| matches!(builtin, GpuBuiltin::TensorAttention(.., GpuMask::Of(_))));
        let mask = mask.map(|value| {
            let own = gpu_node.spec(value);
            let outer = &own.shape()[..own.shape().len().saturating_sub(1)];
            let has_keys = own.shape().last() == Some(&heads.keys) && own.strides().last() == Some(&1);
            let wanted = if has_keys { Ok(own) } else { TensorSpec::new(own.dtype(), [outer, &[heads.keys]].concat()) };
            wanted.map(|wanted| room.stage(gpu_node, value, wanted))
        });
        let mask = mask.transpose()?;

        let (groups, rows) = (heads.batch * heads.key_heads, heads.queries * heads.heads / heads.key_heads.max(1));
        let (parts, warps) = match stages {
            Some(_) => (rows.div_ceil(GpuBuiltin::THREADS / 2), GpuBuiltin::THREADS / WARP),
            None => (rows * heads.value_size.div_ceil(4 * WARP), 1),
        };
        // Merging costs about as much as two spans.
        let spans = (ENOUGH_WARPS / Dim::product(&[groups, parts, warps]).max(1)).min(heads.keys / SPAN);
        let span = heads.keys.div_ceil(if spans < 4 { 1 } else { spans }).max(1).next_multiple_of(KEYS);
        let merge = (span < heads.keys).then(|| {
            let bytes =
                Dim::product(&[groups, rows, heads.keys.div_ceil(span), heads.value_size + 2, size_of::<f32>()]);
            Builtin::new(gpu_node, GpuBuiltin::AttentionMerge).map(|merge| (merge, room.take(bytes)))
        });
        Ok(Self {
            attention,
            heads,
            parts,
            span,
            merge: merge.transpose()?,
            builtin: Builtin::with_score(gpu_node, builtin, score)?,
            mover: Mover::new(gpu_node)?,
            stages,
            mask,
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
        let (Attention { input, output, scale, causal, undefined, window, .. }, y) = (*self.attention, call.output());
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
        // SAFETY: the mask and the scratch stay valid until the stream has run the step.
        let staged_mask = self.mask.map(|stage| unsafe { stage.enter(&self.mover, call) }).transpose()?;
        let mask = |mask: Raw| {
            let along = |dim: usize| (dim + mask.spec.shape().len()).checked_sub(4).map_or(0, |dim| step(&mask, dim));
            Operand { steps: [0, 1, 2, 3].map(|dim| along(dim) as i64), ..Operand::new(&mask, [0; 4]) }
        };
        let (y, spans) =
            (Operand::new(&y, output.strides(y.spec.strides(), value_size)), keys.div_ceil(self.span).max(1));
        let units = Dim::product(&[batch, key_heads, spans, self.parts]);
        let mut parameter = Parameter {
            inputs,
            mask: staged_mask.or(call.optional(3)).map_or(Operand::ABSENT, mask),
            is_seen: call.optional(4).map_or(Operand::ABSENT, mask),
            y,
            units: units as u64,
            parts: self.parts as u64,
            spans: spans as u64,
            key_heads: key_heads as u64,
            heads_per_key: (heads / key_heads) as u64,
            queries: queries as i64,
            keys: keys as i64,
            span: self.span as i64,
            window: window.unwrap_or(queries + keys) as i64,
            key_size: key_size as i64,
            value_size: value_size as i64,
            partials: call.scratch.wrapping_add(self.merge.map_or(0, |merge| merge.1)),
            scale: scale.unwrap_or((1.0 / (key_size as f64).sqrt()) as f32),
            causal: causal.into(),
            undefined,
            takes_pairs: (spans == 1 && y.dtype == inputs[0].dtype && y.has_lines(3, size_of::<u32>())).into(),
        };
        let grid = match self.stages {
            Some(_) => [units.saturating_mul(GpuBuiltin::THREADS), GpuBuiltin::THREADS],
            // Warps that share a block share its cache, but a few had better spread over the GPU.
            None => [units.saturating_mul(WARP), if units < 1024 { WARP } else { GpuBuiltin::THREADS }],
        };
        // SAFETY, throughout: the parameter is that of both kernels, and has only the call's operands and scratch.
        unsafe { self.builtin.launch(&parameter, grid, call.stream) }?;
        let Some((merge, _)) = self.merge else { return Ok(()) };
        let threads = call.output().spec.len();
        (parameter.units, parameter.parts) = (threads as u64, (threads / (batch * key_heads)) as u64);
        unsafe { merge.launch(&parameter, [threads, GpuBuiltin::THREADS], call.stream) }
    }
}
