use gearsmith::DType::{Bool, F32};
use gearsmith::TensorSpec;
use gearsmith_contraction_tests::written;
use gearsmith_test_support::{FLOATS, cpu, tensors};

use crate::call::{Call, Draw, relative_error};
use crate::reference::{Array, attend};

/// The shapes of `q`, `k` and `v` as BNSD, with six heads; and maybe that of a mask.
fn shapes(draw: &mut Draw, round: usize) -> ([[usize; 4]; 3], Option<Vec<usize>>) {
    let (batch, key_heads) = (draw.pick(&[1, 1, 2]), draw.pick(&[1, 2, 3, 6]));
    let [queries, keys, key_size, value_size] = [70, 300, 40, 70].map(|most| draw.size(most));
    let queries = if round.is_multiple_of(4) { 1 } else { queries };
    let masks = [vec![batch, 1, 1, keys], vec![queries, keys], vec![batch, 6, queries, keys], vec![6, queries, 1]];
    let mask = draw.random.bool().then(|| draw.pick(&masks));
    ([[batch, 6, queries, key_size], [batch, key_heads, keys, key_size], [batch, key_heads, keys, value_size]], mask)
}

fn plain(call: &Call) -> Array {
    let [q, k, v] = [0, 1, 2].map(|index| call.array(index));
    attend(
        [&q, &k, &v],
        call.operands.get(3).and_then(|_| call.optional(3)).as_ref(),
        (q.shape[3] as f64).powf(-0.5),
        false,
    )
}

#[test]
fn heads_first_with_an_additive_mask() {
    let mut draw = Draw::new(21);
    for round in Draw::rounds(30) {
        let (shapes, mask) = shapes(&mut draw, round);
        let operands = shapes.map(|shape| Some(draw.tensor(FLOATS[round % 3], &shape)));
        let mask =
            mask.map(|shape| tensors::from_fn(F32, &shape, |_| draw.pick(&[0.0, 0.0, 1.5, -3.0, f32::NEG_INFINITY])));
        let call = Call::new(&written::bnsd::ENTRY, operands.into_iter().chain([mask]));
        draw.verify(&call, &plain(&call));
    }
    draw.reached(&["attention", "attention_few_queries"]);
}

#[test]
fn heads_side_by_side_and_causal() {
    let mut draw = Draw::new(22);
    for round in Draw::rounds(24) {
        let (dtype, (shapes, mask)) = (FLOATS[round % 3], shapes(&mut draw, round));
        let operands =
            shapes.map(|[batch, heads, length, size]| Some(draw.tensor(dtype, &[batch, length, heads * size])));
        let call =
            Call::new(&written::bsh::ENTRY, operands.into_iter().chain([mask.map(|it| draw.tensor(dtype, &it))]));
        let [q, k, v] = [0, 1, 2].map(|index| {
            let [batch, heads, length, size] = shapes[index];
            call.array(index).reshaped(&[batch, length, heads, size]).permuted(&[0, 2, 1, 3])
        });
        let y = attend([&q, &k, &v], call.optional(3).as_ref(), (q.shape[3] as f64).powf(-0.5), true);
        draw.verify(&call, &y.permuted(&[0, 2, 1, 3]).reshaped(&[y.shape[0], y.shape[2], 6 * y.shape[3]]));
    }
}

#[test]
fn tokens_first_in_the_output_with_a_boolean_mask() {
    let mut draw = Draw::new(23);
    for round in Draw::rounds(24) {
        let (shapes, mask) = shapes(&mut draw, round);
        let operands = shapes.map(|shape| Some(draw.tensor(FLOATS[round % 3], &shape)));
        let call =
            Call::new(&written::bnsd_bsnd::ENTRY, operands.into_iter().chain([mask.map(|it| draw.tensor(Bool, &it))]));
        let [q, k, v] = [0, 1, 2].map(|index| call.array(index));
        let mask =
            call.optional(3).map(|mask| mask.map(|is_seen| if is_seen == 1.0 { 0.0 } else { f64::NEG_INFINITY }));
        draw.verify(&call, &attend([&q, &k, &v], mask.as_ref(), (-0.07f32).into(), true).permuted(&[0, 2, 1, 3]));
    }
}

#[test]
fn a_long_cache_many_queries_and_no_keys() {
    let mut draw = Draw::new(24);
    for (queries, keys) in [(1, 5000), (700, 20), (3, 0), (0, 3)] {
        let call = draw.floats(&written::bnsd::ENTRY, &[&[1, 4, queries, 16], &[1, 2, keys, 16], &[1, 2, keys, 32]]);
        draw.verify(&call, &plain(&call));
    }
}

#[test]
fn masks_that_hide_whole_blocks_and_whole_rows() {
    let mut draw = Draw::new(25);
    for hidden in [f32::NEG_INFINITY, f32::MIN] {
        let mut call =
            draw.floats(&written::bnsd::ENTRY, &[&[1, 1, 3, 8], &[1, 1, 300, 8], &[1, 1, 300, 8], &[3, 300]]);
        // The first row sees only the last key, and the second none.
        call.elements(3)[..600].fill(hidden);
        call.elements(3)[299] = 0.0;
        let expected = plain(&call);
        assert_eq!(
            expected.data[8..16] == [0.0; 8],
            hidden.is_infinite(),
            "a finite mask leaves the mean of the values"
        );
        draw.verify(&call, &expected);
    }
}

#[test]
fn huge_scores_and_a_nan_stay_in_their_rows() {
    let mut draw = Draw::new(26);
    let mut call = draw.floats(&written::bnsd::ENTRY, &[&[1, 1, 20, 8], &[1, 1, 200, 8], &[1, 1, 200, 8]]);
    call.elements(0)[..8].iter_mut().for_each(|value| *value *= 1e20);
    call.elements(0)[8] = f32::NAN;
    draw.verify(&call, &plain(&call));
}

#[test]
fn the_workspace_does_not_grow_with_the_sequence() {
    let size = |tokens| {
        let spec = TensorSpec::new(F32, [1, 12, tokens, 64]).unwrap();
        written::bnsd::plan(cpu::best(), spec, spec, spec, None).unwrap().workspace_size()
    };
    assert!(size(1 << 20) < 2 << 20, "{} bytes", size(1 << 20));
}

#[test]
fn high_performance_is_looser_within_its_own_bound() {
    let mut draw = Draw::new(27);
    let mut call = draw.floats(&written::quick_attention::ENTRY, &[&[1, 2, 30, 16], &[1, 2, 20, 16], &[1, 2, 20, 16]]);
    call.bound = Some(1e-3);
    draw.verify(&call, &plain(&call));
    assert!(relative_error(&call.result(), &plain(&call)) > 1e-6);

    let call = Call { bound: call.bound, ..draw.floats(&written::quick_gelu::ENTRY, &[&[30, 16], &[16, 40]]) };
    let expected = call.array(0).matmul(&call.array(1)).map(crate::reference::gelu);
    draw.verify(&call, &expected);
    assert!(relative_error(&call.result(), &expected) > 1e-5);
}

#[test]
fn the_batch_does_not_decide_how_far_a_hidden_nan_reaches() {
    let first_of = |batch: usize| {
        let value = |index: usize| if index % 200 == 150 { f32::NAN } else { ((index % 200) as f32).sin() };
        let (ones, values) =
            (|| tensors::from_fn(F32, &[batch, 1, 200, 1], |_| 1.0), tensors::from_fn(F32, &[batch, 1, 200, 1], value));
        let all = tensors::values(&Call::new(&written::bnsd_bsnd::ENTRY, [ones(), ones(), values].map(Some)).result());
        tensors::from_fn(F32, &[200], |index| all[index] as f32)
    };
    assert!(tensors::identical(&[first_of(1)], &[first_of(8)]));
}

#[test]
fn a_key_that_booleans_hide_may_be_anything() {
    let mut draw = Draw::new(28);
    let [q, k, v] = [&[1, 1, 40, 8], &[1, 1, 40, 8], &[1, 1, 40, 8]].map(|shape| Some(draw.tensor(F32, shape)));
    let mask = tensors::from_fn(Bool, &[40], |key| f32::from(key != 3));
    let mut call = Call::new(&written::bnsd_bsnd::ENTRY, [q, k, v, Some(mask)]);
    let hidden = call.array(3).map(|is_seen| if is_seen == 1.0 { 0.0 } else { f64::NEG_INFINITY });
    let expected = attend([0, 1, 2].map(|input| call.array(input)).each_ref(), Some(&hidden), (-0.07f32).into(), true);
    for key in [f32::NAN, f32::INFINITY] {
        call.elements(1)[3 * 8] = key;
        draw.verify(&call, &expected.permuted(&[0, 2, 1, 3]));
    }
}
