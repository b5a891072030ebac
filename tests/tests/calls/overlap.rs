//! The check for shared memory, against a count of every address.

use std::collections::BTreeSet;

use gearsmith::DType::F32;
use gearsmith::{ErrorKind, TensorSpec, View, ViewMut};
use gearsmith_tests::machine::best;
use gearsmith_tests::maps;
use gearsmith_tests::tensors::offsets;
use proptest::collection::vec;
use proptest::prelude::*;

/// Enough for any tensor below, on either side of the middle.
const ELEMENTS: usize = 512;

/// A first element, counted from the middle of the memory, and strides.
type Place = (isize, Vec<isize>);

fn places() -> impl Strategy<Value = Place> {
    (-12..12isize, vec(-16..=16isize, 3))
}

fn positions(shape: &[usize], (first, strides): &Place) -> Vec<usize> {
    offsets(shape, strides).into_iter().map(|offset| (ELEMENTS as isize / 2 + first + offset) as usize).collect()
}

/// Whether each stride is beyond the reach of the smaller ones, as in any slice of a permuted tensor.
fn is_nested(spec: &TensorSpec) -> bool {
    let dims = spec.shape().iter().zip(spec.strides()).filter(|&(&size, _)| size > 1);
    let mut dims: Vec<(usize, usize)> = dims.map(|(&size, stride)| (stride.unsigned_abs(), size)).collect();
    dims.sort_unstable();
    dims.iter().try_fold(0, |reach, &(stride, size)| (stride > reach).then(|| reach + stride * (size - 1))).is_some()
}

/// Runs `y = x + x` within one buffer.
fn check(shape: &[usize], x: &Place, y: &Place) {
    let before: Vec<f32> = (0..ELEMENTS).map(|index| index as f32).collect();
    let mut memory = before.clone();
    let [x_spec, y_spec] = [x, y].map(|place| TensorSpec::strided(F32, shape, &place.1[..shape.len()]).unwrap());
    let plan = maps::add::plan(best(), x_spec, x_spec).unwrap();
    let middle = memory.as_mut_ptr().wrapping_add(ELEMENTS / 2);
    // SAFETY: both tensors lie within `memory`, which only this run uses.
    let run = unsafe {
        let input = View::from_raw_parts(middle.offset(x.0).cast(), x_spec).unwrap();
        let output = ViewMut::from_raw_parts(middle.offset(y.0).cast(), y_spec).unwrap();
        plan.run((input, input), output, &mut plan.workspace())
    };

    let (read, written) = (positions(shape, x), positions(shape, y));
    let distinct: BTreeSet<&usize> = written.iter().collect();
    let clashes = distinct.len() < written.len() || (read != written && read.iter().any(|at| distinct.contains(at)));
    let mut expected = before.clone();
    match run {
        Ok(_) => {
            assert!(!clashes, "an overlap was let through");
            read.iter().zip(&written).for_each(|(&from, &to)| expected[to] = 2.0 * before[from]);
        }
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Overlap, "{error}");
            // An output whose dims interleave is refused even if its elements happen to miss each other.
            assert!(clashes || !is_nested(&y_spec), "refused in vain: {error}");
        }
    }
    assert_eq!(memory, expected);
}

proptest! {
    #![proptest_config(crate::seeded(10_000))]

    #[test]
    fn a_run_is_refused_exactly_when_elements_clash(shape in vec(1..5usize, 1..=3), x in places(), y in places()) {
        check(&shape, &x, &y);
        // The same strides, as in place or between neighbouring slices.
        check(&shape, &(x.0, y.1.clone()), &y);
    }
}
