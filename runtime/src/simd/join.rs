//! Vectors of several registers.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::primitives::Primitives;
use super::{Fold, Pick, Storage, Vector, math};

/// The lanes of `A`, then those of `B`. The two may differ in size: `Join<Join<R, R>, R>` has 48 lanes.
#[derive(Clone, Copy, Debug)]
pub struct Join<A, B>(pub A, pub B);

/// Methods that apply themselves to each part.
macro_rules! partwise {
    ($Out:ty: $($name:ident($($operand:ident),*)),+) => {$(
        #[inline(always)]
        fn $name(self $(, $operand: Self)*) -> $Out {
            Join(self.0.$name($($operand.0),*), self.1.$name($($operand.1),*))
        }
    )+};
}

macro_rules! operators {
    ($($Trait:ident::$name:ident($($operand:ident)?)),+) => {$(
        impl<A: $Trait<Output = A>, B: $Trait<Output = B>> $Trait for Join<A, B> {
            type Output = Self;
            partwise!(Self: $name($($operand)?));
        }
    )+};
}

/// Long functions. Taking each step on all parts hides latency, but spills unless there are many registers.
macro_rules! functions {
    ($($name:ident($($operand:ident)?)),+) => {$(
        #[inline(always)]
        fn $name(self $(, $operand: Self)?) -> Self {
            if Self::INTERLEAVES {
                math::$name(self $(, $operand)?)
            } else {
                Join(self.0.$name($($operand.0)?), self.1.$name($($operand.1)?))
            }
        }
    )+};
}

operators!(Add::add(other), Sub::sub(other), Mul::mul(other), Div::div(other), Neg::neg());
operators!(BitAnd::bitand(other), BitOr::bitor(other), Not::not());

impl<A: Vector, B: Vector<Register = A::Register>> Vector for Join<A, B> {
    const LANES: usize = A::LANES + B::LANES;
    type Register = A::Register;
    type Mask = Join<A::Mask, B::Mask>;

    partwise!(Self: mul_add(a, b), maximum(other), minimum(other), within(least, most), abs(), copysign(sign), sqrt());
    partwise!(Self: floor(), ceil(), trunc(), round_ties_even());
    partwise!(Self::Mask: lt(other), le(other), eq(other), ne(other));
    functions!(exp(), quick_exp(), exp_m1(), ln(), ln_1p(), tanh(), sigmoid(), erf(), erfc());
    // These work on the lanes of one register at a time.
    partwise!(Self: sin(), cos(), powf(exponent));

    #[inline(always)]
    fn scaled_ln(self, factor: f64) -> Self {
        Join(self.0.scaled_ln(factor), self.1.scaled_ln(factor))
    }

    #[inline(always)]
    fn repeat(register: Self::Register) -> Self {
        Join(A::repeat(register), B::repeat(register))
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self {
        Join(self.0.splat(value), self.1.splat(value))
    }

    #[inline(always)]
    fn fold_registers(self, fold: Fold) -> Self::Register {
        self.0.fold_registers(fold).fold(self.1.fold_registers(fold), fold)
    }

    #[inline(always)]
    fn fill_from(self, count: usize, value: f32) -> Self {
        Join(self.0, self.1.fill_from(count - A::LANES, value))
    }

    #[inline(always)]
    fn select(mask: Self::Mask, a: Self, b: Self) -> Self {
        Join(A::select(mask.0, a.0, b.0), B::select(mask.1, a.1, b.1))
    }

    #[inline(always)]
    unsafe fn pick(self, values: *const f32, picks: *const Pick) -> Self {
        // SAFETY: the parts divide the picks between them.
        unsafe { Join(self.0.pick(values, picks), self.1.pick(values, picks.add(A::LANES / super::LANES))) }
    }

    #[inline(always)]
    unsafe fn load<T: Storage>(self, from: *const T) -> Self {
        // SAFETY: the parts divide the caller's range between them.
        unsafe { Join(self.0.load(from), self.1.load(from.add(A::LANES))) }
    }

    #[inline(always)]
    unsafe fn load_short<T: Storage>(self, from: *const T, count: usize) -> Self {
        // SAFETY: only the last register is short, so `count` covers all of `A`.
        unsafe { Join(self.0.load(from), self.1.load_short(from.add(A::LANES), count - A::LANES)) }
    }

    #[inline(always)]
    unsafe fn store<T: Storage>(self, to: *mut T) {
        // SAFETY: the parts divide the caller's range between them.
        unsafe {
            self.0.store(to);
            self.1.store(to.add(A::LANES));
        }
    }

    #[inline(always)]
    unsafe fn store_short<T: Storage>(self, to: *mut T, count: usize) {
        // SAFETY: only the last register is short, so `count` covers all of `A`.
        unsafe {
            self.0.store(to);
            self.1.store_short(to.add(A::LANES), count - A::LANES);
        }
    }

    #[inline(always)]
    unsafe fn stream<T: Storage>(self, to: *mut T) {
        // SAFETY: the parts divide the caller's range between them, at a multiple of 16 bytes.
        unsafe {
            self.0.stream(to);
            self.1.stream(to.add(A::LANES));
        }
    }
}

impl<A: Primitives, B: Primitives> Primitives for Join<A, B> {
    const FUSED: bool = A::FUSED;
    const INTERLEAVES: bool = A::INTERLEAVES;
    const HAS_TABLES: bool = A::HAS_TABLES;

    partwise!(Self: at_most(limit), at_least(limit), scale_or_flush(exponent, key, limit));
    partwise!(Self: and_bits(other), xor_bits(other), add_bits(other), shift_into_exponent(), shift_from_exponent());

    #[inline(always)]
    fn any_above(self, limit: Self) -> bool {
        self.0.any_above(limit.0) | self.1.any_above(limit.1)
    }

    #[inline(always)]
    fn table_entry(self, table: &[f32; 32]) -> Self {
        Join(self.0.table_entry(table), self.1.table_entry(table))
    }
}
