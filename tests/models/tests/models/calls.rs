//! Calling a model: info, `resize`, strides, threads, memory and indexes.

use std::thread;

use gearsmith::DType::{F16, F32};
use gearsmith::{ErrorKind, Input, Output, Tensor, View};
use gearsmith_model_tests::models::*;
use gearsmith_test_support::{Buffer, Counting, Layout, cpu, tensors};

use crate::numbers::call;
use crate::{ENCODER, Folder, assert_has, text};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn info_lists_inputs_outputs_and_gears() {
    let lines = [
        "input x: f32[batch, tokens, 32]",
        "input past_k: f32[batch, 2, past, 8]",
        "output present_k: f32[batch, 2, past + tokens, 8]",
        "gear 2: batch=2, tokens=5, past=0",
    ];
    assert_has(&decoder::ENTRY.info().to_string(), &lines);
}

#[test]
fn resize_selects_a_gear_and_replays_the_whole_model() {
    let (session, inputs) = (cpu::best(), text(3, 16));
    let mut binding = encoder::ENTRY.resize(session, &[("mask", &[3, 16]), ("ids", &[3, 16])]).unwrap();
    ["ids", "mask"].iter().zip(&inputs).for_each(|(name, input)| binding.set_input(name, input.view()).unwrap());
    assert_eq!(Counting::allocations(|| assert_eq!(binding.replay().unwrap().gear(), Some(2))), 0);
    assert_eq!(binding.outputs()[0].as_bytes(), call(&encoder::ENTRY, session, &inputs)[0].as_bytes());
    let refusal = encoder::ENTRY.resize(session, &[("ids", &[3, 16])]).unwrap_err();
    assert_eq!(refusal.to_string(), "encoder: input `mask` needs a shape");
}

#[test]
fn calls_share_the_workspace_that_their_session_keeps() {
    let session = gearsmith::Session::builder().threads(1).build().unwrap();
    let allocations = |batch: usize| {
        let inputs = text(batch, 16);
        let plan = encoder::ENTRY.plan(&session, &[Some(inputs[0].spec()), Some(inputs[1].spec())], &[]).unwrap();
        let (views, mut outputs) = ((inputs[0].view(), inputs[1].view()), Vec::new());
        let count = Counting::allocations(|| outputs = plan.call(views).unwrap());
        assert_eq!(outputs[0].as_bytes(), call(&encoder::ENTRY, cpu::best(), &inputs)[0].as_bytes());
        count
    };
    let [_, again, smaller, larger] = [3, 3, 1, 5].map(allocations);
    assert_eq!([smaller, larger], [again, again + 1]);
}

#[test]
fn any_strides_give_the_same_bits_and_no_run_allocates() {
    let inputs = [&[2, 3, 32][..], &[2, 2, 5, 8], &[2, 2, 5, 8]].map(|shape| tensors::random(F32, shape, 5));
    let expected = call(&decoder::ENTRY, cpu::best(), &inputs);
    for layout in [Layout::Aligned, Layout::Shifted(1), Layout::Transposed] {
        let inputs: Vec<Buffer> = inputs.iter().map(|input| Buffer::input(input, &layout)).collect();
        let plan = decoder::ENTRY
            .plan(cpu::best(), &inputs.iter().map(|input| Some(input.spec())).collect::<Vec<_>>(), &[])
            .unwrap();
        let mut outputs: Vec<Buffer> = plan.outputs().map(|spec| Buffer::output(spec, &layout)).collect();
        let plan = plan.with_outputs(&outputs.iter().map(Buffer::spec).collect::<Vec<_>>()).unwrap();
        let mut read: Vec<Input<'_>> = inputs.iter().map(|input| input.view().into()).collect();
        let mut written: Vec<Output<'_>> = outputs.iter_mut().map(|output| output.view_mut().into()).collect();
        let mut workspace = plan.workspace();
        assert_eq!(Counting::allocations(|| plan.run(&mut read[..], &mut written[..], &mut workspace).unwrap()), 0);
        outputs
            .into_iter()
            .zip(&expected)
            .for_each(|(output, expected)| assert_eq!(output.into_tensor().unwrap().as_bytes(), expected.as_bytes()));
    }
}

#[test]
fn eight_threads_on_one_session_get_the_bits_of_one() {
    let hidden = |session, caller: usize| {
        call(&encoder::ENTRY, session, &text(1 + caller % 3, [16, 7, 50][caller / 3])).remove(0)
    };
    thread::scope(|scope| {
        for caller in 0..8 {
            let alone = hidden(&cpu::instruction_sets()[0].single, caller);
            scope.spawn(move || {
                (0..20).for_each(|_| assert_eq!(hidden(cpu::best(), caller).as_bytes(), alone.as_bytes()))
            });
        }
    });
}

#[test]
fn an_index_out_of_range_is_an_error() {
    for id in [50, -51, i64::MAX, i64::MIN] {
        let refusal =
            encoder(View::new(&[3, id], [1, 2]).unwrap(), View::new(&[1i64; 2], [1, 2]).unwrap()).unwrap_err();
        let expected = format!(
            "encoder: node `looked_up_node` (gather): index {id} is out of range for dim 0, which has 50 elements"
        );
        assert_eq!((refusal.kind(), refusal.to_string()), (ErrorKind::Index, expected));
    }
}

#[test]
fn a_shape_that_the_model_cannot_take_is_an_error_that_names_the_node() {
    let inputs = text(1, 65);
    assert_has(
        &encoder(inputs[0].view(), inputs[1].view()).unwrap_err().to_string(),
        &["node `x_node` (add)", "`seen` has shape [64, 32]"],
    );
}

#[test]
fn the_workspace_is_that_of_the_gear_and_holds_the_plan_that_explain_shows() {
    let size = |batch| {
        let spec = text(batch, 16)[0].spec();
        encoder::plan(&cpu::instruction_sets()[0].single, spec, spec).unwrap()
    };
    let explained = Folder::new(ENCODER).explain("gears = { batch = [3], tokens = [16] }");
    let line = explained.lines().find(|line| line.contains("memory plan:")).unwrap();
    let [_, shared, apart] =
        line.split([' ', ';']).filter_map(|word| word.parse::<usize>().ok()).collect::<Vec<_>>()[..]
    else {
        panic!("{line}")
    };
    assert!(
        shared < apart && shared < size(3).workspace_size() && size(1).workspace_size() < size(3).workspace_size(),
        "{line}"
    );
    assert_eq!(
        size(3).kernels().filter(|kernel| *kernel == "view").count(),
        explained.matches("view, with no copy").count()
    );
}

#[test]
fn guard_zones_lie_around_the_buffers_only_when_asked_for() {
    let inputs = text(1, 16);
    let guarded = [&encoder::ENTRY, &opened::ENTRY].map(|entry| {
        let plan = entry.plan(cpu::best(), &[Some(inputs[0].spec()); 2], &[]).unwrap();
        let mut outputs: Vec<Tensor> =
            plan.outputs().map(|spec| Tensor::zeros(spec.dtype(), spec.shape()).unwrap()).collect();
        let mut written: Vec<Output<'_>> = outputs.iter_mut().map(|output| output.view_mut().into()).collect();
        let mut workspace = vec![0; plan.workspace_size()];
        plan.run((inputs[0].view(), inputs[1].view()), &mut written[..], &mut workspace).unwrap();
        workspace.windows(64).any(|zone| zone == [0xA5; 64])
    });
    assert_eq!(guarded, [false, true]);
}

#[test]
fn a_custom_node_runs_a_users_kernel_between_the_dtypes_that_were_asked_for() {
    let (y, shifted) = custom(tensors::from_fn(F16, &[1, 4], |at| [-3.0, 0.25, 1.0, 4.0][at]).view()).unwrap();
    assert_eq!(y.as_slice::<u8>().unwrap(), [0, 112, 150, 255]);
    assert_eq!((shifted.dtype(), tensors::values(&shifted)), (F16, vec![-4.0, -0.75, 0.0, 3.0]));
}
