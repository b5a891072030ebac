//! A step on a GPU that is not a formula, as the planner and the executor see it.

#![cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only `gpu_ops` reads the fields"))]

use gearsmith_core::contraction::Attention;
use gearsmith_core::{Contraction, Move};

use super::{Fault, Program, TileWork};
use crate::cuda::Handle;
use crate::definition::{Definition, Node};
use crate::error::Result;
use crate::kernel::CudaCode;
use crate::tensor::Raw;
use crate::{Session, TensorSpec};

pub(crate) trait GpuOp: Send + Sync {
    fn symbol(&self) -> &'static str;

    /// The bytes that it needs, whatever the strides and addresses of the call's inputs and outputs.
    fn scratch(&self) -> usize;

    /// # Safety
    /// The operands are valid on the GPU, no output overlaps another operand, and the scratch is aligned and enough.
    unsafe fn queue(&self, call: &GpuCall<'_>) -> Result<()>;

    /// If so, it has ended when [`GpuOp::queue`] returns.
    fn is_on_host(&self) -> bool {
        false
    }

    /// Whether it needs a [`Fault`].
    fn can_fail(&self) -> bool {
        false
    }
}

/// What a GPU op is to do.
pub(crate) enum GpuWork {
    Contraction(&'static Contraction),
    /// With the number of its score function.
    Scored(&'static Attention, usize),
    /// With its sizes.
    Move(&'static Move, Vec<usize>),
    Tiles(TileWork),
}

/// A map that a library's call takes on: `output = relu(result + addend)`, with either left out.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue {
    pub output: usize,
    pub addend: Option<usize>,
    pub relu: bool,
}

/// A node whose shapes are known, while its GPU op is planned.
pub(crate) struct GpuNode<'a> {
    pub definition: &'static Definition,
    pub session: &'a Session,
    pub node: &'static Node,
    pub code: &'static CudaCode,
    pub epilogue: Option<Epilogue>,
    /// A GPU op may change the layout of a weight that it alone reads.
    pub values: &'a mut [Option<TensorSpec>],
    pub readers: &'a [usize],
}

/// A GPU op in a run.
pub(crate) struct GpuCall<'a> {
    pub program: &'a Program,
    pub index: usize,
    pub session: &'a Session,
    pub arguments: &'a [f32],
    /// By value.
    pub raw: &'a dyn Fn(usize) -> Raw,
    pub scratch: *mut u8,
    pub stream: Handle,
    pub fault: Option<&'a Fault>,
}

#[cfg(not(feature = "cuda"))]
impl GpuNode<'_> {
    pub fn gpu_op(self, _: GpuWork) -> Result<std::sync::Arc<dyn GpuOp>> {
        unreachable!("no session is on a GPU")
    }
}
