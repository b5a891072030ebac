//! The row form: the types and functions of a `#[kernel]`, which sees them all without a `use`.
//!
//! A kernel is written for one row. Arithmetic applies to each element, and a reduction gives one value for the row,
//! which then combines with each element again:
//!
//! ```
//! # #[cfg(feature = "macros")]
//! #[gearsmith::kernel(inputs(x = [rows, 64]))]
//! fn softmax(x: Row) -> Row {
//!     let e = exp(x - max(x));
//!     e * recip(sum(e))
//! }
//! # fn main() {}
//! ```
//!
//! The body may have `let`, `+ - * /`, comparisons, `&& || !`, `if … else`, tuples, constants, helper functions, the
//! functions below, and the `f32` methods that mean the same (`x.exp()`, `a.max(b)`, `x.powi(2)`). `match` and
//! `if let` test what is known before the call: a `bool`, an [`Approximate`] or an `Option`.
//!
//! The macro compiles the body, and nothing calls it as Rust. It is Rust all the same, in which a row is one `f32`, so
//! that rustc checks it and an editor can follow it. The functions here compute what a kernel does for a row of one
//! element. The error bounds that they state hold on every instruction set; results below the smallest normal `f32`
//! may be 0.

use crate::simd::{Portable, Register, Simd, Vector};
pub use crate::{Approximate, DType};
#[cfg(feature = "half")]
pub use crate::{bf16, f16};

/// A tensor with a value per element. Operands broadcast as in NumPy. `Row<f32>` is stored as `f32` in every variant.
pub type Row<T = Stored> = <T as StoredAs>::Value;
/// A tensor with a value per row: its shape is that of a [`Row`], with 1 for the row's dims.
pub type PerRow<T = Stored> = <T as StoredAs>::Value;
/// An input with a value per channel, which is dim 1.
pub type Channel<T = Stored> = <T as StoredAs>::Value;

/// The dtype of the entry, which each call chooses among `dtypes(…)`.
#[derive(Debug)]
pub enum Stored {}

/// What a tensor can be stored as. In a kernel, every value is an `f32`.
pub trait StoredAs {
    /// `f32`.
    type Value;
}

impl StoredAs for Stored {
    type Value = f32;
}

impl<T: crate::Float> StoredAs for T {
    type Value = f32;
}

/// A parameter that says along which dim a row lies; negative from the end. Without one, it is the last.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Axis;

/// A parameter that says from which dim on all dims make up a row.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AxesFrom;

/// A parameter that says into how many groups dim 1 falls. A group, with all later dims, is a row.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Groups;

/// A parameter that says whether [`PerRow`] outputs keep the row's dims as 1. Without one, they do.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KeepDim;

/// Two to four parts of a row.
pub trait Parts {
    #[doc(hidden)]
    fn of(x: Row) -> Self;
}

macro_rules! parts {
    ($(($($part:ident),*)),*) => {$(
        impl Parts for ($($part,)*) {
            fn of(x: Row) -> Self {
                ($($part::from(x),)*)
            }
        }
    )*};
}
parts!((f32, f32), (f32, f32, f32), (f32, f32, f32, f32));

/// Cuts an input into equal parts along the row: `let (a, b) = split(x);`. The outputs have the length of one part.
pub fn split<P: Parts>(x: Row) -> P {
    P::of(x)
}

/// `holds` where the condition does, else `fails`. Both are computed, but a NaN in the other does not leak.
pub fn select<T>(condition: bool, holds: T, fails: T) -> T {
    if condition { holds } else { fails }
}

/// Whether `x` is NaN.
pub fn is_nan(x: Row) -> bool {
    x.is_nan()
}

/// `x` to a whole power that is written in the call, by multiplication.
pub fn powi(x: Row, exponent: i32) -> Row {
    x.powi(exponent)
}

/// [`gelu_tanh`] or [`gelu_erf`].
pub fn gelu(x: Row, approximate: Approximate) -> Row {
    match approximate {
        Approximate::Tanh => gelu_tanh(x),
        Approximate::Erf => gelu_erf(x),
    }
}

/// `(x − mean) · rstd`, then the mean, then `rstd = 1 / √(variance + epsilon)`. They stay accurate when the mean dwarfs
/// the spread.
pub fn standardize(x: Row, epsilon: f32) -> (Row, PerRow, PerRow) {
    (0.0, x, rsqrt(epsilon))
}

/// Of `x + lost`, where `lost` is what rounding took from `x`: the `f32` nearest the mean, the rest of the mean, and
/// the biased variance.
pub fn moments(x: Row, lost: Row) -> (PerRow, PerRow, PerRow) {
    (x, lost, 0.0)
}

fn lanes(x: f32) -> impl Register {
    Portable::default().zero().splat(x)
}

macro_rules! functions {
    ($($(#[$docs:meta])* $name:ident($($argument:ident),*) -> $result:ident = $body:expr;)*) => {$(
        $(#[$docs])*
        pub fn $name($($argument: Row),*) -> $result {
            $body
        }
    )*};
}

functions! {
    /// The sum of the row. Its error does not grow with the length. It is 0 for an empty row.
    sum(x) -> PerRow = x;
    /// The mean of the row; NaN if it is empty.
    mean(x) -> PerRow = x;
    /// The greatest value of the row; NaN if it has one, and −∞ if it is empty. For two values, see [`maximum`].
    max(x) -> PerRow = x;
    /// [`max`] in half the instructions, for where a NaN shows in another way: with one, it is any value of the row.
    quick_max(x) -> PerRow = x;
    /// The least value of the row; NaN if it has one, and +∞ if it is empty. For two values, see [`minimum`].
    min(x) -> PerRow = x;
    /// The number of elements in the row.
    len(_x) -> PerRow = 1.0;

    /// The greater of the two, or NaN if either is. In a kernel, `a.max(b)` means this too.
    maximum(a, b) -> Row = if a > b || a.is_nan() { a } else { b };
    /// The lesser of the two, or NaN if either is. In a kernel, `a.min(b)` means this too.
    minimum(a, b) -> Row = if a < b || a.is_nan() { a } else { b };
    /// `x`, raised to `least` and then lowered to `most`.
    clamp(x, least, most) -> Row = minimum(maximum(x, least), most);
    /// The absolute value.
    abs(x) -> Row = x.abs();
    /// `x` with the sign of `sign`.
    copysign(x, sign) -> Row = x.copysign(sign);
    /// `x * a + b`. The compiler also makes this of a product that only a sum uses.
    mul_add(x, a, b) -> Row = x.mul_add(a, b);
    /// Rounds down.
    floor(x) -> Row = x.floor();
    /// Rounds up.
    ceil(x) -> Row = x.ceil();
    /// Rounds toward 0.
    trunc(x) -> Row = x.trunc();
    /// Rounds to the nearest integer, ties to even.
    round_ties_even(x) -> Row = x.round_ties_even();
    /// `1 / x`. To multiply by the `recip` of a per-row value is quicker than to divide by that value.
    recip(x) -> Row = x.recip();
    /// The square root, correctly rounded.
    sqrt(x) -> Row = x.sqrt();
    /// `1 / sqrt(x)`.
    rsqrt(x) -> Row = x.sqrt().recip();

    /// `eˣ`, within 5e-7 of its value.
    exp(x) -> Row = lanes(x).exp().first();
    /// `2ˣ`, as exact as [`powf`].
    exp2(x) -> Row = powf(2.0, x);
    /// `eˣ − 1`, within 2.5e-7 of its value.
    exp_m1(x) -> Row = lanes(x).exp_m1().first();
    /// The natural logarithm, within 2.5e-7 of its value.
    ln(x) -> Row = lanes(x).ln().first();
    /// The same as [`ln`].
    log(x) -> Row = ln(x);
    /// The logarithm to base 2, within 6e-8 of its value, and exact at powers of 2.
    log2(x) -> Row = lanes(x).scaled_ln(std::f64::consts::LOG2_E).first();
    /// The logarithm to base 10, within 6e-8 of its value, and exact at powers of 10.
    log10(x) -> Row = lanes(x).scaled_ln(std::f64::consts::LOG10_E).first();
    /// `ln(1 + x)`, within 3e-7 of its value.
    ln_1p(x) -> Row = lanes(x).ln_1p().first();
    /// `x` to a power, within 6e-8 of its value, and exact if an `f32` can hold it. A constant whole exponent up to 8
    /// is multiplied out.
    powf(x, exponent) -> Row = { let x = lanes(x); x.powf(x.splat(exponent)).first() };
    /// The same as [`powf`].
    pow(x, exponent) -> Row = powf(x, exponent);
    /// The sine, within 3e-7 of its value or 1e-10.
    sin(x) -> Row = lanes(x).sin().first();
    /// The cosine, within 3e-7 of its value or 1e-10.
    cos(x) -> Row = lanes(x).cos().first();
    /// The hyperbolic tangent, within 3e-7 of its value.
    tanh(x) -> Row = lanes(x).tanh().first();
    /// The error function, within 3e-7 of its value.
    erf(x) -> Row = lanes(x).erf().first();
    /// `1 − erf(x)`, within 2e-6 of its value, far into the tail.
    erfc(x) -> Row = lanes(x).erfc().first();
    /// `1 / (1 + e⁻ˣ)`, within 5.5e-7 of its value.
    sigmoid(x) -> Row = lanes(x).sigmoid().first();

    /// `x` where it is positive, else 0.
    relu(x) -> Row = maximum(x, 0.0);
    /// `x * sigmoid(x)`.
    silu(x) -> Row = x * sigmoid(x);
    /// `ln(1 + eˣ)`, without overflow.
    softplus(x) -> Row = relu(x) + ln_1p(exp(-abs(x)));
    /// GELU in its tanh form, computed as a sigmoid so that it stays accurate far below 0.
    gelu_tanh(x) -> Row = x * sigmoid(2.0 * sqrt(std::f32::consts::FRAC_2_PI) * (x + 0.044715 * x * x * x));
    /// The exact GELU, computed with `erfc` for the same reason.
    gelu_erf(x) -> Row = 0.5 * x * erfc(-x * std::f32::consts::FRAC_1_SQRT_2);
}
