use std::sync::Arc;

use gearsmith::DType::F32;
use gearsmith::{Input, Output, Session};
use gearsmith_test_support::Counting;
use gearsmith_tests::{Buffer, Case, Layout, machine, sweep, tensors};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of a plan's first run.
fn of_a_run(case: &Case, session: &Session, layout: &Layout) -> usize {
    let inputs: Vec<Buffer> = case.inputs.iter().map(|input| Buffer::input(input, layout)).collect();
    let plan = case.plan_for(session, inputs.iter().map(Buffer::spec));
    let mut outputs: Vec<Buffer> = plan.outputs().map(|spec| Buffer::output(spec, layout)).collect();
    let plan = plan.with_outputs(&outputs.iter().map(Buffer::spec).collect::<Vec<_>>()).unwrap();
    let mut inputs: Vec<Input<'_>> = inputs.iter().map(|input| input.view().into()).collect();
    let mut outputs: Vec<Output<'_>> = outputs.iter_mut().map(|output| output.view_mut().into()).collect();
    let mut workspace = plan.workspace();
    Counting::allocations(|| plan.run(&mut inputs[..], &mut outputs[..], &mut workspace).unwrap())
}

fn cases() -> impl Iterator<Item = Case> {
    let entries = ["geglu", "softmax", "layer_norm", "group_norm_silu", "add", "block"];
    let threaded = [[3001, 77, 1], [1, 300_000, 1]].map(|size| sweep::sized("softmax", F32, size));
    entries.into_iter().flat_map(|entry| sweep::paths(entry, F32)).chain(threaded)
}

#[test]
fn a_run_allocates_nothing() {
    for case in cases() {
        for layout in [Layout::Aligned, Layout::Shifted(1), Layout::Transposed] {
            assert_eq!(of_a_run(&case, machine::best(), &layout), 0, "{case}, {layout:?}");
        }
    }
}

#[test]
fn a_run_on_other_strides_than_planned_allocates_nothing() {
    let case = sweep::sized("softmax", F32, [5, 77, 1]);
    let plan = case.plan(machine::best());
    let x = Buffer::input(&case.inputs[0], &Layout::Padded);
    let (mut y, mut workspace) = (Buffer::output(x.spec(), &Layout::Padded), plan.workspace());
    assert_eq!(Counting::allocations(|| plan.run(x.view(), y.view_mut(), &mut workspace).unwrap()), 0);
}

#[test]
fn a_replay_allocates_nothing() {
    for case in cases() {
        let mut binding = case.plan(machine::best()).bind(case.inputs.iter().map(tensors::copy)).unwrap();
        assert_eq!(Counting::allocations(|| binding.replay().unwrap()), 0, "{case}");
    }
}

#[test]
fn a_plan_on_an_exact_gear_allocates_only_the_first_time() {
    let (session, x) = (machine::best(), gearsmith::TensorSpec::new(F32, [8, 2, 77, 77]).unwrap());
    let plan = || gearsmith_tests::rows::scores::plan(session, x).unwrap();
    plan();
    assert_eq!(Counting::allocations(plan), 0);
}

#[gearsmith::kernel(inputs(x = [rows, 4]))]
fn halve(x: Row) -> Row {
    x * 0.5
}

#[test]
fn the_last_sixteen_other_shapes_are_not_planned_again() {
    let is_planned = |rows: usize| {
        let (session, x) = (machine::best(), gearsmith::TensorSpec::new(F32, [rows, 4]).unwrap());
        let is_new = Counting::allocations(|| halve::plan(session, x).unwrap()) > 0;
        assert_eq!(halve::plan(session, x).unwrap().outputs().next().unwrap().shape(), [rows, 4]);
        is_new
    };
    assert!((1..=17).all(is_planned) && !(1..=17).any(is_planned));
    assert_eq!([18, 1, 3, 2].map(is_planned), [true, false, false, true]);
}

fn needs_only_partial_results(case: &Case) {
    let plan = case.plan(machine::best());
    let is_tiled = case.subject.entry.name() != "geglu" && matches!(plan.key().path(), 3 | 7);
    let most = if is_tiled { 256 + case.inputs[0].as_bytes().unwrap().len() / 16 } else { 0 };
    assert!(plan.workspace_size() <= most, "{case}: {plan:?}");
}

#[test]
fn contiguous_tensors_need_no_workspace_beyond_partial_results() {
    for entry in ["geglu", "swiglu", "softmax", "layer_norm", "sum", "rms_norm", "add_layer_norm", "sub_row"] {
        sweep::paths(entry, F32).for_each(|case| needs_only_partial_results(&case));
    }
    for width in [1, 512, 9001] {
        needs_only_partial_results(&sweep::sized("group_norm_silu", F32, [3, width, 1]));
    }
}

/// Planes under 512 elements are not worth a call each, so `gamma` and `beta` are spread over one sample instead.
#[test]
fn a_group_norm_of_small_planes_needs_a_workspace_that_does_not_grow_with_the_batch() {
    let size = |batch| sweep::sized("group_norm_silu", F32, [batch, 100, 1]).plan(machine::best()).workspace_size();
    assert!((1..=2 * 6 * 100 * 4 + 192).contains(&size(2)), "{} bytes", size(2));
    assert_eq!(size(2), size(50));
}

/// Handing work to `rayon` allocates, which shows whether a call left its thread.
#[test]
fn small_calls_and_entries_capped_at_one_core_stay_on_the_caller() {
    let pool = Arc::new(rayon_core::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    let session = Session::builder().rayon(Some(pool)).build().unwrap();
    let is_shared = |entry, size| of_a_run(&sweep::sized(entry, F32, size), &session, &Layout::Aligned) > 0;
    assert!(is_shared("softmax", [4096, 128, 1]));
    assert!(is_shared("softmax", [1, 500_000, 1]), "one long row is shared too");
    assert!(!is_shared("softmax", [4, 128, 1]));
    assert!(!is_shared("one_core", [4096, 128, 1]));
}

#[test]
fn a_contraction_allocates_nothing() {
    use gearsmith_contraction_tests::written::{block, bnsd, residual};
    let cases: [(_, &[&[usize]]); 3] = [
        (&residual::ENTRY, &[&[200, 30], &[30, 70], &[70], &[200, 70]]),
        (&block::ENTRY, &[&[1, 32, 12, 12], &[32, 32, 3, 3]]),
        (&bnsd::ENTRY, &[&[1, 2, 60, 8], &[1, 2, 200, 8], &[1, 2, 200, 8], &[200]]),
    ];
    for (entry, shapes) in cases {
        let tensors: Vec<_> = shapes.iter().map(|shape| tensors::random(F32, shape, 0)).collect();
        let specs: Vec<_> = tensors.iter().map(|tensor| Some(tensor.spec())).collect();
        let mut binding = entry.plan(machine::best(), &specs, &[]).unwrap().bind(tensors).unwrap();
        assert_eq!(Counting::allocations(|| binding.replay().unwrap()), 0, "{}", entry.name());
    }
}
