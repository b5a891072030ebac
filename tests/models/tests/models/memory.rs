//! Nothing is touched outside an operand or the workspace.

use gearsmith::DType::{Bool, F16, F32};
use gearsmith::{Entry, Tensor};
use gearsmith_model_tests::models::*;
use gearsmith_test_support::{Pages, cpu, tensors};

use crate::numbers::call;
use crate::text;

#[track_caller]
fn run_at_page_edges(entry: &'static Entry, inputs: &[Tensor]) {
    let specs: Vec<_> = inputs.iter().map(|input| Some(input.spec())).collect();
    for session in cpu::instruction_sets().iter().map(|sessions| &sessions.threaded) {
        let (plan, expected) = (entry.plan(session, &specs, &[]).unwrap(), call(entry, session, inputs));
        for at_end in [false, true] {
            let outputs = Pages::call(&plan, inputs.iter().map(Some), at_end);
            for ((name, output), expected) in entry.outputs().zip(outputs).zip(&expected) {
                assert!(output.as_bytes() == expected.as_bytes(), "`{name}` of {specs:?} on {}", session.isa());
            }
        }
    }
}

#[test]
fn by_a_move() {
    for (rows, columns) in [(1, 1), (3, 7), (16, 16), (17, 33), (2, 129), (70, 5)] {
        let (shape, least) = ([rows, columns], rows.min(columns) as i64);
        let indexes = |width: usize| {
            let values: Vec<i64> = (0..(rows * width) as i64).map(|at| at % (2 * least) - least).collect();
            Tensor::from_slice(&values, [rows, width]).unwrap()
        };
        let [x, half, truth] = [F32, F16, Bool].map(|dtype| tensors::random(dtype, &shape, 1));
        run_at_page_edges(&moves::ENTRY, &[x, half, indexes(columns), truth, indexes(2)]);
    }
}

#[test]
fn by_a_whole_model() {
    run_at_page_edges(&encoder::ENTRY, &text(4, 13));
    run_at_page_edges(&unet::ENTRY, &[tensors::random(F32, &[1, 3, 6, 22], 3)]);
}
