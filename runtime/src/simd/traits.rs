//! What an instruction set offers to kernels.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use gearsmith_core::DType;

/// Lanes of a [`Register`].
pub const LANES: usize = 16;

/// Proof that the CPU has an instruction set.
pub trait Simd: Copy {
    /// 16 lanes.
    type Register: Register;
    /// As many registers, joined, as hide the latency of a main loop without spilling.
    type Unrolled: Vector<Register = Self::Register>;

    /// A register of zeros, from which all other values are made.
    fn zero(self) -> Self::Register;
    /// Orders earlier [`Vector::stream`] stores before whatever follows.
    fn fence(self);
}

/// A float type in memory: `f32`, `F16` or `Bf16`.
pub trait Storage: Copy + 'static {
    /// Which one.
    const DTYPE: DType;
    /// Widens exactly.
    fn to_f32(self) -> f32;
    /// Rounds to nearest, ties to even. Subnormals are kept and NaN stays NaN.
    fn from_f32(value: f32) -> Self;
}

/// The operation of a reduction. All three propagate NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// Addition, from 0.
    Sum,
    /// The maximum, from −∞.
    Max,
    /// The minimum, from +∞.
    Min,
}

/// One or more registers of `f32` lanes.
pub trait Vector:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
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

    /// Reads `LANES` elements, at any alignment.
    unsafe fn load<T: Storage>(self, from: *const T) -> Self;
    /// Reads `count` elements and no byte more; the other lanes are 0. Only the last register may be short.
    unsafe fn load_short<T: Storage>(self, from: *const T, count: usize) -> Self;
    /// Writes `LANES` elements, at any alignment.
    unsafe fn store<T: Storage>(self, to: *mut T);
    /// Writes `count` elements and no byte more. Only the last register may be short.
    unsafe fn store_short<T: Storage>(self, to: *mut T, count: usize);
    /// Writes `LANES` elements past the caches, where the instruction set can. `to` is aligned to 16 bytes.
    unsafe fn stream<T: Storage>(self, to: *mut T);

    /// `self * a + b`, rounded once where the instruction set has FMA.
    fn mul_add(self, a: Self, b: Self) -> Self;
    // Also: maximum, minimum (both propagate NaN), fold(self, other, Fold); abs, sqrt, floor, ceil, trunc,
    // round_ties_even, copysign; lt, le, eq, ne (IEEE: only `ne` is true of NaN); select(mask, a, b);
    // exp, exp_m1, ln, ln_1p, tanh, sigmoid, erf, erfc, sin, cos, powf.
}

/// 16 lanes, and the operations that cross them.
pub trait Register: Vector<Register = Self> {
    /// A lane number for each lane, prepared for [`Register::lookup`].
    type Indices: Copy;

    /// Prepares lane numbers, each below 16.
    fn indices(self, lanes: &[u8; LANES]) -> Self::Indices;
    /// Lane `i` of the result is lane `indices[i]` of `self`.
    fn lookup(self, indices: Self::Indices) -> Self;
    /// Folds the lanes and puts the result in all of them.
    fn fold_lanes(self, fold: Fold) -> Self;
    /// Lane `i` of the result is `rows[i].fold_lanes(fold)`, to the bit, at a fraction of the shuffles.
    fn fold_each(rows: [Self; LANES], fold: Fold) -> Self;
    /// Lane 0.
    fn first(self) -> f32;
}
