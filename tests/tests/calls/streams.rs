//! Streams, on the CPU and on the GPU alike.

use std::ptr::null_mut;

use gearsmith::DType::F32;
use gearsmith::{Device, ErrorKind, InPlace, Stream, Tensor};
use gearsmith_tests::machine::devices;
use gearsmith_tests::{maps, rows, sweep, tensors};

use crate::errors::refused;
use crate::replay::on_host;

#[test]
fn launches_run_in_order() {
    for session in devices() {
        let full = |value: f32| tensors::from_fn(F32, &[3000], |_| value).to(session.device()).unwrap();
        let (mut x, one, stream) = (full(0.0), full(1.0), Stream::new(session).unwrap());
        let plan = maps::add::plan(session, x.spec(), x.spec()).unwrap();
        let mut doubled = full(0.0);
        for _ in 0..10 {
            // SAFETY: only this stream uses the tensors until it has been synchronised.
            unsafe {
                plan.launch(&stream, (&x, &x), &mut doubled, null_mut(), 0).unwrap();
                plan.launch(&stream, (doubled.view_mut(), &one), InPlace(0), null_mut(), 0).unwrap();
            }
            std::mem::swap(&mut x, &mut doubled);
        }
        stream.synchronize().unwrap();
        assert_eq!(x.to(Device::Cpu).unwrap().as_slice::<f32>().unwrap(), [1023.0; 3000]);
    }
}

#[test]
fn a_binding_waits_for_its_stream_before_its_buffers_are_touched() {
    for session in devices() {
        let case = sweep::sized("softmax", F32, [2, 70_001, 1]);
        let mut binding = case.plan(session).bind(case.inputs.iter().map(tensors::copy)).unwrap();
        let streams = [Stream::new(session).unwrap(), Stream::new(session).unwrap()];
        binding.replay_on(&streams[0]).unwrap();
        binding.set_input("x", Tensor::zeros(F32, [2, 70_001]).unwrap().view()).unwrap();
        case.check(&on_host(binding.outputs()));

        binding.replay_on(&streams[0]).unwrap();
        binding.replay_on(&streams[1]).unwrap();
        case.edit(0, |_, _| 0.0).check(&on_host(binding.outputs()));

        binding.replay_on(&streams[0]).unwrap();
        drop(binding);
        streams[0].synchronize().unwrap();
    }
}

#[test]
fn a_launch_is_checked_before_it_is_queued() {
    for session in devices() {
        let new = || Tensor::zeros_on(session.device(), F32, [1, 100_000]).unwrap();
        let (x, mut y, stream) = (new(), new(), Stream::new(session).unwrap());
        let plan = rows::softmax::plan(session, x.spec(), 1).unwrap();
        let message = format!("softmax: the workspace has 0 bytes, but this call needs {}", plan.workspace_size());
        // SAFETY: nothing is queued.
        refused(unsafe { plan.launch(&stream, &x, &mut y, null_mut(), 0) }, ErrorKind::Workspace, &message);
        stream.synchronize().unwrap();
    }
}
