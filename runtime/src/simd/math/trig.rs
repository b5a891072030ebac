//! Sine and cosine: |x| = n π/2 + r, and the last two bits of n choose among ±sin r and ±cos r.

use std::f32::consts::{FRAC_2_PI, FRAC_PI_2};

use super::{ROUNDER, from_lanes, lanes};
use crate::simd::{LANES, Register};

#[inline(always)]
pub fn sin<R: Register>(x: R) -> R {
    let sign = x.and_bits(x.splat(-0.0));
    with_large_arguments(x, shifted_sine(x.abs(), 0).xor_bits(sign), f64::sin)
}

#[inline(always)]
pub fn cos<R: Register>(x: R) -> R {
    with_large_arguments(x, shifted_sine(x.abs(), 1), f64::cos)
}

/// sin(a + `quarter_turns` · π/2), for `a` from 0 to [`largest_argument`].
#[inline(always)]
fn shifted_sine<R: Register>(a: R, quarter_turns: u32) -> R {
    let n_bits = a.mul_add(a.splat(FRAC_2_PI), a.splat(ROUNDER));
    let r = remainder(a, n_bits - a.splat(ROUNDER));
    let square = r * r;
    // The interval is wider than π/4 because n is not quite the nearest integer when it is large.
    // (sin r − r) / r³ in r², for |r| ≤ 0.84; error 6.8e-9.
    let sine = (r * square).mul_add(polynomial!(square; -0.1666665, 0.008331826, -0.0001947106), r);
    // cos r in r², for |r| ≤ 0.84; error 2.4e-10.
    let cosine = polynomial!(square; 1.0, -0.5, 0.041666634, -0.0013886796, 2.4376903e-5);

    let quadrant = n_bits.add_bits(a.splat(f32::from_bits(quarter_turns)));
    let unsigned = R::select(has_bit(quadrant, 1), cosine, sine);
    R::select(has_bit(quadrant, 2), -unsigned, unsigned)
}

/// a − n π/2, with π/2 in parts.
#[inline(always)]
fn remainder<R: Register>(a: R, n: R) -> R {
    if R::FUSED {
        let r = n.mul_add(a.splat(-FRAC_PI_2), a);
        let r = n.mul_add(a.splat(4.371139e-8), r);
        n.mul_add(a.splat(1.7151245e-15), r)
    } else {
        // All parts but the last have 11 bits, so their products with an n of 13 bits are exact.
        a - n * a.splat(1.5703125) - n * a.splat(4.837513e-4) - n * a.splat(7.5495336e-8) - n * a.splat(2.563344e-12)
    }
}

/// Up to where [`remainder`] is accurate.
#[inline(always)]
const fn largest_argument<R: Register>() -> f32 {
    if R::FUSED { 1_048_576.0 } else { 8192.0 }
}

/// Tests one of the lowest bits, moved to where it does not make a subnormal.
#[inline(always)]
fn has_bit<R: Register>(bits: R, bit: u32) -> R::Mask {
    bits.and_bits(bits.splat(f32::from_bits(bit))).shift_into_exponent().ne(bits.splat(0.0))
}

/// `result`, with `function` of `x` in the lanes where `x` is beyond [`largest_argument`].
#[inline(always)]
fn with_large_arguments<R: Register>(x: R, result: R, function: fn(f64) -> f64) -> R {
    let limit = x.splat(largest_argument::<R>());
    if !x.abs().any_above(limit) {
        return result;
    }
    let mut exact = lanes(x);
    apply(function, &mut exact);
    R::select(limit.lt(x.abs()), from_lanes(x, &exact), result)
}

#[cold]
#[inline(never)]
fn apply(function: fn(f64) -> f64, lanes: &mut [f32; LANES]) {
    for lane in lanes {
        *lane = function(f64::from(*lane)) as f32;
    }
}
