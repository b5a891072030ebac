//! Steps that go along an axis: running totals, and the indexes of extremes.

use std::slice;

use gearsmith_core::DType;
use gearsmith_core::moves::Integer;

use super::elements::{CHUNK, Line, Number, with_number};
use super::loops::Loops;
use crate::tensor::Raw;

/// An element's order, and then that of its index. Both are inverted where the greatest are to come first.
pub(super) type Ranked = (i64, i64);

/// # Safety
/// The input may be read, and the output, which has the shape that inference gave, written.
pub(super) unsafe fn scan(input: &Raw, axis: usize, op: Integer, running: bool, output: &Raw) {
    // SAFETY: `fold` reads the input and writes the output within their shapes.
    unsafe { with_number!(input.spec.dtype(), fold([input, output], axis, op, running)) }
}

unsafe fn fold<T: Number>([input, output]: [&Raw; 2], axis: usize, op: Integer, running: bool) {
    let first = T::identity(op, output.spec.dtype());
    let (length, mut values) = (input.spec.shape()[axis], [first; CHUNK]);
    for [from, to] in
        Loops::over(output.spec.shape(), [input, output], Some(axis)).positions([input.start, output.start])
    {
        let (from, to, mut total) = (Line::along(input, from, axis), Line::along(output, to, axis), first);
        // SAFETY, throughout: each chunk lies within one line along the axis.
        for start in (0..length).step_by(CHUNK) {
            let values = &mut values[..CHUNK.min(length - start)];
            unsafe { T::load(from.from(start), values) };
            for value in &mut *values {
                total = T::combine(op, total, *value).unwrap_or_default();
                *value = total;
            }
            if running {
                unsafe { T::store(to.from(start), values) };
            }
        }
        if !running {
            unsafe { T::store(to, &[total]) };
        }
    }
}

/// A NaN counts as the largest.
///
/// # Safety
/// As for [`scan`], and the scratch has room to rank a line.
pub(super) unsafe fn top(input: &Raw, axis: usize, [largest, last]: [bool; 2], output: &Raw, scratch: *mut u8) {
    let (count, inverted) = (output.spec.shape()[axis], |value: i64, invert: bool| if invert { !value } else { value });
    // SAFETY, throughout: the scratch has a `Ranked` for each element of a line, and every position lies within its
    // tensor.
    let ranked = unsafe { slice::from_raw_parts_mut(scratch.cast::<Ranked>(), input.spec.shape()[axis]) };
    for [from, to] in
        Loops::over(output.spec.shape(), [input, output], Some(axis)).positions([input.start, output.start])
    {
        for (start, ranked) in (0..).step_by(CHUNK).zip(ranked.chunks_mut(CHUNK)) {
            let mut orders = [0; CHUNK];
            unsafe { load_orders(Line::along(input, from, axis).from(start), &mut orders[..ranked.len()]) };
            for ((slot, order), index) in ranked.iter_mut().zip(orders).zip(start as i64..) {
                *slot = (inverted(order, largest), inverted(index, last));
            }
        }
        ranked.select_nth_unstable(count - 1).0.sort_unstable();
        for (place, &(_, index)) in ranked[..count].iter().enumerate() {
            unsafe { i64::store(Line::along(output, to, axis).from(place), &[inverted(index, last)]) };
        }
    }
}

/// Integers that are ordered as the elements are.
unsafe fn load_orders(line: Line, orders: &mut [i64]) {
    // SAFETY, throughout: the line has an element for each of `orders`.
    if !line.dtype.is_float() {
        unsafe { i64::load(line, orders) };
        return orders.iter_mut().filter(|_| line.dtype == DType::U64).for_each(|order| *order ^= i64::MIN);
    }
    let mut floats = [0.0; CHUNK];
    unsafe { f64::load(line, &mut floats[..orders.len()]) };
    for (order, value) in orders.iter_mut().zip(floats) {
        let magnitude = value.abs().to_bits() as i64;
        *order = if value < 0.0 { -magnitude } else { magnitude };
    }
}
