//! Pooling on a GPU: a thread for each output.

use gearsmith_core::GpuBuiltin;
use gearsmith_core::contraction::Pooling;

use super::builtin::{Builtin, Operand};
use crate::error::Result;
use crate::execute::{GpuCall, GpuNode, GpuOp};

pub(super) struct PoolingOp {
    pooling: &'static Pooling,
    builtin: Builtin,
}

/// As `pooling.cuh` declares it. Dims are in the order NCHW.
#[repr(C)]
struct Parameter {
    count: u64,
    threads: u64,
    x: Operand<4>,
    y: Operand<4>,
    sizes: [u64; 4],
    axes: [Axis; 2],
    statistic: u32,
    channels_last: u32,
}

#[repr(C)]
struct Axis {
    pixels: i64,
    taps: i64,
    stride: i64,
    dilation: i64,
    before: i64,
    after: i64,
}

impl PoolingOp {
    pub fn new(gpu_node: &GpuNode<'_>, pooling: &'static Pooling) -> Result<Self> {
        Ok(Self { pooling, builtin: Builtin::new(gpu_node, GpuBuiltin::Pooling)? })
    }
}

impl GpuOp for PoolingOp {
    fn symbol(&self) -> &'static str {
        "pooling"
    }

    fn scratch(&self) -> usize {
        0
    }

    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()> {
        let (Pooling { window, kernel, statistic }, x, y) = (self.pooling, call.input(0), call.output());
        let axis = |axis: usize| {
            let pixels = window.image(x.spec.shape())[2 + axis];
            let [before, after] = window.pads(axis, pixels, kernel[axis]);
            let [pixels, taps, stride, dilation, before, after] =
                [pixels, kernel[axis], window.strides[axis], window.dilations[axis], before, after].map(|it| it as i64);
            Axis { pixels, taps, stride, dilation, before, after }
        };
        let (threads, strides) = (Builtin::threads_for(y.spec.len()), window.image(y.spec.strides()));
        let parameter = Parameter {
            count: y.spec.len() as u64,
            threads: threads as u64,
            x: Operand::new(&x, window.image(x.spec.strides())),
            y: Operand::new(&y, strides),
            sizes: window.image(y.spec.shape()).map(|size| size as u64),
            axes: [0, 1].map(axis),
            statistic: *statistic as u32,
            channels_last: (strides[1].abs() < strides[3].abs()).into(),
        };
        // SAFETY: the parameter is that of this kernel, and has only the call's operands.
        unsafe { self.builtin.launch(&parameter, [threads, GpuBuiltin::THREADS], call.stream) }
    }
}
