//! Transcendental functions, written once for every vector type. [`Vector`] states their error bounds.
//!
//! Each polynomial is a minimax fit that minimises the relative error of the function it serves. Its comment gives
//! that error, before any rounding in the evaluation.

/// Horner's rule, with the coefficients from the constant term upward.
macro_rules! polynomial {
    ($x:ident; $last:expr $(,)?) => {
        $x.splat($last)
    };
    ($x:ident; $first:expr, $($rest:expr),+ $(,)?) => {
        polynomial!($x; $($rest),+).mul_add($x, $x.splat($first))
    };
}

mod erf;
mod exp;
mod ln;
mod trig;
mod wide;

pub use erf::{erf, erfc};
pub use exp::{exp, exp_m1, quick_exp, sigmoid, tanh};
pub use ln::{ln, ln_1p};
pub use trig::{cos, sin};
pub use wide::{powf, scaled_ln};

use super::{LANES, Register, Vector};

/// The first 9 bits of ln 2, so that its product with any exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
/// The rest of ln 2.
const LN_2_LOW: f32 = -0.00021219444;

/// 1.5 · 2²³. Adding it rounds a small value to an integer, and leaves that integer in the lowest bits of the sum.
const ROUNDER: f32 = 12_582_912.0;

/// The first 12 significant bits of `x`. The product of two such values is exact, with no need for FMA.
#[inline(always)]
fn upper_bits<V: Vector>(x: V) -> V {
    x.and_bits(x.splat(f32::from_bits(0xffff_f000)))
}

#[inline(always)]
fn lanes<R: Register>(x: R) -> [f32; LANES] {
    let mut lanes = [0.0; LANES];
    // SAFETY: the array has an element for each lane.
    unsafe { x.store(lanes.as_mut_ptr()) };
    lanes
}

#[inline(always)]
fn from_lanes<R: Register>(proof: R, lanes: &[f32; LANES]) -> R {
    // SAFETY: the array has an element for each lane.
    unsafe { proof.load(lanes.as_ptr()) }
}
