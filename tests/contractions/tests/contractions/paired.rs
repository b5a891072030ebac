//! Paired products, in both of their forms and on every instruction set, whether or not this CPU gains by them.

use std::sync::LazyLock;

use gearsmith::DType::F32;
use gearsmith::measure::Broadcasts;
use gearsmith::{Entry, Session, Tensor};
use gearsmith_contraction_tests::written::{paired, paired_conv, paired_deep};
use gearsmith_test_support::{Layout, cpu, tensors};

use crate::call::{Call, Draw};
use crate::reference::{Array, Slide, convolve};

/// The terms and the columns of `paired`.
const SIDE: usize = 200;

/// For each instruction set, one thread in one form and five in the other.
static SESSIONS: LazyLock<Vec<[Session; 2]>> = LazyLock::new(|| {
    let session = |isa, (threads, way)| Session::builder().max_isa(isa).threads(threads).pairs(way).build().unwrap();
    let ways = [(1, Broadcasts::InRegisters), (5, Broadcasts::InMemory)];
    cpu::instruction_sets().iter().map(|sessions| ways.map(|way| session(sessions.single.isa(), way))).collect()
});

fn centred(draw: &mut Draw, shape: &[usize], scale: f32) -> Option<Tensor> {
    Some(tensors::from_fn(F32, shape, |_| (draw.random.f32() - 0.5) * scale))
}

fn layer(draw: &mut Draw, rows: usize) -> Call {
    Call::new(&paired::ENTRY, [centred(draw, &[rows, SIDE], 3.0), None, centred(draw, &[SIDE; 2], 0.1)])
}

fn product(call: &Call) -> Array {
    let weight = call.operands.len() - 1;
    call.array(0).matmul(&call.array(weight)).plus(call.optional(1).filter(|_| weight > 1).as_ref())
}

/// Returns the result on each instruction set, which neither the form nor threads nor strides change.
#[track_caller]
fn verify(call: &Call, expected: &Array, is_paired: bool) -> Vec<Vec<f32>> {
    let each = |[alone, threaded]: &[Session; 2]| {
        let ((plain, plan), (strided, _)) =
            (call.run(alone, &mut || Layout::Aligned), call.run(threaded, &mut || Layout::STRIDED[0].clone()));
        assert_eq!(plan.costs()[0].is_paired, is_paired, "{call}");
        call.check(&plain, expected);
        let values = plain.as_slice().unwrap().to_vec();
        assert!(tensors::identical(&[plain], &[strided]), "{call}: the form, strides or threads changed the bits");
        values
    };
    SESSIONS.iter().map(each).collect()
}

#[test]
fn products_of_any_height_with_any_bias() {
    let mut draw = Draw::new(91);
    for rows in (1..=13).chain([250]) {
        let mut call = layer(&mut draw, rows);
        call.operands[1] = [1, rows].get(rows % 3).and_then(|&rows| centred(&mut draw, &[rows, SIDE], 1.0));
        verify(&call, &product(&call), true);
    }
}

#[test]
fn a_row_has_the_same_bits_alone_and_beside_any_others() {
    let mut call = layer(&mut Draw::new(92), 11);
    let a = call.elements(0);
    a[SIDE..2 * SIDE].fill(0.0);
    (a[3 * SIDE + 7], a[5 * SIDE + 199], a[6 * SIDE]) = (f32::NAN, f32::INFINITY, 1e25);
    let (last, together) = (a[10 * SIDE..].to_vec(), verify(&call, &product(&call), true));
    call.operands[0] = Tensor::from_slice(&last, [1, SIDE]).ok();
    for (alone, together) in verify(&call, &product(&call), true).iter().zip(together) {
        assert_eq!((&together[SIDE..2 * SIDE], &together[10 * SIDE..]), (&[0.0; SIDE][..], &alone[..]));
    }
}

#[test]
fn the_last_panel_has_the_same_bits_whatever_the_bias_of_the_others() {
    const FIRST: usize = SIDE / 16 * 16;
    let mut call = layer(&mut Draw::new(98), 1);
    let sums = product(&call).data;
    // Its own bias cancels its sums, so that the guard has them summed again.
    let [small, large] = [0.0, 100.0].map(|others| {
        call.operands[1] =
            Some(tensors::from_fn(F32, &[1, SIDE], |at| if at < FIRST { others } else { -sums[at] as f32 }));
        call.run(&SESSIONS[0][0], &mut || Layout::Aligned).0.as_slice::<f32>().unwrap()[FIRST..].to_vec()
    });
    assert_eq!(small, large);
}

#[test]
fn rows_keep_their_digits_however_large_or_small_and_whatever_their_mean() {
    let mut draw = Draw::new(93);
    let layers: [(&'static Entry, [usize; 2]); 2] = [(&paired::ENTRY, [SIDE; 2]), (&paired_deep::ENTRY, [4097, 64])];
    let rows = [(1e-30, 0.0), (1e-9, 0.0), (1e7, 0.0), (1e30, 0.0), (1.0, 0.5), (1.0, 100.0), (0.0, 0.1)];
    for ((entry, shape), (scale, mean)) in layers.into_iter().flat_map(|layer| rows.map(|row| (layer, row))) {
        let mut call = Call::new(entry, [centred(&mut draw, &[7, shape[0]], scale)]);
        call.operands.push(centred(&mut draw, &shape, 0.1));
        call.elements(0).iter_mut().for_each(|value| *value += mean);
        verify(&call, &product(&call), true);
    }
}

#[test]
fn a_channel_that_is_a_million_times_the_rest_spoils_nothing() {
    let mut draw = Draw::new(94);
    for (channels, of_rows, of_weights) in [(3..4, 1e6, 1e-6), (3..5, 1e6, 1.0), (0..2, 1e-6, 1e6), (6..8, 30.0, 0.03)]
    {
        let mut call = layer(&mut draw, 9);
        call.elements(0).chunks_mut(SIDE).flat_map(|row| &mut row[channels.clone()]).for_each(|it| *it *= of_rows);
        // Columns whose few huge weights differ so much are unlike each other.
        let weights = call.elements(2)[channels.start * SIDE..channels.end * SIDE].iter_mut();
        weights.for_each(|weight| *weight = (*weight + 0.05f32.copysign(*weight)) * of_weights);
        verify(&call, &product(&call), true);
    }
}

#[test]
fn each_column_keeps_its_digits_whatever_its_length() {
    let mut call = layer(&mut Draw::new(95), 40);
    let lengths = [(1, 0.1), (20, 5.0), (40, 1e-6), (41, 1e6), (42, 0.0)];
    call.elements(2).chunks_mut(SIDE).for_each(|term| lengths.iter().for_each(|&(column, by)| term[column] *= by));
    let expected = product(&call);
    for (ours, (column, _)) in verify(&call, &expected, true).iter().flat_map(|ours| lengths.map(|it| (ours, it))) {
        let pairs = || ours.iter().zip(&expected.data).skip(column).step_by(SIDE);
        let error = pairs().map(|(&ours, exact)| (f64::from(ours) - exact).powi(2)).sum::<f64>();
        assert!(error <= 1e-10 * pairs().map(|(_, exact)| exact * exact).sum::<f64>(), "column {column}");
    }
}

#[test]
fn products_with_a_permutation_or_with_small_integers_are_exact() {
    let mut draw = Draw::new(96);
    let permutation = tensors::from_fn(F32, &[SIDE; 2], |at| f32::from(at / SIDE == at % SIDE * 7 % SIDE));
    let [rows, integers] = [(5, 999), (SIDE, 9)].map(|(rows, most): (usize, i16)| {
        tensors::from_fn(F32, &[rows, SIDE], |_| f32::from(2 * draw.random.i16(-most..most) + 1))
    });
    for (a, b) in [(centred(&mut draw, &[5, SIDE], 1.0), permutation), (Some(rows), integers)] {
        let call = Call::new(&paired::ENTRY, [a, None, Some(b)]);
        let expected = product(&call);
        for ours in verify(&call, &expected, false) {
            assert!(ours.iter().zip(&expected.data).all(|(&ours, &exact)| f64::from(ours) == exact));
        }
    }
}

#[test]
fn convolutions_pair_the_terms_of_each_window() {
    let mut draw = Draw::new(97);
    for shape in [[1, 20, 1, 1], [2, 20, 9, 5], [1, 20, 37, 41]] {
        let mut call = Call::new(&paired_conv::ENTRY, [centred(&mut draw, &shape, 2.0)]);
        call.operands.push(centred(&mut draw, &[70, 20, 3, 3], 0.2));
        call.elements(0)[0] = f32::INFINITY;
        verify(&call, &convolve(&call.array(0), &call.array(call.operands.len() - 1), Slide::plain(3, 2, 1)), true);
    }
}
