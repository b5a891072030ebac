//! Scalar conversions of the 16-bit floats. Widening is exact, and narrowing rounds to nearest, ties to even.

use crate::DType;

const SIGN: u16 = 0x8000;
const INFINITY: u32 = 0x7c00;
const NAN: u32 = 0x7e00;
const MIN_POSITIVE: u32 = 0x0400;
/// How many more mantissa bits an `f32` has than an `f16`.
const SHIFT: u32 = 13;
/// The difference between the exponent biases, in the exponent field of an `f32`.
const REBIAS: u32 = (127 - 15) << 23;
/// The floats from here on are 2⁻²⁴ apart, as the subnormal halves are.
const SUBNORMAL_GRID: f32 = 0.5;

#[inline]
pub fn from_f16(half: u16) -> f32 {
    let magnitude = u32::from(half & !SIGN);
    let bits = if magnitude < MIN_POSITIVE {
        (f32::from_bits(SUBNORMAL_GRID.to_bits() + magnitude) - SUBNORMAL_GRID).to_bits()
    } else if magnitude < INFINITY {
        (magnitude << SHIFT) + REBIAS
    } else {
        (magnitude << SHIFT) | f32::INFINITY.to_bits()
    };
    f32::from_bits(u32::from(half & SIGN) << 16 | bits)
}

#[inline]
pub fn to_f16(value: f32) -> u16 {
    let magnitude = value.abs().to_bits();
    let bits = if value.is_nan() {
        NAN
    } else if magnitude < (MIN_POSITIVE << SHIFT) + REBIAS {
        (value.abs() + SUBNORMAL_GRID).to_bits() - SUBNORMAL_GRID.to_bits()
    } else {
        shift_to_nearest_even(magnitude - REBIAS, SHIFT).min(INFINITY)
    };
    (value.to_bits() >> 16) as u16 & SIGN | bits as u16
}

#[inline]
pub fn from_bf16(half: u16) -> f32 {
    f32::from_bits(u32::from(half) << 16)
}

#[inline]
pub fn to_bf16(value: f32) -> u16 {
    // Rounding a NaN's payload could carry into the sign, or leave an infinity.
    let value = if value.is_nan() { f32::NAN } else { value };
    shift_to_nearest_even(value.to_bits(), 16) as u16
}

/// The float of this dtype at the start of `bytes`. An `f64` is rounded.
#[inline]
pub fn widen(dtype: DType, bytes: &[u8]) -> f32 {
    match dtype {
        DType::F16 => from_f16(u16::from_ne_bytes([bytes[0], bytes[1]])),
        DType::BF16 => from_bf16(u16::from_ne_bytes([bytes[0], bytes[1]])),
        DType::F64 => f64::from_ne_bytes(bytes.as_chunks().0[0]) as f32,
        _ => f32::from_ne_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
    }
}

/// Writes one element of a float dtype, and returns what it has become.
#[inline]
pub fn narrow(value: f32, dtype: DType, element: &mut [u8]) -> f32 {
    match dtype {
        DType::F16 => element.copy_from_slice(&to_f16(value).to_ne_bytes()),
        DType::BF16 => element.copy_from_slice(&to_bf16(value).to_ne_bytes()),
        DType::F64 => element.copy_from_slice(&f64::from(value).to_ne_bytes()),
        _ => element.copy_from_slice(&value.to_ne_bytes()),
    }
    widen(dtype, element)
}

/// `bits >> shift`, rounded to nearest, ties to even.
#[inline]
fn shift_to_nearest_even(bits: u32, shift: u32) -> u32 {
    let below_half = (1 << (shift - 1)) - 1;
    let odd = (bits >> shift) & 1;
    bits.wrapping_add(below_half + odd) >> shift
}
