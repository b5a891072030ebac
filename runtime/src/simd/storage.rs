//! The types in memory that are computed with as floats.

use gearsmith_core::{DType, from_bf16, from_f16, to_bf16, to_f16};

use super::Storage;

/// The bits of an IEEE 754 half-precision float.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct F16(pub u16);

/// The bits of a bfloat16: the upper half of an `f32`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// Seals [`Storage`], and tells the back ends which type they hold.
pub trait Sealed {
    /// A constant per type, because rustc skips the untaken side of an `if` on one before it generates code.
    const IS_F32: bool = false;
    /// Whether this is [`F16`].
    const IS_F16: bool = false;
    /// Whether this is `u8` or `i8`.
    const IS_BYTE: bool = false;
    /// Whether this is `i8`.
    const IS_I8: bool = false;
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

impl Storage for F16 {
    const DTYPE: DType = DType::F16;

    #[inline]
    fn to_f32(self) -> f32 {
        from_f16(self.0)
    }

    #[inline]
    fn from_f32(value: f32) -> Self {
        Self(to_f16(value))
    }
}

impl Storage for Bf16 {
    const DTYPE: DType = DType::BF16;

    #[inline]
    fn to_f32(self) -> f32 {
        from_bf16(self.0)
    }

    #[inline]
    fn from_f32(value: f32) -> Self {
        Self(to_bf16(value))
    }
}

macro_rules! bytes {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Sealed for $type {
            const IS_BYTE: bool = true;
            const IS_I8: bool = <$type>::MIN != 0;
            const ZERO: Self = 0;
        }

        impl Storage for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn to_f32(self) -> f32 {
                self.into()
            }

            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                value as Self
            }
        }
    )*};
}
bytes!(u8 => U8, i8 => I8);
