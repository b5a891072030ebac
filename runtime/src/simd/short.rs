//! Short loads and stores through a buffer, for instruction sets that have no fast masked ones.

use super::{LANES, Register, Storage};

/// Each lane's own number.
const LANE_NUMBERS: [f32; LANES] =
    [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0];

/// `Vector::fill_from`, by comparing lane numbers.
#[inline(always)]
pub fn fill_from<R: Register>(register: R, count: usize, value: f32) -> R {
    // SAFETY: the array has `LANES` elements.
    let lanes = unsafe { register.load(LANE_NUMBERS.as_ptr()) };
    R::select(lanes.lt(register.splat(count as i32 as f32)), register, register.splat(value))
}

/// `Vector::load_short`.
///
/// # Safety
/// `count` is at most `LANES`, and `from` is valid for reading that many elements.
#[inline(always)]
pub unsafe fn load<R: Register, T: Storage>(proof: R, mut from: *const T, count: usize) -> R {
    let mut buffer = [T::ZERO; LANES];
    // SAFETY: `from` is read for `count` elements, and the buffer has `LANES`.
    unsafe {
        if count < LANES {
            copy(from, (&raw mut buffer).cast(), count);
            from = (&raw const buffer).cast();
        }
        proof.load(from)
    }
}

/// `Vector::store_short`.
///
/// # Safety
/// `count` is at most `LANES`, and `to` is valid for writing that many elements.
#[inline(always)]
pub unsafe fn store<R: Register, T: Storage>(register: R, to: *mut T, count: usize) {
    let mut buffer = std::mem::MaybeUninit::<[T; LANES]>::uninit();
    let buffer: *mut T = buffer.as_mut_ptr().cast();
    // SAFETY: `to` is written for `count` elements, and the buffer is filled before it is read.
    unsafe {
        // Choosing the pointer, not the store, keeps one copy of the conversion.
        register.store(if count < LANES { buffer } else { to });
        if count < LANES {
            copy(buffer, to, count);
        }
    }
}

/// Copies `count` elements in pieces of fixed size, because a loop would become a call to `memcpy`.
///
/// # Safety
/// `count` is below 16, and both pointers are valid for that many elements.
#[inline(always)]
unsafe fn copy<T: Copy>(from: *const T, to: *mut T, count: usize) {
    macro_rules! pieces {
        ($($size:literal),+) => {$(
            if count & $size != 0 {
                let start = count & !(2 * $size - 1);
                // SAFETY: the piece starts after the larger ones, and together they make up `count`.
                unsafe { *to.add(start).cast::<[T; $size]>() = *from.add(start).cast::<[T; $size]>() }
            }
        )+};
    }
    pieces!(8, 4, 2, 1);
}
