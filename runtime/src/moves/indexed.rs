//! Gathers and scatters. Every index is checked before it is used.

use std::ops::Range;

use gearsmith_core::DType;
use gearsmith_core::moves::Indexing;

use super::elements::Line;
use super::loops::{Loops, step};
use crate::error::{Result, refuse};
use crate::tensor::Raw;

/// # Safety
/// `picked` has the shape that inference gave and may be written. The others may be read.
pub(super) unsafe fn gather(indexing: Indexing, data: &Raw, indexes: &Raw, picked: &Raw) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { each_line(indexing, data, indexes, picked, |data, picked, count| data.copy_to(picked, count)) }
}

/// # Safety
/// The same, but `data` is written.
pub(super) unsafe fn scatter(indexing: Indexing, data: &Raw, indexes: &Raw, picked: &Raw) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { each_line(indexing, data, indexes, picked, |data, picked, count| picked.copy_to(data, count)) }
}

/// Calls `each` with every line of the data that an index points to, its place among the picked, and its length.
unsafe fn each_line(
    indexing: Indexing,
    data: &Raw,
    indexes: &Raw,
    picked: &Raw,
    each: impl Fn(Line, Line, usize),
) -> Result<()> {
    let (shape, rank) = (picked.spec.shape(), indexes.spec.shape().len());
    // The dims of the data that indexes stand for, and those of the picked that go through the indexes.
    let (indexed, listed): (Range<usize>, Range<usize>) = match indexing {
        Indexing::Slices(axis) => (axis..axis + 1, axis..axis + rank),
        Indexing::Elements(axis) => (axis..axis + 1, 0..rank),
        Indexing::Tuples(shared) => (shared..shared + indexes.spec.shape()[rank - 1], 0..rank - 1),
    };
    let is_shared = |dim: usize| dim < indexed.start || (matches!(indexing, Indexing::Elements(axis) if dim != axis));
    let outer = Loops::new((0..listed.end).map(|dim| {
        let in_indexes = if listed.contains(&dim) { step(indexes, dim - listed.start) } else { 0 };
        (shape[dim], [if is_shared(dim) { step(data, dim) } else { 0 }, in_indexes, step(picked, dim)])
    }));
    let slice = (listed.end..shape.len()).zip(indexed.end..);
    let mut inner = Loops::new(slice.map(|(dim, own)| (shape[dim], [step(data, own), step(picked, dim)])));
    let (count, steps) = inner.pop();
    let is_one_line = shape[listed.end..].iter().product::<usize>() == count;
    let between = if matches!(indexing, Indexing::Tuples(_)) { step(indexes, rank - 1) } else { 0 };

    for [mut source, mut at, target] in outer.positions([data.start, indexes.start, picked.start]) {
        for dim in indexed.clone() {
            // SAFETY: the caller's promise.
            let index =
                unsafe { if indexes.spec.dtype() == DType::I64 { *at.cast() } else { i64::from(*at.cast::<i32>()) } };
            let length = data.spec.shape()[dim] as i64;
            if !(-length..length).contains(&index) {
                refuse!(Index, "index {index} is out of range for dim {dim}, which has {length} elements");
            }
            source =
                source.wrapping_offset((if index < 0 { index + length } else { index }) as isize * step(data, dim));
            at = at.wrapping_offset(between);
        }
        let line = |[source, target]: [*mut u8; 2]| {
            each(Line::new(data, source, steps[0]), Line::new(picked, target, steps[1]), count)
        };
        if is_one_line { line([source, target]) } else { inner.positions([source, target]).for_each(line) }
    }
    Ok(())
}
