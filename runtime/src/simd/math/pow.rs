//! Powers: xʸ = exp(y ln x).
//!
//! The exponential multiplies the relative error of its argument by as much as 88, so that argument is carried as
//! the sum of two floats.

use super::ln::{decompose, with_special_cases};
use super::{LN_2_HIGH, LN_2_LOW, Vector, exp, upper_bits};

#[inline(always)]
pub fn powf<V: Vector>(x: V, y: V) -> V {
    let (zero, one, infinity) = (x.splat(0.0), x.splat(1.0), x.splat(f32::INFINITY));
    let magnitude = positive_power(x.abs(), y);

    let integer = y.trunc().eq(y);
    let half = y * x.splat(0.5);
    let odd = integer & half.trunc().ne(half);
    let signed = V::select(odd, magnitude.copysign(x), magnitude);

    let undefined = x.lt(zero) & (-infinity).lt(x) & !integer;
    let is_one = y.eq(zero) | x.eq(one) | (x.eq(-one) & y.abs().eq(infinity));
    V::select(is_one, one, V::select(undefined, x.splat(f32::NAN), signed))
}

/// xʸ for x ≥ 0, but NaN wherever y ln x is 0 · ∞.
#[inline(always)]
fn positive_power<V: Vector>(x: V, y: V) -> V {
    let (ln_high, ln_low) = extended_ln(x);
    let y_high = upper_bits(y);
    let (product, lost) = ordered_sum(y_high * ln_high, (y - y_high).mul_add(ln_high, y * ln_low));

    // Far outside the range of floats the parts may be ∞ − ∞, and a rough product decides the result.
    let rough = y * with_special_cases(x, ln_high);
    let in_range = rough.abs().lt(x.splat(128.0));
    let one = x.splat(1.0);
    exp(V::select(in_range, product, rough)) * V::select(in_range, one + lost, one)
}

/// ln x for a positive and finite `x`, within 2e-8, as a part of 12 bits and the rest.
#[inline(always)]
fn extended_ln<V: Vector>(x: V) -> (V, V) {
    // With s = f / (2 + f), ln(1 + f) = 2 atanh s = f − f²/2 + s (f²/2 + curve). The first two terms can be had
    // exactly, and the third is at most 6% of the whole.
    let (n, f) = decompose(x);
    let half = x.splat(0.5);
    let s = f / (f + x.splat(2.0));
    let square = s * s;
    // 2 atanh(s) / s − 2 in s², for |s| ≤ 0.1716; error 8.1e-10.
    let curve = square * polynomial!(square; 0.66666776, 0.39977583, 0.2987083);
    let third = s * (half * f).mul_add(f, curve);

    let f_high = upper_bits(f);
    let (leading, lost_first) = ordered_sum(f, -half * f_high * f_high);
    let (leading, lost_second) = ordered_sum(n * x.splat(LN_2_HIGH), leading);
    let rest_of_square = half * (f - f_high) * (f + f_high);
    let rest = third + n.mul_add(x.splat(LN_2_LOW), lost_first + lost_second - rest_of_square);

    let high = upper_bits(leading + rest);
    (high, (leading - high) + rest)
}

/// The rounded sum and what the rounding lost, provided that `large` is 0 or the larger in magnitude.
#[inline(always)]
fn ordered_sum<V: Vector>(large: V, small: V) -> (V, V) {
    let sum = large + small;
    (sum, (large - sum) + small)
}
