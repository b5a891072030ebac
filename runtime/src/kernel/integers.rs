//! Integers that an `f32` cannot hold. A lane has 64 bits whatever the dtype, and the loops are left to the compiler, which
//! turns them into vectors of the width that the dtypes need.

use crate::simd::{LANES, Vector};

/// An integer type in memory.
pub trait Int: Copy {
    fn widen(self) -> i64;
    fn wrap(value: i64) -> Self;
    /// Rounds towards 0. NaN is 0.
    fn saturate(value: f32) -> Self;
}

macro_rules! ints {
    ($($type:ty),*) => {$(
        impl Int for $type {
            #[inline(always)]
            fn widen(self) -> i64 {
                self.into()
            }

            #[inline(always)]
            fn wrap(value: i64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn saturate(value: f32) -> Self {
                value as Self
            }
        }
    )*};
}
ints!(u8, i8, i32, i64);

/// A caller's boolean may be any byte. Whatever is not 0 is true.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bool(u8);

impl Int for Bool {
    #[inline(always)]
    fn widen(self) -> i64 {
        (self.0 != 0).into()
    }

    #[inline(always)]
    fn wrap(value: i64) -> Self {
        Self((value != 0).into())
    }

    #[inline(always)]
    fn saturate(value: f32) -> Self {
        Self((value != 0.0).into())
    }
}

/// The lanes of one register. A formula that has any runs a register at a time.
#[derive(Clone, Copy)]
pub struct Ints(pub(super) [i64; LANES]);

/// `Ints` with `$value` in each `$lane`. Code under a `#[target_feature]` entry takes no closure.
macro_rules! lanes {
    ($lane:ident => $value:expr) => {{
        let (mut lanes, mut $lane) = ([0; LANES], 0);
        while $lane < LANES {
            lanes[$lane] = $value;
            $lane += 1;
        }
        Ints(lanes)
    }};
}
pub(super) use lanes;

impl Ints {
    #[inline(always)]
    pub fn splat(value: i64) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    pub fn of_floats<T: Int, V: Vector>(vector: V) -> Self {
        let floats = spill(vector);
        lanes!(lane => T::saturate(floats[lane]).widen())
    }

    /// `proof` is any vector of the type.
    #[inline(always)]
    pub fn to_floats<V: Vector>(self, proof: V) -> V {
        let mut floats = [0.0; LANES];
        for (float, value) in floats.iter_mut().zip(self.0) {
            *float = value as f32;
        }
        fill(proof, &floats)
    }

    #[inline(always)]
    pub fn wrap<T: Int>(self) -> Self {
        lanes!(lane => T::wrap(self.0[lane]).widen())
    }

    /// `a` where this is not 0, and `b` elsewhere.
    #[inline(always)]
    pub fn select(self, a: Self, b: Self) -> Self {
        lanes!(lane => if self.0[lane] != 0 { a.0[lane] } else { b.0[lane] })
    }
}

/// The lanes of a vector that is one register.
#[inline(always)]
pub(super) fn spill<V: Vector>(vector: V) -> [f32; LANES] {
    let mut lanes = [0.0; LANES];
    assert_eq!(V::LANES, LANES);
    // SAFETY: the vector has as many lanes as the array.
    unsafe { vector.store(lanes.as_mut_ptr()) };
    lanes
}

/// The reverse. `proof` is any vector of the type.
#[inline(always)]
pub(super) fn fill<V: Vector>(proof: V, lanes: &[f32; LANES]) -> V {
    assert_eq!(V::LANES, LANES);
    // SAFETY: the vector has as many lanes as the array.
    unsafe { proof.load(lanes.as_ptr()) }
}
