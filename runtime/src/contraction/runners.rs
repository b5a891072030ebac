//! The ways into the contractions. Only generated code names them, so a program links only the loops and the
//! micro-kernels that it can reach.

use gearsmith_core::Contraction;
use gearsmith_core::contraction::Path;

use super::chain::Chain;
use super::per_channel::PerChannel;
use super::tile::MicroKernels;
use super::{IntegerKernels, Loops, attention, convolution, product, run, scratch};
use crate::simd::{Bf16, F16};

pub static PRODUCT: Loops =
    Loops { scratch, run, lend: |calls, tensors, to| to(&product::Products::new(calls, tensors)) };

pub static CONVOLUTION: Loops = Loops {
    scratch,
    run,
    lend: |calls, tensors, to| match (calls[0].contraction, calls[0].blocking.path) {
        _ if calls.len() > 1 => to(&Chain::new(calls)),
        (Contraction::Convolution(own), Path::Depthwise) => to(&PerChannel::depthwise(&calls[0], own, &mut tensors[0])),
        (Contraction::Convolution(own), _) => to(&convolution::Convolver::new(&calls[0], own, &mut tensors[0])),
        _ => unreachable!("{MISMATCH}"),
    },
};

pub static POOLING: Loops = Loops {
    scratch,
    run,
    lend: |calls, tensors, to| match calls[0].contraction {
        Contraction::Pooling(own) => to(&PerChannel::pooling(&calls[0], own, &mut tensors[0])),
        _ => unreachable!("{MISMATCH}"),
    },
};

pub static ATTENTION: Loops = Loops {
    scratch,
    run,
    lend: |calls, _, to| match calls[0].contraction {
        Contraction::Attention(own) => to(&attention::Heads::new(&calls[0], own)),
        _ => unreachable!("{MISMATCH}"),
    },
};

const MISMATCH: &str = "the generator gives each contraction its own loops";

pub static F16_KERNELS: MicroKernels = MicroKernels::of::<F16>();
pub static BF16_KERNELS: MicroKernels = MicroKernels::of::<Bf16>();

pub static INT4_KERNELS: IntegerKernels = IntegerKernels::of::<4>();
pub static INT8_KERNELS: IntegerKernels = IntegerKernels::of::<8>();
pub static INT16_KERNELS: IntegerKernels = IntegerKernels::of::<16>();

#[cfg(feature = "compression")]
pub static SPARSE8_KERNELS: IntegerKernels = IntegerKernels::sparse::<8>();
#[cfg(feature = "compression")]
pub static SPARSE16_KERNELS: IntegerKernels = IntegerKernels::sparse::<16>();
#[cfg(feature = "compression")]
pub static SPARSE32_KERNELS: IntegerKernels = IntegerKernels::SPARSE_FLOATS;
