//! The exponential, and the functions made of it.
//!
//! eˣ = 2ⁿ · eʳ, where n is x / ln 2 rounded, and r = x − n ln 2 is small. With tables, n is a multiple of 1/32, and
//! eʳ needs only a quadratic. Without, n is an integer.

use std::f32::consts::{LN_2, LOG2_E};

use super::{LN_2_HIGH, LN_2_LOW, ROUNDER, Vector};

/// The least argument whose exponential is normal.
const LEAST_NORMAL: f32 = -87.33654;
/// An argument for which n is −127, and [`power_of_two`] gives 0.
pub const UNDERFLOWS: f32 = -88.0;
/// An argument that overflows while n is still 128.
const OVERFLOWS: f32 = 89.0;

/// Rounds to an integer, and adds the exponent bias in the lowest bits.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;

/// 2^(i/32).
#[rustfmt::skip]
const POWERS_OF_TWO: [f32; 32] = [
    1.0, 1.0218972, 1.0442737, 1.0671405, 1.0905077, 1.1143868, 1.1387886, 1.1637249,
    1.1892071, 1.2152474, 1.2418578, 1.269051, 1.2968396, 1.3252367, 1.3542556, 1.38391,
    std::f32::consts::SQRT_2, 1.4451808, 1.4768262, 1.5091645, 1.5422108, 1.5759809, 1.6104903, 1.6457555,
    1.6817929, 1.7186193, 1.7562522, 1.7947091, 1.8340081, 1.8741677, 1.9152066, 1.9571441,
];

#[inline(always)]
pub fn exp<V: Vector>(x: V) -> V {
    // With tables no clamp is needed. However wrong r becomes, the quadratic is positive or NaN, and scaling by a
    // huge n turns both into ∞.
    let x = if V::HAS_TABLES { x } else { x.at_least(x.splat(UNDERFLOWS)).at_most(x.splat(OVERFLOWS)) };
    let reduction = Reduction::of(x);
    // ln 2 as one float is off by 1.9e-9, which costs at most 2.4e-7 and saves one of seven multiplications.
    let one_step = reduction.n.mul_add(x.splat(-LN_2), x);
    reduction.exp(if V::FUSED { one_step } else { remainder(x, reduction.n) })
}

#[inline(always)]
pub fn quick_exp<V: Vector>(x: V) -> V {
    // With tables only the top is clamped, where a wrong r could make the line negative.
    let x = if V::HAS_TABLES { x } else { x.at_least(x.splat(UNDERFLOWS)) }.at_most(x.splat(OVERFLOWS));
    let Reduction { n, n_bits, .. } = Reduction::of(x);
    let r = n.mul_add(x.splat(-LN_2), x);
    if V::HAS_TABLES {
        // 1 + r for |r| ≤ ln 2 / 64; error 5.9e-5.
        let entry = n_bits.table_entry(&POWERS_OF_TWO);
        entry.mul_add(r, entry).scale_or_flush(n, x, x.splat(LEAST_NORMAL))
    } else {
        // eʳ for |r| ≤ ln 2 / 2; error 1.1e-4.
        polynomial!(r; 1.0, 1.0001958, 0.50413036, 0.16517976) * power_of_two(n_bits)
    }
}

#[inline(always)]
pub fn sigmoid<V: Vector>(x: V) -> V {
    let one = x.splat(1.0);
    one / (one + exp(-x))
}

#[inline(always)]
pub fn exp_m1<V: Vector>(x: V) -> V {
    // Below −20 the result is −1. The sign matters only for −0.
    clamped_exp_m1(x.at_least(x.splat(-20.0)).at_most(x.splat(OVERFLOWS))).copysign(x)
}

#[inline(always)]
pub fn tanh<V: Vector>(x: V) -> V {
    // Above 10 the result is 1.
    let magnitude = x.abs().at_most(x.splat(10.0));
    let grown = clamped_exp_m1(magnitude + magnitude);
    (grown / (grown + x.splat(2.0))).copysign(x)
}

/// The choice of n for an argument. The caller supplies r, and so can bring in bits that the argument lacks.
#[derive(Clone, Copy)]
pub struct Reduction<V> {
    pub n: V,
    /// Has n in its lowest bits.
    n_bits: V,
    argument: V,
}

impl<V: Vector> Reduction<V> {
    /// Without tables, `x` must lie between [`UNDERFLOWS`] and [`OVERFLOWS`].
    #[inline(always)]
    pub fn of(x: V) -> Self {
        let rounder = x.splat(if V::HAS_TABLES { ROUNDER / 32.0 } else { BIASED_ROUNDER });
        let n_bits = x.mul_add(x.splat(LOG2_E), rounder);
        Self { n: n_bits - rounder, n_bits, argument: x }
    }

    /// 2ⁿ · eʳ.
    #[inline(always)]
    pub fn exp(self, r: V) -> V {
        if V::HAS_TABLES {
            let entry = self.n_bits.table_entry(&POWERS_OF_TWO);
            // (eʳ − 1) / r for |r| ≤ ln 2 / 64; error 5.3e-8.
            let slope = polynomial!(r; 1.0000147, 0.49999985);
            (entry * r).mul_add(slope, entry).scale_or_flush(self.n, self.argument, r.splat(LEAST_NORMAL))
        } else {
            // eʳ for |r| ≤ ln 2 / 2; error 9.2e-8. In pairs of terms, as 16 registers cannot hide one long chain.
            let square = r * r;
            let upper = polynomial!(r; 0.041898247, 0.00828982).mul_add(square, polynomial!(r; 0.49999148, 0.16667648));
            upper.mul_add(square, polynomial!(r; 1.0, 0.9999997)) * power_of_two(self.n_bits)
        }
    }
}

/// eˣ − 1 = 2ⁿ (eʳ − 1) + (2ⁿ − 1), for `x` up to [`OVERFLOWS`].
#[inline(always)]
fn clamped_exp_m1<V: Vector>(x: V) -> V {
    let rounder = x.splat(BIASED_ROUNDER);
    let n_bits = x.mul_add(x.splat(LOG2_E), rounder);
    let r = remainder(x, n_bits - rounder);
    // (eʳ − 1 − r) / r² for |r| ≤ ln 2 / 2; error 1.4e-8.
    let curve = polynomial!(r; 0.49999997, 0.16666546, 0.041667435, 0.008366273, 0.0013870709);
    let scale = power_of_two(n_bits);
    scale.mul_add((r * r).mul_add(curve, r), scale - x.splat(1.0))
}

/// x − n ln 2.
#[inline(always)]
pub fn remainder<V: Vector>(x: V, n: V) -> V {
    n.mul_add(x.splat(-LN_2_LOW), n.mul_add(x.splat(-LN_2_HIGH), x))
}

/// 2ⁿ from a sum with [`BIASED_ROUNDER`], and 0 for n = −127.
#[inline(always)]
fn power_of_two<V: Vector>(n_bits: V) -> V {
    // 2¹²⁸ is not a float, though some of its products are. The largest float is near enough to stand in for it.
    n_bits.shift_into_exponent().at_most(n_bits.splat(f32::MAX))
}
