//! Operators whose weights are rounded to integers, within the bounds that the manual states.

use gearsmith::DType::{F16, F32};
use gearsmith::{Entry, Tensor, Weights};
use gearsmith_contraction_tests::{halves, written};
use gearsmith_test_support::{Layout, cpu, tensors};

use crate::call::{Call, Draw, drawn, relative_error, sizes};
use crate::reference::Array;

const INT16: f64 = 2e-3;
pub const INT8: f64 = 2.5e-2;
const INT4: f64 = 1.2e-1;

/// Each has 200 terms and 56 columns.
static LAYERS: [(&Entry, f64); 3] =
    [(&written::in_int16::ENTRY, INT16), (&written::in_int8::ENTRY, INT8), (&written::in_int4::ENTRY, INT4)];

fn layer(draw: &mut Draw, (entry, bound): (&'static Entry, f64), rows: usize) -> Call {
    let [a, b] = [[rows, 200], [200, 56]].map(|shape| Some(tensors::from_fn(F32, &shape, |_| draw.random.f32() - 0.5)));
    Call { bound: Some(bound), ..Call::new(entry, [a, b]) }
}

fn verify(draw: &mut Draw, call: &Call) {
    draw.verify(call, &call.array(0).matmul(&call.array(1)));
}

#[test]
fn products_of_any_size_with_any_bias() {
    let mut draw = Draw::new(71);
    for (entry, table) in drawn("rounded_matmul") {
        let (shape, is_turned) =
            (sizes(&table["weights"]["b"]["shape"]), table["attrs"]["transpose_b"].as_bool().unwrap());
        let [depth, columns] = [0, 1].map(|dim| shape[shape.len() - 2 + (dim ^ usize::from(is_turned))]);
        let bound = table.get("quantize").map_or(INT16, |bits| if bits.as_str() == Some("int8") { INT8 } else { INT4 });
        for (rows, bias) in [(1, None), (draw.size(20), Some(1)), (130, Some(130))] {
            let (a, b) = (draw.tensor(F32, &[2, rows, depth]), draw.tensor(F32, &shape));
            let bias = bias.map(|rows| draw.tensor(F32, &[rows, columns]));
            let call = Call { bound: Some(bound), ..Call::new(entry, [Some(a), bias, Some(b)]) };
            let b = if is_turned { call.array(2).transposed() } else { call.array(2) };
            draw.verify(&call, &call.array(0).matmul(&b).plus(call.optional(1).as_ref()));
        }
    }
}

#[test]
fn rows_of_zeros_of_nan_and_of_infinities_give_what_floats_would() {
    let mut draw = Draw::new(72);
    for own in LAYERS {
        let mut call = layer(&mut draw, own, 9);
        // No weight is rounded to 0, which an infinity would make NaN of.
        call.elements(1).iter_mut().for_each(|weight| *weight += 0.5f32.copysign(*weight));
        let a = call.elements(0);
        a[200..400].fill(0.0);
        (a[3 * 200 + 7], a[5 * 200 + 199], a[6 * 200]) = (f32::NAN, f32::INFINITY, f32::NEG_INFINITY);
        verify(&mut draw, &call);
        assert_eq!(tensors::values(&call.result())[56..112], [0.0; 56]);
    }
}

#[test]
fn rows_keep_their_digits_however_large_or_small() {
    let mut draw = Draw::new(73);
    for (own, factor) in LAYERS.into_iter().flat_map(|own| [1e-30, 1e-12, 1e17, 1e30].map(|factor| (own, factor))) {
        let mut call = layer(&mut draw, own, 5);
        call.elements(0).iter_mut().for_each(|value| *value *= factor);
        verify(&mut draw, &call);
    }
}

#[test]
fn a_huge_channel_with_tiny_weights_spoils_nothing() {
    let mut draw = Draw::new(74);
    for own in LAYERS {
        let mut call = layer(&mut draw, own, 7);
        call.elements(0).iter_mut().skip(5).step_by(200).for_each(|value| *value *= 1e3);
        call.elements(1)[5 * 56..6 * 56].iter_mut().for_each(|weight| *weight *= 1e-3);
        verify(&mut draw, &call);
    }
}

#[test]
fn a_huge_column_spoils_no_other() {
    let later = |all: &Array| Array::from_fn(&[7, 55], |at| all.at(&[at[0], at[1] + 1]));
    for own in LAYERS {
        let mut call = layer(&mut Draw::new(77), own, 7);
        call.elements(1).iter_mut().step_by(56).for_each(|weight| *weight *= 1e5);
        let ours = later(&(&call.result()).into());
        let ours = tensors::from_fn(F32, &ours.shape, |index| ours.data[index] as f32);
        assert!(relative_error(&ours, &later(&call.array(0).matmul(&call.array(1)))) < own.1);
    }
}

#[test]
fn with_16_bits_a_huge_channel_does_not_spoil_the_columns_that_ignore_it() {
    let mut call = layer(&mut Draw::new(75), LAYERS[0], 7);
    call.elements(0).iter_mut().skip(5).step_by(200).for_each(|value| *value *= 1e5);
    call.elements(1)[5 * 56 + 16..6 * 56].fill(0.0);
    let later = |all: &Array| Array::from_fn(&[7, 40], |at| all.at(&[at[0], at[1] + 16]));
    for sessions in cpu::instruction_sets() {
        let ours = later(&(&call.run(&sessions.single, &mut || Layout::Aligned).0).into());
        let ours = tensors::from_fn(F32, &ours.shape, |index| ours.data[index] as f32);
        assert!(relative_error(&ours, &later(&call.array(0).matmul(&call.array(1)))) < INT16);
    }
}

#[test]
fn a_row_has_the_same_bits_among_any_neighbours() {
    let mut draw = Draw::new(76);
    for own in LAYERS {
        let mut call = layer(&mut draw, own, 30);
        call.elements(0)[200] = f32::NAN;
        let all = tensors::values(&call.result());
        call.operands[0] = Some(Tensor::from_slice(&call.elements(0)[29 * 200..], [1, 200]).unwrap());
        assert_eq!(tensors::values(&call.result()), all[29 * 56..]);
    }
}

#[test]
fn a_file_of_version_1_has_floats_for_what_is_now_integers() {
    let weights =
        Weights::from_bytes(halves::ENTRIES, include_bytes!("../../../formats/v1_halves/halves.weights")).unwrap();
    let (x, w) =
        (Draw::new(77).tensor(F32, &[3, 40]), tensors::from_fn(F16, &[40, 50], |index| (index as f64).sin() as f32));
    let y = halves::layer::plan(&cpu::best().with_weights(&weights), x.spec()).unwrap().call(&x).unwrap();
    assert!((1e-6..INT16).contains(&relative_error(&y[0], &Array::from(&x).matmul(&(&w).into()))));
}
