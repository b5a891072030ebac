//! AVX-512 as Skylake has it: a register is one `__m512`.

use std::arch::asm;
use std::arch::x86_64::*;

use super::macros::{inline_lane_functions, operators, single_register};
use super::primitives::Primitives;
use super::x86::{BACK, EVEN, FRONT, ODD, stream_halves};
use super::{Fold, Join, LANES, Register, Simd, Storage, Vector};

/// Proof that the CPU has `avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c`.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    /// Takes the caller's word for it.
    ///
    /// # Safety
    /// [`Isa::Avx512`](super::Isa::Avx512) is supported.
    #[inline(always)]
    pub unsafe fn new_unchecked() -> Self {
        Self(())
    }
}

impl Simd for Avx512 {
    type Register = Floats;
    type Unrolled = Join<Join<Floats, Floats>, Join<Floats, Floats>>;
    const ACCUMULATORS: usize = 24;

    #[inline(always)]
    fn zero(self) -> Floats {
        // SAFETY: `self` proves the instruction set.
        unsafe { Floats(_mm512_setzero_ps()) }
    }

    #[inline(always)]
    fn fence(self) {
        // SAFETY: every x86-64 CPU has SSE.
        unsafe { _mm_sfence() }
    }
}

/// 16 floats.
#[derive(Clone, Copy, Debug)]
pub struct Floats(__m512);

/// A bit per lane.
#[derive(Clone, Copy, Debug)]
pub struct Mask(__mmask16);

/// 16 lane numbers.
#[derive(Clone, Copy, Debug)]
pub struct Indices(__m512i);

/// Methods that return `$Out`, each given as an expression on the raw vectors.
macro_rules! lanewise {
    ($Out:ident: $(fn $name:ident($first:ident $(, $rest:ident)*) => $body:expr;)+) => {$(
        #[inline(always)]
        fn $name(self $(, $rest: Self)*) -> $Out {
            let $first = self.0;
            $(let $rest = $rest.0;)*
            // SAFETY: `self` proves the instruction set, and no body touches memory.
            unsafe { $Out($body) }
        }
    )+};
}

operators! { Floats:
    Add::add(a, b) => _mm512_add_ps(a, b);
    Sub::sub(a, b) => _mm512_sub_ps(a, b);
    Mul::mul(a, b) => _mm512_mul_ps(a, b);
    Div::div(a, b) => _mm512_div_ps(a, b);
    Neg::neg(a) => _mm512_xor_ps(a, _mm512_set1_ps(-0.0));
}

operators! { Mask:
    BitAnd::bitand(a, b) => _kand_mask16(a, b);
    BitOr::bitor(a, b) => _kor_mask16(a, b);
    Not::not(a) => _knot_mask16(a);
}

/// The truth table of "the first operand picks the second or else the third", for `vpternlogd`.
const BIT_SELECT: i32 = 0xca;

impl Vector for Floats {
    type Mask = Mask;

    single_register!();
    inline_lane_functions!();

    lanewise! { Self:
        fn mul_add(x, a, b) => _mm512_fmadd_ps(x, a, b);
        // These instructions give `b` if either is NaN, so only a NaN in `a` needs the mask.
        fn maximum(a, b) => _mm512_mask_max_ps(a, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(a, a), a, b);
        fn minimum(a, b) => _mm512_mask_min_ps(a, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(a, a), a, b);
        fn within(a, least, most) => _mm512_min_ps(_mm512_max_ps(a, least), most);
        fn abs(a) => _mm512_abs_ps(a);
        fn copysign(a, sign) => _mm512_castsi512_ps(_mm512_ternarylogic_epi32::<BIT_SELECT>(
            _mm512_set1_epi32(i32::MAX),
            _mm512_castps_si512(a),
            _mm512_castps_si512(sign),
        ));
        fn sqrt(a) => _mm512_sqrt_ps(a);
        fn floor(a) => _mm512_roundscale_ps::<_MM_FROUND_TO_NEG_INF>(a);
        fn ceil(a) => _mm512_roundscale_ps::<_MM_FROUND_TO_POS_INF>(a);
        fn trunc(a) => _mm512_roundscale_ps::<_MM_FROUND_TO_ZERO>(a);
        fn round_ties_even(a) => _mm512_roundscale_ps::<_MM_FROUND_TO_NEAREST_INT>(a);
    }

    lanewise! { Mask:
        fn lt(a, b) => _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b);
        fn le(a, b) => _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b);
        fn eq(a, b) => _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b);
        fn ne(a, b) => _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(a, b);
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm512_set1_ps(value)) }
    }

    #[inline(always)]
    fn fill_from(self, count: usize, value: f32) -> Self {
        Self::select(Mask(first_lanes(count)), self, self.splat(value))
    }

    #[inline(always)]
    fn select(mask: Mask, a: Self, b: Self) -> Self {
        // SAFETY: `a` proves the instruction set.
        unsafe { Self(_mm512_mask_blend_ps(mask.0, b.0, a.0)) }
    }

    #[inline(always)]
    unsafe fn load<T: Storage>(self, from: *const T) -> Self {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements.
        unsafe {
            if T::IS_F32 {
                Self(_mm512_loadu_ps(from.cast()))
            } else if T::IS_BYTE {
                self.widen_bytes::<T>(_mm_loadu_si128(from.cast()))
            } else {
                self.widen::<T>(_mm256_loadu_si256(from.cast()))
            }
        }
    }

    #[inline(always)]
    unsafe fn load_short<T: Storage>(self, from: *const T, count: usize) -> Self {
        // SAFETY: `self` proves the instruction set, and the mask leaves only the caller's `count` elements.
        unsafe {
            if T::IS_F32 {
                Self(_mm512_maskz_loadu_ps(first_lanes(count), from.cast()))
            } else if T::IS_BYTE {
                self.widen_bytes::<T>(_mm_maskz_loadu_epi8(first_lanes(count), from.cast()))
            } else {
                self.widen::<T>(_mm256_maskz_loadu_epi16(first_lanes(count), from.cast()))
            }
        }
    }

    #[inline(always)]
    unsafe fn store<T: Storage>(self, to: *mut T) {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements.
        unsafe {
            if T::IS_F32 {
                _mm512_storeu_ps(to.cast(), self.0)
            } else if T::IS_BYTE {
                _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(self.0)))
            } else {
                _mm256_storeu_si256(to.cast(), self.narrow::<T>())
            }
        }
    }

    #[inline(always)]
    unsafe fn store_short<T: Storage>(self, to: *mut T, count: usize) {
        // SAFETY: `self` proves the instruction set, and the mask leaves only the caller's `count` elements.
        unsafe {
            if T::IS_F32 {
                _mm512_mask_storeu_ps(to.cast(), first_lanes(count), self.0);
            } else if T::IS_BYTE {
                _mm_mask_storeu_epi8(to.cast(), first_lanes(count), _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(self.0)));
            } else {
                _mm256_mask_storeu_epi16(to.cast(), first_lanes(count), self.narrow::<T>());
            }
        }
    }

    #[inline(always)]
    unsafe fn stream<T: Storage>(self, to: *mut T) {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements, their alignment to
        // 16 bytes and the fence.
        unsafe {
            if T::IS_BYTE {
                self.store(to);
            } else if !T::IS_F32 {
                stream_halves(to.cast(), self.narrow::<T>());
            } else if to.addr() & 63 == 0 {
                _mm512_stream_ps(to.cast(), self.0);
            } else {
                let bits = _mm512_castps_si512(self.0);
                stream_halves(to.cast(), _mm512_castsi512_si256(bits));
                stream_halves(to.add(8).cast(), _mm512_extracti64x4_epi64::<1>(bits));
            }
        }
    }
}

impl Register for Floats {
    type Indices = Indices;

    #[inline(always)]
    unsafe fn add_broadcast(self, value: *const f32) -> Self {
        // SAFETY: `self` proves the instruction set, and the value can be read.
        unsafe { Self(add_broadcast(self.0, value)) }
    }

    #[inline(always)]
    unsafe fn mul_add_broadcast(self, value: *const f32, sum: Self) -> Self {
        // SAFETY: `self` proves the instruction set, and the value can be read.
        unsafe { Self(mul_add_broadcast(self.0, value, sum.0)) }
    }

    #[inline(always)]
    fn indices(self, lanes: &[u8; LANES]) -> Indices {
        // SAFETY: `self` proves the instruction set, and `lanes` has 16 bytes.
        unsafe { Indices(_mm512_cvtepu8_epi32(_mm_loadu_si128(lanes.as_ptr().cast()))) }
    }

    #[inline(always)]
    fn lookup(self, indices: Indices) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm512_permutexvar_ps(indices.0, self.0)) }
    }

    #[inline(always)]
    fn fold_lanes(self, fold: Fold) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let eight = self.fold(Self(_mm512_shuffle_f32x4::<0b01_00_11_10>(self.0, self.0)), fold);
            let four = eight.fold(Self(_mm512_shuffle_f32x4::<0b10_11_00_01>(eight.0, eight.0)), fold);
            let two = four.fold(Self(_mm512_permute_ps::<0b01_00_11_10>(four.0)), fold);
            let one = two.fold(Self(_mm512_permute_ps::<0b10_11_00_01>(two.0)), fold);
            // The other lanes met their operands in another order, which can change the sign of a zero.
            self.splat(one.first())
        }
    }

    #[inline(always)]
    fn fold_each(rows: [Self; LANES], fold: Fold) -> Self {
        let a = Self::fold_to_quarters(rows[0], rows[4], rows[8], rows[12], fold);
        let b = Self::fold_to_quarters(rows[1], rows[5], rows[9], rows[13], fold);
        let c = Self::fold_to_quarters(rows[2], rows[6], rows[10], rows[14], fold);
        let d = Self::fold_to_quarters(rows[3], rows[7], rows[11], rows[15], fold);
        let ab = a.fold_within_quarters::<FRONT, BACK>(b, fold);
        let cd = c.fold_within_quarters::<FRONT, BACK>(d, fold);
        ab.fold_within_quarters::<EVEN, ODD>(cd, fold)
    }

    #[inline(always)]
    fn transpose(rows: &mut [Self; LANES]) {
        // SAFETY: the rows prove the instruction set.
        unsafe {
            for row in [0, 4, 8, 12] {
                let [a, b, c, d] = [rows[row].0, rows[row + 1].0, rows[row + 2].0, rows[row + 3].0];
                let (ab, cd) = (_mm512_unpacklo_ps(a, b), _mm512_unpacklo_ps(c, d));
                rows[row] = Self(_mm512_shuffle_ps::<FRONT>(ab, cd));
                rows[row + 1] = Self(_mm512_shuffle_ps::<BACK>(ab, cd));
                let (ab, cd) = (_mm512_unpackhi_ps(a, b), _mm512_unpackhi_ps(c, d));
                rows[row + 2] = Self(_mm512_shuffle_ps::<FRONT>(ab, cd));
                rows[row + 3] = Self(_mm512_shuffle_ps::<BACK>(ab, cd));
            }
            // Each 4×4 block is transposed, and now goes to its place.
            for row in 0..4 {
                let [a, b, c, d] = [rows[row].0, rows[row + 4].0, rows[row + 8].0, rows[row + 12].0];
                let (ab, cd) = (_mm512_shuffle_f32x4::<EVEN>(a, b), _mm512_shuffle_f32x4::<EVEN>(c, d));
                rows[row] = Self(_mm512_shuffle_f32x4::<EVEN>(ab, cd));
                rows[row + 8] = Self(_mm512_shuffle_f32x4::<ODD>(ab, cd));
                let (ab, cd) = (_mm512_shuffle_f32x4::<ODD>(a, b), _mm512_shuffle_f32x4::<ODD>(c, d));
                rows[row + 4] = Self(_mm512_shuffle_f32x4::<EVEN>(ab, cd));
                rows[row + 12] = Self(_mm512_shuffle_f32x4::<ODD>(ab, cd));
            }
        }
    }

    #[inline(always)]
    fn first(self) -> f32 {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm512_cvtss_f32(self.0) }
    }
}

impl Primitives for Floats {
    const FUSED: bool = true;
    const INTERLEAVES: bool = true;
    const HAS_TABLES: bool = true;

    lanewise! { Self:
        fn in_order(a) => _mm512_castsi512_ps(in_order(_mm512_castps_si512(a)));
        fn at_most(a, limit) => _mm512_min_ps(limit, a);
        fn at_least(a, limit) => _mm512_max_ps(limit, a);
        fn and_bits(a, b) => _mm512_and_ps(a, b);
        fn xor_bits(a, b) => _mm512_xor_ps(a, b);
        fn add_bits(a, b) => _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(a), _mm512_castps_si512(b)));
        fn shift_into_exponent(a) => _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
        fn shift_from_exponent(a) => _mm512_castsi512_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(a)));
        // A masked lane cannot underflow, which would cost Intel CPUs a microcode assist.
        fn scale_or_flush(a, exponent, key, limit) =>
            _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(key, limit), a, exponent);
    }

    #[inline(always)]
    fn any_above(self, limit: Self) -> bool {
        limit.lt(self).0 != 0
    }

    #[inline(always)]
    fn table_entry(self, table: &[f32; 32]) -> Self {
        // SAFETY: `self` proves the instruction set, and the table is two vectors long.
        unsafe {
            let [low, high] = std::mem::transmute::<[f32; 32], [__m512; 2]>(*table);
            Self(_mm512_permutex2var_ps(low, _mm512_castps_si512(self.0), high))
        }
    }
}

impl Floats {
    #[inline(always)]
    fn widen_bytes<T: Storage>(self, bytes: __m128i) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            Self(_mm512_cvtepi32_ps(if T::IS_I8 { _mm512_cvtepi8_epi32(bytes) } else { _mm512_cvtepu8_epi32(bytes) }))
        }
    }

    /// Converts 16 elements of a 16-bit type.
    #[inline(always)]
    fn widen<T: Storage>(self, bits: __m256i) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if T::IS_F16 {
                Self(_mm512_cvtph_ps(bits))
            } else {
                Self(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bits))))
            }
        }
    }

    /// Rounds to 16 elements of a 16-bit type.
    #[inline(always)]
    fn narrow<T: Storage>(self) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe { if T::IS_F16 { _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0) } else { self.to_bf16() } }
    }

    /// Rounds in four instructions. `vcvtneps2bf16` takes one, but flushes subnormals, and Skylake lacks it.
    #[inline(always)]
    fn to_bf16(self) -> __m256i {
        /// For `vfixupimmps`: replace both kinds of NaN by one without a payload, which rounding cannot disturb.
        const PLAIN_NAN: i32 = 0x33;
        const UPPER_HALVES: [u16; LANES] = [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31];
        // SAFETY: `self` proves the instruction set, and any 32 bytes are an `__m256i`.
        unsafe {
            let bits = _mm512_castps_si512(_mm512_fixupimm_ps::<0>(self.0, self.0, _mm512_set1_epi32(PLAIN_NAN)));
            // With none of these bits, the value is exact or a tie above an even one, and is truncated.
            let rounds = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x1_7fff));
            let rounded = _mm512_mask_add_epi32(bits, rounds, bits, _mm512_set1_epi32(0x8000));
            let order = _mm512_zextsi256_si512(std::mem::transmute::<[u16; LANES], __m256i>(UPPER_HALVES));
            _mm512_castsi512_si256(_mm512_permutexvar_epi16(order, rounded))
        }
    }

    /// Folds each of four rows to four lanes: one quarter of the result.
    #[inline(always)]
    fn fold_to_quarters(a: Self, b: Self, c: Self, d: Self, fold: Fold) -> Self {
        let ab = a.fold_quarters::<FRONT, BACK>(b, fold);
        let cd = c.fold_quarters::<FRONT, BACK>(d, fold);
        ab.fold_quarters::<EVEN, ODD>(cd, fold)
    }

    /// Folds two selections, each of two quarters of `self` and two of `other`.
    #[inline(always)]
    fn fold_quarters<const LEFT: i32, const RIGHT: i32>(self, other: Self, fold: Fold) -> Self {
        let (a, b) = (self.0, other.0);
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm512_shuffle_f32x4::<LEFT>(a, b)).fold(Self(_mm512_shuffle_f32x4::<RIGHT>(a, b)), fold) }
    }

    /// In every quarter, folds two selections, each of two lanes of `self` and two of `other`.
    #[inline(always)]
    fn fold_within_quarters<const LEFT: i32, const RIGHT: i32>(self, other: Self, fold: Fold) -> Self {
        let (a, b) = (self.0, other.0);
        // SAFETY: `self` proves the instruction set.
        unsafe { Self(_mm512_shuffle_ps::<LEFT>(a, b)).fold(Self(_mm512_shuffle_ps::<RIGHT>(a, b)), fold) }
    }
}

/// The mask of the lanes below `count`, which is at most 16.
#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    !(u32::MAX << count) as __mmask16
}

/// See [`Primitives::in_order`].
#[inline]
#[target_feature(enable = "avx512f")]
pub(super) fn in_order(mut value: __m512i) -> __m512i {
    // SAFETY: it is no instruction.
    unsafe { asm!("/* {0} */", inout(zmm_reg) value, options(nostack, preserves_flags)) };
    value
}

// LLVM would load a value that several instructions use into a register.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn add_broadcast(a: __m512, value: *const f32) -> __m512 {
    let sum;
    // SAFETY: it reads just that value.
    unsafe {
        asm!("vaddps {}, {}, dword ptr [{}]{{1to16}}", lateout(zmm_reg) sum, in(zmm_reg) a, in(reg) value, options(pure, readonly, nostack, preserves_flags));
    }
    sum
}

#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn mul_add_broadcast(a: __m512, value: *const f32, mut sum: __m512) -> __m512 {
    // SAFETY: it reads just that value.
    unsafe {
        asm!("vfmadd231ps {}, {}, dword ptr [{}]{{1to16}}", inout(zmm_reg) sum, in(zmm_reg) a, in(reg) value, options(pure, readonly, nostack, preserves_flags));
    }
    sum
}
