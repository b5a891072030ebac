use gearsmith::DType::F32;
use gearsmith::{ErrorKind, TensorSpec};
use gearsmith_tests::machine::best;
use gearsmith_tests::{rows, sweep, tensors};

use crate::errors::refused;

#[test]
fn a_replay_computes_from_what_the_inputs_hold_now() {
    let entries = ["geglu", "softmax", "layer_norm", "block"];
    for case in entries.into_iter().flat_map(|entry| sweep::paths(entry, F32)) {
        let plan = case.plan(best());
        let mut binding = plan.bind(case.inputs.iter().map(tensors::copy)).unwrap();
        assert_eq!(binding.replay().unwrap(), plan.key());
        case.check(binding.outputs());

        let case = case.edit(0, |index, x| (index % 3) as f32 - x);
        binding.input_mut::<f32>("x").unwrap().copy_from_slice(case.inputs[0].as_slice().unwrap());
        binding.replay().unwrap();
        case.check(binding.outputs());
    }
}

#[test]
fn a_plan_for_strided_inputs_binds_contiguous_ones() {
    let case = sweep::sized("softmax", F32, [5, 77, 1]);
    let plan = rows::softmax::plan(best(), TensorSpec::strided(F32, [5, 77], [1, 5]).unwrap(), 1).unwrap();
    let mut binding = plan.bind([tensors::copy(&case.inputs[0])]).unwrap();
    binding.replay().unwrap();
    case.check(binding.outputs());
}

#[test]
fn binding_checks_what_a_run_would() {
    let plan = rows::softmax::plan(best(), TensorSpec::new(F32, [2, 3]).unwrap(), 1).unwrap();
    let bind = |shape| plan.bind([tensors::random(F32, shape, 0)]);
    refused(bind(&[3, 2]), ErrorKind::Shape, "softmax: input `x` has shape [3, 2], but the plan has [2, 3]");
    refused(plan.bind([]), ErrorKind::Argument, "softmax: the plan has 1 input (x), but got 0");

    let mut binding = bind(&[2, 3]).unwrap();
    refused(binding.input_mut::<f32>("z"), ErrorKind::Argument, "softmax: no input `z` is bound");
    refused(binding.input_mut::<i32>("x"), ErrorKind::DType, "input `x`: the tensor holds f32, not i32");
}
