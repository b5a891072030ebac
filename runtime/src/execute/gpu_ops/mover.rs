//! The built-in kernel that moves elements of any dtype and strides.

use gearsmith_core::{DType, GpuBuiltin, limits};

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
    Gather,
    Unclaim,
    Claim,
    Scatter,
    Zero,
    Count,
    List,
    Dequantize,
    Round,
    Scan,
    Top,
}

/// The parameter of this built-in kernel, and of that for lines.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Moving {
    pub op: Op,
    pub detail: u32,
    rank: u32,
    is_packed: u16,
    pub is_by_blocks: u16,
    pub count: u64,
    pub threads: u64,
    sizes: [u64; DIMS],
    operands: [Operand<DIMS>; 4],
    pub numbers: [i64; Self::NUMBERS],
    pub claims: *mut u8,
    pub reporter: Reporter,
}

impl Moving {
    pub const NUMBERS: usize = 2 * DIMS;

    pub fn new<const N: usize>(op: Op, raws: [&Raw; N], loops: &Loops<N>) -> Self {
        let (mut sizes, mut operands) = ([1; DIMS], [Operand::ABSENT; 4]);
        operands.iter_mut().zip(raws).for_each(|(operand, raw)| *operand = Operand::new(raw, [0; DIMS]));
        for (dim, (size, steps)) in loops.0.iter().rev().enumerate() {
            sizes[dim] = *size as u64;
            operands.iter_mut().zip(steps).for_each(|(operand, &step)| operand.steps[dim] = step as i64);
        }
        Self {
            op,
            detail: 0,
            rank: loops.0.len() as u32,
            is_packed: 0,
            is_by_blocks: 0,
            count: sizes.iter().product(),
            threads: 0,
            sizes,
            operands,
            numbers: [0; Self::NUMBERS],
            claims: std::ptr::null_mut(),
            reporter: Reporter::new(None, 0),
        }
    }

    /// Over the elements of the first operand, but for one of its dims. The others broadcast to it.
    pub fn over<const N: usize>(op: Op, raws: [&Raw; N], without: Option<usize>) -> Self {
        let moving = Self::new(op, raws, &Loops::over(raws[0].spec.shape(), raws, without).nearest_inside(0));
        if matches!(op, Op::Copy) { moving.in_packs(1) } else { moving }
    }

    /// The same in packs of 16 bytes, if the first operand and this one have them, and any between them stand still.
    pub fn in_packs(mut self, other: usize) -> Self {
        let [first, between @ .., last] = &mut self.operands[..=other] else { unreachable!("it is not the first") };
        // A copy of booleans makes each 0 or 1.
        let may = DType::ALL[first.dtype as usize] != DType::Bool && between.iter().all(|it| it.steps[0] == 0);
        self.is_packed = (may && Operand::pack([first, last], 0, &mut self.sizes[0])).into();
        Self { count: self.sizes.iter().product(), ..self }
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
        let threads = Builtin::threads_for(moving.count as usize);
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
