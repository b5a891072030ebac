//! The numbers at their edges: special values, hard inputs, every axis, and which calls must agree to the bit.

mod activations;
mod axes;
mod determinism;
mod harness;
#[cfg(unix)]
mod memory;
mod norms;
mod reductions;
mod softmax;
mod tunings;

use gearsmith_tests::{Case, Layout, machine, tensors};

/// The first output of a case on each instruction set, and on the GPU.
fn results(case: &Case) -> impl Iterator<Item = Vec<f64>> {
    let run = |sessions: &machine::Sessions| case.run(&sessions.single, &Layout::Aligned, &Layout::Aligned);
    machine::everywhere().map(move |sessions| tensors::values(&run(sessions).outputs[0]))
}

/// For the first input of a case whose rows lie along dim 1: their length, and an element's row and place in it.
fn rows_of(case: &Case) -> (usize, impl Fn(usize) -> (usize, usize) + Copy + use<>) {
    let shape = case.inputs[0].shape();
    let (width, inner) = (shape[1], shape[2..].iter().product::<usize>());
    (width, move |index| (index / (width * inner) * inner + index % inner, index / inner % width))
}
