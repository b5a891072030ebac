//! Each model, fused, against its nodes as they are written, on gears and off them, on every instruction set and on a GPU.

use gearsmith::DType::{F16, F32};
use gearsmith::{Binding, Device, Entry, Input, Plan, Result, Session, Tensor};
use gearsmith_model_tests::models::*;
use gearsmith_test_onnx::{Array, Model};
use gearsmith_test_support::{cpu, tensors};

use crate::{DECODER, ENCODER, ROTARY, UNET, array, gpu, text};

pub fn plan(entry: &'static Entry, session: &Session, inputs: &[Tensor]) -> Plan {
    entry.plan(session, &inputs.iter().map(|input| Some(input.spec())).collect::<Vec<_>>(), &[]).unwrap()
}

pub fn try_call(entry: &'static Entry, session: &Session, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut views: Vec<Input<'_>> = inputs.iter().map(|input| input.view().into()).collect();
    plan(entry, session, inputs).call(&mut views[..])
}

pub fn call(entry: &'static Entry, session: &Session, inputs: &[Tensor]) -> Vec<Tensor> {
    try_call(entry, session, inputs).unwrap()
}

pub fn bind(entry: &'static Entry, session: &Session, inputs: &[Tensor]) -> Binding {
    plan(entry, session, inputs).bind(inputs.iter().map(tensors::copy)).unwrap()
}

/// The bytes of each tensor, wherever it lies.
pub fn bits(tensors: &[Tensor]) -> Vec<Vec<u8>> {
    tensors.iter().map(|tensor| tensor.to(Device::Cpu).unwrap().as_bytes().unwrap().into()).collect()
}

pub fn error(ours: &Tensor, reference: &Array) -> f64 {
    assert_eq!(ours.shape(), reference.shape);
    let squares = array(ours).values.iter().zip(&reference.values).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
    (squares / reference.values.iter().map(|value| value * value).sum::<f64>()).sqrt()
}

#[track_caller]
fn check(entry: &'static Entry, model: &str, inputs: &[Tensor], bound: f64) {
    let reference = Model::parse(model).evaluate(&inputs.iter().map(array).collect::<Vec<_>>());
    let on_cpu = cpu::instruction_sets().iter().map(|sessions| [&sessions.single, &sessions.threaded]);
    for sessions in on_cpu.chain(gpu().map(|session| [session; 2])) {
        let [alone, threaded] = sessions.map(|session| call(entry, session, inputs));
        for ((name, alone), threaded) in entry.outputs().zip(&alone).zip(&threaded) {
            let error = error(alone, &reference[name]);
            let bound = if alone.dtype() == F16 { 1e-3 } else { bound };
            assert!(error <= bound, "`{name}` {:?} is off by {error:e} on {:?}", alone.shape(), sessions[0]);
            assert_eq!(alone.as_bytes(), threaded.as_bytes());
        }
    }
}

const TEXTS: [(usize, usize); 5] = [(1, 16), (3, 16), (1, 1), (4, 13), (2, 64)];

#[test]
fn of_an_encoder() {
    TEXTS.iter().for_each(|&(batch, tokens)| check(&encoder::ENTRY, ENCODER, &text(batch, tokens), 1e-5));
    assert!(encoder::ENTRY.stats().hits > 0 && encoder::ENTRY.stats().misses > 0);
}

#[test]
fn of_an_encoder_on_four_streams() {
    TEXTS.iter().for_each(|&(batch, tokens)| check(&branched::ENTRY, ENCODER, &text(batch, tokens), 1e-5));
}

#[test]
fn of_values_inside_a_pattern_that_something_else_reads() {
    TEXTS.iter().for_each(|&(batch, tokens)| check(&opened::ENTRY, ENCODER, &text(batch, tokens), 1e-5));
}

#[test]
fn in_half_precision_with_a_mask_that_it_could_not_hold() {
    TEXTS.iter().for_each(|&(batch, tokens)| check(&half::ENTRY, ENCODER, &text(batch, tokens), 3e-3));
    let [full, half] = [&encoder::ENTRY, &half::ENTRY].map(|entry| call(entry, cpu::best(), &text(1, 16)).remove(0));
    assert!(error(&half, &array(&full)) > 1e-5);
}

#[test]
fn of_a_decoder_with_its_cache() {
    for (batch, tokens, past) in [(1, 1, 7), (2, 5, 0), (3, 2, 9), (1, 20, 30)] {
        let shapes = [&[batch, tokens, 32][..], &[batch, 2, past, 8], &[batch, 2, past, 8]];
        let inputs: Vec<Tensor> =
            shapes.iter().zip(1..).map(|(shape, seed)| tensors::random(F32, shape, seed)).collect();
        check(&decoder::ENTRY, DECODER, &inputs, 1e-5);
    }
}

#[test]
fn of_rotary_embeddings() {
    for (batch, tokens) in [(1, 1), (3, 7)] {
        let shapes = [&[batch, tokens, 16][..], &[batch, 1, tokens, 8], &[batch, 1, tokens, 8]];
        let inputs: Vec<Tensor> =
            shapes.iter().zip(1..).map(|(shape, seed)| tensors::random(F32, shape, seed)).collect();
        check(&rotary::ENTRY, ROTARY, &inputs, 1e-5);
    }
}

#[test]
fn of_a_u_net() {
    for [height, width] in [[8, 12], [16, 16], [2, 2], [6, 22]] {
        check(&unet::ENTRY, UNET, &[tensors::random(F32, &[1, 3, height, width], 3)], 1e-5);
    }
    check(&half_unet::ENTRY, UNET, &[tensors::random(F32, &[1, 3, 8, 12], 3)], 3e-3);
}

#[test]
fn of_convolutions_that_run_band_by_band() {
    const BOTTLENECK: &str = include_str!("../../specs/bottleneck.txt");
    for (shape, steps) in [([2, 8, 86, 79], 3), ([1, 8, 8, 900], 3), ([1, 8, 6, 5], 6)] {
        let image = [tensors::random(F32, &shape, 5)];
        check(&bottleneck::ENTRY, BOTTLENECK, &image, 1e-5);
        let costs = plan(&bottleneck::ENTRY, cpu::best(), &image).costs();
        assert_eq!(costs.iter().filter(|step| step.kernel.starts_with("conv") && step.operations > 0).count(), steps);
    }
}

#[test]
fn of_what_nearly_is_a_pattern() {
    let shapes = [&[4, 8][..], &[1, 2, 4, 8], &[1, 2, 4, 8], &[1, 2, 1, 8], &[1, 1, 3, 4], &[1, 1, 1, 1, 8]];
    let random = |(shape, seed): (&&[usize], u64)| tensors::random(if seed == 0 { F16 } else { F32 }, shape, seed);
    let inputs: Vec<Tensor> = shapes.iter().zip(0..).map(random).collect();
    check(&near_misses::ENTRY, include_str!("../../specs/near_misses.txt"), &inputs, 1e-5);
}

#[test]
fn of_a_graph_around_a_model() {
    let inputs = text(3, 16);
    let [ids, mask] = [0, 1].map(|input| array(&inputs[input]));
    let hidden = &Model::parse(ENCODER).evaluate(&[ids, mask.clone()])["hidden"];
    let total = Array::from_fn(&[3, 32], |at| {
        (0..16).map(|token| hidden.at(&[at[0], token, at[1]]) * mask.at(&[at[0], token])).sum()
    });
    assert!(error(&call(&pooled::ENTRY, cpu::best(), &inputs)[0], &total) < 1e-5);
}

#[test]
fn the_blocks_of_a_split_model_give_what_the_whole_does() {
    let (session, inputs) = (cpu::best(), text(2, 9));
    let chained = call(&parts_1::ENTRY, session, &call(&parts_0::ENTRY, session, &inputs));
    assert_eq!(chained[0].as_bytes(), call(&parts::ENTRY, session, &inputs)[0].as_bytes());
}
