//! Pooling on a GPU: a thread for each output, or for 16 bytes of its channels.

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
    channels_last: u16,
    is_packed: u16,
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
        let (strides, mut sizes) =
            (window.image(y.spec.strides()), window.image(y.spec.shape()).map(|size| size as u64));
        let (mut x, mut y) = (Operand::new(&x, window.image(x.spec.strides())), Operand::new(&y, strides));
        let is_packed = Operand::pack([&mut x, &mut y], 1, &mut sizes[1]);
        let count = sizes.iter().product();
        let threads = Builtin::threads_for(count as usize);
        let parameter = Parameter {
            count,
            threads: threads as u64,
            x,
            y,
            sizes,
            axes: [0, 1].map(axis),
            statistic: *statistic as u32,
            channels_last: (strides[1].abs() < strides[3].abs()).into(),
            is_packed: is_packed.into(),
        };
        // SAFETY: the parameter is that of this kernel, and has only the call's operands.
        unsafe { self.builtin.launch(&parameter, [threads, GpuBuiltin::THREADS], call.stream) }
    }
}
