//! Sums of products of integers on x86-64.

#![cfg_attr(any(feature = "without-avx2", feature = "without-avx512"), allow(dead_code, reason = "it is left out"))]

use std::arch::x86_64::*;

use gearsmith_core::contraction::Risk;

use super::dot::{Dot, DotFn, each_vector, entry, wordwise};
use super::{Avx2, Avx512, Simd};

/// Plain AVX2, whose products of bytes are summed in pairs, in 16 bits that saturate.
#[derive(Clone, Copy)]
pub(crate) struct Madd(());

/// AVX-VNNI.
#[derive(Clone, Copy)]
pub(crate) struct Vnni256(());

/// AVX-512 VNNI.
#[derive(Clone, Copy)]
pub(crate) struct Vnni512(());

macro_rules! words_of_avx2 {
    () => {
        wordwise! { [__m256i; 2]:
            fn times(a, b) => _mm256_mullo_epi32(a, b);
            fn next_nibble(a) => _mm256_srli_epi32::<4>(a);
            fn to_floats(a) => _mm256_castps_si256(_mm256_cvtepi32_ps(a));
        }
    };
}

/// Adds both halves of each word to its sum.
#[inline(always)]
unsafe fn gather(sums: __m256i, halves: __m256i) -> __m256i {
    // SAFETY: the caller has AVX2.
    unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(halves, _mm256_set1_epi16(1))) }
}

impl Dot for Madd {
    const ACCUMULATORS: [usize; 2] = [4, 6];
    const TAKES_RISKS: bool = true;

    entry!(Avx2, "avx2,fma,f16c");
    words_of_avx2!();

    wordwise! { [__m256i; 2]:
        // A pair with one term cleared cannot saturate.
        fn bytes(sums, a, b) => {
            let even = _mm256_and_si256(b, _mm256_set1_epi16(0xff));
            gather(gather(sums, _mm256_maddubs_epi16(a, even)), _mm256_maddubs_epi16(a, _mm256_xor_si256(b, even)))
        };
        fn halves(sums, a, b) => _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
    }

    #[inline(always)]
    fn octet(self, sums: Self::Register, a: [Self::Register; 2], b: [Self::Register; 2], risk: Risk) -> Self::Register {
        let ([a, c], [b, d]) = (a, b);
        match risk {
            Risk::None => each_vector!([__m256i; 2]: sums, a, b, c, d => {
                gather(sums, _mm256_add_epi16(_mm256_maddubs_epi16(a, b), _mm256_maddubs_epi16(c, d)))
            }),
            Risk::BetweenLines => each_vector!([__m256i; 2]: sums, a, b, c, d => {
                gather(gather(sums, _mm256_maddubs_epi16(a, b)), _mm256_maddubs_epi16(c, d))
            }),
            Risk::WithinLines => self.bytes(self.bytes(sums, a, b), c, d),
        }
    }
}

impl Dot for Vnni256 {
    const ACCUMULATORS: [usize; 2] = [6, 6];

    entry!(Avx2, "avxvnni,avx2,fma,f16c");
    words_of_avx2!();

    wordwise! { [__m256i; 2]:
        fn bytes(sums, a, b) => _mm256_dpbusd_avx_epi32(sums, a, b);
        fn halves(sums, a, b) => _mm256_dpwssd_avx_epi32(sums, a, b);
    }
}

impl Dot for Vnni512 {
    const ACCUMULATORS: [usize; 2] = [24, 24];

    entry!(Avx512, "avx512vnni,avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c");

    wordwise! { [__m512i; 1]:
        fn bytes(sums, a, b) => _mm512_dpbusd_epi32(sums, a, b);
        fn halves(sums, a, b) => _mm512_dpwssd_epi32(sums, a, b);
        fn times(a, b) => _mm512_mullo_epi32(a, b);
        fn next_nibble(a) => _mm512_srli_epi32::<4>(a);
        fn to_floats(a) => _mm512_castps_si512(_mm512_cvtepi32_ps(a));
    }
}
