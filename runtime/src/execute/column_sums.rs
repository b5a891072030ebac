//! Runs a formula with outputs that are summed across its rows.
//!
//! Each group of rows has sums of its own, and those are added in order, in `f64`. The groups follow from the shape
//! alone, so the threads change no bit.

use gearsmith_core::{Dim, Role, Tiling, share};

use super::rows::Step;
use super::{Address, Launch};
use crate::kernel::{Wiring, with_storage};
use crate::simd::Storage;
use crate::threads::Threads;

/// The operands that are such outputs.
pub(super) fn outputs(wiring: &Wiring) -> impl Iterator<Item = usize> {
    (0..wiring.operands.len()).filter(|&operand| wiring.operands[operand].role == Role::PerColumn)
}

/// The rows, and those of a group: few enough for a plain sum in `f32`, and to leave work for several threads.
fn rows(launch: &Launch) -> (usize, usize) {
    let rows = Dim::product(&launch.loops);
    (rows, (rows / 16).clamp(8, 128))
}

/// Those of the scratch that the groups' sums take.
pub(super) fn bytes(launch: &Launch, wiring: &Wiring) -> usize {
    let (rows, group) = rows(launch);
    Dim::product(&[rows.div_ceil(group), outputs(wiring).count(), launch.width, size_of::<f32>()])
}

/// # Safety
/// The step's addresses are those of its operands, and `scratch` has its [`bytes`].
pub(super) unsafe fn run(step: &Step<'_>, wiring: &Wiring, scratch: &Address) {
    let ((rows, each), width, count) = (rows(step.launch), step.launch.width, outputs(wiring).count());
    let (groups, sums_of) =
        (rows.div_ceil(each), move |group: usize| { *scratch }.0.cast::<f32>().wrapping_add(group * count * width));
    step.session.split(step.tiling.threads as usize, &|part, parts| {
        for group in share(groups, parts, part) {
            // SAFETY: the group's rows and sums are this part's alone.
            unsafe {
                sums_of(group).write_bytes(0, count * width);
                step.run_part(group * each..rows.min((group + 1) * each), 0..width, sums_of(group));
            }
        }
    });
    for (slot, operand) in outputs(wiring).enumerate() {
        let (start, own) = (step.addresses[operand].0, &step.launch.operands[operand]);
        for first in (0..width).step_by(Tiling::STRIP) {
            let totals = &mut [0.0; Tiling::STRIP][..Tiling::STRIP.min(width - first)];
            for group in 0..groups {
                // SAFETY: each group has written a row of sums for each output.
                let sums =
                    unsafe { std::slice::from_raw_parts(sums_of(group).add(slot * width + first), totals.len()) };
                totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total += f64::from(sum));
            }
            for (column, &total) in (first as isize..).zip(&*totals) {
                // SAFETY: the output has an element for each column, a stride apart.
                with_storage!(own.dtype, T => unsafe { *start.cast::<T>().offset(column * own.element) = T::from_f32(total as f32) });
            }
        }
    }
}
