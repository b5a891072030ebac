//! Camera bytes as a model's image on a GPU: a thread for each pixel of the result.

use gearsmith_core::GpuBuiltin;

use super::builtin::{Builtin, Operand};
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp, Reporter};
use crate::tensor::Raw;

pub(super) struct PixelsOp {
    builtin: Builtin,
    rounds: bool,
}

/// As `pixels.cuh` declares it.
#[repr(C)]
struct Parameter {
    count: u64,
    threads: u64,
    /// The bytes, the settings, the scale, the zero point and the result.
    operands: [Operand<4>; 5],
    /// Those of an image's bytes, with 0 for the last two if they are a mere count; and those of the result.
    shapes: [[u64; 3]; 2],
    reporter: Reporter,
}

impl PixelsOp {
    pub fn new(gpu_node: &GpuNode<'_>, rounds: bool) -> Result<Self> {
        Ok(Self { builtin: Builtin::new(gpu_node, GpuBuiltin::Pixels)?, rounds })
    }
}

impl GpuOp for PixelsOp {
    fn symbol(&self) -> &'static str {
        "pixels"
    }

    fn scratch(&self) -> usize {
        0
    }

    fn can_fail(&self) -> bool {
        true
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let operand = |raw: Raw| {
            let stride = |dim: usize| raw.spec.strides().get(dim).filter(|_| raw.spec.shape()[dim] > 1).copied();
            Operand::new(&raw, [0, 1, 2, 3].map(|dim| stride(dim).unwrap_or(0)))
        };
        let input =
            |position| if position < 2 || self.rounds { operand(call.input(position)) } else { Operand::ABSENT };
        let shape = |raw: Raw| [1, 2, 3].map(|dim| raw.spec.shape().get(dim).map_or(0, |&size| size as u64));
        let count: usize = call.output().spec.shape()[..3].iter().product();
        let threads = Builtin::threads_for(count);
        let parameter = Parameter {
            count: count as u64,
            threads: threads as u64,
            operands: [input(0), input(1), input(2), input(3), operand(call.output())],
            shapes: [call.input(0), call.output()].map(shape),
            reporter: Reporter::new(call.fault, call.index),
        };
        // SAFETY: the parameter is that of this kernel, and has only the call's operands.
        unsafe { self.builtin.launch(&parameter, [threads, GpuBuiltin::THREADS], call.stream) }
    }
}
