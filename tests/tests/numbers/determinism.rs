use gearsmith::DType::F32;
use gearsmith::{Session, Tensor};
use gearsmith_tests::tensors::{identical, values};
use gearsmith_tests::{Case, Layout, machine, sweep};

use crate::rows_of;

fn run(case: &Case, session: &Session) -> Vec<Tensor> {
    case.run(session, &Layout::Aligned, &Layout::Aligned).outputs
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let sessions = [2, 4, 7, 16].map(|threads| machine::session(machine::best().isa(), threads));
    let scale = if machine::is_quick() { 1 } else { 4 };
    for entry in ["geglu", "softmax", "layer_norm", "sum"] {
        for [rows, width, inner] in [[9001, 7, 1], [1001, 77, 1], [101, 999, 1], [2, 70_001, 1], [1, 3001, 33]] {
            let size = if rows > 2 { [rows * scale, width, inner] } else { [rows, width * scale, inner] };
            let case = sweep::sized(entry, F32, size);
            let alone = run(&case, &machine::instruction_sets()[0].single);
            for session in &sessions {
                assert!(identical(&run(&case, session), &alone), "{case} on {session:?}");
            }
        }
    }
}

#[test]
fn any_address_gives_the_same_bits() {
    let shifts: Vec<_> = (0..16).map(|shift| (Layout::Shifted(shift), Layout::Shifted(shift * 7 % 16))).collect();
    for entry in ["softmax", "layer_norm", "sum"] {
        sweep::paths(entry, F32).for_each(|case| drop(case.verify_in(&shifts)));
    }
}

#[test]
fn a_nan_in_one_row_changes_no_bit_of_another() {
    for case in ["softmax", "layer_norm", "sum"].into_iter().flat_map(|entry| sweep::paths(entry, F32)) {
        let first = |case: &Case| machine::everywhere().map(|on| run(case, &on.single).remove(0)).collect();
        let (clean, (_, place)): (Vec<Tensor>, _) = (first(&case), rows_of(&case));
        let case = case.edit(0, |index, x| if place(index) == (1, 0) { f32::NAN } else { x });
        for (clean, spoiled) in clean.iter().zip(first(&case)) {
            let is_per_row = clean.shape() != case.inputs[0].shape();
            for (index, (clean, spoiled)) in values(clean).into_iter().zip(values(&spoiled)).enumerate() {
                let row = if is_per_row { index } else { place(index).0 };
                assert!(if row == 1 { spoiled.is_nan() } else { spoiled == clean }, "{case} at {index}");
            }
        }
    }
}

/// The result for one fixed row, when it is row `row` of a case.
fn result_of_the_row(case: Case, row: usize, session: &Session) -> Vec<f64> {
    let (_, place) = rows_of(&case);
    let case = case.edit(0, |index, x| if place(index).0 == row { (place(index).1 as f32).sin() * 3.0 } else { x });
    let y = values(&run(&case, session)[0]);
    (0..y.len()).filter(|&index| place(index).0 == row).map(|index| y[index]).collect()
}

#[test]
fn a_deterministic_row_does_not_depend_on_gear_neighbours_or_axis() {
    for session in machine::everywhere().map(|sessions| &sessions.threaded) {
        for width in [5, 77, 100, 128, 129, 300, 20_000] {
            let alone = result_of_the_row(sweep::sized("deterministic", F32, [1, width, 1]), 0, session);
            let others = [
                ("deterministic", [19, width, 1], 18),
                ("deterministic", [2, width, 17], 20),
                ("deterministic_gears", [1, width, 1], 0),
                ("deterministic_gears", [2, width, 1], 1),
                ("deterministic_gears", [21, width, 1], 16),
            ];
            for (entry, size, row) in others {
                let result = result_of_the_row(sweep::sized(entry, F32, size), row, session);
                assert!(result == alone, "row {row} of {size:?} through `{entry}` on {session:?}");
            }
        }
    }
}
