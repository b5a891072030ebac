//! What only a GPU has: tensor cores, TF32 and copies of the weights. `Draw::verify` runs the other tests' cases there.

use std::sync::LazyLock;

use gearsmith::DType::{BF16, F16, F32};
use gearsmith::{Device, Session, Tensor};
use gearsmith_contraction_tests::{CUDA, embedded, written};
use gearsmith_test_cuda::Gpu;
use gearsmith_test_support::{Layout, announce, cpu, tensors};

use crate::call::{Call, Draw, relative_error};
use crate::reference::{Slide, attend, convolve};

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
        let (dtype, queries, keys) = ([F16, BF16][round / 6], draw.size(40), draw.size(70));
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
fn tf32_is_used_only_where_it_is_allowed() {
    let (Some((_, session)), mut draw) = (gpu(), Draw::new(62)) else { return };
    for (entry, is_allowed) in [(&written::tf32::ENTRY, true), (&written::matmul::ENTRY, false)] {
        let call = draw.floats(entry, &[&[128, 128], &[128, 128]]);
        let error =
            relative_error(&call.run(session, &mut || Layout::Aligned).0, &call.array(0).matmul(&call.array(1)));
        assert!(error < 2e-3 && (error > 1e-5) == is_allowed, "{call}: {error:e}");
    }
    for (entry, is_allowed) in [(&written::conv_tf32::ENTRY, true), (&written::conv::ENTRY, false)] {
        let call = draw.floats(entry, &[&[1, 64, 12, 12], &[64, 64, 3, 3]]);
        let expected = convolve(&call.array(0), &call.array(1), Slide::plain(3, 1, 1));
        let error = relative_error(&call.run(session, &mut || Layout::Aligned).0, &expected);
        assert!(error < 2e-3 && (error > 1e-5) == is_allowed, "{call}: {error:e}");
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
