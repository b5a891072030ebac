//! Sums of products of integers on x86-64.

#![cfg_attr(any(feature = "without-avx2", feature = "without-avx512"), allow(dead_code, reason = "it is left out"))]

use std::arch::x86_64::*;

use super::avx512::in_order;
use super::dot::{Dot, DotFn, each_vector, entry, with_numbers, wordwise};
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
            fn to_floats(a) => _mm256_castps_si256(_mm256_cvtepi32_ps(a));
        }
        with_numbers! { [__m256i; 2]:
            fn shifted(words, bits) => _mm256_srlv_epi32(words, _mm256_set1_epi32(bits));
            fn pick(octet, indexes) => _mm256_shuffle_epi8(_mm256_set1_epi64x(octet), indexes);
        }
    };
}

impl Dot for Madd {
    const ACCUMULATORS: [usize; 2] = [4, 6];
    const SATURATES: bool = true;

    entry!(Avx2, "avx2,fma,f16c");
    words_of_avx2!();

    wordwise! { [__m256i; 2]:
        fn bytes(sums, a, b) => _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1)));
        fn halves(sums, a, b) => _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
        fn quarter(a) => {
            let unsigned = _mm256_srli_epi16::<2>(_mm256_xor_si256(a, _mm256_set1_epi8(-128)));
            _mm256_sub_epi8(_mm256_and_si256(unsigned, _mm256_set1_epi8(63)), _mm256_set1_epi8(32))
        };
    }

    #[inline(always)]
    fn large(self, bytes: Self::Register) -> u64 {
        // SAFETY: a register is two native vectors, and `self` proves the instructions.
        unsafe {
            let [low, high] = std::mem::transmute::<Self::Register, [__m256i; 2]>(bytes);
            let (signs, zero) = (_mm256_set1_epi8(-128), _mm256_setzero_si256());
            let low = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(_mm256_and_si256(low, signs), zero)));
            let high = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpeq_epi64(_mm256_and_si256(high, signs), zero)));
            u64::from(!(low | high << 4) as u8)
        }
    }

    #[inline(always)]
    fn octet(
        self,
        sums: Self::Register,
        a: [Self::Register; 2],
        b: [Self::Register; 2],
        factor: i16,
    ) -> Self::Register {
        let ([a, c], [b, d]) = (a, b);
        each_vector!([__m256i; 2]: sums, a, b, c, d => {
            let quartets = _mm256_add_epi16(_mm256_maddubs_epi16(a, b), _mm256_maddubs_epi16(c, d));
            _mm256_add_epi32(sums, _mm256_madd_epi16(quartets, _mm256_set1_epi16(factor)))
        })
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
        fn bytes(sums, a, b) => in_order(_mm512_dpbusd_epi32(sums, a, b));
        fn halves(sums, a, b) => in_order(_mm512_dpwssd_epi32(sums, a, b));
        fn times(a, b) => _mm512_mullo_epi32(a, b);
        fn to_floats(a) => _mm512_castps_si512(_mm512_cvtepi32_ps(a));
    }
    with_numbers! { [__m512i; 1]:
        fn shifted(words, bits) => _mm512_srlv_epi32(words, _mm512_set1_epi32(bits));
        fn pick(octet, indexes) => _mm512_shuffle_epi8(_mm512_set1_epi64(octet), indexes);
    }
}
