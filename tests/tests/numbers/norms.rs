use gearsmith::DType::{BF16, F32};
use gearsmith_tests::{Case, sweep, tensors};

use crate::results;

fn centring_norms() -> impl Iterator<Item = Case> {
    let layer_norms = [F32, BF16].into_iter().flat_map(|dtype| sweep::paths("layer_norm", dtype));
    layer_norms.chain(sweep::paths("group_norm_silu", F32))
}

#[test]
fn layer_norm_of_four_large_neighbours() {
    let case = sweep::sized("layer_norm", F32, [1, 4, 1]).edit(0, |index, _| 40_000.0 + index as f32);
    for y in results(&case.edit(1, |_, _| 1.0).edit(2, |_, _| 0.0)) {
        let expected = [-1.3416, -0.4472, 0.4472, 1.3416];
        assert!(y.iter().zip(expected).all(|(y, expected)| (y - expected).abs() < 1e-4), "{y:?}");
    }
}

#[test]
fn layer_norm_of_a_constant_row_is_beta() {
    for [_, width, _] in sweep::PATHS.into_iter().chain([[1, 768, 1]]) {
        let case = sweep::sized("layer_norm", F32, [1, width, 1]).edit(0, |_, _| 1234.567);
        case.verify();
        assert!(results(&case).all(|y| y == tensors::values(&case.inputs[2])), "{case}");
    }
}

#[test]
fn norms_hold_when_the_mean_dwarfs_the_spread() {
    for (mean, spread) in [(1e2, 1.0), (-4e4, 1.0), (1e3, 1e-3), (6e4, 10.0)] {
        centring_norms().for_each(|case| drop(case.edit(0, |_, x| mean + spread * x).verify()));
    }
}

/// Here a first mean in `f32` can be off by many times the spread.
#[test]
fn norms_hold_when_a_few_elements_differ_in_their_last_bit() {
    for value in [1.234_567e8f32, -7.7e11] {
        let nearly = |index: usize, _| if index % 211 == 1 { value.next_up() } else { value };
        centring_norms().for_each(|case| drop(case.edit(0, nearly).verify()));
    }
}

#[test]
fn add_layer_norm_holds_when_the_mean_dwarfs_the_spread() {
    for case in sweep::paths("add_layer_norm", F32) {
        case.edit(0, |_, x| 40_000.0 + x).verify();
    }
}

/// A variance that is shifted by the first element cancels if that element is far from the rest.
#[test]
fn norms_hold_when_the_first_element_is_an_outlier() {
    for outlier in [100.0, 10_000.0] {
        centring_norms().for_each(|case| drop(case.edit(0, |index, x| if index == 0 { outlier } else { x }).verify()));
    }
}

/// Tiles with different means must be combined with the distance between those means.
#[test]
fn norms_hold_on_a_ramp() {
    centring_norms().for_each(|case| drop(case.edit(0, |index, x| x + index as f32 / 16.0).verify()));
}

#[test]
fn rms_norm_holds_on_zeros_and_at_any_scale() {
    for scale in [0.0, 1e-4, 1e12] {
        sweep::paths("rms_norm", F32).for_each(|case| drop(case.edit(0, |_, x| x * scale).verify()));
    }
}

#[test]
fn epsilon_may_change_from_call_to_call() {
    for epsilon in [1e-12f32, 1e-5, 0.5] {
        sweep::sized("layer_norm", F32, [3, 40, 1]).edit(0, |_, x| x / 1000.0).with("epsilon", epsilon).verify();
    }
}

#[test]
fn a_nan_spreads_over_its_row() {
    for case in centring_norms().chain(sweep::paths("rms_norm", F32)) {
        let last = case.inputs[0].spec().len() - 1;
        case.edit(0, |index, x| if index == last { f32::NAN } else { x }).verify();
    }
}
