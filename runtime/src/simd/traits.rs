//! What an instruction set offers to kernels.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use gearsmith_core::DType;

use super::math;
use super::primitives::Primitives;
use super::storage::Sealed;

/// Lanes of a [`Register`].
pub const LANES: usize = 16;

/// Proof that the CPU has an instruction set.
pub trait Simd: Copy {
    /// 16 lanes.
    type Register: Register;
    /// As many registers, joined, as hide the latency of a main loop without spilling.
    type Unrolled: Vector<Register = Self::Register>;

    /// How many registers of sums a product can hold, beside its factors.
    const ACCUMULATORS: usize;

    /// A register of zeros, from which all other values are made.
    fn zero(self) -> Self::Register;
    /// Orders earlier [`Vector::stream`] stores before whatever follows.
    fn fence(self);
}

/// A type in memory: `f32`, `F16`, `Bf16`, `u8` or `i8`. Sealed, as loads and stores take the layout from `DTYPE`.
///
/// A byte takes only the whole numbers that it has room for. What else is stored there may become any byte.
pub trait Storage: Copy + Sealed + 'static {
    /// Which one.
    const DTYPE: DType;
    /// Widens exactly.
    fn to_f32(self) -> f32;
    /// Rounds to nearest, ties to even. Subnormals are kept and NaN stays NaN.
    fn from_f32(value: f32) -> Self;
}

/// The operation of a reduction. All but `QuickMax` propagate NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// Addition, from 0.
    Sum,
    /// The maximum, from −∞.
    Max,
    /// The same in half the instructions, but a NaN may give any of the values.
    QuickMax,
    /// The minimum, from +∞.
    Min,
}

impl Fold {
    /// The value that changes no result.
    #[inline(always)]
    pub const fn identity(self) -> f32 {
        match self {
            Fold::Sum => 0.0,
            Fold::Max | Fold::QuickMax => f32::NEG_INFINITY,
            Fold::Min => f32::INFINITY,
        }
    }
}

/// Which of 16 neighbouring values each lane of a register takes.
#[derive(Clone, Copy, Debug)]
pub struct Pick {
    /// Where those begin.
    pub start: u8,
    /// As [`Register::spread`] takes them.
    pub lanes: [u8; LANES],
}

/// One or more registers of `f32` lanes.
///
/// Error bounds are relative and hold on every instruction set, with or without FMA, wherever the true result is a
/// normal number. A lane's result never depends on another lane, or on how many registers are joined. NaN propagates.
pub trait Vector:
    Primitives + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    /// A multiple of [`LANES`].
    const LANES: usize;
    /// What this is made of.
    type Register: Register;
    /// A truth value per lane.
    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;

    /// `register`, as often as it fits.
    fn repeat(register: Self::Register) -> Self;
    /// `value` in every lane. `self` serves as proof only, as it does in the loads.
    fn splat(self, value: f32) -> Self;
    /// Folds the registers into one, lane by lane, as a balanced tree.
    fn fold_registers(self, fold: Fold) -> Self::Register;
    /// Sets the lanes from `count` on to `value`. Only the last register is affected.
    fn fill_from(self, count: usize, value: f32) -> Self;

    /// Gives each lane the value that `picks` has for it. There is a pick for each register.
    ///
    /// # Safety
    /// The picks can be read, and so can the 16 values from each one's `start`.
    unsafe fn pick(self, values: *const f32, picks: *const Pick) -> Self;

    /// Reads `LANES` elements, at any alignment.
    ///
    /// # Safety
    /// `from` is valid for reading `LANES` elements. Here and below, a pointer is still aligned as one `T` is.
    unsafe fn load<T: Storage>(self, from: *const T) -> Self;
    /// Reads `count` elements and no byte more; the other lanes are 0. Only the last register may be short.
    ///
    /// # Safety
    /// `count` is in `Self::LANES - 16..=Self::LANES`, and `from` is valid for reading that many elements.
    unsafe fn load_short<T: Storage>(self, from: *const T, count: usize) -> Self;
    /// Writes `LANES` elements, at any alignment.
    ///
    /// # Safety
    /// `to` is valid for writing `LANES` elements.
    unsafe fn store<T: Storage>(self, to: *mut T);
    /// Writes `count` elements and no byte more. Only the last register may be short.
    ///
    /// # Safety
    /// `count` is in `Self::LANES - 16..=Self::LANES`, and `to` is valid for writing that many elements.
    unsafe fn store_short<T: Storage>(self, to: *mut T, count: usize);
    /// Writes `LANES` elements past the caches, where the instruction set can.
    ///
    /// # Safety
    /// `to` is aligned to 16 bytes and valid for writing `LANES` elements. This thread calls [`Simd::fence`] before
    /// anything else accesses them.
    unsafe fn stream<T: Storage>(self, to: *mut T);

    /// `self * a + b`, rounded once where the instruction set has FMA.
    fn mul_add(self, a: Self, b: Self) -> Self;
    /// The larger value, or NaN if either is. Of +0 and −0 it may give either.
    fn maximum(self, other: Self) -> Self;
    /// The smaller value, or NaN if either is. Of +0 and −0 it may give either.
    fn minimum(self, other: Self) -> Self;
    /// The nearest value between the bounds, which are not NaN. NaN gives the lower.
    #[inline(always)]
    fn within(self, least: Self, most: Self) -> Self {
        Self::select(least.lt(self), self, least).at_most(most)
    }
    /// One step of a reduction, lane by lane.
    #[inline(always)]
    fn fold(self, other: Self, fold: Fold) -> Self {
        match fold {
            Fold::Sum => self + other,
            Fold::Max => self.maximum(other),
            Fold::QuickMax => self.at_least(other),
            Fold::Min => self.minimum(other),
        }
    }

    /// Clears the sign.
    fn abs(self) -> Self;
    /// The magnitude of `self` with the sign of `sign`.
    fn copysign(self, sign: Self) -> Self;
    /// The square root, correctly rounded.
    fn sqrt(self) -> Self;
    /// Rounds toward −∞.
    fn floor(self) -> Self;
    /// Rounds toward +∞.
    fn ceil(self) -> Self;
    /// Rounds toward 0.
    fn trunc(self) -> Self;
    /// Rounds to the nearest integer, ties to even.
    fn round_ties_even(self) -> Self;

    /// `self < other`; false of NaN.
    fn lt(self, other: Self) -> Self::Mask;
    /// `self <= other`; false of NaN.
    fn le(self, other: Self) -> Self::Mask;
    /// `self == other`; false of NaN.
    fn eq(self, other: Self) -> Self::Mask;
    /// `self != other`; true of NaN.
    fn ne(self, other: Self) -> Self::Mask;
    /// `a` where `mask` is true, and `b` elsewhere.
    fn select(mask: Self::Mask, a: Self, b: Self) -> Self;

    /// eˣ, within 5e-7. Exactly 1 at 0, and 0 at −∞. Subnormal results may be flushed to 0.
    #[inline(always)]
    fn exp(self) -> Self {
        math::exp(self)
    }
    /// eˣ, within 2e-4. It is 0 at −∞, and subnormal results may be flushed to 0.
    #[inline(always)]
    fn quick_exp(self) -> Self {
        math::quick_exp(self)
    }
    /// eˣ − 1, within 2.5e-7.
    #[inline(always)]
    fn exp_m1(self) -> Self {
        math::exp_m1(self)
    }
    /// The natural logarithm, within 2.5e-7, of subnormals too. Correctly rounded at powers of two.
    #[inline(always)]
    fn ln(self) -> Self {
        math::ln(self)
    }
    /// ln(1 + x), within 3e-7.
    #[inline(always)]
    fn ln_1p(self) -> Self {
        math::ln_1p(self)
    }
    /// The hyperbolic tangent, within 3e-7. Saturates to exactly ±1.
    #[inline(always)]
    fn tanh(self) -> Self {
        math::tanh(self)
    }
    /// 1 / (1 + e⁻ˣ), within 5.5e-7. Saturates to exactly 0 and 1. Subnormal results may be flushed to 0.
    #[inline(always)]
    fn sigmoid(self) -> Self {
        math::sigmoid(self)
    }
    /// The error function, within 3e-7. Saturates to exactly ±1.
    #[inline(always)]
    fn erf(self) -> Self {
        math::erf(self)
    }
    /// 1 − erf(x), within 2e-6, in the tail too. Exactly 1 at 0. Subnormal results may be flushed to 0.
    #[inline(always)]
    fn erfc(self) -> Self {
        math::erfc(self)
    }
    /// The sine, within 3e-7, or 1e-10 absolute near a zero. Slow beyond ±2²⁰, or without FMA beyond ±2¹³.
    fn sin(self) -> Self;
    /// The cosine, as accurate and as fast as [`Vector::sin`].
    fn cos(self) -> Self;
    /// `self` to the power `exponent`, within 6e-8, and exact if an `f32` can hold it. It has the special cases of
    /// IEEE 754 `pow`: 1ʸ and x⁰ are 1 even for NaN, and a negative base needs an integer exponent.
    fn powf(self, exponent: Self) -> Self;
    /// The natural logarithm times `factor`, within 6e-8, and exact if an `f32` can hold it.
    fn scaled_ln(self, factor: f64) -> Self;
}

/// 16 lanes, and the operations that cross them.
pub trait Register: Vector<Register = Self> {
    /// A lane number for each lane, prepared for [`Register::lookup`].
    type Indices: Copy;

    /// Whether a kernel may [`Vector::stream`] to more than its first output.
    const STREAMS_SEVERAL: bool = true;

    /// Whether [`Register::load_columns`] does a transposition in less time than [`Register::transpose`].
    const LOADS_COLUMNS: bool = false;

    /// Prepares lane numbers, each below 16.
    fn indices(self, lanes: &[u8; LANES]) -> Self::Indices;
    /// Lane `i` of the result is lane `indices[i]` of `self`.
    fn lookup(self, indices: Self::Indices) -> Self;
    /// Lane `i` of the result is `values[lanes[i]]`. Each half of the lanes must take from one half of the 16 values.
    ///
    /// # Safety
    /// The 16 values can be read.
    #[inline(always)]
    unsafe fn spread(self, values: *const f32, lanes: &[u8; LANES]) -> Self {
        // SAFETY: the load takes just the 16 values.
        unsafe { self.load(values) }.lookup(self.indices(lanes))
    }
    /// Folds the lanes and puts the result in all of them. On every instruction set, lane `i` meets lane `i + 8`,
    /// then `i + 4`, `i + 2` and `i + 1`.
    fn fold_lanes(self, fold: Fold) -> Self;
    /// Lane `i` of the result is `rows[i].fold_lanes(fold)`, to the bit unless it is NaN, at a fraction of the shuffles.
    fn fold_each(rows: [Self; LANES], fold: Fold) -> Self;
    /// Lane `i` of row `j` becomes lane `j` of row `i`.
    fn transpose(rows: &mut [Self; LANES]);
    /// Lane `i` of result `j` is `from[i * stride + j]`.
    ///
    /// # Safety
    /// Those 64 elements can be read.
    #[inline(always)]
    unsafe fn load_columns(self, from: *const f32, stride: isize) -> [Self; 4] {
        let mut rows = [self; LANES];
        for (index, row) in rows.iter_mut().enumerate() {
            // SAFETY: these are four of the 64.
            *row = unsafe { self.load_short(from.offset(index as isize * stride), 4) };
        }
        Self::transpose(&mut rows);
        [rows[0], rows[1], rows[2], rows[3]]
    }
    /// `self + *value`, with the broadcast as an operand where the instruction set has that.
    ///
    /// # Safety
    /// The value can be read.
    #[inline(always)]
    unsafe fn add_broadcast(self, value: *const f32) -> Self {
        // SAFETY: it reads just that value.
        self + self.splat(unsafe { *value })
    }

    /// Likewise `self * *value + sum`.
    ///
    /// # Safety
    /// The value can be read.
    #[inline(always)]
    unsafe fn mul_add_broadcast(self, value: *const f32, sum: Self) -> Self {
        // SAFETY: it reads just that value.
        self.mul_add(self.splat(unsafe { *value }), sum)
    }

    /// Lane 0.
    fn first(self) -> f32;
}
