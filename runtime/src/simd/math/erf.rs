//! The error function and its complement.

use std::f32::consts::LN_2;

use super::exp::{Reduction, UNDERFLOWS, remainder};
use super::{Vector, upper_bits};

/// An argument whose square is just below −[`UNDERFLOWS`], so that its complement is 0.
const VANISHES: f32 = 9.38;
const _: () = assert!(VANISHES * VANISHES < -UNDERFLOWS);

#[inline(always)]
pub fn erfc<V: Vector>(x: V) -> V {
    let tail = upper_tail(x.abs());
    V::select(x.lt(x.splat(0.0)), x.splat(2.0) - tail, tail)
}

#[inline(always)]
pub fn erf<V: Vector>(x: V) -> V {
    let a = x.abs();
    let square = a * a;
    // erf(a) / a − 1 in a², for a ≤ 1.25; error 2.7e-8.
    let excess =
        polynomial!(square; 0.12837914, -0.3761246, 0.11282026, -0.026799992, 0.0051034903, -0.0007386659, 6.113186e-5);
    V::select(a.lt(x.splat(1.25)), a.mul_add(excess, a), x.splat(1.0) - upper_tail(a)).copysign(x)
}

/// erfc(a) for a ≥ 0.
#[inline(always)]
fn upper_tail<V: Vector>(a: V) -> V {
    let a = a.at_most(a.splat(VANISHES));
    // The quotient is erfc(a) · exp(a²) for a ≤ 9.2; error 3.6e-7. The numerator is monic, which saves a product.
    let numerator = (a + a.splat(5.010931)).mul_add(a, a.splat(10.798673)).mul_add(a, a.splat(10.634342));
    let denominator = polynomial!(a; 10.634342, 22.798067, 20.103855, 8.874852, 1.7727009);
    gaussian(a) * (numerator / denominator)
}

/// exp(−a²). Rounding the square would cost up to 4e-6 in the tail, so its lost bits go into the remainder.
#[inline(always)]
fn gaussian<V: Vector>(a: V) -> V {
    let exponent = -a * a;
    let reduction = Reduction::of(exponent);
    let r = if V::FUSED {
        // One step, with ln 2 as a single float, costs 2.4e-7 at most.
        reduction.n.mul_add(a.splat(-LN_2), exponent) - a.mul_add(a, exponent)
    } else {
        let upper = upper_bits(a);
        remainder(-upper * upper, reduction.n) - (a - upper) * (a + upper)
    };
    reduction.exp(r)
}
