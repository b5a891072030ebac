//! Models on a GPU: their moves, their failures and their replay. `numbers` holds them to their references there.

use gearsmith::DType::F32;
use gearsmith::{Device, ErrorKind, Stream, Tensor};
use gearsmith_codegen::Backend;
use gearsmith_model_tests::models::*;
use gearsmith_test_cuda::{Recorder, count, spoil_recordings};
use gearsmith_test_support::{cpu, tensors};

use crate::numbers::{bind, bits, call, plan, try_call};
use crate::{ENCODER, Folder, UNET, assert_has, gpu, text};

/// With ties, indexes that meet, and floats that no integer holds.
fn inputs_of_moves(rows: usize) -> Vec<Tensor> {
    let mut random = fastrand::Rng::with_seed(rows as u64);
    let odd = [f32::INFINITY, -1e30, 3e9, 300.5, -0.0];
    let x =
        tensors::from_fn(
            F32,
            &[rows, 6],
            |at| if at % 7 == 3 { odd[at / 7 % 5] } else { random.i8(-8..8) as f32 / 2.0 },
        );
    let mut integers = |shape: [usize; 2], choices: &[i64]| {
        let values: Vec<i64> = (0..shape[0] * shape[1]).map(|_| choices[random.usize(..choices.len())]).collect();
        Tensor::from_slice(&values, shape).unwrap()
    };
    vec![
        x,
        integers([rows, 6], &[-7, -1, 1, 2, 5, 5, i64::MIN, i64::MAX]),
        integers([rows, 2], &[-6, -1, 5, 2]),
        integers([3, 2], &[0, -1]),
    ]
}

#[test]
fn every_move_gives_the_bits_of_the_cpu() {
    let Some(gpu) = gpu() else { return };
    for inputs in [1, 5, 70].map(inputs_of_moves) {
        let [ours, theirs] = [gpu, cpu::best()].map(|session| bits(&call(&edges::ENTRY, session, &inputs)));
        for ((name, ours), theirs) in edges::ENTRY.outputs().zip(ours).zip(theirs) {
            assert_eq!(ours, theirs, "`{name}` of {} rows", inputs[0].shape()[0]);
        }
    }
    let kernels: Vec<&str> = plan(&edges::ENTRY, gpu, &inputs_of_moves(5)).kernels().collect();
    for kind in "convert reshape concat gather scatter sizes count scan top".split(' ') {
        assert!(kernels.contains(&kind), "no `{kind}` is among {kernels:?}");
    }
}

#[test]
fn long_lines_give_the_bits_of_the_cpu() {
    let (Some(gpu), mut random) = (gpu(), fastrand::Rng::with_seed(1)) else { return };
    for length in [130, 777, 4100] {
        // The lines are random with ties, rising, and all equal but for one in 1,024.
        let mut value = |at: usize| [random.i64(-99..99), (at % length) as i64, (at % 1024 == 9).into()][at / length];
        let [x, n] = [(); 2].map(|()| Vec::from_iter((0..3 * length).map(&mut value)));
        let picks = Vec::from_iter((0..3 * length).map(|_| random.i64(-60..60)));
        let [n, picks] = [n, picks].map(|values| Tensor::from_slice(&values, [3, length]).unwrap());
        let inputs = [tensors::from_fn(F32, &[3, length], |at| x[at] as f32 / 64.0), n, picks];
        let [ours, theirs] = [gpu, cpu::best()].map(|session| bits(&call(&lines::ENTRY, session, &inputs)));
        for ((name, ours), theirs) in lines::ENTRY.outputs().zip(ours).zip(theirs) {
            assert!(ours == theirs, "`{name}` of {length} elements");
        }
    }
}

#[test]
fn a_bad_index_or_divisor_is_the_error_of_the_cpu_however_it_is_run() {
    let Some(gpu) = gpu() else { return };
    let (mut ids, mut divisors) = (text(1, 16), inputs_of_moves(5));
    ids[0].as_mut_slice::<i64>().unwrap()[3] = 50;
    divisors[1].as_mut_slice::<i64>().unwrap()[4] = 0;
    for (entry, inputs) in [(&encoder::ENTRY, &ids), (&edges::ENTRY, &divisors)] {
        let expected = try_call(entry, cpu::best(), inputs).unwrap_err();
        assert_eq!(expected.kind(), ErrorKind::Index);
        assert_eq!(try_call(entry, gpu, inputs).unwrap_err(), expected);

        let (mut binding, stream) = (bind(entry, gpu, inputs), Stream::new(gpu).unwrap());
        for _ in 0..2 {
            assert_eq!(binding.replay().unwrap_err(), expected);
            binding.replay_on(&stream).unwrap();
            assert_eq!(stream.synchronize().unwrap_err(), expected);
            stream.synchronize().unwrap();
        }
    }
    let mut binding = bind(&encoder::ENTRY, gpu, &ids);
    binding.replay().unwrap_err();
    binding.set_input("ids", text(1, 16)[0].view()).unwrap();
    binding.replay().unwrap();
}

#[test]
fn a_bound_gear_replays_as_one_graph() {
    let Some(gpu) = gpu() else { return };
    let image = vec![tensors::random(F32, &[1, 3, 8, 12], 3)];
    for (entry, inputs) in [(&encoder::ENTRY, text(3, 16)), (&branched::ENTRY, text(3, 16)), (&unet::ENTRY, image)] {
        let (mut binding, expected) = (bind(entry, gpu, &inputs), bits(&call(entry, gpu, &inputs)));
        assert!(binding.is_recorded(), "{}", entry.name());
        for _ in 0..2 {
            let counts = count(|| _ = binding.replay().unwrap());
            assert!(counts.is_none_or(|counts| (counts.graphs, counts.kernels) == (1, 0)), "{counts:?}");
            assert_eq!(bits(binding.outputs()), expected);
        }
    }
}

#[test]
fn a_spoiled_recording_is_made_again() {
    let (Some(gpu), inputs) = (gpu(), text(3, 16)) else { return };
    let (expected, Some(())) = (bits(&call(&encoder::ENTRY, gpu, &inputs)), spoil_recordings(2)) else { return };
    let mut binding = bind(&encoder::ENTRY, gpu, &inputs);
    for graphs in [0, 0, 0, 1] {
        assert_eq!(count(|| _ = binding.replay().unwrap()).unwrap().graphs, graphs);
        assert_eq!(bits(binding.outputs()), expected);
    }
}

#[test]
fn a_replay_becomes_part_of_the_callers_graph() {
    let Some(gpu) = gpu() else { return };
    let Device::Cuda(id) = gpu.device() else { unreachable!() };
    let (recorder, elsewhere) = (Recorder::new(id).unwrap(), Stream::new(gpu).unwrap());
    let (stream, images) =
        (recorder.stream(gpu).unwrap(), [3, 4].map(|seed| tensors::random(F32, &[1, 3, 8, 12], seed)));
    let mut binding = bind(&unet::ENTRY, gpu, &images[..1]);
    binding.replay_on(&elsewhere).unwrap();
    let graph = recorder.record(|| Ok(binding.replay_on(&stream).map(drop)?)).unwrap();
    binding.set_input("image", images[1].view()).unwrap();
    graph.replay(1).unwrap();
    assert_eq!(bits(binding.outputs()), bits(&call(&unet::ENTRY, gpu, &images[1..])));
}

#[test]
fn a_second_call_with_host_data_allocates_nothing_there() {
    let (Some(gpu), inputs) = (gpu(), text(3, 16)) else { return };
    let session = gearsmith::Session::builder().device(gpu.device()).build().unwrap();
    let counts = [(); 2].map(|()| count(|| drop(call(&encoder::ENTRY, &session, &inputs))));
    assert!(counts[0].zip(counts[1]).is_none_or(|(first, second)| first.allocations > 0 && second.allocations == 0));
}

#[test]
fn explain_names_what_runs_each_node() {
    let explain = |model, keys| Folder::new(model).builder(keys).backends([Backend::Cuda]).explain(None).unwrap();
    let half = explain(ENCODER, "gears = [{ batch = 1, tokens = 16 }]\nprecision_mode = 'enforce_fp16'");
    assert_has(
        &half,
        &["schedule on cuda", "recorded as one unit", "  cuBLASLt", "  attention, on tensor cores", "  gather"],
    );
    assert_has(&explain(UNET, "input_shape = 'image:1,3,8,8'"), &["  cuDNN", "view, with no copy"]);
}
