use gearsmith::Approximate::{Erf, Tanh};
use gearsmith::DType::{F16, F32};
use gearsmith_tests::{Case, FLOATS, Layout, Subject, machine, maps, plain, sweep, tensors};

use crate::{results, rows_of};

#[test]
fn tanh_gelu_far_from_zero_is_its_input_or_nothing() {
    let input = |index: usize| if index == 0 { -13.24 } else { 10.5 + (index - 1) as f32 / 20.0 };
    let case = Case::new("gelu", F32, &[[102]]).with("approximate", Tanh).edit(0, |index, _| input(index));
    for y in results(&case) {
        assert!(y[0].abs() < 1e-30, "{}", y[0]);
        assert_eq!(y[1..], tensors::values(&case.inputs[0])[1..]);
    }
}

#[test]
fn geglu_does_not_cancel_where_gelu_is_tiny() {
    for (dtype, form) in FLOATS.into_iter().flat_map(|dtype| [(dtype, Tanh), (dtype, Erf)]) {
        for case in sweep::paths("geglu", dtype) {
            let (width, place) = rows_of(&case);
            let value = |index, x: f32| if place(index).1 < width / 2 { 100.0 } else { x * 0.375 - 4.5 };
            case.with("approximate", form).edit(0, value).verify();
        }
    }
}

#[test]
fn geglu_saturates_without_nan() {
    for form in [Tanh, Erf] {
        sweep::paths("geglu", F32)
            .for_each(|case| drop(case.with("approximate", form).edit(0, |_, x| x * 4.0).verify()));
    }
}

#[test]
fn an_unaligned_second_half_makes_the_call_unaligned() {
    let keys = Case::new("geglu", F16, &[[3, 2 * 3420]]).verify();
    assert!(keys.iter().all(|key| !key.is_aligned()), "{keys:?}");
}

#[test]
fn an_unaligned_output_makes_the_call_unaligned() {
    let case = Case::new("geglu", F16, &[[3, 128]]);
    let run = |outputs: &[Layout]| case.run_each(machine::best(), &[Layout::Aligned], outputs);
    assert!(run(&[Layout::Aligned]).key.is_aligned());
    let second_shifted = run(&[Layout::Aligned, Layout::Shifted(1)]);
    assert!(!second_shifted.key.is_aligned());
    case.check(&second_shifted.outputs);
}

/// Finite values of either sign: ties, the ends of each dtype and of `exp`, and a ladder through the magnitudes.
fn finite_values() -> Vec<f32> {
    let edges = [0.0, 0.5, 1.5, 2.5, 3.0, 20.0, 87.0, 88.5, 89.0, 104.0, 65504.0, 65519.0, 8_388_607.5, 1e-40];
    let ladder = (-30..=30).map(|step| 10f32.powi(step) * 1.234).chain((-20..=20).map(|step| 2f32.powi(step)));
    edges.into_iter().chain(ladder).flat_map(|value| [value, -value]).collect()
}

/// The entries with these many inputs that take rank 1, in each of their dtypes.
fn elementwise(inputs: usize, length: usize) -> impl Iterator<Item = Case> {
    let subjects = maps::ENTRIES.iter().chain(plain::ENTRIES).map(|entry| Subject::named(entry.name()));
    let shapes = vec![vec![length]; inputs];
    let fitting: Vec<_> = subjects.filter(|subject| subject.shapes(&|_| length, &[length]) == shapes).collect();
    fitting.into_iter().flat_map(move |subject| {
        let shapes = shapes.clone();
        subject.entry.dtypes().iter().map(move |&dtype| Case::new(subject.entry.name(), dtype, &shapes))
    })
}

#[test]
fn unary_operators_hold_at_every_magnitude() {
    let values = finite_values();
    for case in elementwise(1, values.len()) {
        // Saturated, so that f16 stays finite too.
        let most = if case.inputs[0].dtype() == F16 { 65504.0 } else { f32::MAX };
        case.edit(0, |index, _| values[index].clamp(-most, most)).verify();
    }
}

#[test]
fn unary_operators_pass_nan_on_and_take_infinities() {
    for case in elementwise(1, 3) {
        // Where the definition is 0·∞, its limit is as good an answer as NaN.
        let is_product = ["gelu", "silu", "mish", "hardswish", "quick_gelu"].contains(&&*case.subject.nodes[0].kind);
        let lowest = if is_product { 0.0 } else { f32::NEG_INFINITY };
        case.edit(0, |index, _| [f32::NAN, f32::INFINITY, lowest][index]).verify();
    }
}

#[test]
fn binary_operators_hold_on_every_pair_of_special_values() {
    let magnitudes = [0.0, 1e-30, 0.5, 1.0, 2.0, 3.0, 7.5, 1e30, f32::INFINITY, f32::NAN];
    let values: Vec<f32> = magnitudes.into_iter().flat_map(|value| [value, -value]).collect();
    let count = values.len();
    for case in elementwise(2, count * count) {
        case.edit(0, |index, _| values[index / count]).edit(1, |index, _| values[index % count]).verify();
    }
}

#[test]
fn a_store_rounds_once_to_nearest_even() {
    // Each number from 1 to 2 that f16 or bf16 has, each tie between two of them, and the f32 on either side.
    let value =
        |index: usize, _| f32::from_bits(1f32.to_bits() + (index as u32 / 3) * (1 << 12) + index as u32 % 3 - 1);
    for (entry, expected) in [("cast", gearsmith::DType::F16), ("to_bf16", gearsmith::DType::BF16)] {
        let case = Case::new(entry, F32, &[[3 * 2048]]).edit(0, value);
        let dtype = case.plan(machine::best()).outputs().next().unwrap().dtype();
        assert_eq!(dtype, expected);
        let rounded = tensors::values(&tensors::from_fn(dtype, &[3 * 2048], |index| value(index, 0.0)));
        assert!(results(&case).all(|y| y == rounded), "{case}");
    }
}
