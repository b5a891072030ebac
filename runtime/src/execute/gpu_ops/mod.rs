//! The steps on a GPU that are not formulas: our own built-in kernels, calls of cuBLASLt and cuDNN, and work for the host.
//!
//! Builtins take any strides. A library gets each operand in one layout, through a `Stage`, so that its algorithm is
//! fixed with the plan.

mod attention;
mod builtin;
mod bytes;
mod convolution;
mod cublas;
mod cudnn;
mod host;
mod library;
mod mover;
mod moves;
mod pixels;
mod pooling;
mod product;
mod stage;

use std::ops::Range;
use std::sync::Arc;

use gearsmith_core::{Contraction, DType, Move};

use super::{GpuCall, GpuNode, GpuOp, GpuWork};
use crate::TensorSpec;
use crate::cuda::Gpu;
use crate::error::Result;
use crate::tensor::Raw;

impl GpuNode<'_> {
    pub fn gpu_op(mut self, task: GpuWork) -> Result<Arc<dyn GpuOp>> {
        let ports = self.node.inputs.iter().chain(self.node.outputs);
        let dtypes = ports.filter_map(|port| self.values[port.0]).map(|spec| spec.dtype());
        Ok(match task {
            GpuWork::Move(&Move::Pixels { rounds }, _) => Arc::new(pixels::PixelsOp::new(&self, rounds)?),
            GpuWork::Move(own, sizes) if own.is_on_host(dtypes) => {
                Arc::new(host::HostOp::of_move(&mut self, own, sizes)?)
            }
            GpuWork::Move(own, sizes) => Arc::new(moves::MoveOp::new(&mut self, own, sizes)?),
            GpuWork::Scored(own, score) => Arc::new(attention::AttentionOp::new(&mut self, own, Some(score))?),
            GpuWork::Tiles(work) => Arc::new(host::HostOp::of_tiles(&mut self, work)?),
            GpuWork::Contraction(own) if self.spec(self.input(0)).dtype() == DType::U8 => {
                Arc::new(bytes::BytesOp::new(&mut self, |floats| floats.contraction(own))?)
            }
            GpuWork::Contraction(own) => self.contraction(own)?,
        })
    }

    fn contraction(&mut self, own: &'static Contraction) -> Result<Arc<dyn GpuOp>> {
        Ok(match own {
            Contraction::Pooling(own) => Arc::new(pooling::PoolingOp::new(self, own)?),
            Contraction::Attention(own) => Arc::new(attention::AttentionOp::new(self, own, None)?),
            Contraction::Product(own) => Arc::new(product::ProductOp::new(self, own)?),
            Contraction::Convolution(own) => Arc::new(convolution::ConvolutionOp::new(self, own)?),
        })
    }

    fn gpu(&self) -> &'static dyn Gpu {
        self.session.gpu().expect("only a session on a GPU reaches these steps")
    }

    /// The value of an input, if it is present.
    fn optional(&self, position: usize) -> Option<usize> {
        self.node.inputs.get(position).map(|port| port.0).filter(|&value| self.values[value].is_some())
    }

    fn input(&self, position: usize) -> usize {
        self.node.inputs[position].0
    }

    fn output(&self) -> usize {
        self.epilogue.map_or(self.node.outputs[0].0, |epilogue| epilogue.output)
    }

    /// The layout to plan for. The caller's tensors count as contiguous, so that their strides change no bits.
    fn spec(&self, value: usize) -> TensorSpec {
        let spec = self.values[value].expect("no step reaches an absent input");
        if value < self.definition.inputs + self.definition.outputs { spec.without_gaps() } else { spec }
    }

    /// Whether the sums and the bias may be of this dtype: the output is, and the bias is or else is a weight.
    fn may_sum_in(&self, dtype: DType) -> bool {
        let has_it = |value: usize| self.spec(value).dtype() == dtype;
        has_it(self.output())
            && self.optional(2).is_none_or(|bias| has_it(bias) || self.definition.weight(bias).is_some())
    }

    /// The dtype in which a library multiplies the first two inputs: theirs, or `f32` if they differ. A weight of
    /// integers has no more digits than the dtype that it is widened to.
    fn dtype_of_factors(&self) -> DType {
        let [a, b] = [0, 1].map(|position| self.spec(self.input(position)).dtype());
        if a == b || (b == DType::BF16 && self.definition.format(self.node, Contraction::PACKED).is_some()) {
            b
        } else {
            DType::F32
        }
    }

    /// The most terms of a sum that one call of a library gets. It may add them one after another, so that the error of
    /// equal terms grows with their number: to 1e-5 at the first figure, and to 1e-3 at the second.
    fn most_terms(&self) -> usize {
        let narrows = self.dtype_of_factors().size() < self.spec(self.input(0)).dtype().size();
        if self.spec(self.output()).dtype() == DType::F32 && !self.definition.allow_tf32 && !narrows {
            512
        } else {
            1 << 15
        }
    }
}

/// Cuts a length into the fewest pieces of at most `most`. All but the last are equal, and if they can, multiples of 8.
fn pieces(length: usize, most: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let round = if most < 8 || length <= most { 1 } else { 8 };
    let each = length.div_ceil(length.div_ceil(most / round * round)).next_multiple_of(round);
    (0..length).step_by(each).map(move |first| first..length.min(first + each))
}

impl GpuCall<'_> {
    fn optional(&self, position: usize) -> Option<Raw> {
        let value = self.program.steps[self.index].node.inputs.get(position)?.0;
        self.program.values[value].is_some().then(|| (self.raw)(value))
    }

    fn input(&self, position: usize) -> Raw {
        (self.raw)(self.program.steps[self.index].node.inputs[position].0)
    }

    fn output(&self) -> Raw {
        (self.raw)(self.program.steps[self.index].node.outputs[0].0)
    }
}
