//! Copies between two strided layouts of one shape.

use gearsmith_core::{Dims, sort_few};

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    from: isize,
    to: isize,
}

const ONCE: Axis = Axis { size: 1, from: 1, to: 1 };

/// Copies elements of `size` bytes. Each side is a first element and its strides.
///
/// # Safety
/// Both sides are in bounds and aligned, and they do not overlap.
pub(crate) unsafe fn copy(dims: &[usize], size: usize, from: (*mut u8, &[isize]), to: (*mut u8, &[isize])) {
    let axis = |dim: usize| Axis { size: dims[dim], from: from.1[dim], to: to.1[dim] };
    let mut sorted: Dims<Axis> = (0..dims.len()).map(axis).filter(|axis| axis.size != 1).collect();
    sort_few(&mut sorted, |axis| std::cmp::Reverse(axis.to.unsigned_abs()));
    let mut axes = Dims::<Axis>::new();
    for axis in sorted {
        match axes.last_mut() {
            Some(outer) if (outer.from, outer.to) == (axis.from * axis.size as isize, axis.to * axis.size as isize) => {
                *outer = Axis { size: outer.size * axis.size, ..axis };
            }
            _ => axes.push(axis),
        }
    }
    // The innermost plane has the axis along which writes are nearest, and the one along which reads are.
    let writes = axes.pop().unwrap_or(ONCE);
    let reads =
        (0..axes.len()).min_by_key(|&index| axes[index].from.unsigned_abs()).map_or(ONCE, |index| axes.remove(index));
    // SAFETY: the axes are those of the two sides in another order, and each arm's type has `size` bytes.
    unsafe {
        match size {
            1 => nest::<u8>(&axes, reads, writes, from.0.cast(), to.0.cast()),
            2 => nest::<u16>(&axes, reads, writes, from.0.cast(), to.0.cast()),
            4 => nest::<u32>(&axes, reads, writes, from.0.cast(), to.0.cast()),
            _ => nest::<u64>(&axes, reads, writes, from.0.cast(), to.0.cast()),
        }
    }
}

unsafe fn nest<T: Copy>(outer: &[Axis], reads: Axis, writes: Axis, from: *const T, to: *mut T) {
    let step = |axis: Axis, index: usize, (from, to): (*const T, *mut T)| {
        (from.wrapping_offset(axis.from * index as isize), to.wrapping_offset(axis.to * index as isize))
    };
    if let Some((&axis, rest)) = outer.split_first() {
        for (from, to) in (0..axis.size).map(|index| step(axis, index, (from, to))) {
            // SAFETY: `index` is within the axis, so the inner loops stay in bounds.
            unsafe { nest(rest, reads, writes, from, to) };
        }
        return;
    }
    // A transposition goes in bands, so that the lines it reads are still cached when it comes back to them.
    let band = if writes.from.unsigned_abs() <= 1 { writes.size.max(1) } else { 16 };
    for start in (0..writes.size).step_by(band) {
        let count = band.min(writes.size - start);
        for line in (0..reads.size).map(|index| step(reads, index, step(writes, start, (from, to)))) {
            // SAFETY: the `count` elements lie within one line of each side.
            unsafe {
                match (writes.from, writes.to) {
                    (1, 1) => line.1.copy_from_nonoverlapping(line.0, count),
                    (0, 1) => {
                        std::slice::from_raw_parts_mut(line.1.cast(), count).fill(std::mem::MaybeUninit::new(*line.0))
                    }
                    _ => (0..count).map(|index| step(writes, index, line)).for_each(|(from, to)| to.write(*from)),
                }
            }
        }
    }
}
