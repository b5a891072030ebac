//! The harness must notice what it is there to notice.

use gearsmith::DType::{self, F16, F32};
use gearsmith_tests::{Case, tensors};

/// Claims that an entry that should leave 1 as it is gave `result`.
fn claim(dtype: DType, entry: &str, result: f32) {
    Case::new(entry, F32, &[[1]]).edit(0, |_, _| 1.0).check(&[tensors::from_fn(dtype, &[1], |_| result)]);
}

#[test]
#[should_panic = "but should be 1e0 ± 1.1e-5"]
fn an_f32_just_outside_its_bound() {
    claim(F32, "abs", 1.0 + 1.2e-5);
}

#[test]
#[should_panic = "but should be 1e0 ± 9.8e-4"]
fn an_f16_two_units_off() {
    claim(F16, "cast", 1.0 + 2.0 / 1024.0);
}

#[test]
#[should_panic = "is NaN at 0"]
fn a_nan_for_a_number() {
    claim(F32, "abs", f32::NAN);
}
