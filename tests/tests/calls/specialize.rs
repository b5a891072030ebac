//! Constants change a kernel's code, and never its results.

use std::collections::BTreeSet;

use gearsmith::DType::{BF16, F32};
use gearsmith::{Tensor, TensorSpec};
use gearsmith_tests::machine::{best, instruction_sets};
use gearsmith_tests::tensors::{identical, strides_in_order};
use gearsmith_tests::{Buffer, Case, Layout, Subject, rows, sweep};

#[test]
fn an_instance_gives_the_bits_of_the_open_kernel() {
    let entries = [("short_rows", F32), ("short_rows", BF16), ("each_gear", F32)];
    for case in entries.into_iter().flat_map(|(entry, dtype)| sweep::paths(entry, dtype)) {
        let inputs = case.inputs.iter().map(|input| input.to(input.device()).unwrap()).collect();
        let open = Case { subject: Subject::named("softmax"), inputs, passed: Vec::new(), tuning: None };
        for session in instruction_sets().iter().map(|sessions| &sessions.threaded) {
            let [ours, theirs] = [&case, &open].map(|case| case.run(session, &Layout::Aligned, &Layout::Aligned));
            assert!(identical(&ours.outputs, &theirs.outputs), "{case} on {session:?}");
        }
    }
}

#[test]
fn auto_takes_the_length_of_short_rows_alone() {
    let kernel = |width| {
        let plan = rows::short_rows::plan(best(), TensorSpec::new(F32, [35, width]).unwrap()).unwrap();
        plan.kernels().collect::<String>()
    };
    assert_eq!(kernel(10), "softmax_f32_narrow_w10");
    assert_eq!(kernel(77), "softmax_f32_registers5_w77");
    assert_eq!(kernel(300), "softmax_f32_rows");
    assert!(
        rows::short_rows::ENTRY.explain().contains("softmax_f32_narrow_w10 with axis=10 constant, outer=35 axis=10")
    );
}

#[test]
fn always_has_an_instance_for_each_key_and_never_has_no_constants() {
    let explained = rows::each_gear::ENTRY.explain();
    let symbols: BTreeSet<_> = explained.lines().filter_map(|line| line.split_whitespace().nth(2)).collect();
    let instances = symbols.iter().filter(|symbol| symbol.starts_with("softmax")).count();
    assert_eq!(instances, rows::each_gear::ENTRY.keys(best().device()).len(), "{explained}");
    assert!(!rows::ranges::ENTRY.explain().contains("constant"));
}

/// Strides change what a map may take for a row, but not what its instance was compiled for.
#[test]
fn an_instance_takes_any_strides() {
    let sides = |strided: Layout| [(strided.clone(), Layout::Aligned), (Layout::Aligned, strided)];
    for entry in ["short_rows", "each_gear", "each_gate", "geglu_left", "swiglu", "add_layer_norm"] {
        for mut case in sweep::paths(entry, F32).filter(|case| case.inputs[0].spec().len() < 20_000) {
            case.verify_in(&Layout::STRIDED.map(sides).concat());
            for dim in [0, 1].into_iter().filter(|_| case.inputs.len() == 1).collect::<Vec<_>>() {
                let mut strides = strides_in_order(case.inputs[0].shape(), 0..2);
                strides[dim] = 0;
                let repeating = Layout::Strides(strides);
                let input: Tensor = Buffer::input(&case.inputs[0], &repeating).into_tensor().unwrap();
                case.inputs[0] = input;
                case.verify_in(&[(repeating, Layout::Aligned)]);
            }
        }
    }
}
