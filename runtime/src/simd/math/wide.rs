//! Powers and logarithms, computed in `f64` and rounded once, so that a result which an `f32` can hold is exact.
//!
//! The loops over lanes have no branches, and the compiler turns them into vector instructions.

use std::f64::consts::{LN_2, LOG2_E};

use super::ln::{decompose, with_special_cases};
use super::{from_lanes, lanes};
use crate::simd::{LANES, Register};

/// ln x times `factor`.
#[inline(always)]
pub fn scaled_ln<R: Register>(x: R, factor: f64) -> R {
    let (logarithms, mut results) = (ln(x), [0.0; LANES]);
    for lane in 0..LANES {
        results[lane] = (logarithms[lane] * factor) as f32;
    }
    from_lanes(x, &results)
}

#[inline(always)]
pub fn powf<R: Register>(x: R, y: R) -> R {
    let (logarithms, mut powers) = (ln(x.abs()), lanes(y));
    for lane in 0..LANES {
        powers[lane] = exp2(f64::from(powers[lane]) * logarithms[lane] * LOG2_E) as f32;
    }
    let magnitude = from_lanes(x, &powers);

    let (zero, one, infinity) = (x.splat(0.0), x.splat(1.0), x.splat(f32::INFINITY));
    let integer = y.trunc().eq(y);
    let half = y * x.splat(0.5);
    let odd = integer & half.trunc().ne(half);
    let signed = R::select(odd, magnitude.copysign(x), magnitude);

    let undefined = x.lt(zero) & (-infinity).lt(x) & !integer;
    let is_one = y.eq(zero) | x.eq(one) | (x.eq(-one) & y.abs().eq(infinity));
    R::select(is_one, one, R::select(undefined, x.splat(f32::NAN), signed))
}

/// Within 2e-12. With x = 2ⁿ (1 + f) and s = f / (2 + f), ln(1 + f) is 2 atanh s, and |s| is at most 0.172.
#[inline(always)]
fn ln<R: Register>(x: R) -> [f64; LANES] {
    const SERIES: [f64; 7] = [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0];
    let (n, f) = decompose(x);
    let (n, f, mut results) = (lanes(with_special_cases(x, n)), lanes(f), [0.0; LANES]);
    for lane in 0..LANES {
        let s = f64::from(f[lane]) / (2.0 + f64::from(f[lane]));
        results[lane] = f64::from(n[lane]) * LN_2 + s * horner(s * s, &SERIES);
    }
    results
}

/// Within 1e-11, as far as an `f32` reaches.
#[inline(always)]
fn exp2(x: f64) -> f64 {
    /// Adding it rounds to an integer, and leaves that integer plus the exponent bias in the lowest bits.
    const ROUNDER: f64 = (3u64 << 51) as f64 + 1023.0;
    const SERIES: [f64; 10] = {
        let (mut terms, mut degree) = ([1.0; 10], 1);
        while degree < terms.len() {
            terms[degree] = terms[degree - 1] * LN_2 / degree as f64;
            degree += 1;
        }
        terms
    };
    let x = x.clamp(-200.0, 200.0);
    let n_bits = x + ROUNDER;
    horner(x - (n_bits - ROUNDER), &SERIES) * f64::from_bits(n_bits.to_bits() << 52)
}

#[inline(always)]
fn horner<const N: usize>(x: f64, coefficients: &[f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for degree in (0..N - 1).rev() {
        sum = sum * x + coefficients[degree];
    }
    sum
}
