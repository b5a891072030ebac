//! AVX2 with FMA and F16C: a register is two `__m256`.

use std::arch::x86_64::*;

use super::macros::{inline_lane_functions, operators, single_register};
use super::primitives::Primitives;
use super::x86::{BACK, EVEN, FRONT, ODD, stream_halves};
use super::{Fold, Join, LANES, Register, Simd, Storage, Vector, short};

/// Proof that the CPU has `avx2,fma,f16c`.
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    /// Takes the caller's word for it.
    ///
    /// # Safety
    /// [`Isa::Avx2`](super::Isa::Avx2) is supported.
    #[inline(always)]
    pub unsafe fn new_unchecked() -> Self {
        Self(())
    }
}

impl Simd for Avx2 {
    type Register = Floats;
    type Unrolled = Join<Floats, Floats>;
    const ACCUMULATORS: usize = 6;

    #[inline(always)]
    fn zero(self) -> Floats {
        // SAFETY: `self` proves the instruction set.
        unsafe { Floats(_mm256_setzero_ps(), _mm256_setzero_ps()) }
    }

    #[inline(always)]
    fn fence(self) {
        // SAFETY: every x86-64 CPU has SSE.
        unsafe { _mm_sfence() }
    }
}

/// 16 floats.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Floats(__m256, __m256);

/// All ones or all zeros in each lane.
#[derive(Clone, Copy, Debug)]
pub struct Mask(__m256, __m256);

/// 16 lane numbers, each with its bit 3, which names the half, copied to the sign.
#[derive(Clone, Copy, Debug)]
pub struct Indices(__m256i, __m256i);

/// Methods that return `$Out`, each given as an expression on one half of its operands.
macro_rules! lanewise {
    ($Out:ident: $(fn $name:ident($first:ident $(, $rest:ident)*) => $body:expr;)+) => {$(
        #[inline(always)]
        fn $name(self $(, $rest: Self)*) -> $Out {
            // SAFETY: `self` proves the instruction set, and no body touches memory.
            unsafe {
                $Out(
                    { let $first = self.0; $(let $rest = $rest.0;)* $body },
                    { let $first = self.1; $(let $rest = $rest.1;)* $body },
                )
            }
        }
    )+};
}

operators! { Floats:
    Add::add(a, b) => _mm256_add_ps(a, b);
    Sub::sub(a, b) => _mm256_sub_ps(a, b);
    Mul::mul(a, b) => _mm256_mul_ps(a, b);
    Div::div(a, b) => _mm256_div_ps(a, b);
    Neg::neg(a) => _mm256_xor_ps(a, _mm256_set1_ps(-0.0));
}

operators! { Mask:
    BitAnd::bitand(a, b) => _mm256_and_ps(a, b);
    BitOr::bitor(a, b) => _mm256_or_ps(a, b);
    Not::not(a) => _mm256_xor_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(-1)));
}

impl Vector for Floats {
    type Mask = Mask;

    single_register!();
    inline_lane_functions!();

    lanewise! { Self:
        fn mul_add(x, a, b) => _mm256_fmadd_ps(x, a, b);
        // These instructions give `b` if either is NaN. For a NaN in `a`, the comparison's ones are a NaN too.
        fn maximum(a, b) => _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn minimum(a, b) => _mm256_or_ps(_mm256_min_ps(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn within(a, least, most) => _mm256_min_ps(_mm256_max_ps(a, least), most);
        fn abs(a) => _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
        fn copysign(a, sign) => _mm256_xor_ps(a, _mm256_and_ps(_mm256_xor_ps(a, sign), _mm256_set1_ps(-0.0)));
        fn sqrt(a) => _mm256_sqrt_ps(a);
        fn floor(a) => _mm256_round_ps::<_MM_FROUND_TO_NEG_INF>(a);
        fn ceil(a) => _mm256_round_ps::<_MM_FROUND_TO_POS_INF>(a);
        fn trunc(a) => _mm256_round_ps::<_MM_FROUND_TO_ZERO>(a);
        fn round_ties_even(a) => _mm256_round_ps::<_MM_FROUND_TO_NEAREST_INT>(a);
    }

    lanewise! { Mask:
        fn lt(a, b) => _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        fn le(a, b) => _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        fn eq(a, b) => _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        fn ne(a, b) => _mm256_cmp_ps::<_CMP_NEQ_UQ>(a, b);
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self {
        // SAFETY: `self` proves the instruction set.
        let half = unsafe { _mm256_set1_ps(value) };
        Self(half, half)
    }

    #[inline(always)]
    fn fill_from(self, count: usize, value: f32) -> Self {
        // A blend costs Intel's cores three operations. These are two, or one to fill with zeros.
        const KEPT: &[[i32; LANES]; 2] = &[[-1; LANES], [0; LANES]];
        // SAFETY: the table has 16 lanes from any of its first 17.
        let kept = unsafe { self.load(KEPT.as_ptr().cast::<f32>().add(LANES - count.min(LANES))) };
        let filling = self.splat(value);
        self.and_bits(kept).xor_bits(filling.and_bits(kept).xor_bits(filling))
    }

    #[inline(always)]
    fn select(mask: Mask, a: Self, b: Self) -> Self {
        // SAFETY: `a` proves the instruction set.
        unsafe { Self(_mm256_blendv_ps(b.0, a.0, mask.0), _mm256_blendv_ps(b.1, a.1, mask.1)) }
    }

    #[inline(always)]
    unsafe fn load<T: Storage>(self, from: *const T) -> Self {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements.
        unsafe {
            if T::IS_F32 {
                Self(_mm256_loadu_ps(from.cast()), _mm256_loadu_ps(from.add(8).cast()))
            } else if T::IS_BYTE {
                let (low, high) = (_mm_loadl_epi64(from.cast()), _mm_loadl_epi64(from.add(8).cast()));
                let (low, high) = match T::IS_I8 {
                    true => (_mm256_cvtepi8_epi32(low), _mm256_cvtepi8_epi32(high)),
                    false => (_mm256_cvtepu8_epi32(low), _mm256_cvtepu8_epi32(high)),
                };
                Self(_mm256_cvtepi32_ps(low), _mm256_cvtepi32_ps(high))
            } else {
                self.widen::<T>(_mm_loadu_si128(from.cast()), _mm_loadu_si128(from.add(8).cast()))
            }
        }
    }

    #[inline(always)]
    unsafe fn load_short<T: Storage>(self, from: *const T, count: usize) -> Self {
        // SAFETY: `self` proves the instruction set, and the masks leave only the caller's `count` elements.
        unsafe {
            if count == LANES {
                self.load(from)
            } else if T::IS_F32 {
                let low = _mm256_maskload_ps(from.cast(), self.first_lanes(count as i32));
                Self(low, _mm256_maskload_ps(from.wrapping_add(8).cast(), self.first_lanes(count as i32 - 8)))
            } else if T::IS_BYTE {
                short::load(self, from, count)
            } else {
                // Masks have no lanes of 16 bits, so whole pairs are loaded, and an odd element alone.
                let pairs = self.first_lanes(count as i32 >> 1);
                let mut bits = _mm256_maskload_epi32(from.cast(), pairs);
                if count & 1 != 0 {
                    let last = _mm256_set1_epi32(*from.add(count - 1).cast::<u16>() as i32);
                    let place = _mm256_xor_si256(pairs, self.first_lanes((count as i32 >> 1) + 1));
                    bits = _mm256_or_si256(bits, _mm256_and_si256(last, place));
                }
                self.widen::<T>(_mm256_castsi256_si128(bits), _mm256_extracti128_si256::<1>(bits))
            }
        }
    }

    #[inline(always)]
    unsafe fn store<T: Storage>(self, to: *mut T) {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements.
        unsafe {
            if T::IS_F32 {
                _mm256_storeu_ps(to.cast(), self.0);
                _mm256_storeu_ps(to.add(8).cast(), self.1);
            } else if T::IS_BYTE {
                let words = _mm256_packs_epi32(_mm256_cvttps_epi32(self.0), _mm256_cvttps_epi32(self.1));
                let (low, high) = (_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
                let bytes = if T::IS_I8 { _mm_packs_epi16(low, high) } else { _mm_packus_epi16(low, high) };
                _mm_storeu_si128(to.cast(), _mm_shuffle_epi32::<0b11_01_10_00>(bytes));
            } else {
                _mm256_storeu_si256(to.cast(), self.narrow::<T>());
            }
        }
    }

    #[inline(always)]
    unsafe fn store_short<T: Storage>(self, to: *mut T, count: usize) {
        // SAFETY: `to` has room for `count` elements. Masked stores would do too, but are very slow on AMD.
        unsafe { short::store(self, to, count) }
    }

    #[inline(always)]
    unsafe fn stream<T: Storage>(self, to: *mut T) {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements, their alignment to
        // 16 bytes and the fence.
        unsafe {
            if T::IS_F32 {
                stream_halves(to.cast(), _mm256_castps_si256(self.0));
                stream_halves(to.add(8).cast(), _mm256_castps_si256(self.1));
            } else if T::IS_BYTE {
                self.store(to);
            } else {
                stream_halves(to.cast(), self.narrow::<T>());
            }
        }
    }
}

impl Register for Floats {
    type Indices = Indices;

    // On Zen 3, two streams at one offset in their pages, as large allocations are, take nearly three times as long.
    const STREAMS_SEVERAL: bool = false;
    // A whole square does not fit the registers, and a load crosses their halves for nothing.
    const LOADS_COLUMNS: bool = true;

    #[inline(always)]
    fn indices(self, lanes: &[u8; LANES]) -> Indices {
        // SAFETY: `self` proves the instruction set, and `lanes` has 16 bytes.
        unsafe {
            let low = _mm256_cvtepu8_epi32(_mm_loadl_epi64(lanes.as_ptr().cast()));
            let high = _mm256_cvtepu8_epi32(_mm_loadl_epi64(lanes.as_ptr().add(8).cast()));
            Indices(
                _mm256_or_si256(low, _mm256_slli_epi32::<28>(low)),
                _mm256_or_si256(high, _mm256_slli_epi32::<28>(high)),
            )
        }
    }

    #[inline(always)]
    fn lookup(self, indices: Indices) -> Self {
        Self(self.lookup_half(indices.0), self.lookup_half(indices.1))
    }

    #[inline(always)]
    unsafe fn spread(self, values: *const f32, lanes: &[u8; LANES]) -> Self {
        // SAFETY: the 16 values can be read, and each half takes 8 of the 16 lanes.
        unsafe { Self(self.spread_half(values, lanes.as_ptr()), self.spread_half(values, lanes.as_ptr().add(8))) }
    }

    #[inline(always)]
    fn fold_lanes(self, fold: Fold) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let eight = self.fold_halves(self.0, self.1, fold);
            let four = self.fold_halves(eight, _mm256_permute2f128_ps::<1>(eight, eight), fold);
            let two = self.fold_halves(four, _mm256_permute_ps::<0b01_00_11_10>(four), fold);
            let one = self.fold_halves(two, _mm256_permute_ps::<0b10_11_00_01>(two), fold);
            // The other lanes met their operands in another order, which can change the sign of a zero.
            self.splat(_mm256_cvtss_f32(one))
        }
    }

    #[inline(always)]
    fn fold_each(rows: [Self; LANES], fold: Fold) -> Self {
        let a = Self::fold_to_quarters(rows[0], rows[4], rows[8], rows[12], fold);
        let b = Self::fold_to_quarters(rows[1], rows[5], rows[9], rows[13], fold);
        let ab = a.fold_within_quarters::<FRONT, BACK>(b, fold);
        let c = Self::fold_to_quarters(rows[2], rows[6], rows[10], rows[14], fold);
        let d = Self::fold_to_quarters(rows[3], rows[7], rows[11], rows[15], fold);
        let cd = c.fold_within_quarters::<FRONT, BACK>(d, fold);
        ab.fold_within_quarters::<EVEN, ODD>(cd, fold)
    }

    #[inline(always)]
    fn transpose(rows: &mut [Self; LANES]) {
        // Each corner has 8×8 lanes, and fills half the registers.
        let (mut kept, mut crossing) = ([rows[0].0; 8], [rows[0].0; 8]);
        for row in 0..8 {
            (kept[row], crossing[row]) = (rows[row].0, rows[row].1);
        }
        let (upper_left, lower_left) = (rows[0].transposed(kept), rows[0].transposed(crossing));
        for row in 0..8 {
            (crossing[row], kept[row]) = (rows[8 + row].0, rows[8 + row].1);
            (rows[row].0, rows[8 + row].0) = (upper_left[row], lower_left[row]);
        }
        let (upper_right, lower_right) = (rows[0].transposed(crossing), rows[0].transposed(kept));
        for row in 0..8 {
            (rows[row].1, rows[8 + row].1) = (upper_right[row], lower_right[row]);
        }
    }

    #[inline(always)]
    unsafe fn load_columns(self, from: *const f32, stride: isize) -> [Self; 4] {
        let mut halves = [[self.0; 4]; 2];
        for (half, rows) in halves.iter_mut().enumerate() {
            for (index, row) in rows.iter_mut().enumerate() {
                let low = from.wrapping_offset((8 * half + index) as isize * stride);
                // SAFETY: `self` proves the instruction set, and these are eight of the caller's elements.
                *row = unsafe { _mm256_loadu2_m128(low.offset(4 * stride), low) };
            }
            *rows = self.transposed_in_halves(*rows);
        }
        let [low, high] = halves;
        [Self(low[0], high[0]), Self(low[1], high[1]), Self(low[2], high[2]), Self(low[3], high[3])]
    }

    #[inline(always)]
    fn first(self) -> f32 {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm256_cvtss_f32(self.0) }
    }
}

impl Primitives for Floats {
    const FUSED: bool = true;

    lanewise! { Self:
        fn at_most(a, limit) => _mm256_min_ps(limit, a);
        fn at_least(a, limit) => _mm256_max_ps(limit, a);
        fn and_bits(a, b) => _mm256_and_ps(a, b);
        fn xor_bits(a, b) => _mm256_xor_ps(a, b);
        fn add_bits(a, b) => _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(a), _mm256_castps_si256(b)));
        fn shift_into_exponent(a) => _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
        fn shift_from_exponent(a) => _mm256_castsi256_ps(_mm256_srli_epi32::<23>(_mm256_castps_si256(a)));
    }

    #[inline(always)]
    fn any_above(self, limit: Self) -> bool {
        let above = limit.lt(self);
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm256_movemask_ps(_mm256_or_ps(above.0, above.1)) != 0 }
    }
}

impl Floats {
    /// Ones in those of eight lanes that are below `count`.
    #[inline(always)]
    fn first_lanes(self, count: i32) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
    }

    /// Converts twice eight elements of a 16-bit type.
    #[inline(always)]
    fn widen<T: Storage>(self, low: __m128i, high: __m128i) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            if T::IS_F16 {
                Self(_mm256_cvtph_ps(low), _mm256_cvtph_ps(high))
            } else {
                Self(
                    _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(low))),
                    _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(high))),
                )
            }
        }
    }

    /// Rounds to 16 elements of a 16-bit type.
    #[inline(always)]
    fn narrow<T: Storage>(self) -> __m256i {
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        if T::IS_F16 {
            // SAFETY: `self` proves the instruction set.
            unsafe { _mm256_setr_m128i(_mm256_cvtps_ph::<NEAREST>(self.0), _mm256_cvtps_ph::<NEAREST>(self.1)) }
        } else {
            self.to_bf16()
        }
    }

    /// Gathers the kept and the dropped halves of all 16 lanes, so that each step of rounding is one instruction.
    #[inline(always)]
    fn to_bf16(self) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let by_half = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
            let by_half = _mm256_broadcastsi128_si256(by_half);
            let low = _mm256_shuffle_epi8(_mm256_castps_si256(self.0), by_half);
            let high = _mm256_shuffle_epi8(_mm256_castps_si256(self.1), by_half);
            let (dropped, kept) = (_mm256_unpacklo_epi64(low, high), _mm256_unpackhi_epi64(low, high));

            // Round up above 0x8000. An odd value's last bit pushes a tie above it.
            let one = _mm256_set1_epi16(1);
            let dropped = _mm256_or_si256(dropped, _mm256_and_si256(kept, one));
            let rounded = _mm256_add_epi16(kept, _mm256_srli_epi16::<15>(_mm256_subs_epu16(dropped, one)));

            let nan = self.ne(self);
            let nan = _mm256_packs_epi32(_mm256_castps_si256(nan.0), _mm256_castps_si256(nan.1));
            _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_or_si256(rounded, nan))
        }
    }

    /// Transposes the 4×4 lanes of the low halves, and those of the high.
    #[inline(always)]
    fn transposed_in_halves(self, [a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (ab, cd) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
            let (first, second) = (_mm256_shuffle_ps::<FRONT>(ab, cd), _mm256_shuffle_ps::<BACK>(ab, cd));
            let (ab, cd) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
            [first, second, _mm256_shuffle_ps::<FRONT>(ab, cd), _mm256_shuffle_ps::<BACK>(ab, cd)]
        }
    }

    #[inline(always)]
    fn transposed(self, mut rows: [__m256; 8]) -> [__m256; 8] {
        let [a, b, c, d, e, f, g, h] = rows;
        let quads = [self.transposed_in_halves([a, b, c, d]), self.transposed_in_halves([e, f, g, h])];
        // SAFETY: `self` proves the instruction set.
        unsafe {
            for row in 0..4 {
                rows[row] = _mm256_permute2f128_ps::<0x20>(quads[0][row], quads[1][row]);
                rows[row + 4] = _mm256_permute2f128_ps::<0x31>(quads[0][row], quads[1][row]);
            }
        }
        rows
    }

    /// # Safety
    /// The 16 values can be read, and `lanes` are eight numbers from one half of them.
    #[inline(always)]
    unsafe fn spread_half(self, values: *const f32, lanes: *const u8) -> __m256 {
        // SAFETY: `self` proves the instruction set, and the caller the rest.
        unsafe {
            let half = _mm256_loadu_ps(values.add(usize::from(*lanes & 8)));
            _mm256_permutevar8x32_ps(half, _mm256_cvtepu8_epi32(_mm_loadl_epi64(lanes.cast())))
        }
    }

    #[inline(always)]
    fn lookup_half(self, indices: __m256i) -> __m256 {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (low, high) = (_mm256_permutevar8x32_ps(self.0, indices), _mm256_permutevar8x32_ps(self.1, indices));
            _mm256_blendv_ps(low, high, _mm256_castsi256_ps(indices))
        }
    }

    /// [`Vector::fold`] of eight lanes. The optimiser drops the second copy.
    #[inline(always)]
    fn fold_halves(self, a: __m256, b: __m256, fold: Fold) -> __m256 {
        Self(a, a).fold(Self(b, b), fold).0
    }

    /// Folds each of four rows to four lanes: one quarter of the result.
    #[inline(always)]
    fn fold_to_quarters(a: Self, b: Self, c: Self, d: Self, fold: Fold) -> Self {
        let Self(a, c) = Self(a.0, c.0).fold(Self(a.1, c.1), fold);
        let Self(b, d) = Self(b.0, d.0).fold(Self(b.1, d.1), fold);
        // SAFETY: the rows prove the instruction set.
        unsafe {
            let fronts = Self(_mm256_permute2f128_ps::<0x20>(a, b), _mm256_permute2f128_ps::<0x20>(c, d));
            let backs = Self(_mm256_permute2f128_ps::<0x31>(a, b), _mm256_permute2f128_ps::<0x31>(c, d));
            fronts.fold(backs, fold)
        }
    }

    /// In every quarter, folds two selections, each of two lanes of `self` and two of `other`.
    #[inline(always)]
    fn fold_within_quarters<const LEFT: i32, const RIGHT: i32>(self, other: Self, fold: Fold) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let left = Self(_mm256_shuffle_ps::<LEFT>(self.0, other.0), _mm256_shuffle_ps::<LEFT>(self.1, other.1));
            let right = Self(_mm256_shuffle_ps::<RIGHT>(self.0, other.0), _mm256_shuffle_ps::<RIGHT>(self.1, other.1));
            left.fold(right, fold)
        }
    }
}
