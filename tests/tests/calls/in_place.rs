use gearsmith::DType::{F16, F32};
use gearsmith::{InPlace, Input, Output, Session, Tensor, TensorSpec, View, ViewMut};
use gearsmith_tests::tensors::{self, identical, values};
use gearsmith_tests::{Buffer, Case, Layout, machine, sweep};

const LAYOUTS: [Layout; 4] = [Layout::Aligned, Layout::Shifted(1), Layout::Padded, Layout::Transposed];

/// Writes the first `count` outputs over an input. Returns that input, followed by the other outputs.
fn run_over(case: &Case, session: &Session, layout: &Layout, input: usize, count: usize) -> Vec<Tensor> {
    let mut inputs: Vec<Buffer> =
        case.inputs.iter().map(|input| Buffer::in_place(input, layout).on(session.device())).collect();
    let plan = case.plan_for(session, inputs.iter().map(Buffer::spec));
    let mut others: Vec<Buffer> =
        plan.outputs().skip(count).map(|spec| Buffer::output(spec, layout).on(session.device())).collect();
    let outputs = (0..count).map(|_| InPlace(input).into()).chain(others.iter_mut().map(|it| it.view_mut().into()));
    let run = plan.run(
        &mut inputs.iter_mut().map(|input| input.view_mut().into()).collect::<Vec<Input<'_>>>()[..],
        &mut outputs.collect::<Vec<Output<'_>>>()[..],
        &mut plan.workspace(),
    );
    run.unwrap_or_else(|error| panic!("{case}, {layout:?}: {error}"));
    let read = |buffer: Buffer| buffer.into_tensor().unwrap_or_else(|| panic!("{case}, {layout:?}: wrote on a guard"));
    [inputs.swap_remove(input)].into_iter().chain(others).map(read).collect()
}

/// Each instruction set and the GPU with each layout, and what the case gives there when it is not in place.
fn settings(case: &Case) -> impl Iterator<Item = (&'static Session, Layout, Vec<Tensor>)> {
    let sessions = machine::everywhere().map(|sessions| &sessions.threaded);
    sessions.flat_map(|on| LAYOUTS.map(|layout| (on, layout, case.run(on, &Layout::Aligned, &Layout::Aligned).outputs)))
}

#[test]
fn in_place_gives_the_same_bits_on_every_path() {
    let entries = [("softmax", 0), ("layer_norm", 0), ("add_layer_norm", 1), ("group_norm_silu", 0), ("add", 1)];
    for (entry, input) in entries.into_iter().chain([("log_softmax", 0), ("sub_row", 0), ("exp", 0), ("block", 0)]) {
        for case in sweep::paths(entry, F32) {
            for (session, layout, apart) in settings(&case) {
                let same = identical(&run_over(&case, session, &layout, input, 1), &apart);
                assert!(same, "{case} on {session:?}, {layout:?}");
            }
        }
    }
}

#[test]
fn both_outputs_of_geglu_take_the_places_of_the_halves() {
    for case in [F32, F16].into_iter().flat_map(|dtype| sweep::paths("geglu", dtype)) {
        for (session, layout, apart) in settings(&case) {
            let half = apart[0].shape()[1..].iter().product();
            let (out, gelu) = (values(&apart[0]), values(&apart[1]));
            let halves: Vec<f64> = out.chunks(half).zip(gelu.chunks(half)).flat_map(|(a, b)| [a, b].concat()).collect();
            assert!(values(&run_over(&case, session, &layout, 0, 2)[0]) == halves, "{case} on {session:?}, {layout:?}");
        }
    }
}

#[test]
fn threads_share_a_long_row_in_place() {
    for size in [[1, 300_001, 1], [2001, 77, 1], [20_001, 7, 1]] {
        let case = sweep::sized("softmax", F32, size);
        case.check(&run_over(&case, machine::best(), &Layout::Aligned, 0, 1));
    }
}

#[test]
fn raw_views_of_the_same_memory_run_in_place() {
    for case in sweep::paths("softmax", F32) {
        let (plan, mut x) = (case.plan(machine::best()), tensors::copy(&case.inputs[0]));
        let (spec, first): (TensorSpec, _) = (x.spec(), x.as_bytes_mut().unwrap().as_mut_ptr());
        // SAFETY: both views are of `x`, which only this run uses.
        let (input, output) = unsafe { (View::from_raw_parts(first, spec), ViewMut::from_raw_parts(first, spec)) };
        plan.run(input.unwrap(), output.unwrap(), &mut plan.workspace()).unwrap();
        case.check(&[x]);
    }
}
