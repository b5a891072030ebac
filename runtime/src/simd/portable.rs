//! Plain Rust for any target: a register is an array, which the optimiser vectorises as far as it can.
//!
//! Users' crates hold hundreds of kernels, so only the cheapest operations are offered for inlining. The rest are
//! not generic and never inlined: they are compiled once, here.

use std::array;

use super::macros::{operators, single_register};
use super::primitives::Primitives;
use super::{Bf16, F16, Fold, LANES, Register, Simd, Storage, Vector, math, short};

/// The instruction set that every CPU has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Portable(());

impl Portable {
    /// The same as `Portable::default()`, in the form that the other instruction sets have.
    ///
    /// # Safety
    /// Always safe.
    #[inline(always)]
    pub unsafe fn new_unchecked() -> Self {
        Self(())
    }
}

impl Simd for Portable {
    type Register = Floats;
    type Unrolled = Floats;
    const ACCUMULATORS: usize = 2;

    #[inline(always)]
    fn zero(self) -> Floats {
        Floats([0.0; LANES])
    }

    #[inline(always)]
    fn fence(self) {}
}

/// 16 floats.
#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
pub struct Floats([f32; LANES]);

/// All ones or all zeros in each lane, which vectorises better than `bool`.
#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
pub struct Mask([u32; LANES]);

/// The array of `$body` for each `$lane`. Spelled out, it leaves the optimiser no loop to unroll.
macro_rules! each_lane {
    ($lane:ident => $body:expr) => {
        each_lane!($lane in 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 => $body)
    };
    ($lane:ident in $($number:literal)+ => $body:expr) => {
        [$({ let $lane = $number; $body }),+]
    };
}

/// Methods that return `$Out`, each given as an expression on one lane of its operands.
macro_rules! lanewise {
    ($Out:ident: $(fn $name:ident($first:ident $(, $rest:ident)*) => $body:expr;)+) => {$(
        #[inline]
        fn $name(self $(, $rest: Self)*) -> $Out {
            $Out(each_lane!(lane => { let $first = self.0[lane]; $(let $rest = $rest.0[lane];)* $body }))
        }
    )+};
}

/// Methods that are compiled once.
macro_rules! out_of_line {
    ($(fn $name:ident($first:ident $(, $rest:ident)*) => $body:expr;)+) => {$(
        #[inline(never)]
        fn $name(self $(, $rest: Self)*) -> Self {
            let $first = self;
            $body
        }
    )+};
}

operators! { Floats:
    Add::add(a, b) => a + b;
    Sub::sub(a, b) => a - b;
    Mul::mul(a, b) => a * b;
    Div::div(a, b) => a / b;
    Neg::neg(a) => -a;
}

operators! { Mask:
    BitAnd::bitand(a, b) => a & b;
    BitOr::bitor(a, b) => a | b;
    Not::not(a) => !a;
}

impl Vector for Floats {
    type Mask = Mask;

    single_register!();

    lanewise! { Self:
        // Without the instruction, `f32::mul_add` is a slow library call.
        fn mul_add(x, a, b) => x * a + b;
        fn abs(a) => a.abs();
        fn copysign(a, sign) => a.copysign(sign);
    }

    lanewise! { Mask:
        fn lt(a, b) => ones_if(a < b);
        fn le(a, b) => ones_if(a <= b);
        fn eq(a, b) => ones_if(a == b);
        fn ne(a, b) => ones_if(a != b);
    }

    out_of_line! {
        fn maximum(a, b) => Self(each_lane!(lane => maximum(a.0[lane], b.0[lane])));
        fn minimum(a, b) => Self(each_lane!(lane => minimum(a.0[lane], b.0[lane])));
        fn sqrt(a) => Self(a.0.map(f32::sqrt));
        fn floor(a) => Self(a.0.map(f32::floor));
        fn ceil(a) => Self(a.0.map(f32::ceil));
        fn trunc(a) => Self(a.0.map(f32::trunc));
        fn round_ties_even(a) => Self(a.0.map(f32::round_ties_even));
        fn exp(x) => math::exp(x);
        fn quick_exp(x) => math::quick_exp(x);
        fn exp_m1(x) => math::exp_m1(x);
        fn ln(x) => math::ln(x);
        fn ln_1p(x) => math::ln_1p(x);
        fn tanh(x) => math::tanh(x);
        fn sigmoid(x) => math::sigmoid(x);
        fn erf(x) => math::erf(x);
        fn erfc(x) => math::erfc(x);
        fn sin(x) => math::sin(x);
        fn cos(x) => math::cos(x);
        fn powf(x, exponent) => math::powf(x, exponent);
    }

    #[inline(never)]
    fn scaled_ln(self, factor: f64) -> Self {
        math::scaled_ln(self, factor)
    }

    #[inline]
    fn splat(self, value: f32) -> Self {
        Self(each_lane!(_lane => value))
    }

    #[inline(never)]
    fn fill_from(self, count: usize, value: f32) -> Self {
        short::fill_from(self, count, value)
    }

    #[inline]
    fn select(mask: Mask, a: Self, b: Self) -> Self {
        // An `if` here can end up as 16 scalar choices of an address.
        let mask = Self(each_lane!(lane => f32::from_bits(mask.0[lane])));
        a.xor_bits(b).and_bits(mask).xor_bits(b)
    }

    #[inline(always)]
    unsafe fn load<T: Storage>(self, from: *const T) -> Self {
        // SAFETY: the caller vouches for 16 elements, and the constants tell their type.
        unsafe {
            if T::IS_F32 {
                Self(*from.cast())
            } else if T::IS_BYTE {
                Self((*from.cast::<[T; LANES]>()).map(T::to_f32))
            } else if T::IS_F16 {
                widen_f16(&*from.cast())
            } else {
                widen_bf16(&*from.cast())
            }
        }
    }

    #[inline(always)]
    unsafe fn load_short<T: Storage>(self, from: *const T, count: usize) -> Self {
        // SAFETY: `from` has `count` elements, and the constants tell their type.
        unsafe {
            if T::IS_F32 {
                load_short_f32(from.cast(), count)
            } else if T::IS_BYTE {
                short::load(self, from, count)
            } else if T::IS_F16 {
                load_short_f16(from.cast(), count)
            } else {
                load_short_bf16(from.cast(), count)
            }
        }
    }

    #[inline(always)]
    unsafe fn store<T: Storage>(self, to: *mut T) {
        // SAFETY: the caller vouches for 16 elements, and the constants tell their type.
        unsafe {
            if T::IS_F32 {
                *to.cast() = self.0;
            } else if T::IS_BYTE {
                *to.cast() = self.0.map(T::from_f32);
            } else if T::IS_F16 {
                *to.cast() = narrow_f16(self);
            } else {
                *to.cast() = narrow_bf16(self);
            }
        }
    }

    #[inline(always)]
    unsafe fn store_short<T: Storage>(self, to: *mut T, count: usize) {
        // SAFETY: `to` has room for `count` elements, and the constants tell their type.
        unsafe {
            if T::IS_F32 {
                store_short_f32(self, to.cast(), count);
            } else if T::IS_BYTE {
                short::store(self, to, count);
            } else if T::IS_F16 {
                store_short_f16(self, to.cast(), count);
            } else {
                store_short_bf16(self, to.cast(), count);
            }
        }
    }

    #[inline(always)]
    unsafe fn stream<T: Storage>(self, to: *mut T) {
        // SAFETY: `to` has room for a whole vector.
        unsafe { self.store(to) }
    }
}

impl Register for Floats {
    type Indices = [u8; LANES];

    #[inline(always)]
    fn indices(self, lanes: &[u8; LANES]) -> [u8; LANES] {
        *lanes
    }

    #[inline(never)]
    fn lookup(self, indices: [u8; LANES]) -> Self {
        Self(indices.map(|index| self.0[usize::from(index) % LANES]))
    }

    #[inline(never)]
    fn fold_lanes(self, fold: Fold) -> Self {
        self.splat(self.fold_to_scalar(fold))
    }

    #[inline(never)]
    fn fold_each(rows: [Self; LANES], fold: Fold) -> Self {
        Self(array::from_fn(|row| rows[row].fold_to_scalar(fold)))
    }

    fn transpose(rows: &mut [Self; LANES]) {
        *rows = std::array::from_fn(|lane| Self(std::array::from_fn(|row| rows[row].0[lane])));
    }

    #[inline(always)]
    fn first(self) -> f32 {
        self.0[0]
    }
}

impl Primitives for Floats {
    const FUSED: bool = false;

    lanewise! { Self:
        fn at_most(a, limit) => if a > limit { limit } else { a };
        fn at_least(a, limit) => if a < limit { limit } else { a };
        fn and_bits(a, b) => f32::from_bits(a.to_bits() & b.to_bits());
        fn xor_bits(a, b) => f32::from_bits(a.to_bits() ^ b.to_bits());
        fn add_bits(a, b) => f32::from_bits(a.to_bits().wrapping_add(b.to_bits()));
        fn shift_into_exponent(a) => f32::from_bits(a.to_bits() << 23);
        fn shift_from_exponent(a) => f32::from_bits(a.to_bits() >> 23);
    }

    #[inline]
    fn any_above(self, limit: Self) -> bool {
        limit.lt(self).0 != [0; LANES]
    }
}

impl Floats {
    fn fold_to_scalar(self, fold: Fold) -> f32 {
        match fold {
            Fold::Sum => self.fold_as_tree(|a, b| a + b),
            Fold::Max | Fold::QuickMax => self.fold_as_tree(maximum),
            Fold::Min => self.fold_as_tree(minimum),
        }
    }

    fn fold_as_tree(self, fold: impl Fn(f32, f32) -> f32) -> f32 {
        let eight: [f32; 8] = array::from_fn(|lane| fold(self.0[lane], self.0[lane + 8]));
        let four: [f32; 4] = array::from_fn(|lane| fold(eight[lane], eight[lane + 4]));
        fold(fold(four[0], four[2]), fold(four[1], four[3]))
    }
}

#[inline(always)]
fn ones_if(condition: bool) -> u32 {
    if condition { u32::MAX } else { 0 }
}

#[inline(always)]
fn maximum(a: f32, b: f32) -> f32 {
    if (a > b) | a.is_nan() { a } else { b }
}

#[inline(always)]
fn minimum(a: f32, b: f32) -> f32 {
    if (a < b) | a.is_nan() { a } else { b }
}

/// The conversions of one 16-bit type.
macro_rules! conversions {
    ($T:ty: $widen:ident, $narrow:ident) => {
        #[inline(never)]
        fn $widen(elements: &[$T; LANES]) -> Floats {
            Floats(each_lane!(lane => elements[lane].to_f32()))
        }

        #[inline(never)]
        fn $narrow(floats: Floats) -> [$T; LANES] {
            each_lane!(lane => <$T>::from_f32(floats.0[lane]))
        }
    };
}

conversions!(F16: widen_f16, narrow_f16);
conversions!(Bf16: widen_bf16, narrow_bf16);

/// The short accesses of one type, with the safety conditions of [`short::load`] and [`short::store`].
macro_rules! short_accesses {
    ($T:ty: $load:ident, $store:ident) => {
        #[inline(never)]
        unsafe fn $load(from: *const $T, count: usize) -> Floats {
            // SAFETY: `from` has `count` elements.
            unsafe { short::load(Portable(()).zero(), from, count) }
        }

        #[inline(never)]
        unsafe fn $store(floats: Floats, to: *mut $T, count: usize) {
            // SAFETY: `to` has room for `count` elements.
            unsafe { short::store(floats, to, count) }
        }
    };
}

short_accesses!(f32: load_short_f32, store_short_f32);
short_accesses!(F16: load_short_f16, store_short_f16);
short_accesses!(Bf16: load_short_bf16, store_short_bf16);
