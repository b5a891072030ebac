use gearsmith::DType::F32;
use gearsmith_tests::{Case, FLOATS, sweep};

use crate::{results, rows_of};

const MASKED: f32 = f32::NEG_INFINITY;

fn on_every_path() -> impl Iterator<Item = Case> {
    FLOATS.into_iter().flat_map(|dtype| sweep::paths("softmax", dtype)).chain(sweep::paths("log_softmax", F32))
}

#[test]
fn a_row_that_is_all_masked_is_nan() {
    for case in on_every_path() {
        let (_, place) = rows_of(&case);
        let case = case.edit(0, |index, x| if place(index).0 == 0 { MASKED } else { x });
        case.verify();
        assert!(results(&case).all(|y| y[0].is_nan()), "{case}");
    }
}

#[test]
fn one_value_among_masked_tiles_is_one_hot() {
    for case in FLOATS.into_iter().flat_map(|dtype| sweep::paths("softmax", dtype)) {
        let (width, place) = rows_of(&case);
        // Last in row 0, first in row 1, and in the middle in row 2.
        let is_hot = |index| place(index).1 == [width - 1, 0, width / 2][place(index).0 % 3];
        let case = case.edit(0, |index, _| if is_hot(index) { 0.0 } else { MASKED });
        for y in results(&case) {
            assert!(y.iter().enumerate().all(|(index, &y)| y == f64::from(is_hot(index))), "{case}");
        }
    }
}

#[test]
fn one_nan_or_infinity_makes_its_row_nan() {
    for poison in [f32::NAN, -f32::NAN, f32::INFINITY] {
        for case in on_every_path() {
            let (width, place) = rows_of(&case);
            let is_poisoned = |(row, at)| [(0, width - 1), (2, 0), (3, width / 2)].contains(&(row, at));
            let case = case.edit(0, |index, x| if is_poisoned(place(index)) { poison } else { x });
            case.verify();
            assert!(results(&case).all(|y| y[0].is_nan()), "{case}");
        }
    }
}

#[test]
fn a_nan_among_masked_values_is_not_lost() {
    for case in on_every_path() {
        let (width, place) = rows_of(&case);
        let value = |at, x| {
            if at == 0 {
                f32::NAN
            } else if at == width - 1 {
                x
            } else {
                MASKED
            }
        };
        case.edit(0, |index, x| value(place(index).1, x)).verify();
    }
}

#[test]
fn large_and_far_spread_logits_stay_within_the_bound() {
    let edits: [fn(usize, f32) -> f32; 5] = [
        |_, x| x + 10_000.0,
        |_, x| x - 10_000.0,
        |_, x| x * 30.0,
        // Each tile raises the maximum.
        |index, x| x + index as f32 / 100.0,
        // The finite mask of BERT-like models.
        |index, x| if index % 3 == 0 { x } else { f32::MIN },
    ];
    for edit in edits {
        on_every_path().for_each(|case| drop(case.edit(0, edit).verify()));
    }
}

#[test]
fn a_row_of_finite_masks_is_uniform() {
    for case in sweep::paths("softmax", F32) {
        case.edit(0, |_, _| f32::MIN).verify();
    }
}
