use crate::DType;

/// A Rust type that tensors hold: `f32`, [`Double`], an integer of 8 to 64 bits, `bool`, and with the `half` feature `f16` and `bf16`.
pub trait Element: sealed::Plain + Copy + Default + PartialOrd + Send + Sync + 'static {
    /// Its dtype.
    const DTYPE: DType;
}

/// An `f64` in a tensor. It is wrapped so that a plain `1.0` there stays an `f32`.
///
/// ```
/// use gearsmith::{DType, Double, Tensor};
/// assert_eq!(Tensor::from_slice(&[1.0], [1])?.dtype(), DType::F32);
/// assert_eq!(Tensor::from_slice(&[Double(1.0)], [1])?.dtype(), DType::F64);
/// # Ok::<(), gearsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
#[repr(transparent)]
pub struct Double(pub f64);

/// An element that is computed with as `f32`.
pub trait Float: Element {
    /// Widens exactly.
    fn to_f32(self) -> f32;
    /// Rounds to nearest, ties to even.
    fn from_f32(value: f32) -> Self;
}

mod sealed {
    /// Has the size of its dtype, and every bit pattern is a value. `bool` is the exception, of which steps
    /// write only 0 and 1, and which a `Tensor` checks for.
    pub trait Plain {}
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Plain for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}
elements!(f32 => F32, i32 => I32, i64 => I64, u8 => U8, i8 => I8, bool => Bool);
elements!(Double => F64, i16 => I16, u16 => U16, u32 => U32, u64 => U64);

impl Float for f32 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }

    #[inline(always)]
    fn from_f32(value: f32) -> Self {
        value
    }
}

// The SIMD layer's conversions inline, where those of `half` detect CPU features on each call.
#[cfg(feature = "half")]
macro_rules! halves {
    ($($type:ty => $dtype:ident, $storage:ident);*) => {$(
        elements!($type => $dtype);

        impl Float for $type {
            #[inline(always)]
            fn to_f32(self) -> f32 {
                crate::simd::Storage::to_f32(crate::simd::$storage(self.to_bits()))
            }

            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                Self::from_bits(<crate::simd::$storage as crate::simd::Storage>::from_f32(value).0)
            }
        }
    )*};
}
#[cfg(feature = "half")]
halves!(half::f16 => F16, F16; half::bf16 => BF16, Bf16);
