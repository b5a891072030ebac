//! Logarithms: ln x = n ln 2 + ln(1 + f), where x = 2ⁿ (1 + f) and 1 + f lies between √½ and √2.

use std::f32::consts::FRAC_1_SQRT_2;

use super::{LN_2_HIGH, LN_2_LOW, ROUNDER, Vector};

#[inline(always)]
pub fn ln<V: Vector>(x: V) -> V {
    let (n, f) = decompose(x);
    with_special_cases(x, combine(n, f, x.splat(-0.0)))
}

#[inline(always)]
pub fn ln_1p<V: Vector>(x: V) -> V {
    let one = x.splat(1.0);
    let sum = one + x;
    // What the sum lost to rounding, times the slope of the logarithm.
    let correction = (x - (sum - one)) / sum;
    let (n, f) = decompose_normal(sum);
    // The sign matters only for −0.
    with_special_cases(sum, combine(n, f, correction)).copysign(x)
}

/// n and f, both exact, for a positive and finite `x`.
#[inline(always)]
pub fn decompose<V: Vector>(x: V) -> (V, V) {
    const LIFT: i32 = 23;
    let subnormal = x.lt(x.splat(f32::MIN_POSITIVE));
    let (n, f) = decompose_normal(V::select(subnormal, x * x.splat((1 << LIFT) as f32), x));
    (V::select(subnormal, n - x.splat(LIFT as f32), n), f)
}

/// `logarithm` where `x` is positive and finite, and ln x elsewhere.
#[inline(always)]
pub fn with_special_cases<V: Vector>(x: V, logarithm: V) -> V {
    let zero = x.splat(0.0);
    let not_positive = V::select(x.eq(zero), x.splat(f32::NEG_INFINITY), x.splat(f32::NAN));
    V::select(zero.lt(x), V::select(x.lt(x.splat(f32::INFINITY)), logarithm, x), not_positive)
}

#[inline(always)]
fn decompose_normal<V: Vector>(x: V) -> (V, V) {
    const MANTISSA: f32 = f32::from_bits(0x007f_ffff);
    /// Carries into the exponent field exactly when the significand reaches √2.
    const CARRY: f32 = f32::from_bits(1f32.to_bits() - FRAC_1_SQRT_2.to_bits());
    let carried = x.add_bits(x.splat(CARRY));
    let n = carried.shift_from_exponent().add_bits(x.splat(ROUNDER)) - x.splat(ROUNDER + 127.0);
    let significand = carried.and_bits(x.splat(MANTISSA)).add_bits(x.splat(FRAC_1_SQRT_2));
    (n, significand - x.splat(1.0))
}

/// n ln 2 + ln(1 + f) + `correction`, summed from the smallest term to the largest.
#[inline(always)]
fn combine<V: Vector>(n: V, f: V, correction: V) -> V {
    // (ln(1 + f) − f) / f² for √½ ≤ 1 + f ≤ √2; error 3e-8.
    let curve =
        polynomial!(f; -0.4999999, 0.33333945, -0.25001773, 0.19962235, -0.16570395, 0.149165, -0.14307174, 0.08737681);
    let small = (f * f).mul_add(curve, n.mul_add(f.splat(LN_2_LOW), correction));
    n.mul_add(f.splat(LN_2_HIGH), f + small)
}
