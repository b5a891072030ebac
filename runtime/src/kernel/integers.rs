//! Integers and booleans in a map. A lane has 64 bits whatever the dtype, and the loops are left to the compiler, which
//! turns them into vectors of the width that the dtypes need.

use std::sync::atomic::Ordering::Relaxed;

use gearsmith_core::moves::Integer;

use super::Block;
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
pub struct Ints([i64; LANES]);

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

impl Ints {
    #[inline(always)]
    pub fn of_floats<T: Int, V: Vector>(vector: V) -> Self {
        let mut floats = [0.0; LANES];
        assert_eq!(V::LANES, LANES);
        // SAFETY: the vector has as many lanes as the array.
        unsafe { vector.store(floats.as_mut_ptr()) };
        lanes!(lane => T::saturate(floats[lane]).widen())
    }

    /// `proof` is any vector of the type.
    #[inline(always)]
    pub fn to_floats<V: Vector>(self, proof: V) -> V {
        let mut floats = [0.0; LANES];
        for (float, value) in floats.iter_mut().zip(self.0) {
            *float = value as f32;
        }
        assert_eq!(V::LANES, LANES);
        // SAFETY: the vector has as many lanes as the array.
        unsafe { proof.load(floats.as_ptr()) }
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

/// `count` elements of one row of a block, at most a register's. Whoever makes one keeps it inside the block.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub(super) block: &'a Block,
    pub(super) row: usize,
    pub(super) element: usize,
    pub(super) count: usize,
}

impl Span<'_> {
    /// The first element of an operand, and whether all are that one.
    #[inline(always)]
    fn first<T>(self, operand: usize) -> (*mut T, bool) {
        let slot = &self.block.operands[operand];
        (slot.at(self.row as isize * slot.row + self.element as isize * slot.element), slot.element == 0)
    }

    #[inline(always)]
    pub fn load<T: Int>(self, operand: usize) -> Ints {
        let (from, repeats) = self.first::<T>(operand);
        // SAFETY: the operand has `count` elements from there, or else repeats the first.
        unsafe {
            let mut elements = [from.read(); LANES];
            if !repeats {
                from.copy_to_nonoverlapping(elements.as_mut_ptr(), self.count.min(LANES));
            }
            lanes!(lane => elements[lane].widen())
        }
    }

    #[inline(always)]
    pub fn store<T: Int>(self, operand: usize, values: Ints) {
        let mut elements = [T::wrap(0); LANES];
        for (element, value) in elements.iter_mut().zip(values.0) {
            *element = T::wrap(value);
        }
        // SAFETY: an output has `count` elements from there, which are this thread's.
        unsafe { self.first::<T>(operand).0.copy_from_nonoverlapping(elements.as_ptr(), self.count.min(LANES)) }
    }

    /// A division by 0 gives 0, and fails the step.
    #[inline(always)]
    pub fn apply(self, op: Integer, a: Ints, b: Ints) -> Ints {
        lanes!(lane => match op.apply(a.0[lane], b.0[lane]) {
            Some(value) => value,
            None if lane >= self.count => 0,
            None => {
                // SAFETY: the executor gives a flag to each block of a formula with integers.
                unsafe { &*self.block.has_failed }.store(true, Relaxed);
                0
            }
        })
    }
}
