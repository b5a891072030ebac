//! Sums of products of integers on AArch64.

#![cfg_attr(feature = "without-neon", allow(dead_code, reason = "it is left out"))]

use std::arch::aarch64::*;
use std::arch::asm;

use super::dot::{Dot, DotFn, entry, with_numbers, wordwise};
use super::{Neon, Simd};

/// `dotprod` multiplies bytes of one sign. With `i8mm` the signs may be `MIXED`.
#[derive(Clone, Copy)]
pub(crate) struct Dotprod<const MIXED: bool>(());

/// Stable Rust has no intrinsic for these instructions.
macro_rules! dot {
    ($extension:literal, $instruction:literal, $sums:expr, $a:expr, $b:expr) => {{
        let mut sums = $sums;
        asm!(
            concat!(".arch_extension ", $extension),
            concat!($instruction, " {:v}.4s, {:v}.16b, {:v}.16b"),
            inout(vreg) sums, in(vreg) $a, in(vreg) $b,
            options(pure, nomem, nostack, preserves_flags),
        );
        sums
    }};
}

impl<const MIXED: bool> Dot for Dotprod<MIXED> {
    const ACCUMULATORS: [usize; 2] = [6, 4];
    const OFFSET: i32 = if MIXED { 0 } else { 128 };

    entry!(Neon, "neon");

    wordwise! { [int32x4_t; 4]:
        fn bytes(sums, a, b) => match MIXED {
            true => dot!("i8mm", "usdot", sums, a, b),
            false => dot!("dotprod", "sdot", sums, veorq_s32(a, vreinterpretq_s32_u8(vdupq_n_u8(128))), b),
        };
        fn nibbles(sums, a, b) => dot!("dotprod", "sdot", sums, a, b);
        fn halves(sums, a, b) => {
            let even = vmlal_s16(sums, vmovn_s32(a), vmovn_s32(b));
            vmlal_s16(even, vshrn_n_s32::<16>(a), vshrn_n_s32::<16>(b))
        };
        fn times(a, b) => vmulq_s32(a, b);
        fn to_floats(a) => vreinterpretq_s32_f32(vcvtq_f32_s32(a));
    }
    with_numbers! { [int32x4_t; 4]:
        fn shifted(words, bits) => vshlq_s32(words, vdupq_n_s32(-bits));
        fn pick(octet, indexes) => {
            vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s64(vdupq_n_s64(octet)), vreinterpretq_u8_s32(indexes)))
        };
    }
}
