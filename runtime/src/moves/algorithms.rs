//! Runs an [`Algorithm`] on dense floats. An operand that is not so goes through the scratch.

use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;
use gearsmith_core::moves::Algorithm;
use gearsmith_core::weights_file::checksum;
use gearsmith_core::{DType, Move};

use super::{MoveCall, recurrent, transfer};
use crate::TensorSpec;
use crate::error::Result;
use crate::memory::CACHE_LINE;
use crate::tensor::Raw;

fn room(spec: &TensorSpec) -> usize {
    (spec.len() * size_of::<f32>()).next_multiple_of(CACHE_LINE)
}

/// Room for a copy of each operand, and to work in.
pub(super) fn scratch(own: Algorithm, input: &dyn Fn(usize) -> TensorSpec, output: &TensorSpec) -> usize {
    let inputs = Vec::from_iter((0..Move::Algorithm(own).reads()).map(|position| room(&input(position))));
    let work = match own {
        Algorithm::Recur { cell, .. } => room(&input(3)) * (cell.gates() + 1),
        Algorithm::Determinant => 2 * inputs[0],
        Algorithm::Suppress { .. } => inputs[0],
        Algorithm::Random { .. } => 0,
    };
    inputs.into_iter().chain([room(output), work]).fold(0, usize::saturating_add)
}

/// # Safety
/// The operands have the shapes that inference gave, and the scratch has [`scratch`] bytes.
pub(super) unsafe fn run(own: Algorithm, call: &MoveCall<'_>, mut scratch: *mut u8) -> Result<()> {
    let mut dense = |raw: &Raw| {
        let (spec, start) = (raw.spec.without_gaps().with_dtype(DType::F32), scratch);
        scratch = scratch.wrapping_add(room(&spec));
        if raw.spec.dtype() == DType::F32 && raw.spec.is_contiguous() && !spec.is_empty() {
            *raw
        } else {
            Raw::new(spec, start)
        }
    };
    let (mut inputs, output) = (ArrayVec::<Raw, 5>::new(), dense(&call.output));
    // SAFETY, throughout: each operand is dense and `f32`, in its own memory or in a part of the scratch. What is left of
    // that is aligned, and as long as the algorithm needs.
    for given in (0..call.own.reads()).map(call.input) {
        inputs.push(dense(&given));
        if let Some(copy) = inputs.last().filter(|copy| copy.start != given.start && !copy.spec.is_empty()) {
            unsafe { transfer(call.threads, &given, copy) };
        }
    }
    let floats = |input: usize| unsafe { slice::from_raw_parts(inputs[input].start.cast(), inputs[input].spec.len()) };
    let (result, count) = (output.start.cast::<f32>(), output.spec.len());
    let results = || unsafe {
        result.write_bytes(0, count);
        slice::from_raw_parts_mut(result, count)
    };
    match own {
        Algorithm::Recur { cell, backwards } => unsafe {
            recurrent::run((cell, backwards), &inputs, &output, scratch.cast(), call.threads)?;
        },
        Algorithm::Suppress { centred } => {
            let (&[_, classes, boxes], limits) = (output.spec.shape(), floats(2)) else {
                unreachable!("it has rank 3")
            };
            let kept = unsafe { slice::from_raw_parts_mut(scratch.cast(), boxes) };
            for (row, (scores, to)) in floats(1).chunks(boxes).zip(results().chunks_mut(boxes)).enumerate() {
                let all = &floats(0).as_chunks().0[row / classes * boxes..][..boxes];
                suppress(&|index| corners(all[index], centred), scores, limits, kept, to);
            }
        }
        Algorithm::Determinant => {
            let side = inputs[0].spec.shape().last().copied().unwrap_or_default();
            let matrix: &mut [f64] = unsafe { slice::from_raw_parts_mut(scratch.cast(), side * side) };
            for (index, to) in results().iter_mut().enumerate() {
                matrix
                    .iter_mut()
                    .zip(&floats(0)[index * side * side..])
                    .for_each(|(wide, &own)| *wide = f64::from(own));
                *to = determinant(matrix, side) as f32;
            }
        }
        Algorithm::Random { .. } => {
            let key = call.draws.fetch_add(1, Relaxed);
            for (to, index) in results().iter_mut().zip(0u64..) {
                let bits = checksum([key, index].map(u64::to_le_bytes).as_flattened()) >> 41;
                *to = (bits as f32 + 0.5) / (1 << 23) as f32;
            }
        }
    }
    if output.start != call.output.start {
        unsafe { transfer(call.threads, &output, &call.output) };
    }
    Ok(())
}

/// The least and the most along each side.
fn corners([a, b, c, d]: [f32; 4], centred: bool) -> [f32; 4] {
    if centred {
        [a - c / 2.0, a + c / 2.0, b - d / 2.0, b + d / 2.0]
    } else {
        [a.min(c), a.max(c), b.min(d), b.max(d)]
    }
}

/// `to` first lists the candidates, from the best on.
fn suppress(
    corners: &dyn Fn(usize) -> [f32; 4],
    scores: &[f32],
    limits: &[f32],
    kept: &mut [[f32; 4]],
    to: &mut [f32],
) {
    let (most, overlap, least) = (limits[0] as usize, limits[1], limits[2]);
    let candidates = (0..scores.len()).filter(|&index| least.is_nan() || scores[index] > least);
    let listed = to.iter_mut().zip(candidates).map(|(slot, index)| *slot = index as f32).count();
    let score = |index: &f32| scores[*index as usize] + 0.0;
    to[..listed].sort_unstable_by(|a, b| score(b).total_cmp(&score(a)).then(a.total_cmp(b)));

    let (area, mut count) = (|[a, b, c, d]: [f32; 4]| (b - a).max(0.0) * (d - c).max(0.0), 0);
    for place in 0..listed {
        if count == most {
            break;
        }
        let own = corners(to[place] as usize);
        let covers = |&other: &[f32; 4]| {
            let shared = area([own[0].max(other[0]), own[1].min(other[1]), own[2].max(other[2]), own[3].min(other[3])]);
            shared > 0.0 && shared / (area(own) + area(other) - shared) > overlap
        };
        if !kept[..count].iter().any(covers) {
            (kept[count], to[count], count) = (own, to[place], count + 1);
        }
    }
    to[count..].fill(-1.0);
}

/// By elimination, with the largest of each column as its pivot.
fn determinant(matrix: &mut [f64], side: usize) -> f64 {
    let mut product = 1.0;
    for column in 0..side {
        let size = |row: &usize| matrix[row * side + column].abs();
        let pivot = (column..side).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(column);
        (0..side).for_each(|at| matrix.swap(column * side + at, pivot * side + at));
        let (above, below) = matrix.split_at_mut((column + 1) * side);
        let own = &above[column * side..];
        product *= if pivot == column { own[column] } else { -own[column] };
        for row in below.chunks_mut(side).filter(|_| own[column] != 0.0) {
            let factor = row[column] / own[column];
            row.iter_mut().zip(own).for_each(|(element, own)| *element -= factor * own);
        }
    }
    product
}
