//! Weights without their zeros, in a compressed file.

use std::fs;

use gearsmith::DType::F32;
use gearsmith::{Entry, ErrorKind, Tensor, Weights};
use gearsmith_contraction_tests::{FILES, sparse};
use gearsmith_test_support::{Layout, cpu, tensors};

use crate::call::{Call, Draw};
use crate::reference::{Array, Slide, convolve};
use crate::rounded::INT8;

fn entry(name: &str) -> &'static Entry {
    sparse::ENTRIES.iter().find(|entry| entry.name() == name).unwrap()
}

/// What the build script drew.
fn weight(index: usize, shape: &[usize]) -> Tensor {
    let npy = fs::read(format!("{}/sparse{index}.npy", env!("OUT_DIR"))).unwrap();
    tensors::from_fn(F32, shape, |at| f32::from_le_bytes(npy[128..].as_chunks().0[at]))
}

/// Holds a sparse entry to its reference. If its sums are integers, they are those of the dense entry.
#[track_caller]
fn verify(draw: &mut Draw, index: usize, x: Tensor, expected: &Array, bound: Option<f64>) {
    let calls = ["sparse", "dense"]
        .map(|name| Call { bound, ..Call::new(entry(&format!("{name}{index}")), [Some(tensors::copy(&x))]) });
    draw.verify(&calls[0], expected);
    for sessions in cpu::instruction_sets().iter().filter(|_| bound.is_some()) {
        let [ours, theirs] = calls.each_ref().map(|call| call.run(&sessions.single, &mut || Layout::Aligned).0);
        assert!(tensors::identical(&[ours], &[theirs]), "{}", calls[0]);
    }
}

#[test]
fn sparse_products_give_the_same_sums() {
    let mut draw = Draw::new(81);
    let cases =
        [([70, 260], None), ([17, 6], None), ([70, 260], Some(INT8)), ([50, 34], Some(INT8)), ([70, 260], Some(2e-3))];
    for (index, (shape, bound)) in cases.into_iter().enumerate() {
        for rows in [1, 2, 7, 100] {
            let a = draw.tensor(F32, &[rows, shape[1]]);
            let expected = Array::from(&a).matmul(&Array::from(&weight(index, &shape)).transposed());
            verify(&mut draw, index, a, &expected, bound);
        }
    }
}

#[test]
fn sparse_convolutions_give_the_same_sums() {
    let mut draw = Draw::new(82);
    for ((index, bound), shape) in
        [(5, None), (6, Some(INT8))].into_iter().flat_map(|it| [(it, [1, 12, 2, 3]), (it, [2, 12, 9, 21])])
    {
        let (x, w) = (draw.tensor(F32, &shape), weight(index, &[20, 12, 2, 3]));
        let expected = convolve(&(&x).into(), &(&w).into(), [2, 3].map(|taps| Slide::plain(taps, 1, 0)[0]));
        verify(&mut draw, index, x, &expected, bound);
    }
}

#[test]
fn an_infinity_that_meets_a_dropped_zero_is_nan_all_the_same() {
    let mut draw = Draw::new(83);
    for (index, bound, rows) in [(0, None, 1), (0, None, 5), (4, Some(2e-3), 1)] {
        let mut call = Call { bound, ..draw.floats(entry(&format!("sparse{index}")), &[&[rows, 260]]) };
        call.elements(0)[9] = f32::INFINITY;
        let w = Array::from(&weight(index, &[70, 260])).transposed();
        let is_nan = |values: &[f64]| Vec::from_iter(values.iter().map(|value| value.is_nan()));
        assert_eq!(is_nan(&tensors::values(&call.result())), is_nan(&call.array(0).matmul(&w).data));
    }
}

#[test]
fn nothing_is_pruned() {
    let pack = |b: &Tensor| Weights::pack(entry("sparse0"), &[("b", b.view())]);
    pack(&weight(2, &[70, 260])).unwrap();
    let refusal = pack(&tensors::random(F32, &[70, 260], 1)).unwrap_err();
    assert!(refusal.kind() == ErrorKind::Weights && refusal.to_string().contains("two zeros"), "{refusal}");
}

#[test]
fn a_compressed_file_loads_and_any_damage_is_found() {
    let (whole, mut draw) = (FILES[2], Draw::new(84));
    let expanded = u64::from_le_bytes(whole.as_chunks().0[5]) as usize;
    assert!(whole[24] == 3 && whole.len() < expanded * 3 / 4, "{} of {expanded} bytes", whole.len());
    let (call, weights) =
        (draw.floats(entry("dense0"), &[&[3, 260]]), Weights::from_bytes(sparse::ENTRIES, whole).unwrap());
    let loaded = call.run(&cpu::best().with_weights(&weights), &mut || Layout::Aligned).0;
    call.check(&loaded, &call.array(0).matmul(&Array::from(&weight(0, &[70, 260])).transposed()));
    for at in (0..80).chain((0..40).map(|_| draw.random.usize(..whole.len()))) {
        let mut damaged = whole.to_vec();
        damaged[at] ^= 4;
        for bytes in [&damaged, &whole[..at]] {
            assert_eq!(Weights::from_bytes(sparse::ENTRIES, bytes).unwrap_err().kind(), ErrorKind::Weights, "at {at}");
        }
    }
}
