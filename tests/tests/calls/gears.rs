use gearsmith::DType::{BF16, F16, F32};
use gearsmith::{Approximate, Entry, TensorSpec, View};
use gearsmith_tests::machine::best;
use gearsmith_tests::{Case, Layout, rows, tensors};

fn gear(entry: &'static Entry, shape: &[usize]) -> Option<usize> {
    entry.plan(best(), &[Some(TensorSpec::new(F32, shape).unwrap())], &[]).unwrap().key().gear()
}

#[test]
fn gears_are_numbered_in_written_order() {
    let gears = [[2, 1, 64], [2, 77, 64], [2, 76, 64]].map(|shape| gear(&rows::ff_gate::ENTRY, &shape));
    assert_eq!(gears, [Some(1), Some(2), None]);

    let listed: Vec<String> = rows::scores::ENTRY.gears().collect();
    assert_eq!(listed.len(), 6);
    assert_eq!(listed[gear(&rows::scores::ENTRY, &[8, 2, 77, 77]).unwrap() - 1], "batch=8, seq=77");
}

#[test]
fn a_range_includes_both_ends_and_the_first_match_wins() {
    let expected = [(1, None), (2, Some(2)), (15, Some(2)), (16, Some(1)), (17, Some(3)), (40, Some(3))];
    for (width, expected) in expected.into_iter().chain([(41, Some(4)), (9000, Some(4)), (9001, None), (20_000, None)])
    {
        assert_eq!(gear(&rows::ranges::ENTRY, &[3, width]), expected, "width {width}");
    }
}

#[test]
fn a_key_reads_in_decimal() {
    let key = |case: Case, layout| case.run(best(), &layout, &layout).key.value();
    assert_eq!(key(Case::new("ff_gate", F16, &[[2, 77, 64]]), Layout::Aligned), 20_101);
    assert_eq!(key(Case::new("ff_gate", F32, &[[2, 1, 64]]), Layout::Shifted(1)), 11_301);
    assert_eq!(key(Case::new("geglu", BF16, &[[3, 64]]).with("approximate", Approximate::Erf), Layout::Aligned), 211);
}

#[test]
fn hits_and_misses_are_counted() {
    for rows in [1, 2, 8, 8, 9, 100] {
        gear(&rows::counted::ENTRY, &[rows, 16]);
    }
    let stats = rows::counted::ENTRY.stats();
    assert_eq!((stats.hits, stats.misses, stats.hits_by_gear), (4, 2, vec![1, 3]));
}

#[test]
fn a_refused_miss_is_counted_too() {
    let before = rows::min::ENTRY.stats().misses;
    rows::min::plan(best(), TensorSpec::new(F32, [1, 6]).unwrap()).unwrap_err();
    assert!(rows::min::ENTRY.stats().misses > before);
}

#[test]
fn the_one_line_call_returns_the_outputs_that_the_spec_lists() {
    let case = Case::new("ff_gate", F32, &[[2, 77, 64]]);
    case.check(&<[_; 2]>::from(rows::ff_gate(case.inputs[0].view()).unwrap()));

    let case = Case::new("gate_only", F32, &[[3, 64]]);
    assert_eq!(rows::gate_only::ENTRY.outputs().collect::<Vec<_>>(), ["gelu"]);
    case.check(&[rows::gate_only(case.inputs[0].view()).unwrap()]);
}

#[test]
fn the_one_line_call_takes_runtime_attributes() {
    let x = View::new(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]).unwrap();
    // The same shape again, so that a program kept for one `dim` would be found for the other.
    assert_eq!(tensors::values(&rows::sum(x, 0).unwrap()), [5.0, 7.0, 9.0]);
    assert_eq!(tensors::values(&rows::sum(x, 1).unwrap()), [6.0, 15.0]);
}

#[test]
fn a_graph_has_a_step_per_node_and_f32_intermediates() {
    for (rows, gear) in [(64, Some(2)), (63, None)] {
        let plan = rows::block::plan(best(), TensorSpec::new(BF16, [rows, 200]).unwrap()).unwrap();
        assert_eq!((plan.key().gear(), plan.kernels().len()), (gear, 2));
        assert_eq!(plan.workspace_size() / (rows * 200), size_of::<f32>());
    }
}

#[test]
fn gears_of_one_schedule_share_a_kernel() {
    let kernel = |batch| {
        let x = TensorSpec::new(F32, [batch, 2, 128, 128]).unwrap();
        rows::scores::plan(best(), x).unwrap().kernels().collect::<Vec<_>>()
    };
    assert_eq!(kernel(1), kernel(8));
}
