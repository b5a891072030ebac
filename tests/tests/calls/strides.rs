use gearsmith::DType::{BF16, F16, F32};
use gearsmith_tests::machine::best;
use gearsmith_tests::tensors::strides_in_order;
use gearsmith_tests::{Buffer, Case, Layout, sweep};

#[test]
fn strided_inputs_and_outputs_give_the_same_bits() {
    let sides = |strided: Layout| [(strided.clone(), Layout::Aligned), (Layout::Aligned, strided)];
    let layouts = Layout::STRIDED.map(sides).concat();
    let entries = [("geglu", F16), ("softmax", F32), ("layer_norm", BF16), ("sum", F32), ("group_norm_silu", F32)];
    for (entry, dtype) in entries.into_iter().chain([("add", F32), ("div_column", F16), ("block", F32)]) {
        sweep::paths(entry, dtype).for_each(|case| drop(case.verify_in(&layouts)));
    }
}

#[test]
fn an_input_may_repeat_along_any_dim() {
    for entry in ["geglu", "softmax", "sum", "add"] {
        for (size, dim) in sweep::PATHS.into_iter().flat_map(|size| [0, 1, 2].map(|dim| (size, dim))) {
            let mut case = sweep::sized(entry, F32, size);
            let shape = case.inputs[0].shape();
            let mut strides = strides_in_order(shape, 0..shape.len());
            strides[dim % shape.len()] = 0;
            let repeating = Layout::Strides(strides);
            for input in &mut case.inputs {
                *input = Buffer::input(input, &repeating).into_tensor().unwrap();
            }
            case.verify_in(&[(repeating, Layout::Aligned)]);
        }
    }
}

#[test]
fn a_plan_runs_on_other_strides_than_it_was_made_for() {
    for case in sweep::paths("softmax", F32) {
        let plan = case.plan(best());
        let mut workspace = plan.workspace();
        for layout in &Layout::STRIDED {
            let x = Buffer::input(&case.inputs[0], layout);
            let mut y = Buffer::output(x.spec(), layout);
            plan.run(x.view(), y.view_mut(), &mut workspace).unwrap();
            case.check(&[y.into_tensor().unwrap()]);
        }
    }
}

#[test]
fn nothing_is_written_to_an_empty_output() {
    for shape in [&[0, 4][..], &[3, 0], &[0, 0], &[0, 40_000], &[2, 4, 0], &[2, 0, 20], &[0, 1000, 20]] {
        for entry in ["geglu", "softmax", "sum"] {
            Case::new(entry, F32, &[shape]).with("dim", 1i64).verify();
        }
        Case::new("add", F32, &[shape, shape]).verify();
    }
    for entry in ["layer_norm", "group_norm_silu", "block"] {
        sweep::sized(entry, F32, [0, 100, 1]).verify();
    }
}
