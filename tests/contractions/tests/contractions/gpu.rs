//! What only a GPU has: tensor cores, TF32, its libraries' limits and epilogues, and copies of the weights.
//! `Draw::verify` runs the other tests' cases there.

use std::sync::LazyLock;

use gearsmith::DType::{BF16, F16, F32};
use gearsmith::{Device, Session, Tensor};
use gearsmith_contraction_tests::{CUDA, embedded, written};
use gearsmith_test_cuda::{Gpu, count};
use gearsmith_test_support::{Layout, announce, cpu, tensors};

use crate::call::{Call, Draw, relative_error};
use crate::reference::{Slide, attend, convolve, relu};

fn gpu() -> Option<&'static (Gpu, Session)> {
    static GPU: LazyLock<Option<(Gpu, Session)>> = LazyLock::new(|| {
        let gpu = gearsmith_test_cuda::open(CUDA)?;
        if !gpu.is_real {
            announce(&format!("CUDA: skipping cases of over {MOST_ON_THE_STAND_IN} operations"));
        }
        Some((gpu, Session::builder().device(Device::Cuda(gpu.id)).build().unwrap()))
    });
    GPU.as_ref()
}

const MOST_ON_THE_STAND_IN: usize = 4_000_000;

pub fn session_for(call: &Call) -> Option<&'static Session> {
    let operations = || call.plan(cpu::best()).unwrap().costs().iter().map(|cost| cost.operations).sum::<usize>();
    gpu().filter(|(gpu, _)| gpu.is_real || operations() <= MOST_ON_THE_STAND_IN).map(|gpu| &gpu.1)
}

#[test]
fn short_floats_with_round_heads_take_the_tensor_cores() {
    let (Some((_, session)), mut draw) = (gpu(), Draw::new(61)) else { return };
    let sizes = [[32, 32], [64, 64], [128, 128], [8, 24], [56, 40], [16, 104]];
    for (round, [key_size, value_size]) in sizes.into_iter().cycle().take(12).enumerate() {
        let (dtype, queries, keys) = ([F16, BF16][round / 6], draw.size(70), draw.size(140));
        let shapes = [[1, 2, queries, key_size], [1, 1, keys, key_size], [1, 1, keys, value_size]];
        let inputs = shapes.map(|shape| Some(draw.tensor(dtype, &shape)));
        let mask = tensors::from_fn(F32, &[queries, keys], |_| draw.pick(&[0.0, 1.5, f32::NEG_INFINITY]));
        let (call, scale) = match round % 2 {
            0 => {
                (Call::new(&written::bnsd::ENTRY, inputs.into_iter().chain([Some(mask)])), (key_size as f64).powf(-0.5))
            }
            _ => (Call::new(&written::bnsd_bsnd::ENTRY, inputs), f64::from(-0.07f32)),
        };
        let [q, k, v] = [0, 1, 2].map(|index| call.array(index));
        let y = attend([&q, &k, &v], call.optional(3).as_ref(), scale, round % 2 == 1);
        draw.verify(&call, &if round % 2 == 0 { y } else { y.permuted(&[0, 2, 1, 3]) });
        assert!(call.plan(session).unwrap().kernels().eq(["attention_tensor_cores"]));
    }
}

#[test]
fn few_queries_share_their_keys_among_blocks() {
    let (Some((_, session)), mut draw) = (gpu(), Draw::new(65)) else { return };
    for (dtype, queries, keys, size) in [(F16, 1, 1100, 64), (BF16, 3, 513, 128), (F16, 2, 700, 24), (F32, 2, 600, 20)]
    {
        let shapes = [[2, 4, queries, size], [2, 2, keys, size], [2, 2, keys, size]];
        let inputs = shapes.map(|shape| Some(draw.tensor(dtype, &shape)));
        // Whole spans are hidden, and from one head all of them.
        let allowed = Vec::from_iter((0..4 * keys).map(|at| at >= keys + 300 && draw.random.bool()));
        let mask = Tensor::from_slice(&allowed, [4, 1, keys]).unwrap();
        let call = Call::new(&written::bnsd_bsnd::ENTRY, inputs.into_iter().chain([Some(mask)]));
        let ([q, k, v], mask) = ([0, 1, 2].map(|index| call.array(index)), call.array(3).map(f64::ln));
        draw.verify(&call, &attend([&q, &k, &v], Some(&mask), f64::from(-0.07f32), true).permuted(&[0, 2, 1, 3]));
        assert!(launches(&call, session).is_none_or(|count| count == 2));
    }
}

/// Of a call on aligned tensors, unless the GPU is real.
fn launches(call: &Call, session: &Session) -> Option<u64> {
    count(|| drop(call.run(session, &mut || Layout::Aligned))).map(|counts| counts.kernels)
}

#[test]
fn a_relu_runs_inside_a_library_only_if_that_keeps_nan() {
    let (Some((_, session)), mut draw) = (gpu(), Draw::new(66)) else { return };
    let mut with_nan = |dtype, shape: &[usize]| {
        let has_one = shape.len() > 1 && shape[0] == 2;
        Some(tensors::from_fn(dtype, shape, |at| if has_one && at == 0 { f32::NAN } else { draw.random.f32() - 0.5 }))
    };
    let mut cases = Vec::new();
    for dtype in [F32, F16] {
        for depth in [32, 1200] {
            let shapes = [&[2, 9, depth][..], &[depth, 24], &[24], &[2, 9, 24]];
            let call = Call::new(&written::dense_relu::ENTRY, shapes.map(|shape| with_nan(dtype, shape)));
            let sums = call.array(0).matmul(&call.array(1)).plus(call.optional(2).as_ref());
            cases.push((call, sums, false));
        }
        for (channels, is_fused) in [(16, true), (64, dtype == F16)] {
            let shapes = [&[2, channels, 5, 6][..], &[8, channels, 3, 3], &[8], &[2, 8, 5, 6]];
            let call = Call::new(&written::conv_relu::ENTRY, shapes.map(|shape| with_nan(dtype, shape)));
            let sums = convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1));
            let sums = sums.plus(Some(&call.array(2).reshaped(&[8, 1, 1])));
            cases.push((call, sums, is_fused));
        }
    }
    for (call, sums, is_fused) in cases {
        draw.verify(&call, &sums.plus(call.optional(3).as_ref()).map(relu));
        let steps = call.plan(session).unwrap().costs().iter().filter(|cost| cost.bytes > 0).count();
        assert!(steps == 2 - usize::from(is_fused) || gpu().is_some_and(|it| it.0.is_real), "{call}: {steps} steps");
    }
}

#[test]
fn products_of_one_input_are_one_call() {
    let (Some((_, session)), mut draw) = (gpu(), Draw::new(67)) else { return };
    for rows in [1, 2, 37] {
        let call = draw.floats(&written::joined::ENTRY, &[&[rows, 20], &[24, 20], &[24], &[8, 20], &[8], &[24, 8]]);
        let layer = |at| call.array(0).matmul(&call.array(at).transposed()).plus(call.optional(at + 1).as_ref());
        draw.verify(&call, &layer(1).matmul(&call.array(5)).zip(&layer(3), |first, second| first * second + second));
        assert!(launches(&call, session).is_none_or(|count| count == 3));
    }
}

#[test]
fn long_sums_and_large_batches_go_to_a_library_in_pieces() {
    let (Some(_), mut draw) = (gpu(), Draw::new(68)) else { return };
    let equal = |dtype, shape: &[usize]| Some(tensors::from_fn(dtype, shape, |_| 0.1));
    let long = Call::new(&written::matmul::ENTRY, [&[1, 900_000][..], &[900_000, 1], &[1]].map(|it| equal(F16, it)));
    let many = draw.floats(&written::matmul::ENTRY, &[&[70_001, 1, 3], &[70_001, 3, 1], &[70_001, 1, 1]]);
    for call in [long, many] {
        draw.verify(&call, &call.array(0).matmul(&call.array(1)).plus(call.optional(2).as_ref()));
    }
    let turned = draw.floats(&written::matmul_ab::ENTRY, &[&[2, 1301, 5], &[2, 7, 1301]]);
    draw.verify(&turned, &turned.array(0).transposed().matmul(&turned.array(1).transposed()));

    let deep = Call::new(&written::conv::ENTRY, [[1, 3000, 3, 3], [2, 3000, 3, 3]].map(|it| equal(F32, &it)));
    let expected = convolve(&deep.array(0), &deep.array(1), Slide::plain(3, 1, 1));
    deep.check(&deep.run(session_for(&deep).unwrap(), &mut || Layout::Aligned).0, &expected);
    let grouped = draw.floats(&written::conv_in_groups::ENTRY, &[&[2, 150, 7, 6], &[6, 75, 3, 3]]);
    let slides = Slide::plain(3, 1, 0).map(|slide| Slide { dilation: 2, ..slide });
    draw.verify(&grouped, &convolve(&grouped.array(0), &grouped.array(1), slides));
}

#[test]
fn an_image_of_more_elements_than_cudnn_counts() {
    let (Some((gpu, session)), mut draw) = (gpu(), Draw::new(69)) else { return };
    if !gpu.is_real {
        return;
    }
    let (images, side, filters) = (9, 2046, 64);
    let call = draw.floats(&written::conv::ENTRY, &[&[images, 1, side, side], &[filters, 1, 1, 1]]);
    let [x, w] = [0, 1].map(|index| call.operands[index].as_ref().unwrap());
    let y = call.plan(session).unwrap().call((x, w)).unwrap().remove(0);
    let [x, w, y] = [x, w, &y].map(|tensor| tensor.as_slice::<f32>().unwrap());
    for (plane, (row, column)) in
        (0..images * filters).zip(std::iter::repeat_with(|| (draw.size(side), draw.size(side))))
    {
        let expected = x[(plane / filters * side + row - 1) * side + column - 1] * w[plane % filters];
        assert_eq!(y[(plane * (side + 2) + row) * (side + 2) + column], expected);
    }
}

#[test]
fn tf32_is_used_only_where_it_is_allowed() {
    let (Some((gpu, session)), mut draw) = (gpu(), Draw::new(62)) else { return };
    // NVIDIA's libraries are free to take it or not. The stand-in always does.
    let is_as_allowed = |error: f64, is_allowed| match is_allowed {
        true => error < 2e-3 && (gpu.is_real || error > 1e-5),
        false => error < 1e-5,
    };
    for (entry, is_allowed) in [(&written::tf32::ENTRY, true), (&written::matmul::ENTRY, false)] {
        let call = draw.floats(entry, &[&[128, 128], &[128, 128]]);
        let error =
            relative_error(&call.run(session, &mut || Layout::Aligned).0, &call.array(0).matmul(&call.array(1)));
        assert!(is_as_allowed(error, is_allowed), "{call}: {error:e}");
    }
    for (entry, is_allowed) in [(&written::conv_tf32::ENTRY, true), (&written::conv::ENTRY, false)] {
        let call = draw.floats(entry, &[&[1, 64, 12, 12], &[64, 64, 3, 3]]);
        let expected = convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1));
        let error = relative_error(&call.run(session, &mut || Layout::Aligned).0, &expected);
        assert!(is_as_allowed(error, is_allowed), "{call}: {error:e}");
    }
}

#[test]
fn stored_weights_are_unpacked_for_it() {
    let (Some((_, session)), mut draw) = (gpu(), Draw::new(63)) else { return };
    for (entry, shape) in [(&embedded::scaled::ENTRY, &[3, 40][..]), (&embedded::image::ENTRY, &[1, 2, 5, 5])] {
        let x = draw.tensor(F32, shape);
        let call =
            |session| -> Tensor { entry.plan(session, &[Some(x.spec())], &[]).unwrap().call(&x).unwrap().remove(0) };
        assert!(relative_error(&call(session), &(&call(cpu::best())).into()) < 1e-5);
    }
}
