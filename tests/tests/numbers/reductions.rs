use gearsmith::DType::{F16, F32};
use gearsmith_tests::{Case, machine, sweep};

use crate::{results, rows_of};

fn on_every_path() -> impl Iterator<Item = Case> {
    ["sum", "mean", "max", "min"].into_iter().flat_map(|entry| sweep::paths(entry, F32))
}

/// Values of one sign, whose rounding errors do not cancel as those of random values do.
#[test]
fn long_sums_do_not_drift() {
    let long = if machine::is_quick() { 100_000 } else { 3_000_000 };
    for size in sweep::PATHS.into_iter().chain([[1, 8192, 1], [1, 512, 16], [1, long, 1], [1, long / 3, 3]]) {
        sweep::sized("sum", F32, size).edit(0, |_, _| 0.1).verify();
        sweep::sized("sum", F32, size).edit(0, |index, _| if index == 0 { 1.0 } else { 5e-8 }).verify();
    }
}

#[test]
fn half_precision_is_summed_in_f32() {
    // In f16, the sum would stop growing at 2048.
    let case = sweep::sized("sum", F16, [1, 20_000, 1]).edit(0, |_, _| 1.0);
    assert!(results(&case).all(|y| y == [20_000.0]));
}

/// The lanes past a row's end must not count as zeros.
#[test]
fn rows_of_one_sign() {
    for shift in [-10.0, 10.0] {
        on_every_path().for_each(|case| drop(case.edit(0, |_, x| x + shift).verify()));
    }
}

#[test]
fn nan_and_infinities_reach_the_result_from_anywhere() {
    for special in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        for case in on_every_path() {
            let (width, place) = rows_of(&case);
            let is_special = |(row, at)| [(0, width - 1), (2, 0), (3, width / 2)].contains(&(row, at));
            case.edit(0, |index, x| if is_special(place(index)) { special } else { x }).verify();
        }
    }
}

#[test]
fn an_empty_sum_is_zero() {
    for shape in [&[3, 0][..], &[3, 0, 20], &[1, 0]] {
        let case = Case::new("sum", F32, &[shape]).with("dim", 1i64);
        case.verify();
        assert!(results(&case).all(|y| !y.is_empty() && y.iter().all(|&y| y == 0.0)), "{case}");
    }
}
