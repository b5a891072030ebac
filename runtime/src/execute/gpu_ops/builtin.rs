//! Launches the kernels that are the same for every spec.

use std::ffi::CString;

use gearsmith_core::{Alignment, DType, GpuBuiltin, GpuTiling};

use crate::cuda::{Function, Gpu, Handle};
use crate::error::{Result, refuse};
use crate::execute::GpuNode;
use crate::tensor::Raw;

#[derive(Clone, Copy)]
pub(super) struct Builtin {
    pub gpu: &'static dyn Gpu,
    function: Function,
}

/// An operand of a built-in kernel, as `elements.cuh` declares it. Steps count bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Operand<const DIMS: usize> {
    pub start: *mut u8,
    pub dtype: u64,
    pub steps: [i64; DIMS],
}

impl<const DIMS: usize> Operand<DIMS> {
    pub const ABSENT: Self = Self { start: std::ptr::null_mut(), dtype: 0, steps: [0; DIMS] };

    /// `strides` count elements.
    pub fn new(raw: &Raw, strides: [isize; DIMS]) -> Self {
        let dtype = raw.spec.dtype();
        // Elements without kernels are only copied, so any dtype of their size stands for them.
        let is_alike = |each: &DType| *each == dtype || (!dtype.has_kernels() && each.size() == dtype.size());
        let number = [DType::F16, DType::I32, DType::I64].into_iter().find(is_alike).unwrap_or(dtype) as u64;
        Self { start: raw.start, dtype: number, steps: strides.map(|stride| stride as i64 * dtype.size() as i64) }
    }

    /// Whether its elements are neighbours along a dim, and each such line begins at a multiple of so many bytes.
    pub fn has_lines(&self, dim: usize, alignment: usize) -> bool {
        let others =
            self.steps.iter().enumerate().filter(|step| step.0 != dim).map(|step| step.1.unsigned_abs() as usize);
        self.steps[dim] == DType::ALL[self.dtype as usize].size() as i64
            && others.chain([self.start.addr()]).all(|bytes| bytes.is_multiple_of(alignment))
    }

    /// Has operands take 16 bytes along a dim of this size as one element, if all can, and returns whether they do.
    pub fn pack<const N: usize>(operands: [&mut Self; N], dim: usize, size: &mut u64) -> bool {
        let (dtype, can) = (operands[0].dtype, operands.iter().all(|it| it.has_lines(dim, Alignment::BYTES)));
        let pack = (Alignment::BYTES / DType::ALL[dtype as usize].size()) as u64;
        let packs = can && size.is_multiple_of(pack) && operands.iter().all(|it| it.dtype == dtype);
        if packs {
            operands.into_iter().for_each(|operand| operand.steps[dim] = Alignment::BYTES as i64);
            *size /= pack;
        }
        packs
    }
}

impl Builtin {
    pub fn new(gpu_node: &GpuNode<'_>, builtin: GpuBuiltin) -> Result<Self> {
        Self::with_score(gpu_node, builtin, None)
    }

    pub fn with_score(gpu_node: &GpuNode<'_>, builtin: GpuBuiltin, score: Option<usize>) -> Result<Self> {
        let (gpu, symbol) = (gpu_node.gpu(), CString::new(builtin.symbol(score)).unwrap_or_default());
        Ok(Self { gpu, function: gpu_node.code.function(gpu_node.session.device(), gpu, &symbol)? })
    }

    /// The threads for a built-in kernel in which each takes every so-manyth of `count` elements.
    pub fn threads_for(count: usize) -> usize {
        count.min(1 << 24).next_multiple_of(GpuBuiltin::THREADS)
    }

    /// Launches at least so many threads, in blocks of `each`.
    ///
    /// # Safety
    /// `parameter` is the built-in kernel's, and its operands are valid on the GPU until the stream has run it.
    pub unsafe fn launch<T>(&self, parameter: &T, [threads, each]: [usize; 2], stream: Handle) -> Result<()> {
        match threads.div_ceil(each) as u64 {
            0 => Ok(()),
            // SAFETY: `parameter` is the function's one argument, and the grid is within the GPU's limit.
            blocks @ ..=GpuTiling::MOST_BLOCKS => unsafe {
                self.gpu.launch(self.function, blocks as u32, each as u32, std::ptr::from_ref(parameter).cast(), stream)
            },
            _ => refuse!(Shape, "it needs more blocks than a GPU can launch"),
        }
    }
}
