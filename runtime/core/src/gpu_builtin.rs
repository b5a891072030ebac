//! The GPU's kernels that are the same for every spec, and what a call of one of its libraries takes on.

use std::fmt;

use crate::DType;

/// It prints as its symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuBuiltin {
    /// Copies, gathers and scatters, those around a library's call too.
    Move,
    /// Scans and rankings.
    Lines,
    Pooling,
    Pixels,
    /// For any dtypes and sizes.
    Attention,
    /// For a 16-bit dtype, and heads of up to one of [`GpuBuiltin::HEAD_SIZES`].
    TensorAttention(DType, usize, GpuMask),
    /// Joins the results of attention over spans of the keys.
    AttentionMerge,
}

/// The mask that a kernel of attention is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GpuMask {
    None,
    Of(DType),
    /// One with a second operand, which says what is seen.
    Any,
}

/// What a contraction may run in the same call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GpuFusion {
    None,
    /// The next, a map that adds its input at this position, or takes the ReLU, or both in that order.
    Epilogue {
        addend: Option<usize>,
        relu: bool,
    },
    /// So many products of the same `a`, whose weights then lie side by side.
    Products(usize),
    /// For attention, the score function of this number, which has kernels of its own.
    Score(usize),
}

impl GpuBuiltin {
    /// The most in a block, and in one of [`GpuBuiltin::Lines`].
    pub const THREADS: usize = 128;
    pub const LINE_THREADS: usize = 1024;
    pub const HEAD_SIZES: [usize; 3] = [32, 64, 128];

    /// The kernel for attention with keys and values of these sizes. `dtypes` are those of the inputs that are present.
    pub fn attention(dtypes: &[DType], sizes: [usize; 2]) -> Self {
        let are_short = dtypes[0].size() == 2 && dtypes[..3] == [dtypes[0]; 3];
        let holds = |most: &usize| sizes.iter().all(|size| (1..=*most).contains(size) && size.is_multiple_of(8));
        let mask = match dtypes[3..] {
            [] => GpuMask::None,
            [dtype] => GpuMask::Of(dtype),
            _ => GpuMask::Any,
        };
        let most = Self::HEAD_SIZES.into_iter().find(holds).filter(|_| are_short);
        most.map_or(Self::Attention, |most| Self::TensorAttention(dtypes[0], most, mask))
    }

    /// Its symbol, with the number of any score function.
    pub fn symbol(self, score: Option<usize>) -> String {
        score.map_or_else(|| self.to_string(), |score| format!("{self}_score{score}"))
    }
}

impl fmt::Display for GpuBuiltin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Move => f.write_str("gearsmith_move"),
            Self::Lines => f.write_str("gearsmith_lines"),
            Self::Pooling => f.write_str("gearsmith_pooling"),
            Self::Pixels => f.write_str("gearsmith_pixels"),
            Self::Attention => f.write_str("gearsmith_attention"),
            Self::TensorAttention(dtype, size, mask) => {
                write!(f, "gearsmith_attention_{dtype}_{size}")?;
                match mask {
                    GpuMask::None => Ok(()),
                    GpuMask::Of(dtype) => write!(f, "_{dtype}_mask"),
                    GpuMask::Any => f.write_str("_any_mask"),
                }
            }
            Self::AttentionMerge => f.write_str("gearsmith_attention_merge"),
        }
    }
}
