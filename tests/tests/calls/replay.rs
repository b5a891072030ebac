use gearsmith::DType::{F16, F32};
use gearsmith::{Device, ErrorKind, Tensor, TensorSpec, View};
use gearsmith_tests::machine::{best, devices};
use gearsmith_tests::{rows, sweep, tensors};

use crate::errors::refused;

pub fn on_host(tensors: &[Tensor]) -> Vec<Tensor> {
    tensors.iter().map(|tensor| tensor.to(Device::Cpu).unwrap()).collect()
}

#[test]
fn a_replay_computes_from_what_the_inputs_hold_now() {
    let entries = ["geglu", "softmax", "layer_norm", "block"];
    for (session, entry) in devices().flat_map(|session| entries.map(|entry| (session, entry))) {
        for case in sweep::paths(entry, F32) {
            let plan = case.plan(session);
            let mut binding = plan.bind(case.inputs.iter().map(tensors::copy)).unwrap();
            assert_eq!(binding.replay().unwrap(), plan.key());
            assert_eq!(binding.outputs()[0].device(), session.device());
            case.check(&on_host(binding.outputs()));

            let case = case.edit(0, |index, x| (index % 3) as f32 - x);
            binding.set_input("x", case.inputs[0].view()).unwrap();
            binding.replay().unwrap();
            case.check(&on_host(binding.outputs()));
        }
    }
}

#[test]
fn a_signature_mismatch_says_what_differs() {
    for session in devices() {
        let new = |dtype, shape: [usize; 2]| Tensor::zeros_on(session.device(), dtype, shape).unwrap();
        let (x, mut y) = (new(F32, [2, 3]), new(F32, [2, 3]));
        // SAFETY: the tensors outlive the binding, which never runs.
        let binding = unsafe { rows::softmax::plan(session, x.spec(), 1).unwrap().bind_to(&x, &mut y) }.unwrap();
        binding.check(&[("x", x.view())]).unwrap();
        binding.check(&[("y", y.view()), ("x", x.view())]).unwrap();

        let differs = |operands: &[(&str, View<'_>)], what: &str| {
            refused(binding.check(operands), ErrorKind::Signature, &format!("softmax: signature mismatch: {what}"));
        };
        differs(&[], "the count differs: it was bound with 1 input (x), but got 0");
        differs(&[("z", x.view())], "the names differ: it was bound with 1 operand (x), but got `z`");
        differs(&[("x", new(F32, [3, 2]).view())], "`x` was bound with shape [2, 3], but has [3, 2]");
        differs(&[("x", new(F16, [2, 3]).view())], "`x` was bound with dtype f32, but has f16");
        differs(&[("x", y.view())], &format!("`x` was bound with address {:p}, but has {:p}", x.as_ptr(), y.as_ptr()));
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
