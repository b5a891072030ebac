//! What a planned step does.

use std::sync::Arc;

use gearsmith_core::{Few, Frame, Move, Tiling};

use super::{ContractionWork, CudaWork, GpuOp, TileWork};
use crate::kernel::{Access, Kernel, Wiring};
use crate::moves::Mover;

/// What a step does, whatever the strides of its operands. `kernels` are the aligned and the unaligned one.
#[derive(Clone)]
pub(crate) enum Work {
    Formula {
        wiring: &'static Wiring,
        kernels: [&'static Kernel; 2],
        tiling: Tiling,
        frame: Frame,
    },
    Tiles(TileWork),
    Cuda(CudaWork),
    /// Any step on a GPU but a formula.
    GpuOp(Arc<dyn GpuOp>),
    Contraction(ContractionWork),
    Move(MoveWork),
    /// Its output lies in another value, so many bytes from the first element.
    View {
        of: usize,
        offset: isize,
    },
    /// It only gives dims, belongs to an earlier stage, or is in a branch that is not taken.
    Skipped,
}

#[derive(Clone)]
pub(crate) struct MoveWork {
    pub mover: &'static Mover,
    pub own: &'static Move,
    pub sizes: Few,
}

impl Work {
    /// The frame of a step that reads a value at an element before it writes there, and nowhere else.
    pub fn frame(&self, value: usize) -> Option<&Frame> {
        match self {
            Self::Formula { frame, wiring, .. } | Self::Cuda(CudaWork { frame, wiring, .. }) => wiring
                .operands
                .iter()
                .all(|wire| wire.value != value || wire.access != Access::Gathered)
                .then_some(frame),
            Self::Tiles(_)
            | Self::GpuOp(_)
            | Self::Contraction(_)
            | Self::Move(_)
            | Self::View { .. }
            | Self::Skipped => None,
        }
    }

    pub fn symbol(&self, alignment: usize) -> &'static str {
        match self {
            Self::Formula { kernels, .. } => kernels[alignment].symbol,
            Self::Tiles(work) => work.kernels[alignment].symbol,
            Self::GpuOp(gpu_op) => gpu_op.symbol(),
            Self::Cuda(work) => work.kernels[alignment].symbol.to_str().unwrap_or_default(),
            Self::Contraction(work) => work.blocking.path.symbol(),
            Self::Move(work) => work.own.symbol(),
            Self::View { .. } => "view",
            Self::Skipped => "skipped",
        }
    }
}
