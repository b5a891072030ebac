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
//! The body may have `let`, Rust's operators on `f32`, integers and `bool`, `as`, `if … else`, tuples, constants, helper functions, the
//! functions below, and the `f32` methods that mean the same (`x.exp()`, `a.max(b)`, `x.powi(2)`). `match` and
//! `if let` test what is known before the call: a `bool`, an [`Approximate`] or an `Option`.
//!
//! The macro compiles the body, and nothing calls it as Rust. It is Rust all the same, in which a row is one number, so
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
/// An output with a value per place in a row, which [`sum_rows`] gives. Its shape is that of one row.
pub type PerColumn<T = Stored> = <T as StoredAs>::Value;
/// An input with a value per channel, which is dim 1.
pub type Channel<T = Stored> = <T as StoredAs>::Value;

/// The dtype of the entry, which each call chooses among `dtypes(…)`.
#[derive(Debug)]
pub enum Stored {}

/// What a tensor can be stored as. In a kernel every float is an `f32`, and any other type is itself.
pub trait StoredAs {
    /// The type in a kernel.
    type Value;
}

/// A type that [`cast`] takes and gives.
pub trait Number: Copy {
    #[doc(hidden)]
    fn of_float(value: f32) -> Self;
    #[doc(hidden)]
    fn of_integer(value: i64) -> Self;
    #[doc(hidden)]
    fn to<T: Number>(self) -> T;
}

macro_rules! numbers {
    ($($type:ty: $make:ident, |$value:ident| $convert:expr;)*) => {$(
        impl Number for $type {
            fn of_float($value: f32) -> Self {
                $convert
            }

            fn of_integer($value: i64) -> Self {
                $convert
            }

            fn to<T: Number>(self) -> T {
                T::$make(self as _)
            }
        }
    )*};
}

numbers! {
    f32: of_float, |value| value as _;
    i8: of_integer, |value| value as _;
    u8: of_integer, |value| value as _;
    i32: of_integer, |value| value as _;
    i64: of_integer, |value| value as _;
    bool: of_integer, |value| value as f64 != 0.0;
}

macro_rules! stored_as {
    ($($type:ty => $value:ty),*) => {$(
        impl StoredAs for $type {
            type Value = $value;
        }
    )*};
}
stored_as!(Stored => f32, f32 => f32, i8 => i8, u8 => u8, i32 => i32, i64 => i64, bool => bool);
#[cfg(feature = "half")]
stored_as!(f16 => f32, bf16 => f32);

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

/// Two to eight parts of a row.
pub trait Parts<T> {
    #[doc(hidden)]
    fn of(x: T) -> Self;
}

macro_rules! parts {
    ($first:ident) => {};
    ($first:ident $(, $part:ident)+) => {
        impl<T: Copy> Parts<T> for ($first, $($part),+) {
            fn of(x: T) -> Self {
                (x, $($part::from(x)),+)
            }
        }
        parts!($($part),+);
    };
}
parts!(T, T, T, T, T, T, T, T);

/// Cuts an input into equal parts along the row: `let (a, b) = split(x);`. The kernel's rows have the length of one part.
pub fn split<T: Number, P: Parts<T>>(x: T) -> P {
    P::of(x)
}

/// The same, but the parts take turns: after `let (even, odd) = deinterleave(x);` the first has elements 0, 2, 4, ….
pub fn deinterleave<T: Number, P: Parts<T>>(x: T) -> P {
    P::of(x)
}

/// An output that has one row after the other. For more parts, nest it: `concat(a, concat(b, c))`.
pub fn concat<T: Number>(first: T, _second: T) -> T {
    first
}

/// An output whose parts take turns: `interleave([even, odd])`.
pub fn interleave<T: Number, const PARTS: usize>(parts: [T; PARTS]) -> T {
    parts[0]
}

/// An output that is the sum of all rows, in an order that follows from the shape alone.
pub fn sum_rows(x: Row) -> PerColumn {
    x
}

/// As Rust's `as`: a float is rounded toward 0 and saturates, NaN is 0, and an integer wraps. As a `bool`, whatever is not
/// 0 is true.
pub fn cast<T: Number>(x: impl Number) -> T {
    x.to()
}

/// Each element's place in its row. The row may have up to 2²⁴ elements.
pub fn index() -> Row<i64> {
    0
}

/// The row's place among all rows, counted over the other dims in their order.
pub fn row_index() -> PerRow<i64> {
    0
}

/// The [`index`] of the first greatest element, or of the first NaN. It is 0 for an empty row.
pub fn argmax(_x: Row) -> PerRow<i64> {
    0
}

/// The same for the least.
pub fn argmin(_x: Row) -> PerRow<i64> {
    0
}

/// The element of the row at an index, which may differ by row or by element. One outside the row, or below 0, fails the
/// call, unless that is in the branch of an `if` that is not taken.
pub fn gather<T: Number>(x: T, _index: impl Into<i64>) -> T {
    x
}

/// The sum of the row up to and including each element. Floats are added in `f64`, and integers wrap.
pub fn cumsum<T: Number>(x: T) -> T {
    x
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

/// The standard operator, over this kernel's rows: the result, the mean and `rstd`.
pub fn layer_norm(x: Row, gamma: Row, beta: Row, epsilon: f32) -> (Row, PerRow, PerRow) {
    let (standard, mean, rstd) = standardize(x, epsilon);
    (standard * gamma + beta, mean, rstd)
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

    /// The standard operator, over this kernel's rows.
    softmax(x) -> Row = exp(x - max(x));
    /// The standard operator, over this kernel's rows.
    log_softmax(x) -> Row = x - max(x);
    /// The standard operator, over this kernel's rows.
    rms_norm(x, gamma, epsilon) -> Row = x * rsqrt(x * x + epsilon) * gamma;
    /// The standard operator.
    quick_gelu(x, alpha) -> Row = x * sigmoid(alpha * x);
    /// The standard operator.
    leaky_relu(x, alpha) -> Row = select(x < 0.0, alpha * x, x);
    /// The standard operator.
    elu(x, alpha) -> Row = select(x < 0.0, alpha * exp_m1(x), x);
    /// The standard operator.
    mish(x) -> Row = x * tanh(softplus(x));
    /// The standard operator.
    hardsigmoid(x, alpha, beta) -> Row = clamp(alpha * x + beta, 0.0, 1.0);
    /// The standard operator.
    hardswish(x) -> Row = x * hardsigmoid(x, 1.0 / 6.0, 0.5);
}
