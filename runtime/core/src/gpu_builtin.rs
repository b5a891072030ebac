//! The GPU's kernels that are the same for every spec.

use std::fmt;

use crate::DType;

/// It prints as its symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuBuiltin {
    /// Every move, and the copies around a library's call.
    Move,
    Pooling,
    /// For any dtypes and sizes.
    Attention,
    /// For a 16-bit dtype, and heads of up to one of [`GpuBuiltin::HEAD_SIZES`].
    TensorAttention(DType, usize),
}

impl GpuBuiltin {
    /// The most in a block.
    pub const THREADS: usize = 128;
    pub const HEAD_SIZES: [usize; 3] = [32, 64, 128];

    /// The kernel for attention on `q`, `k` and `v` of these dtypes, with keys and values of these sizes.
    pub fn attention(dtypes: [DType; 3], sizes: [usize; 2]) -> Self {
        let are_short = dtypes[0].size() == 2 && dtypes == [dtypes[0]; 3];
        let holds = |most: &usize| sizes.iter().all(|size| (1..=*most).contains(size) && size.is_multiple_of(8));
        let most = Self::HEAD_SIZES.into_iter().find(holds).filter(|_| are_short);
        most.map_or(Self::Attention, |most| Self::TensorAttention(dtypes[0], most))
    }
}

impl fmt::Display for GpuBuiltin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Move => f.write_str("gearsmith_move"),
            Self::Pooling => f.write_str("gearsmith_pooling"),
            Self::Attention => f.write_str("gearsmith_attention"),
            Self::TensorAttention(dtype, size) => write!(f, "gearsmith_attention_{dtype}_{size}"),
        }
    }
}
