//! The built-in kernel that moves elements of any dtype and strides.

use gearsmith_core::{Alignment, DType, GpuBuiltin, limits};

use super::builtin::{Builtin, Operand};
use crate::cuda::{Gpu, Handle};
use crate::error::Result;
use crate::execute::{GpuNode, Reporter};
use crate::moves::loops::Loops;
use crate::tensor::Raw;

const DIMS: usize = limits::RANK + 1;

/// As `moves.cuh` declares it.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(super) enum Op {
    Copy,
    Add,
    CopyPacks,
    AddPacks,
    Zero,
    Count,
    List,
    Gather,
    Scatter,
    Scan,
    Top,
    Dequantize,
    Round,
}

/// The built-in kernel's parameter.
#[repr(C)]
pub(super) struct Moving {
    op: Op,
    pub detail: u32,
    ranks: [u32; 2],
    /// The turns of the loops that threads share, and of those that each goes through.
    pub counts: [u64; 2],
    threads: u64,
    sizes: [u64; DIMS],
    operands: [Operand<DIMS>; 4],
    pub numbers: [i64; Self::NUMBERS],
    pub reporter: Reporter,
}

impl Moving {
    pub const NUMBERS: usize = 2 * DIMS;

    pub fn new<const N: usize>(op: Op, raws: [&Raw; N], shared: &Loops<N>, own: &Loops<N>) -> Self {
        let (mut sizes, mut operands) = ([1; DIMS], [Operand::ABSENT; 4]);
        operands.iter_mut().zip(raws).for_each(|(operand, raw)| *operand = Operand::new(raw, [0; DIMS]));
        for (dim, (size, steps)) in shared.0.iter().rev().chain(own.0.iter().rev()).enumerate() {
            sizes[dim] = *size as u64;
            operands.iter_mut().zip(steps).for_each(|(operand, &step)| operand.steps[dim] = step as i64);
        }
        let ranks = [shared, own].map(|loops| loops.0.len() as u32);
        let counts = [shared, own].map(|loops| loops.0.iter().map(|each| each.0 as u64).product());
        let (numbers, reporter) = ([0; Self::NUMBERS], Reporter::new(None, 0));
        Self { op, detail: 0, ranks, counts, threads: 0, sizes, operands, numbers, reporter }
    }

    /// Over the elements of the first operand, but for one of its dims. The others broadcast to it.
    pub fn over<const N: usize>(op: Op, raws: [&Raw; N], without: Option<usize>) -> Self {
        Self::new(op, raws, &Loops::over(raws[0].spec.shape(), raws, without).nearest_inside(0), &Loops::new([]))
            .in_packs(raws[0].spec.dtype())
    }

    /// The same in packs of 16 bytes, where it is a copy or a sum of aligned lines of one dtype.
    fn in_packs(mut self, dtype: DType) -> Self {
        let (op, operands) = match self.op {
            Op::Copy if dtype != DType::Bool => (Op::CopyPacks, &mut self.operands[..2]),
            Op::Add => (Op::AddPacks, &mut self.operands[..3]),
            _ => return self,
        };
        let (pack, first) = ((Alignment::BYTES / dtype.size()) as u64, operands[0].dtype);
        let has_packs = |Operand { start, dtype: own, steps }: &Operand<DIMS>| {
            let mut starts = steps[1..].iter().map(|step| step.unsigned_abs() as usize).chain([start.addr()]);
            *own == first && steps[0] == dtype.size() as i64 && starts.all(|it| it.is_multiple_of(Alignment::BYTES))
        };
        if self.sizes[0].is_multiple_of(pack) && operands.iter().all(has_packs) {
            operands.iter_mut().for_each(|operand| operand.steps[0] = Alignment::BYTES as i64);
            (self.op, self.sizes[0], self.counts[0]) = (op, self.sizes[0] / pack, self.counts[0] / pack);
        }
        self
    }
}

#[derive(Clone, Copy)]
pub(super) struct Mover(Builtin);

/// # Safety
/// For each method, the operands are valid on the GPU until the stream has run it, and what it writes overlaps no other.
impl Mover {
    pub fn new(gpu_node: &GpuNode<'_>) -> Result<Self> {
        Builtin::new(gpu_node, GpuBuiltin::Move).map(Self)
    }

    pub fn gpu(&self) -> &'static dyn Gpu {
        self.0.gpu
    }

    pub unsafe fn launch(&self, moving: Moving, stream: Handle) -> Result<()> {
        let threads = Builtin::threads_for(moving.counts[0] as usize);
        // SAFETY: `Moving` is the parameter of this kernel, and its operands are valid until the stream has run it.
        unsafe { self.0.launch(&Moving { threads: threads as u64, ..moving }, [threads, GpuBuiltin::THREADS], stream) }
    }

    /// Broadcasts and converts. With nothing to copy it writes zeros.
    pub unsafe fn fill(&self, to: &Raw, from: Option<&Raw>, stream: Handle) -> Result<()> {
        let moving =
            from.map_or_else(|| Moving::over(Op::Zero, [to], None), |it| Moving::over(Op::Copy, [to, it], None));
        // SAFETY: the move covers just `to` and `from`, which are valid until the stream has run it.
        unsafe { self.launch(moving, stream) }
    }
}
