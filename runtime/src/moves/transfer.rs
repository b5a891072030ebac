//! Copies a tensor to another of the same shape, whatever their dtypes and strides.

use gearsmith_core::{DType, share};

use super::elements::Line;
use super::loops::Loops;
use crate::Isa;
use crate::contraction::{self, Plane};
use crate::tensor::Raw;
use crate::threads::Threads;

/// Some ten microseconds of copying.
pub(crate) const BYTES_PER_THREAD: usize = 128 << 10;

/// # Safety
/// The first may be read and the second written, and they do not overlap.
pub(crate) unsafe fn transfer(threads: &dyn Threads, from: &Raw, to: &Raw) {
    let shape = to.spec.shape();
    let outermost =
        (0..shape.len()).filter(|&dim| shape[dim] > 1).max_by_key(|&dim| to.spec.strides()[dim].unsigned_abs());
    let wanted = outermost.map_or(1, |axis| shape[axis].min(to.spec.bytes() / BYTES_PER_THREAD));
    threads.split(wanted, &|part, parts| {
        let own = |raw: &Raw, axis: usize| raw.slice(axis, share(shape[axis], parts, part));
        let [from, to] = [from, to].map(|raw| outermost.filter(|_| parts > 1).map_or(*raw, |axis| own(raw, axis)));
        // SAFETY: the slices lie inside the two tensors, and each part has other elements.
        unsafe { on_one_thread(threads.isa(), &from, &to) };
    });
}

/// The same, but floats go to bytes as a cache of attention has them: each row is scaled, and its scale follows it.
///
/// # Safety
/// As for [`transfer`], and such rows have that room.
pub(crate) unsafe fn transfer_to_cache(threads: &dyn Threads, from: &Raw, to: &Raw) {
    if to.spec.dtype() != DType::I8 || !from.spec.dtype().is_float() {
        // SAFETY: it needs no more than this function does.
        return unsafe { transfer(threads, from, to) };
    }
    let last = to.spec.shape().len() - 1;
    for [source, target] in Loops::over(to.spec.shape(), [from, to], Some(last)).positions([from.start, to.start]) {
        let row = Plane { start: source, dtype: from.spec.dtype(), row: 0, column: from.spec.strides()[last] };
        // SAFETY: both are at the start of a row.
        unsafe { contraction::round_row(threads.isa(), row, to.spec.shape()[last], target) };
    }
}

unsafe fn on_one_thread(isa: Isa, from: &Raw, to: &Raw) {
    let mut loops = Loops::over(to.spec.shape(), [from, to], None);
    let ((columns, along), dtypes) = (loops.take_nearest(1), [from.spec.dtype(), to.spec.dtype()]);
    let is_plain_copy = dtypes[0] == dtypes[1] && along[0] == along[1];
    if dtypes.contains(&DType::F32)
        && dtypes.iter().all(|dtype| dtype.is_float() && dtype.has_kernels())
        && !is_plain_copy
    {
        let nearest = loops.take_nearest(0);
        let (rows, across) = loops.instead_of_short(nearest);
        for starts in loops.positions([from.start, to.start]) {
            let [from, to] = [0, 1].map(|side| {
                let (dtype, size) = (dtypes[side], dtypes[side].size() as isize);
                Plane { start: starts[side], dtype, row: across[side] / size, column: along[side] / size }
            });
            // SAFETY: the planes are the two innermost loops of the tensors, at one position of the outer ones.
            unsafe { contraction::transfer(isa, from, to, rows, columns) };
        }
        return;
    }
    let (columns, along) = loops.instead_of_short((columns, along));
    for [source, target] in loops.positions([from.start, to.start]) {
        // SAFETY: the lines are the innermost loop of the tensors, at one position of the outer ones.
        unsafe { Line::new(from, source, along[0]).copy_to(Line::new(to, target, along[1]), columns) };
    }
}

/// In row-major order, between tensors of different shapes.
///
/// # Safety
/// As for [`transfer`], and they have as many elements.
pub(super) unsafe fn one_by_one(from: &Raw, to: &Raw) {
    let [sources, targets] = [from, to].map(|raw| Loops::over(raw.spec.shape(), [raw], None));
    for ([source], [target]) in sources.positions([from.start]).zip(targets.positions([to.start])) {
        // SAFETY: each position is an element of its tensor.
        unsafe { Line::new(from, source, 0).copy_to(Line::new(to, target, 0), 1) };
    }
}
