//! What the back ends spell alike.

/// Implements operator traits through the `lanewise!` of the calling back end.
macro_rules! operators {
    ($Type:ident: $($Trait:ident::$name:ident($($operand:ident),+) => $body:expr;)+) => {$(
        impl std::ops::$Trait for $Type {
            type Output = Self;
            lanewise! { Self: fn $name($($operand),+) => $body; }
        }
    )+};
}

/// The methods of `Vector` that are the same for every single register.
macro_rules! single_register {
    () => {
        const LANES: usize = $crate::simd::LANES;
        type Register = Self;

        #[inline(always)]
        fn repeat(register: Self) -> Self {
            register
        }

        #[inline(always)]
        unsafe fn pick(self, values: *const f32, picks: *const $crate::simd::Pick) -> Self {
            // SAFETY: `picks` points to a pick, and 16 values can be read from its start.
            unsafe { self.spread(values.add((*picks).start.into()), &(*picks).lanes) }
        }

        #[inline(always)]
        fn fold_registers(self, _: Fold) -> Self {
            self
        }
    };
}

/// The functions that need the lanes of a single register, inlined.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! inline_lane_functions {
    () => {
        #[inline(always)]
        fn sin(self) -> Self {
            $crate::simd::math::sin(self)
        }

        #[inline(always)]
        fn cos(self) -> Self {
            $crate::simd::math::cos(self)
        }

        #[inline(always)]
        fn powf(self, exponent: Self) -> Self {
            $crate::simd::math::powf(self, exponent)
        }

        #[inline(always)]
        fn scaled_ln(self, factor: f64) -> Self {
            $crate::simd::math::scaled_ln(self, factor)
        }
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use inline_lane_functions;
pub(super) use {operators, single_register};
