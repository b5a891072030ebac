//! Devices, and what is refused for being on the wrong one. Each test passes over its checks if there is no GPU or
//! stand-in, which `machine::gpu` announces.

use std::ptr::null_mut;

use gearsmith::DType::F32;
use gearsmith::{Device, ErrorKind, Session, Stream, Tensor, View};
use gearsmith_tests::machine::{self, best};
use gearsmith_tests::{Buffer, Case, Layout, rows, sweep, tensors};

use crate::errors::refused;
use crate::replay::on_host;

fn gpu() -> Option<&'static Session> {
    machine::gpu().map(|gpu| &gpu.1.single)
}

/// Whether GPUs 1 and 2 are the stand-in's, which are sm_120 and sm_75.
fn has_stand_in() -> bool {
    let Some((gpu, _)) = machine::gpu() else { return false };
    if gpu.is_real {
        gearsmith_tests::announce("CUDA: on a real GPU, leaving out a test that needs the stand-in's three");
    }
    !gpu.is_real
}

fn session_on(id: u16) -> Session {
    Session::builder().option("device_id", &id.to_string()).unwrap().build().unwrap()
}

fn case() -> Case {
    sweep::sized("softmax", F32, [5, 77, 1])
}

#[test]
fn outputs_lie_where_the_inputs_do() {
    let (Some(gpu), case) = (gpu(), case()) else { return };
    let (plan, x) = (case.plan(gpu), &case.inputs[0]);
    case.check(&plan.call(x).unwrap());

    let outputs = plan.call(&x.to(gpu.device()).unwrap()).unwrap();
    let message = format!("the tensor is on {}; `to(Device::Cpu)` copies it here", gpu.device());
    refused(outputs[0].as_slice::<f32>(), ErrorKind::Device, &message);
    case.check(&on_host(&outputs));
}

#[test]
fn strided_host_data_is_copied_there_and_back() {
    let (Some(gpu), case) = (gpu(), case()) else { return };
    for layout in &Layout::STRIDED {
        let x = Buffer::input(&case.inputs[0], layout);
        let (mut y, plan) = (Buffer::output(x.spec(), layout), case.plan(gpu));
        plan.run(x.view(), y.view_mut(), &mut plan.workspace()).unwrap();
        case.check(&[y.into_tensor().unwrap()]);
    }
}

#[test]
fn enable_cuda_graph_refuses_an_ordinary_call_with_host_data() {
    let (Some(gpu), case) = (gpu(), case()) else { return };
    for name in ["enable_cuda_graph", "enable_musa_graph"] {
        let plan = case.plan(&Session::builder().device(gpu.device()).option(name, "1").unwrap().build().unwrap());
        let message = "softmax: `x` is host data, but `enable_cuda_graph` is set; bind the plan and replay it";
        refused(plan.call(&case.inputs[0]), ErrorKind::Device, message);

        let mut binding = plan.bind([tensors::copy(&case.inputs[0])]).unwrap();
        binding.replay().unwrap();
        case.check(&on_host(binding.outputs()));
    }
}

#[test]
fn a_tensor_or_a_stream_on_the_wrong_device() {
    let (Some(gpu), case) = (gpu(), case()) else { return };
    let (device, x) = (gpu.device(), &case.inputs[0]);
    let message = format!("softmax: `x` is on {device}, but the plan is for cpu");
    refused(case.plan(best()).call(&x.to(device).unwrap()), ErrorKind::Device, &message);

    let mut binding = case.plan(gpu).bind([tensors::copy(x)]).unwrap();
    let message = format!("softmax: the stream is on cpu, but the plan is for {device}");
    refused(binding.replay_on(&Stream::new(best()).unwrap()), ErrorKind::Device, &message);

    let message = format!("address {:p} is not on {device}, but on cpu", x.as_ptr());
    // SAFETY: the elements are borrowed.
    refused(unsafe { View::from_device_parts(device, x.as_ptr(), x.spec()) }, ErrorKind::Device, &message);

    if has_stand_in() {
        let message = "softmax: `x` is on cuda:1, but the plan is for cuda:0";
        refused(case.plan(gpu).call(&x.to(Device::Cuda(1)).unwrap()), ErrorKind::Device, message);
    }
}

#[test]
fn a_workspace_on_the_host() {
    let Some(gpu) = gpu() else { return };
    let new = || Tensor::zeros_on(gpu.device(), F32, [1, 100_000]).unwrap();
    let (x, mut y, stream) = (new(), new(), Stream::new(gpu).unwrap());
    let plan = rows::softmax::plan(gpu, x.spec(), 1).unwrap();
    let mut bytes = vec![0; plan.workspace_size()];
    let message =
        format!("softmax: the workspace: address {:p} is not on {}, but on cpu", bytes.as_ptr(), gpu.device());
    // SAFETY: nothing is queued.
    refused(unsafe { plan.launch(&stream, &x, &mut y, bytes.as_mut_ptr(), bytes.len()) }, ErrorKind::Device, &message);
}

#[test]
fn a_borrowed_stream_takes_launches() {
    let (Some(gpu), case) = (gpu(), case()) else { return };
    let (x, mut y) = (case.inputs[0].to(gpu.device()).unwrap(), case.inputs[0].to(gpu.device()).unwrap());
    // SAFETY: null is the default stream, and the tensors outlive its work.
    unsafe {
        let stream = Stream::from_cuda(gpu, null_mut()).unwrap();
        case.plan(gpu).launch(&stream, &x, &mut y, null_mut(), 0).unwrap();
        stream.synchronize().unwrap();
        refused(Stream::from_cuda(best(), null_mut()), ErrorKind::Device, "a session on cpu cannot use a CUDA stream");
    }
    case.check(&on_host(&[y]));
}

#[test]
fn exhausted_memory_is_an_error_and_leaves_the_gpu_usable() {
    let (Some(gpu), case) = (gpu(), case()) else { return };
    let message =
        format!("cannot allocate {} bytes on {}: out of memory (cuMemAlloc_v2 returned 2)", 4u64 << 44, gpu.device());
    refused(Tensor::zeros_on(gpu.device(), F32, [1 << 44]), ErrorKind::Memory, &message);
    case.check(&case.plan(gpu).call(&case.inputs[0]).unwrap());
}

#[test]
fn a_later_gpu_takes_the_ptx_and_an_earlier_one_is_refused() {
    if has_stand_in() {
        let (case, old) = (case(), session_on(2));
        case.check(&case.plan(&session_on(1)).call(&case.inputs[0]).unwrap());
        let message = "softmax: cuda:2 is sm_75, but the kernels need sm_90 or later; add `sm_75` to `cuda_arch`";
        refused(rows::softmax::plan(&old, case.inputs[0].spec(), 1), ErrorKind::Device, message);
    }
}

#[test]
fn a_wrong_device_id() {
    if has_stand_in() {
        let message = "cuda:3: `device_id` is 3, but the number of GPUs is 3";
        refused(Session::builder().device(Device::Cuda(3)).build(), ErrorKind::Device, message);
    }
}

/// A thread sweeps its tile in several turns only where there are rows enough to fill the GPU.
#[test]
fn many_long_rows_take_several_turns_each() {
    let Some(gpu) = gpu() else { return };
    for (entry, size) in [("sum", [300, 40_001, 1]), ("layer_norm", [520, 8_200, 1])] {
        let case = sweep::sized(entry, F32, size);
        case.check(&case.run(gpu, &Layout::Aligned, &Layout::Aligned).outputs);
    }
}
