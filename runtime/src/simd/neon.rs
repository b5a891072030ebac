//! NEON on AArch64: a register is four `float32x4_t`.

use std::arch::aarch64::*;
use std::arch::asm;

use super::macros::{inline_lane_functions, operators, single_register};
use super::primitives::Primitives;
use super::{Fold, LANES, Register, Simd, Storage, Vector, short};

/// Proof that the CPU has `neon`.
#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    /// Takes the caller's word for it.
    ///
    /// # Safety
    /// [`Isa::Neon`](super::Isa::Neon) is supported.
    #[inline(always)]
    pub unsafe fn new_unchecked() -> Self {
        Self(())
    }
}

impl Simd for Neon {
    type Register = Floats;
    type Unrolled = Floats;
    const ACCUMULATORS: usize = 6;

    #[inline(always)]
    fn zero(self) -> Floats {
        // SAFETY: `self` proves the instruction set.
        let zero = unsafe { vdupq_n_f32(0.0) };
        Floats(zero, zero, zero, zero)
    }

    #[inline(always)]
    fn fence(self) {}
}

/// 16 floats.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Floats(float32x4_t, float32x4_t, float32x4_t, float32x4_t);

/// All ones or all zeros in each lane.
#[derive(Clone, Copy, Debug)]
pub struct Mask(uint32x4_t, uint32x4_t, uint32x4_t, uint32x4_t);

/// For each byte of the result, the number of its source byte.
#[derive(Clone, Copy, Debug)]
pub struct Indices(uint8x16_t, uint8x16_t, uint8x16_t, uint8x16_t);

/// Makes an `$Out` by evaluating `$body` four times, with each name bound to one quarter of its value.
macro_rules! quarters {
    ($Out:ident: $($name:ident = $value:expr),+ => $body:expr) => {
        $Out(
            { $(let $name = $value.0;)+ $body },
            { $(let $name = $value.1;)+ $body },
            { $(let $name = $value.2;)+ $body },
            { $(let $name = $value.3;)+ $body },
        )
    };
}

/// Methods that return `$Out`, each given as an expression on one quarter of its operands.
macro_rules! lanewise {
    ($Out:ident: $(fn $name:ident($first:ident $(, $rest:ident)*) => $body:expr;)+) => {$(
        #[inline(always)]
        fn $name(self $(, $rest: Self)*) -> $Out {
            // SAFETY: `self` proves the instruction set, and no body touches memory.
            unsafe { quarters!($Out: $first = self $(, $rest = $rest)* => $body) }
        }
    )+};
}

operators! { Floats:
    Add::add(a, b) => vaddq_f32(a, b);
    Sub::sub(a, b) => vsubq_f32(a, b);
    Mul::mul(a, b) => vmulq_f32(a, b);
    Div::div(a, b) => vdivq_f32(a, b);
    Neg::neg(a) => vnegq_f32(a);
}

operators! { Mask:
    BitAnd::bitand(a, b) => vandq_u32(a, b);
    BitOr::bitor(a, b) => vorrq_u32(a, b);
    Not::not(a) => vmvnq_u32(a);
}

impl Vector for Floats {
    type Mask = Mask;

    single_register!();
    inline_lane_functions!();

    lanewise! { Self:
        fn mul_add(x, a, b) => vfmaq_f32(b, x, a);
        fn maximum(a, b) => vmaxq_f32(a, b);
        fn minimum(a, b) => vminq_f32(a, b);
        fn abs(a) => vabsq_f32(a);
        fn copysign(a, sign) => vbslq_f32(vdupq_n_u32(1 << 31), sign, a);
        fn sqrt(a) => vsqrtq_f32(a);
        fn floor(a) => vrndmq_f32(a);
        fn ceil(a) => vrndpq_f32(a);
        fn trunc(a) => vrndq_f32(a);
        fn round_ties_even(a) => vrndnq_f32(a);
    }

    lanewise! { Mask:
        fn lt(a, b) => vcltq_f32(a, b);
        fn le(a, b) => vcleq_f32(a, b);
        fn eq(a, b) => vceqq_f32(a, b);
        fn ne(a, b) => vmvnq_u32(vceqq_f32(a, b));
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self {
        // SAFETY: `self` proves the instruction set.
        let quarter = unsafe { vdupq_n_f32(value) };
        Self(quarter, quarter, quarter, quarter)
    }

    #[inline(always)]
    fn fill_from(self, count: usize, value: f32) -> Self {
        short::fill_from(self, count, value)
    }

    #[inline(always)]
    fn select(mask: Mask, a: Self, b: Self) -> Self {
        // SAFETY: `a` proves the instruction set.
        unsafe { quarters!(Self: mask = mask, a = a, b = b => vbslq_f32(mask, a, b)) }
    }

    #[inline(always)]
    unsafe fn load<T: Storage>(self, from: *const T) -> Self {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements.
        unsafe { quarters!(Self: start = QUARTER_STARTS => load_quarter(from.add(start))) }
    }

    #[inline(always)]
    unsafe fn load_short<T: Storage>(self, from: *const T, count: usize) -> Self {
        // SAFETY: `from` has `count` elements.
        unsafe { short::load(self, from, count) }
    }

    #[inline(always)]
    unsafe fn store<T: Storage>(self, to: *mut T) {
        // SAFETY: `self` proves the instruction set, and the caller vouches for 16 elements.
        unsafe {
            store_quarter(to, self.0);
            store_quarter(to.add(4), self.1);
            store_quarter(to.add(8), self.2);
            store_quarter(to.add(12), self.3);
        }
    }

    #[inline(always)]
    unsafe fn store_short<T: Storage>(self, to: *mut T, count: usize) {
        // SAFETY: `to` has room for `count` elements.
        unsafe { short::store(self, to, count) }
    }

    #[inline(always)]
    unsafe fn stream<T: Storage>(self, to: *mut T) {
        // SAFETY: `to` has room for a whole vector.
        unsafe { self.store(to) }
    }
}

impl Register for Floats {
    type Indices = Indices;

    #[inline(always)]
    fn indices(self, lanes: &[u8; LANES]) -> Indices {
        // SAFETY: `self` proves the instruction set, and `lanes` has 16 bytes.
        unsafe {
            let first_bytes = vshlq_n_u8::<2>(vld1q_u8(lanes.as_ptr()));
            let (low, high) = (vzip1q_u8(first_bytes, first_bytes), vzip2q_u8(first_bytes, first_bytes));
            let repeated = (vzip1q_u8(low, low), vzip2q_u8(low, low), vzip1q_u8(high, high), vzip2q_u8(high, high));
            let within_lane = vreinterpretq_u8_u32(vdupq_n_u32(0x0302_0100));
            quarters!(Indices: first_byte = repeated => vaddq_u8(first_byte, within_lane))
        }
    }

    #[inline(always)]
    fn lookup(self, indices: Indices) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let table = quarters!(uint8x16x4_t: a = self => vreinterpretq_u8_f32(a));
            quarters!(Self: bytes = indices => vreinterpretq_f32_u8(vqtbl4q_u8(table, bytes)))
        }
    }

    #[inline(always)]
    fn fold_lanes(self, fold: Fold) -> Self {
        let four = self.fold_to_quarter(fold);
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let two = self.fold_quarters(four, vextq_f32::<2>(four, four), fold);
            self.splat(vgetq_lane_f32::<0>(self.fold_quarters(two, vrev64q_f32(two), fold)))
        }
    }

    #[inline(always)]
    fn fold_each(rows: [Self; LANES], fold: Fold) -> Self {
        quarters!(Self: i = QUARTER_STARTS => Self::fold_four(rows[i], rows[i + 1], rows[i + 2], rows[i + 3], fold))
    }

    #[inline(always)]
    fn transpose(rows: &mut [Self; LANES]) {
        // SAFETY: the rows prove the instruction set, and a register is its four quarters.
        unsafe {
            let from = std::mem::transmute::<[Self; LANES], [[float32x4_t; 4]; LANES]>(*rows);
            let mut to = from;
            for block in 0..LANES {
                let (across, down) = (block % 4, block / 4);
                let [a, b] = [from[4 * down][across], from[4 * down + 1][across]];
                let [c, d] = [from[4 * down + 2][across], from[4 * down + 3][across]];
                let (ac, bd) = (vzip1q_f32(a, c), vzip1q_f32(b, d));
                (to[4 * across][down], to[4 * across + 1][down]) = (vzip1q_f32(ac, bd), vzip2q_f32(ac, bd));
                let (ac, bd) = (vzip2q_f32(a, c), vzip2q_f32(b, d));
                (to[4 * across + 2][down], to[4 * across + 3][down]) = (vzip1q_f32(ac, bd), vzip2q_f32(ac, bd));
            }
            *rows = std::mem::transmute::<[[float32x4_t; 4]; LANES], [Self; LANES]>(to);
        }
    }

    #[inline(always)]
    fn first(self) -> f32 {
        // SAFETY: `self` proves the instruction set.
        unsafe { vgetq_lane_f32::<0>(self.0) }
    }
}

impl Primitives for Floats {
    const FUSED: bool = true;

    lanewise! { Self:
        fn at_most(a, limit) => vminq_f32(a, limit);
        fn at_least(a, limit) => vmaxq_f32(a, limit);
        fn and_bits(a, b) => vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        fn xor_bits(a, b) => vreinterpretq_f32_u32(veorq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        fn add_bits(a, b) => vreinterpretq_f32_u32(vaddq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(b)));
        fn shift_into_exponent(a) => vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
        fn shift_from_exponent(a) => vreinterpretq_f32_u32(vshrq_n_u32::<23>(vreinterpretq_u32_f32(a)));
    }

    #[inline(always)]
    fn any_above(self, limit: Self) -> bool {
        let Mask(a, b, c, d) = limit.lt(self);
        // SAFETY: `self` proves the instruction set.
        unsafe { vmaxvq_u32(vorrq_u32(vorrq_u32(a, b), vorrq_u32(c, d))) != 0 }
    }
}

impl Floats {
    /// [`Vector::fold`] of four lanes.
    #[inline(always)]
    fn fold_quarters(self, a: float32x4_t, b: float32x4_t, fold: Fold) -> float32x4_t {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            match fold {
                Fold::Sum => vaddq_f32(a, b),
                Fold::Max | Fold::QuickMax => vmaxq_f32(a, b),
                Fold::Min => vminq_f32(a, b),
            }
        }
    }

    #[inline(always)]
    fn fold_to_quarter(self, fold: Fold) -> float32x4_t {
        self.fold_quarters(self.fold_quarters(self.0, self.2, fold), self.fold_quarters(self.1, self.3, fold), fold)
    }

    /// Folds `self` to the first two lanes and `other` to the last two.
    #[inline(always)]
    fn fold_two(self, other: Self, fold: Fold) -> float32x4_t {
        let (a, b) = (self.fold_to_quarter(fold), other.fold_to_quarter(fold));
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let fronts = vcombine_f32(vget_low_f32(a), vget_low_f32(b));
            self.fold_quarters(fronts, vcombine_f32(vget_high_f32(a), vget_high_f32(b)), fold)
        }
    }

    /// Folds each of four rows to one lane.
    #[inline(always)]
    fn fold_four(a: Self, b: Self, c: Self, d: Self, fold: Fold) -> float32x4_t {
        let (ab, cd) = (a.fold_two(b, fold), c.fold_two(d, fold));
        // SAFETY: `a` proves the instruction set.
        unsafe { a.fold_quarters(vuzp1q_f32(ab, cd), vuzp2q_f32(ab, cd), fold) }
    }
}

const QUARTER_STARTS: (usize, usize, usize, usize) = (0, 4, 8, 12);

/// Reads and widens four elements.
///
/// # Safety
/// The CPU has NEON, and `from` is valid for reading four elements.
#[inline(always)]
unsafe fn load_quarter<T: Storage>(from: *const T) -> float32x4_t {
    // SAFETY: each arm reads four elements of its type.
    unsafe {
        if T::IS_F32 {
            vld1q_f32(from.cast())
        } else if T::IS_F16 {
            // The intrinsics for half precision are not stable in the oldest supported Rust.
            let (narrow, wide): (uint16x4_t, float32x4_t);
            narrow = vld1_u16(from.cast());
            asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) narrow, options(pure, nomem, nostack));
            wide
        } else if T::IS_BYTE {
            let bytes = vcreate_u8(from.cast::<u32>().read_unaligned().into());
            let words =
                if T::IS_I8 { vmovl_s8(vreinterpret_s8_u8(bytes)) } else { vreinterpretq_s16_u16(vmovl_u8(bytes)) };
            vcvtq_f32_s32(vmovl_s16(vget_low_s16(words)))
        } else {
            vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from.cast())))
        }
    }
}

/// Rounds and writes four elements.
///
/// # Safety
/// The CPU has NEON, and `to` is valid for writing four elements.
#[inline(always)]
unsafe fn store_quarter<T: Storage>(to: *mut T, wide: float32x4_t) {
    // SAFETY: each arm writes four elements of its type.
    unsafe {
        if T::IS_F32 {
            vst1q_f32(to.cast(), wide);
        } else if T::IS_F16 {
            let narrow: uint16x4_t;
            asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) narrow, in(vreg) wide, options(pure, nomem, nostack));
            vst1_u16(to.cast(), narrow);
        } else if T::IS_BYTE {
            let words = vmovn_s32(vcvtq_s32_f32(wide));
            to.cast::<u32>()
                .write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_s8(vmovn_s16(vcombine_s16(words, words)))));
        } else {
            // Rounding a NaN's payload could carry into the sign, or leave an infinity.
            let bits = vreinterpretq_u32_f32(vbslq_f32(vceqq_f32(wide, wide), wide, vdupq_n_f32(f32::NAN)));
            let minus_odd = vtstq_u32(bits, vdupq_n_u32(0x1_0000));
            vst1_u16(to.cast(), vaddhn_u32(bits, vsubq_u32(vdupq_n_u32(0x7fff), minus_odd)));
        }
    }
}
