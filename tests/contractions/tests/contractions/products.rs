use gearsmith::DType::F32;
use gearsmith_contraction_tests::written;
use gearsmith_test_support::{FLOATS, tensors};

use crate::call::{Call, Draw, drawn, sizes};

#[test]
fn ragged_sizes_in_every_dtype() {
    let mut draw = Draw::new(1);
    for round in Draw::rounds(90) {
        let (dtype, [m, k, n]) = (FLOATS[round % 3], [260, 420, 150].map(|most| draw.size(most)));
        let m = if round % 10 == 0 { 1 } else { m };
        let bias = draw.pick(&[None, None, Some(vec![n]), Some(vec![m, 1]), Some(vec![m, n]), Some(vec![])]);
        let shapes = [Some(vec![m, k]), Some(vec![k, n]), bias];
        let call = Call::new(&written::matmul::ENTRY, shapes.map(|shape| Some(draw.tensor(dtype, &shape?))));
        draw.verify(&call, &call.array(0).matmul(&call.array(1)).plus(call.optional(2).as_ref()));
    }
    draw.reached(&["matmul_blocked", "matmul_few_rows", "matmul_one_row", "matmul_small"]);
}

#[test]
fn every_register_tile() {
    let mut draw = Draw::new(2);
    for (rows, panels) in (1..=9).flat_map(|rows| (1..=4).map(move |panels| (rows, panels))) {
        for dtype in FLOATS {
            let shapes = [[rows, 5], [5, 16 * panels]];
            let call = Call::new(&written::matmul::ENTRY, shapes.map(|shape| Some(draw.tensor(dtype, &shape))));
            draw.verify(&call, &call.array(0).matmul(&call.array(1)));
        }
    }
}

#[test]
fn batches_vectors_and_empty_dims_are_as_in_numpy() {
    let shapes: &[[&[usize]; 2]] = &[
        [&[96, 8, 32], &[96, 32, 16]],
        [&[3, 1, 5, 7], &[4, 7, 18]],
        [&[5, 7], &[2, 3, 7, 4]],
        [&[2, 3, 130, 40], &[1, 40, 33]],
        [&[40], &[3, 40, 20]],
        [&[2, 9, 40], &[40]],
        [&[400], &[400]],
        [&[3, 0], &[0, 17]],
        [&[0, 4], &[4, 5]],
        [&[0, 2, 4], &[1, 4, 5]],
        [&[30, 512], &[512, 290]],
    ];
    let mut draw = Draw::new(3);
    for shapes in shapes {
        let call = draw.floats(&written::matmul::ENTRY, shapes);
        draw.verify(&call, &call.array(0).matmul(&call.array(1)));
    }
}

#[test]
fn transposed_operands() {
    let mut draw = Draw::new(4);
    for _ in Draw::rounds(12) {
        let [m, k, n] = [70, 400, 70].map(|most| draw.size(most));
        let call = draw.floats(&written::matmul_a::ENTRY, &[&[2, k, m], &[k, n]]);
        draw.verify(&call, &call.array(0).transposed().matmul(&call.array(1)));
        let call = draw.floats(&written::matmul_ab::ENTRY, &[&[k, m], &[2, n, k]]);
        draw.verify(&call, &call.array(0).transposed().matmul(&call.array(1).transposed()));
    }
}

#[test]
fn packed_weights_on_gears_and_off_them() {
    let mut draw = Draw::new(5);
    for (index, (entry, table)) in drawn("matmul").into_iter().enumerate() {
        let depth = table["inputs"]["a"][2].as_integer().unwrap() as usize;
        let geared = sizes(&table["gears"]["m"]);
        for (round, m) in geared.iter().copied().chain([10]).enumerate().filter(|it| Draw::rounds(4).contains(&it.0)) {
            let dtype = FLOATS[(index + round) % 3];
            let call =
                Call::new(entry, [draw.tensor(dtype, &[2, m, depth]), draw.second(&table, "b", dtype)].map(Some));
            let is_transposed = table["attrs"]["transpose_b"].as_bool().unwrap();
            draw.verify(
                &call,
                &call.array(0).matmul(&if is_transposed { call.array(1).transposed() } else { call.array(1) }),
            );
            let key = call.plan(gearsmith_test_support::cpu::best()).unwrap().key();
            assert_eq!((key.gear(), key.path()), ((round < geared.len()).then_some(round + 1), 9));
        }
    }
}

/// Summed one after another, equal terms all round the same way.
#[test]
fn a_long_sum_of_equal_terms_stays_within_the_bound() {
    let shapes = [[2, 60_000], [60_000, 3]];
    let call = Call::new(&written::matmul::ENTRY, shapes.map(|shape| Some(tensors::from_fn(F32, &shape, |_| 0.1))));
    Draw::new(6).verify(&call, &call.array(0).matmul(&call.array(1)));
}

#[test]
fn a_row_is_the_same_alone_and_beside_a_nan() {
    let mut draw = Draw::new(7);
    let mut call = draw.floats(&written::matmul::ENTRY, &[&[50, 800], &[800, 70]]);
    call.elements(0)[800] = f32::NAN;
    draw.verify(&call, &call.array(0).matmul(&call.array(1)));

    let together = call.result();
    let first = call.elements(0).to_vec();
    call.operands[0] = Some(tensors::from_fn(F32, &[1, 800], |index| first[index]));
    assert_eq!(call.result().as_slice::<f32>().unwrap(), &together.as_slice::<f32>().unwrap()[..70]);
}

#[test]
fn an_all_reduce_of_one_rank_is_the_product() {
    let mut draw = Draw::new(64);
    let call = draw.floats(&written::over_ranks::ENTRY, &[&[2, 9, 30], &[30, 21], &[21]]);
    draw.verify(&call, &call.array(0).matmul(&call.array(1)).plus(call.optional(2).as_ref()));
}
