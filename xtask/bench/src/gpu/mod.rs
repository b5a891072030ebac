//! Times the kernels on a GPU, beside a copy and PyTorch: each as a CUDA graph over buffers that outsize the cache.

mod report;
mod torch;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bench_kernels::gpu_cases::ENTRIES;
use gearsmith::{DType, Device, Input, Output, Plan, Session, Stream, Tensor};
use gearsmith_test_cuda::Recorder;

use crate::Options;
use crate::call::{Call, widen};
use crate::cases::Case;
use crate::peer::relative_error;
use crate::timing::median;
use report::Times;

/// The inputs of one graph together, which is four times the cache of an H200.
const FOOTPRINT: usize = 200 << 20;

pub fn run(options: &Options, id: u16) -> Result<()> {
    ensure!(ENTRIES[0].runs_on(options.device), "the benchmarks were built without NVRTC; see docs/cuda.md");
    let session = Session::builder().device(options.device).build()?;
    let cases = ENTRIES.iter().flat_map(|entry| Case::per_gear(entry));
    let cases: Vec<Case> = cases.filter(|case| options.selects("gpu", &case.name)).collect();
    ensure!(!cases.is_empty(), "no case matches {:?}", options.filter);

    println!("# Benchmarks on {}\n\nbf16, µs. Medians of {} turns.\n", options.device, options.turns);
    let recorder = Recorder::new(id)?;
    let mut times = cases.iter().map(|case| time(options, &session, &recorder, case)).collect::<Result<Vec<_>>>()?;
    let peer = (!options.no_peers).then(|| torch::time(id, options.turns, &cases, &mut times)).transpose();
    peer.iter().flatten().for_each(|version| println!("- PyTorch {version}"));
    report::print(&times);
    peer.map(drop).context("PyTorch could not be timed")
}

/// The operands of one launch.
struct Set {
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    copy: Tensor,
}

impl Set {
    fn like(call: &Call, device: Device) -> Result<Self> {
        let zeros = |tensor: &Tensor| Tensor::zeros_on(device, tensor.dtype(), tensor.shape());
        let inputs = call.inputs.iter().map(|input| input.to(device)).collect::<Result<_, _>>()?;
        let outputs = call.outputs.iter().map(zeros).collect::<Result<_, _>>()?;
        Ok(Self { inputs, outputs, copy: zeros(&call.inputs[0])? })
    }

    /// Returns the microseconds that this took the host.
    fn launch(&mut self, plan: &Plan, stream: &Stream, workspace: &Tensor) -> Result<f64> {
        let mut inputs: Vec<Input<'_>> = self.inputs.iter().map(Input::from).collect();
        let mut outputs: Vec<Output<'_>> = self.outputs.iter_mut().map(Output::from).collect();
        let (scratch, start) = (workspace.as_ptr().cast_mut(), Instant::now());
        // SAFETY: `time` keeps the buffers until its one stream has ended, and the workspace has the planned size.
        unsafe { plan.launch(stream, &mut inputs[..], &mut outputs[..], scratch, plan.workspace_size()) }?;
        Ok(start.elapsed().as_secs_f64() * 1e6)
    }
}

fn time(options: &Options, session: &Session, recorder: &Recorder, case: &Case) -> Result<Times> {
    let (on_cpu, device) = (Call::new(&options.session(1)?, case, DType::BF16)?, session.device());
    let specs: Vec<_> = on_cpu.inputs.iter().map(|input| Some(input.spec())).collect();
    let (plan, bytes) = (case.entry.plan(session, &specs, &[])?, on_cpu.inputs[0].as_bytes()?.len());
    let count = FOOTPRINT.div_ceil(bytes).max(2);
    let mut sets = (0..count).map(|_| Set::like(&on_cpu, device)).collect::<Result<Vec<_>>>()?;
    let workspace = Tensor::zeros_on(device, DType::F32, [plan.workspace_size().div_ceil(4)])?;
    let stream = recorder.stream(session)?;

    let mut launch_all =
        || sets.iter_mut().map(|set| set.launch(&plan, &stream, &workspace)).collect::<Result<Vec<_>>>();
    let host = median(&[launch_all()?, launch_all()?].concat());
    stream.synchronize()?;
    let ours = recorder.record(|| launch_all().map(drop))?;
    let copies = recorder.record(|| sets.iter().try_for_each(|set| recorder.copy(&set.inputs[0], &set.copy, bytes)))?;
    let turns = (0..options.turns).map(|_| Ok((ours.turn()?, copies.turn()?)));
    let (ours, copies): (Vec<f64>, Vec<f64>) = turns.collect::<Result<_>>()?;

    for (ours, expected) in sets[count - 1].outputs.iter().zip(&on_cpu.outputs) {
        let error = relative_error(&widen(&ours.to(Device::Cpu)?)?, &widen(expected)?)?;
        ensure!(error < 1e-3, "{} differs from the CPU's by {error:.1e} of the norm", case.name);
    }
    Ok(Times {
        case: case.name.clone(),
        is_large_and_round: plan.key().is_aligned() && bytes > 1 << 22,
        sets: count,
        ours: median(&ours) / count as f64,
        copy: median(&copies) / count as f64,
        host,
        peers: None,
    })
}
