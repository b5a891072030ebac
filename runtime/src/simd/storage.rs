//! The float types in memory, and their scalar conversions.

use gearsmith_core::DType;

use super::Storage;

/// The bits of an IEEE 754 half-precision float.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F16(pub u16);

/// The bits of a bfloat16: the upper half of an `f32`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// Seals [`Storage`], and tells the back ends which of the three types they hold.
pub trait Sealed {
    /// A constant per type, because rustc skips the untaken side of an `if` on one before it generates code.
    const IS_F32: bool = false;
    /// Whether this is [`F16`].
    const IS_F16: bool = false;
    /// +0.
    const ZERO: Self;
}

impl Sealed for f32 {
    const IS_F32: bool = true;
    const ZERO: Self = 0.0;
}

impl Sealed for F16 {
    const IS_F16: bool = true;
    const ZERO: Self = F16(0);
}

impl Sealed for Bf16 {
    const ZERO: Self = Bf16(0);
}

impl Storage for f32 {
    const DTYPE: DType = DType::F32;

    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }

    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        value
    }
}

impl F16 {
    const SIGN: u16 = 0x8000;
    const INFINITY: u32 = 0x7c00;
    const NAN: u32 = 0x7e00;
    const MIN_POSITIVE: u32 = 0x0400;
    /// How many more mantissa bits an `f32` has.
    const SHIFT: u32 = 13;
    /// The difference between the exponent biases, in the exponent field of an `f32`.
    const REBIAS: u32 = (127 - 15) << 23;
    /// The floats from here on are 2⁻²⁴ apart, as the subnormal halves are.
    const SUBNORMAL_GRID: f32 = 0.5;
}

impl Storage for F16 {
    const DTYPE: DType = DType::F16;

    #[inline]
    fn to_f32(self) -> f32 {
        let magnitude = u32::from(self.0 & !Self::SIGN);
        let bits = if magnitude < Self::MIN_POSITIVE {
            (f32::from_bits(Self::SUBNORMAL_GRID.to_bits() + magnitude) - Self::SUBNORMAL_GRID).to_bits()
        } else if magnitude < Self::INFINITY {
            (magnitude << Self::SHIFT) + Self::REBIAS
        } else {
            (magnitude << Self::SHIFT) | f32::INFINITY.to_bits()
        };
        f32::from_bits(u32::from(self.0 & Self::SIGN) << 16 | bits)
    }

    #[inline]
    fn from_f32(value: f32) -> Self {
        let magnitude = value.abs().to_bits();
        let bits = if value.is_nan() {
            Self::NAN
        } else if magnitude < (Self::MIN_POSITIVE << Self::SHIFT) + Self::REBIAS {
            (value.abs() + Self::SUBNORMAL_GRID).to_bits() - Self::SUBNORMAL_GRID.to_bits()
        } else {
            shift_to_nearest_even(magnitude - Self::REBIAS, Self::SHIFT).min(Self::INFINITY)
        };
        F16((value.to_bits() >> 16) as u16 & Self::SIGN | bits as u16)
    }
}

impl Storage for Bf16 {
    const DTYPE: DType = DType::BF16;

    #[inline]
    fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    #[inline]
    fn from_f32(value: f32) -> Self {
        // Rounding a NaN's payload could carry into the sign, or leave an infinity.
        let value = if value.is_nan() { f32::NAN } else { value };
        Bf16(shift_to_nearest_even(value.to_bits(), 16) as u16)
    }
}

/// `bits >> shift`, rounded to nearest, ties to even.
#[inline]
fn shift_to_nearest_even(bits: u32, shift: u32) -> u32 {
    let below_half = (1 << (shift - 1)) - 1;
    let odd = (bits >> shift) & 1;
    bits.wrapping_add(below_half + odd) >> shift
}
