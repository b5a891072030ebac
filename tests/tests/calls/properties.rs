//! Random shapes, axes and strides.

use gearsmith::DType::{BF16, F32};
use gearsmith_tests::machine::everywhere;
use gearsmith_tests::tensors::{identical, strides_in_order};
use gearsmith_tests::{Case, Layout, Subject};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    let dim = prop_oneof![1 => Just(0usize), 40 => 1..5usize, 15 => 5..40usize, 4 => 40..700usize];
    vec(dim, 1..=6).prop_filter("small", |shape| shape.iter().map(|&dim| dim.max(1)).product::<usize>() < 20_000)
}

/// Dims in any order, some padded, some backwards; or else contiguous, from any address.
fn layout(shape: &[usize], random: &mut fastrand::Rng) -> Layout {
    if random.u8(..4) == 0 {
        return Layout::Shifted(random.usize(..16));
    }
    let mut order: Vec<usize> = (0..shape.len()).collect();
    if random.bool() {
        random.shuffle(&mut order);
    }
    let padded: Vec<usize> = shape.iter().map(|dim| dim + random.usize(..8).saturating_sub(5)).collect();
    let step = if random.u8(..8) == 0 { 2 } else { 1 };
    let signed = |stride| if random.u8(..6) == 0 { -step * stride } else { step * stride };
    Layout::Strides(strides_in_order(&padded, order.into_iter()).into_iter().map(signed).collect())
}

/// Checks the case within its bounds, and that a random layout for each operand changes no bit.
fn holds_in_any_layout(case: &Case, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let session = &random.choice(Vec::from_iter(everywhere())).unwrap().threaded;
    let plain = case.run(session, &Layout::Aligned, &Layout::Aligned).outputs;
    case.check(&plain);

    let [inputs, outputs] = [&case.inputs, &plain]
        .map(|tensors| tensors.iter().map(|tensor| layout(tensor.shape(), &mut random)).collect::<Vec<_>>());
    let strided = case.run_each(session, &inputs, &outputs).outputs;
    assert!(identical(&strided, &plain), "{case} on {session:?}, from {inputs:?} to {outputs:?}");
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn rows_along_any_axis(
        entry in select(vec!["geglu", "softmax", "sum"]),
        dtype: Index,
        mut shape in shapes(),
        dim in 0..6usize,
        seed: u64,
    ) {
        let (dim, dtype) = (dim % shape.len(), *dtype.get(Subject::named(entry).entry.dtypes()));
        shape[dim] *= if entry == "geglu" { 2 } else { 1 };
        holds_in_any_layout(&Case::new(entry, dtype, &[shape]).with("dim", dim), seed);
    }

    #[test]
    fn norms_with_weights(
        dtype in select(vec![F32, BF16]),
        rows in 0..70usize,
        width in prop_oneof![1..20usize, 20..300usize],
        seed: u64,
    ) {
        holds_in_any_layout(&Case::new("layer_norm", dtype, &[&[rows, width][..], &[width], &[width]]), seed);
    }

    #[test]
    fn maps_with_any_broadcast(dtype in select(vec![F32, BF16]), shape in shapes(), ones: [[bool; 6]; 2], seed: u64) {
        let with_ones = |ones: [bool; 6]| shape.iter().zip(ones).map(|(&dim, one)| if one { 1 } else { dim }).collect();
        let [a, b]: [Vec<usize>; 2] = ones.map(with_ones);
        let dropped = b.iter().take_while(|&&dim| dim == 1).count();
        holds_in_any_layout(&Case::new("add", dtype, &[&a[..], &b[dropped..]]), seed);
    }
}
