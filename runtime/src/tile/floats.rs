//! The vectors of a tile function.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::Tile;
use crate::Float;
use crate::kernel::with_storage;
use crate::simd::{Fold, LANES, Register, Simd, Vector};

/// What a tile function is compiled for. Give the function a type parameter with this bound, and name it in its
/// [`Tile`]: `fn scale<T: Float, S: InstructionSet>(tile: Tile<Tiling, S>, …)`.
pub trait InstructionSet: Simd {}

impl<S: Simd> InstructionSet for S {}

/// Sixteen `f32` in vector registers, with the math of the row form and [its error bounds](crate::lang).
///
/// A [`Tile`] makes them. Mark every helper that takes one `#[inline(always)]`, and keep them out of closures: what is not
/// inlined into the tile function is compiled without its instructions, and is many times slower.
#[derive(Clone, Copy)]
pub struct Floats<S: InstructionSet>(S::Register);

/// A truth value for each lane of [`Floats`]. It has `&`, `|` and `!`.
#[derive(Clone, Copy)]
pub struct Mask<S: InstructionSet>(<S::Register as Vector>::Mask);

impl<D, S: InstructionSet> Tile<'_, D, S> {
    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(&self, value: f32) -> Floats<S> {
        Floats(self.simd.zero().splat(value))
    }

    /// The first 16 elements of a slice. If it is shorter, the other lanes get `fill`.
    #[inline(always)]
    pub fn load<T: Float>(&self, from: &[T], fill: f32) -> Floats<S> {
        let zero = self.simd.zero();
        // SAFETY: a `Float` is stored as its dtype says, and no more is read than the slice has.
        Floats(with_storage!(T::DTYPE, U => match from.len() {
            LANES.. => unsafe { zero.load(from.as_ptr().cast::<U>()) },
            count => unsafe { zero.load_short(from.as_ptr().cast::<U>(), count) }.fill_from(count, fill),
        }))
    }
}

macro_rules! methods {
    ($($(#[$docs:meta])* $name:ident($($other:ident),*) -> $result:ident;)*) => {$(
        $(#[$docs])*
        #[inline(always)]
        pub fn $name(self, $($other: Self),*) -> $result<S> {
            $result(self.0.$name($($other.0),*))
        }
    )*};
}

impl<S: InstructionSet> Floats<S> {
    /// How many there are.
    pub const LANES: usize = LANES;

    /// Writes the first 16 elements of a slice, or all of a shorter one.
    #[inline(always)]
    pub fn store<T: Float>(self, to: &mut [T]) {
        // SAFETY: a `Float` is stored as its dtype says, and no more is written than the slice has.
        with_storage!(T::DTYPE, U => match to.len() {
            LANES.. => unsafe { self.0.store(to.as_mut_ptr().cast::<U>()) },
            count => unsafe { self.0.store_short(to.as_mut_ptr().cast::<U>(), count) },
        })
    }

    /// The sum of the lanes, in one order on every instruction set.
    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.fold_lanes(Fold::Sum).first()
    }

    /// The greatest lane, or NaN if any is.
    #[inline(always)]
    pub fn max(self) -> f32 {
        self.0.fold_lanes(Fold::Max).first()
    }

    /// The least lane, or NaN if any is.
    #[inline(always)]
    pub fn min(self) -> f32 {
        self.0.fold_lanes(Fold::Min).first()
    }

    methods! {
        /// `self * a + b`.
        mul_add(a, b) -> Floats;
        /// The greater of the two, or NaN if either is.
        maximum(other) -> Floats;
        /// The lesser of the two, or NaN if either is.
        minimum(other) -> Floats;
        /// The absolute value.
        abs() -> Floats;
        /// `self` with the sign of `sign`.
        copysign(sign) -> Floats;
        /// The square root.
        sqrt() -> Floats;
        /// Rounds down.
        floor() -> Floats;
        /// Rounds up.
        ceil() -> Floats;
        /// Rounds toward 0.
        trunc() -> Floats;
        /// Rounds to the nearest integer, ties to even.
        round_ties_even() -> Floats;
        /// `eˣ`.
        exp() -> Floats;
        /// `eˣ − 1`.
        exp_m1() -> Floats;
        /// The natural logarithm.
        ln() -> Floats;
        /// `ln(1 + x)`.
        ln_1p() -> Floats;
        /// `self` to a power.
        powf(exponent) -> Floats;
        /// The sine.
        sin() -> Floats;
        /// The cosine.
        cos() -> Floats;
        /// The hyperbolic tangent.
        tanh() -> Floats;
        /// `1 / (1 + e⁻ˣ)`.
        sigmoid() -> Floats;
        /// The error function.
        erf() -> Floats;
        /// `1 − erf(x)`.
        erfc() -> Floats;
        /// Where `self < other`.
        lt(other) -> Mask;
        /// Where `self <= other`.
        le(other) -> Mask;
        /// Where `self == other`.
        eq(other) -> Mask;
        /// Where `self != other`, as where either is NaN.
        ne(other) -> Mask;
    }
}

impl<S: InstructionSet> Mask<S> {
    /// `holds` in the lanes where it does, and `fails` in the others.
    #[inline(always)]
    pub fn select(self, holds: Floats<S>, fails: Floats<S>) -> Floats<S> {
        Floats(S::Register::select(self.0, holds.0, fails.0))
    }
}

macro_rules! operators {
    ($($type:ident: $($operator:ident $method:ident($($other:ident)?)),*;)*) => {$($(
        impl<S: InstructionSet> $operator for $type<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self $(, $other: Self)?) -> Self {
                Self(self.0.$method($($other.0)?))
            }
        }
    )*)*};
}

operators! {
    Floats: Add add(other), Sub sub(other), Mul mul(other), Div div(other), Neg neg();
    Mask: BitAnd bitand(other), BitOr bitor(other), Not not();
}
