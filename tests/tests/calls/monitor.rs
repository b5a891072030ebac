//! Traffic, warming up, the memory budget and the adaptive mode.

use std::thread;
use std::time::{Duration, Instant};

use gearsmith::DType::{F16, F32};
use gearsmith::{ErrorKind, Session, SessionBuilder, Stream, TensorSpec};
use gearsmith_test_support::Counting;
use gearsmith_tests::{Case, Layout, machine, rows, tensors};

fn monitored() -> SessionBuilder {
    Session::builder().threads(2).monitor(true)
}

fn call(session: &Session, entry: &str, shape: &[usize]) {
    Case::new(entry, F32, &[shape]).run(session, &Layout::Aligned, &Layout::Aligned);
}

#[test]
fn every_way_to_call_is_counted_by_shape() {
    let session = monitored().build().unwrap();
    let (case, stream) = (Case::new("scores", F32, &[[1, 2, 8, 8]]), Stream::new(&session).unwrap());
    let mut binding = case.plan(&session).bind(case.inputs.iter().map(tensors::copy)).unwrap();
    assert_eq!(Counting::allocations(|| (0..40).for_each(|_| _ = binding.replay().unwrap())), 0);
    binding.replay_on(&stream).unwrap();
    stream.synchronize().unwrap();
    call(&session.with_weights(&Default::default()), "scores", &[1, 2, 8, 8]);
    call(&session, "softmax", &[3, 5]);
    call(&session, "softmax", &[15]);
    // A refusal counts, and a plan that never runs does not.
    rows::scores::plan(&session, TensorSpec::new(F32, [3, 2, 9, 9]).unwrap()).unwrap_err();
    rows::scores::plan(&session, TensorSpec::new(F32, [8, 2, 8, 8]).unwrap()).unwrap();

    let mut traffic = session.traffic().unwrap();
    let (mean, most) = (traffic.shapes[0].mean_latency.unwrap(), traffic.shapes[0].max_latency.unwrap());
    assert!(Duration::ZERO < mean && mean <= most && traffic.shapes[1].mean_latency.is_none());
    traffic.shapes.iter_mut().for_each(|shape| (shape.mean_latency, shape.max_latency) = (None, None));
    traffic.shapes[0].mean_latency = Some(Duration::from_nanos(1500));
    (traffic.shapes[1].entry, traffic.shapes[1].dims[0].0) = ("=1+1,\"", "Count".into());
    let csv = "entry,batch,seq,'Count,x[0],x[1],count,misses,mean_us,max_us,log_version\n\
               scores,1,8,,,,42,0,1.50,,1\n\
               \"'=1+1,\"\"\",,9,3,,,1,1,,,1\n\
               softmax,,,,3,5,1,1,,,1\n\
               softmax,,,,15,,1,1,,,1\n";
    assert_eq!(traffic.to_string(), csv);
    assert_eq!(
        machine::best().traffic().unwrap_err().to_string(),
        "this session was made without the option `monitor`"
    );
}

#[test]
fn a_full_table_loses_no_call_on_any_number_of_threads() {
    let session = monitored().monitor_shapes(7).build().unwrap();
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (1..=50).for_each(|rows| call(&session, "one_core", &[rows, 128]))));
    });
    let traffic = session.traffic().unwrap();
    let calls = traffic.shapes.iter().map(|shape| shape.calls).sum::<u64>();
    assert_eq!((traffic.shapes.len(), calls + traffic.other_calls), (7, 200));
    assert!(traffic.to_string().ends_with(&format!("\n,,{},,,,1\n", traffic.other_calls)));
    assert_eq!(monitored().monitor_shapes(0).build().unwrap_err().kind(), ErrorKind::Session);
}

#[test]
fn warming_up_runs_every_gear_and_is_no_traffic() {
    let session = monitored().build().unwrap();
    let speeds = rows::ff_gate::ENTRY.warm_up(&session).unwrap();
    assert!(speeds.iter().map(|speed| (speed.gear, speed.dtype)).eq([(1, F32), (1, F16), (2, F32), (2, F16)]));
    assert!(speeds.iter().all(|speed| speed.time > Duration::ZERO && speed.tuned.is_none() && !speed.is_slow));
    // It has ranges that overlap, and an open dim.
    assert!(rows::ranges::ENTRY.warm_up(&session).unwrap().iter().map(|speed| speed.gear).eq(1..=4));
    assert_eq!(session.traffic().unwrap().shapes, []);
}

#[test]
fn a_budget_refuses_a_plan_whose_workspace_and_outputs_exceed_it() {
    let x = TensorSpec::new(F32, [64, 200]).unwrap();
    let workspace = rows::block::plan(machine::best(), x).unwrap().workspace_size();
    let plan = |budget: &str| rows::block::plan(&Session::builder().option("memory_budget", budget)?.build()?, x);
    let (exact, strided) =
        (plan(&(workspace + 51200).to_string()).unwrap(), TensorSpec::strided(F32, [64, 200], [1, 64]).unwrap());
    assert_eq!(exact.with_outputs(&[strided]).unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!(plan(&(workspace + 51199).to_string()).unwrap_err().kind(), ErrorKind::Memory);
    let message = format!(
        "block: it needs {workspace} bytes of workspace and 51200 of outputs, over the session's `memory_budget` of 65536"
    );
    assert_eq!(plan("64 KiB").unwrap_err().to_string(), message);
    assert_eq!(plan("lots").unwrap_err().kind(), ErrorKind::Session);
}

/// The first trial of another split comes whatever the latencies are.
#[test]
fn an_adaptive_session_changes_its_split_but_not_its_bits() {
    let (session, case) =
        (Session::builder().threads(4).adaptive(true).build().unwrap(), Case::new("softmax", F32, &[[3, 300_000]]));
    let expected = case.run(machine::best(), &Layout::Aligned, &Layout::Aligned).outputs;
    let (mut binding, start) =
        (case.plan(&session).bind(case.inputs.iter().map(tensors::copy)).unwrap(), Instant::now());
    while session.active_threads() == 4 {
        binding.replay().unwrap();
        assert!(start.elapsed() < Duration::from_secs(120), "it never tried");
    }
    assert_eq!((session.active_threads(), session.threads()), (3, 4));
    binding.replay().unwrap();
    assert!(tensors::identical(binding.outputs(), &expected));
}
