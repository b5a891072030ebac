//! Arithmetic on integers and booleans, against Rust's own.

use gearsmith::{DType, Tensor};
use gearsmith_model_tests::exact::integers::ENTRY;

use crate::numbers::{call, try_call};
use crate::{array, assert_has, sessions};

const EDGES: [i64; 9] = [0, 1, -1, 7, -7, i64::MIN, i64::MAX, i32::MIN as i64, (1 << 53) + 1];
const FLOATS: [f32; 8] = [0.5, -2.9, 16777216.0, 3e9, -3e9, f32::INFINITY, f32::NAN, -0.0];

/// The outputs at one place, with a float as its bits.
fn reference(a: i64, b: i64, f: f32) -> [i64; 9] {
    let (narrow, rest) = (a as i32, a.wrapping_rem(b));
    [
        a.wrapping_add(b).wrapping_mul(a).wrapping_sub(b),
        a.wrapping_div(b),
        ((i128::from(rest) + i128::from(b)) % i128::from(b)) as i64,
        rest,
        narrow.wrapping_mul(narrow).wrapping_neg().min(narrow).wrapping_abs().into(),
        (a != b).into(),
        if a == b { 0 } else { a.signum() },
        (f as i32).into(),
        if a < b { f as i32 as f32 } else { f }.to_bits().into(),
    ]
}

fn integers(tensor: &Tensor) -> Vec<i64> {
    match tensor.dtype() {
        DType::I64 => tensor.as_slice().unwrap().into(),
        DType::F32 => tensor.as_slice::<f32>().unwrap().iter().map(|value| value.to_bits().into()).collect(),
        _ => array(tensor).values.iter().map(|&value| value as i64).collect(),
    }
}

fn inputs(a: &[i64], b: &[i64], f: &[f32]) -> [Tensor; 3] {
    let shape = [a.len() / b.len(), b.len()];
    [Tensor::from_slice(a, shape), Tensor::from_slice(b, [b.len()]), Tensor::from_slice(f, shape)].map(Result::unwrap)
}

#[test]
fn integers_wrap_and_casts_saturate_in_rows_of_any_length() {
    let mut random = fastrand::Rng::with_seed(1);
    for (rows, length) in [(1, 1), (70, 1), (9, 3), (5, 15), (4, 16), (3, 17), (2, 100), (40, 4099)] {
        let mut draw =
            |_| if random.bool() { EDGES[random.usize(..EDGES.len())] } else { random.i64(..) >> random.u8(..64) };
        let a = Vec::from_iter((0..rows * length).map(&mut draw));
        let b = Vec::from_iter((0..length).map(draw).map(|value| if value == 0 { -1 } else { value }));
        let f = Vec::from_iter(FLOATS.into_iter().cycle().take(a.len()));
        for session in sessions() {
            let results = Vec::from_iter(call(&ENTRY, session, &inputs(&a, &b, &f)).iter().map(integers));
            for at in 0..a.len() {
                let (a, b, f) = (a[at], b[at % length], f[at]);
                let ours = Vec::from_iter(results.iter().map(|result| result[at]));
                assert_eq!(ours, reference(a, b, f), "of {a}, {b} and {f} in a row of {length}, on {session:?}");
            }
        }
    }
}

#[test]
fn a_division_by_zero_anywhere_is_an_error() {
    for (length, place) in [(1, 0), (17, 16), (100, 31)] {
        let b = Vec::from_iter((0..length).map(|at| i64::from(at != place)));
        for session in sessions() {
            let error = try_call(&ENTRY, session, &inputs(&vec![5; length], &b, &vec![0.0; length])).unwrap_err();
            assert_has(&error.to_string(), &["an integer is divided by 0"]);
        }
    }
}
