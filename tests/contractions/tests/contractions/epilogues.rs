use gearsmith::DType::{BF16, F32};
use gearsmith::{ErrorKind, InPlace};
use gearsmith_contraction_tests::written;
use gearsmith_test_support::{cpu, tensors};

use crate::call::{Call, Draw};
use crate::reference::{Array, Slide, convolve, gelu, gelu_tanh, greatest, pool, relu, silu};

#[test]
fn a_users_kernel_is_an_activation() {
    let mut draw = Draw::new(31);
    let call = draw.floats(&written::capped::ENTRY, &[&[250, 300], &[300, 70]]);
    draw.verify(&call, &call.array(0).matmul(&call.array(1)).map(|x| 30.0 * (x / 30.0).tanh()));
}

fn residual(call: &Call) -> Array {
    call.array(0).matmul(&call.array(1)).plus(Some(&call.array(2))).zip(&call.array(3), |sum, d| sum * relu(d))
}

#[test]
fn operands_of_an_epilogue_may_be_broadcast_or_make_the_result_larger() {
    let mut draw = Draw::new(32);
    for _ in Draw::rounds(40) {
        let [m, k, n] = [100, 30, 90].map(|most| draw.size(most));
        let shapes = [vec![], vec![n], vec![m, 1], vec![m, n], vec![3, 1, n], vec![3, m, n], vec![2, 1, 1, 1]];
        let (c, d) = (draw.pick(&shapes), draw.pick(&shapes));
        let call = draw.floats(&written::residual::ENTRY, &[&[3, m, k], &[k, n], &c, &d]);
        draw.verify(&call, &residual(&call));
    }
}

#[test]
fn a_fused_product_is_never_stored_unless_something_else_reads_it() {
    let (mut draw, product) = (Draw::new(33), 2000 * 600 * 4);
    let fused = draw.floats(&written::residual::ENTRY, &[&[2000, 8], &[8, 600], &[600], &[]]);
    assert!(fused.plan(cpu::best()).unwrap().workspace_size() < product / 2);
    let shared = draw.floats(&written::shared::ENTRY, &[&[2000, 8], &[8, 600]]);
    assert!(shared.plan(cpu::best()).unwrap().workspace_size() > product);

    let call = draw.floats(&written::shared::ENTRY, &[&[20, 8], &[8, 60]]);
    draw.verify(&call, &call.array(0).matmul(&call.array(1)).map(|x| x + relu(x)));
}

#[test]
fn an_epilogue_cannot_write_over_what_its_product_reads() {
    let mut draw = Draw::new(34);
    let [mut a, b, c] = [(); 3].map(|()| draw.tensor(F32, &[20, 20]));
    let plan = written::residual::plan(cpu::best(), a.spec(), b.spec(), c.spec(), c.spec()).unwrap();
    let error = plan.run((a.view_mut(), &b, &c, &c), InPlace(0), &mut plan.workspace()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overlap, "{error}");
}

#[test]
fn feed_forward_with_each_kind_of_activation() {
    let mut draw = Draw::new(35);
    for round in Draw::rounds(12) {
        let [m, k, h, n] = [130, 70, 150, 70].map(|most| draw.size(most));
        let shapes: [&[usize]; 5] = [&[2, m, k], &[k, h], &[h, n], &[h], &[n]];
        let call =
            Call::new(&written::ffn::ENTRY, shapes.map(|shape| Some(draw.tensor([F32, BF16][round % 2], shape))));
        let [x, w1, w2, b1, b2] = [0, 1, 2, 3, 4].map(|index| call.array(index));
        draw.verify(&call, &x.matmul(&w1).plus(Some(&b1)).map(gelu).matmul(&w2).plus(Some(&b2)));

        let call = draw.floats(&written::ffn_geglu::ENTRY, &[&[m, k], &[2 * h, k], &[n, h], &[2 * h]]);
        let [x, w1, w2, b1] = [0, 1, 2, 3].map(|index| call.array(index));
        let hidden = x.matmul(&w1.transposed()).plus(Some(&b1)).gated(|left, right| left * gelu_tanh(right));
        draw.verify(&call, &hidden.matmul(&w2.transposed()));

        let call = draw.floats(&written::ffn_packed::ENTRY, &[&[m, 50], &[50, 198], &[99, 33], &[198]]);
        let [x, w1, w2, b1] = [0, 1, 2, 3].map(|index| call.array(index));
        draw.verify(&call, &x.matmul(&w1).plus(Some(&b1)).gated(|left, right| left * silu(right)).matmul(&w2));

        let call = draw.floats(&written::ffn_gated::ENTRY, &[&[m, 50], &[50, 99], &[99, 33], &[50, 99]]);
        let [x, w1, w2, gate] = [0, 1, 2, 3].map(|index| call.array(index));
        draw.verify(&call, &x.matmul(&gate).map(silu).zip(&x.matmul(&w1), |a, b| a * b).matmul(&w2));
    }
}

#[test]
fn a_gate_stores_only_its_result() {
    let call = Draw::new(36).floats(&written::ffn_packed::ENTRY, &[&[20_000, 50], &[50, 198], &[99, 33], &[198]]);
    assert!(call.plan(cpu::best()).unwrap().workspace_size() < 20_000 * 198 * 4);
}

#[test]
fn a_residual_block_is_the_same_with_nhwc_between_its_nodes() {
    let mut draw = Draw::new(37);
    for (height, width) in [(5, 9), (13, 18)].into_iter().take(Draw::rounds(2).len()) {
        let mut call = draw.floats(&written::block::ENTRY, &[&[2, 32, height, width], &[32, 32, 3, 3]]);
        let (x, w, same) = (call.array(0), call.array(1), Slide::plain(3, 1, 1));
        let sum = convolve(&convolve(&x, &w, same).map(relu), &w, same).plus(Some(&x));
        let (expected, planar) = (pool(&sum, Slide::plain(2, 2, 0), |pixels, _| greatest(pixels)), call.result());
        draw.verify(&call, &expected);
        call.entry = &written::block_nhwc::ENTRY;
        draw.verify(&call, &expected);
        assert!(tensors::identical(&[planar], &[call.result()]));
    }
}

/// Where `b` is a vector, the last dim of the result is not the product's columns.
#[test]
fn a_gate_takes_the_last_dim_whatever_that_is() {
    let mut draw = Draw::new(38);
    let shapes: [[&[usize]; 2]; 4] = [[&[4, 3], &[3]], [&[2, 6, 3], &[3]], [&[3], &[3, 34]], [&[5, 3], &[2, 3, 2]]];
    for shapes in shapes {
        let call = draw.floats(&written::gate::ENTRY, &shapes);
        draw.verify(&call, &call.array(0).matmul(&call.array(1)).gated(|left, right| left * silu(right)));
    }
}

#[test]
fn products_of_one_input_are_one_step() {
    let mut draw = Draw::new(39);
    for round in Draw::rounds(8) {
        let rows = if round == 0 { 700 } else { draw.size(130) };
        let shapes: [&[usize]; 5] = [&[rows, 50], &[50, 99], &[50, 33], &[50, 33], &[99, 33]];
        let call = draw.floats(&written::side_by_side::ENTRY, &shapes);
        let [x, q, k, v, down] = [0, 1, 2, 3, 4].map(|index| call.array(index));
        let gated = x.matmul(&k).zip(&x.matmul(&v), |second, third| relu(second) * third + third);
        draw.verify(&call, &x.matmul(&q).matmul(&down).plus(Some(&gated)));
    }
    // A step that runs inside another has no work of its own.
    let steps = |call: Call| call.plan(cpu::best()).unwrap().costs().iter().filter(|cost| cost.bytes > 0).count();
    let three = draw.floats(&written::side_by_side::ENTRY, &[&[9, 50], &[50, 99], &[50, 33], &[50, 33], &[99, 33]]);
    let gated = draw.floats(&written::ffn_gated::ENTRY, &[&[9, 50], &[50, 99], &[99, 33], &[50, 99]]);
    assert_eq!([three, gated].map(steps), [2, 2]);
}
