//! Gathers and scatters. Every index is checked before it is used.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gearsmith_core::contraction::{PANEL, Stripes, WeightFormat};
use gearsmith_core::moves::{Indexing, Integer};
use gearsmith_core::{DType, Dims, share};

use super::elements::{CHUNK, Line, Number, with_number};
use super::loops::{Loop, Loops, step};
use super::transfer::BYTES_PER_THREAD;
use crate::error::{Error, Result};
use crate::tensor::Raw;
use crate::threads::Threads;

/// # Safety
/// `picked` has the shape that inference gave and may be written. The others may be read.
pub(super) unsafe fn gather(
    threads: &dyn Threads,
    indexing: Indexing,
    data: &Raw,
    indexes: &Raw,
    picked: &Raw,
) -> Result<()> {
    // SAFETY: `each_line` checks every index, and so gives only lines inside the two tensors.
    let copy = |[data, indexes, picked]: [&Raw; 3]| unsafe {
        each_line(indexing, data, indexes, picked, |data, picked, count| data.copy_to(picked, count))
    };
    // Threads share the outermost dim, unless that comes after those of the indexes.
    let (shape, has_failed) = (picked.spec.shape(), AtomicBool::new(false));
    if let (Indexing::Slices(axis), Some(dim)) = (indexing, shape.iter().position(|&size| size > 1))
        && dim < axis + indexes.spec.shape().len()
        && picked.spec.bytes() >= 2 * BYTES_PER_THREAD
    {
        threads.split(shape[dim].min(picked.spec.bytes() / BYTES_PER_THREAD), &|part, parts| {
            let own = |raw: &Raw, at: usize| raw.slice(at, share(shape[dim], parts, part));
            let [data, indexes] =
                if dim < axis { [own(data, dim), *indexes] } else { [*data, own(indexes, dim - axis)] };
            has_failed.fetch_or(copy([&data, &indexes, &own(picked, dim)]).is_err(), Relaxed);
        });
        // One thread finds the first bad index.
        if !has_failed.into_inner() {
            return Ok(());
        }
    }
    copy([data, indexes, picked])
}

/// # Safety
/// The same, but `data` is written.
pub(super) unsafe fn scatter(indexing: Indexing, data: &Raw, indexes: &Raw, picked: &Raw) -> Result<()> {
    // SAFETY: `each_line` checks every index, and so gives only lines inside the two tensors.
    unsafe { each_line(indexing, data, indexes, picked, |data, picked, count| picked.copy_to(data, count)) }
}

/// # Safety
/// As for [`scatter`].
pub(super) unsafe fn accumulate(
    (indexing, op): (Indexing, Integer),
    data: &Raw,
    indexes: &Raw,
    picked: &Raw,
) -> Result<()> {
    unsafe fn combine<T: Number>(data: Line, picked: Line, count: usize, op: Integer) {
        for index in 0..count {
            let [mut own, mut other] = [[T::default()]; 2];
            // SAFETY: both lines have this element.
            unsafe {
                T::load(data.from(index), &mut own);
                T::load(picked.from(index), &mut other);
                T::store(data.from(index), &[T::combine(op, own[0], other[0]).unwrap_or_default()]);
            }
        }
    }
    // SAFETY: `each_line` checks every index, and so gives only lines inside the two tensors.
    unsafe {
        let each = |data: Line, picked, count| with_number!(data.dtype, combine(data, picked, count, op));
        each_line(indexing, data, indexes, picked, each)
    }
}

/// Gathers rows of a matrix that is stored as integers.
///
/// # Safety
/// As for [`gather`]. The table is a weight in this format.
pub(super) unsafe fn look_up(format: WeightFormat, table: &Raw, indexes: &Raw, picked: &Raw) -> Result<()> {
    let (&[rows, length], size) = (table.spec.shape(), table.spec.dtype().size()) else {
        unreachable!("it is a matrix")
    };
    let stripes = Stripes::of_rows(format, length);
    // SAFETY: the weight has a panel for so many rows.
    let stored = unsafe { std::slice::from_raw_parts(table.start, stripes.panel_start(rows.div_ceil(PANEL))) };
    let each = |from: Line, to: Line, _| {
        // The line is where the row would lie in a table of floats.
        let row = (from.start.addr() - table.start.addr()) / (length * size);
        let (mut values, mut count, mut to) = ([0.0; CHUNK], 0, to);
        stripes.column(stored, row / PANEL, row % PANEL, |weight| {
            (values[count % CHUNK], count) = (weight.into(), count + 1);
            if count % CHUNK == 0 || count == length {
                // SAFETY: these elements lie in the line.
                unsafe { f64::store(to, &values[..(count - 1) % CHUNK + 1]) };
                to = to.from(CHUNK);
            }
        });
    };
    // SAFETY: `each_line` checks every index, and reads nothing of the table.
    unsafe { each_line(Indexing::Slices(0), table, indexes, picked, each) }
}

/// How the elements that are picked lie in the data.
pub(crate) struct Picking {
    /// The dims of the data that indexes stand for.
    pub indexed: Range<usize>,
    /// The bytes between the indexes for those.
    pub between: isize,
    /// The dims of the picked that go through the indexes.
    pub listed: Range<usize>,
    /// For each dim of the picked, its loop over the data, the indexes and itself; and whether only indexes move in
    /// the data along it.
    pub dims: Dims<(Loop<3>, bool)>,
}

impl Picking {
    pub fn new(indexing: Indexing, data: &Raw, indexes: &Raw, picked: &Raw) -> Self {
        let rank = indexes.spec.shape().len();
        let (indexed, listed) = match indexing {
            Indexing::Slices(axis) => (axis..axis + 1, axis..axis + rank),
            Indexing::Elements(axis) => (axis..axis + 1, 0..rank),
            Indexing::Tuples(shared) => (shared..shared + indexes.spec.shape()[rank - 1], 0..rank - 1),
        };
        let dim = |(dim, &size): (usize, &usize)| {
            let is_shared = dim < indexed.start || matches!(indexing, Indexing::Elements(axis) if dim != axis);
            let in_data = dim.checked_sub(listed.end).map(|inner| indexed.end + inner).or(is_shared.then_some(dim));
            let in_indexes = if listed.contains(&dim) { step(indexes, dim - listed.start) } else { 0 };
            ((size, [in_data.map_or(0, |dim| step(data, dim)), in_indexes, step(picked, dim)]), in_data.is_none())
        };
        let between = if matches!(indexing, Indexing::Tuples(_)) { step(indexes, rank - 1) } else { 0 };
        Self { dims: picked.spec.shape().iter().enumerate().map(dim).collect(), indexed, between, listed }
    }
}

/// Calls `each` with every line of the data that an index points to, its place among the picked, and its length.
unsafe fn each_line(
    indexing: Indexing,
    data: &Raw,
    indexes: &Raw,
    picked: &Raw,
    each: impl Fn(Line, Line, usize),
) -> Result<()> {
    let Picking { indexed, between, listed, dims } = Picking::new(indexing, data, indexes, picked);
    let outer = Loops::new(dims[..listed.end].iter().map(|dim| dim.0));
    let mut inner = Loops::new(dims[listed.end..].iter().map(|&((size, steps), _)| (size, [steps[0], steps[2]])));
    let (count, steps) = inner.pop();
    let is_one_line = inner.0.is_empty();

    for [mut source, mut at, target] in outer.positions([data.start, indexes.start, picked.start]) {
        for dim in indexed.clone() {
            // SAFETY: `at` is an element of `indexes`, whose dtype is `i64` or `i32`.
            let index =
                unsafe { if indexes.spec.dtype() == DType::I64 { *at.cast() } else { i64::from(*at.cast::<i32>()) } };
            let length = data.spec.shape()[dim] as i64;
            if !(-length..length).contains(&index) {
                return Err(Error::out_of_range(index, dim, length));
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
