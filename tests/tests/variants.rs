//! Holds every variant of every test entry to the error bounds. There is a test for each entry and dtype,
//! on the CPU and on the GPU.

use std::collections::BTreeSet;

use gearsmith::{DType, Device, TilingKey};
use gearsmith_tests::machine::Sessions;
use gearsmith_tests::{Subject, machine, reference, sweep};
use libtest_mimic::{Arguments, Trial};

/// The entries that are to reach every path that their operator has, and those paths' digits on the CPU and on a GPU.
const PATHS: &[(&str, &[u8], &[u8])] = &[
    ("geglu", &[1, 2, 3, 4], &[1]),
    ("softmax", &[1, 2, 3, 4, 5, 6, 7], &[1, 2, 3, 4, 5, 6, 7]),
    ("layer_norm", &[1, 2, 3, 4, 5], &[1, 2, 3, 4, 5]),
    ("sum", &[1, 2, 3, 4, 5, 6, 7], &[1, 2, 3, 4, 5, 6, 7]),
];

/// The entries that are to reach a kernel whose stores go past the cache.
const STREAMED: &[&str] = &["geglu", "softmax", "layer_norm", "add"];

fn main() {
    let mut trials = vec![trial("every_operator_has_a_reference".into(), every_operator_has_a_reference)];
    let gpu = machine::gpu().map(|gpu| std::slice::from_ref(&gpu.1));
    for (device, sessions) in [("cpu", Some(machine::instruction_sets())), ("cuda", gpu)] {
        for subject in Subject::all() {
            trials.extend(subject.entry.dtypes().iter().map(|&dtype| {
                let name = format!("{device}::{}::{dtype}", subject.entry.name());
                let run = move || sweep(subject, dtype, sessions.expect("it was ignored for want of a GPU"));
                trial(name, run).with_ignored_flag(sessions.is_none())
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

fn every_operator_has_a_reference() {
    let kinds = Subject::all().iter().flat_map(|subject| &subject.nodes).map(|node| &node.kind);
    let missing: BTreeSet<_> = kinds.filter(|kind| reference::find(kind).is_none()).collect();
    assert!(missing.is_empty(), "tests/src/reference/operators.rs lacks {missing:?}");
}

fn sweep(subject: &'static Subject, dtype: DType, sessions: &[Sessions]) {
    let (session, device) = (&sessions[0].threaded, sessions[0].threaded.device());
    let (mut ran, mut unreachable, mut kernels) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for case in sweep::cases(subject, dtype, device) {
        let plan = case.plan(session);
        ran.extend(case.verify_on(sessions));
        unreachable.extend(unreachable_twin(plan.key(), device));
        kernels.extend(plan.kernels());
    }

    // A listed key ends in 0 where the path is chosen for each shape.
    let covered: BTreeSet<u64> = ran.iter().map(|key| key.value()).chain(unreachable).collect();
    let is_covered = |key: &u64| covered.iter().any(|covered| [*covered, covered / 10 * 10].contains(key));
    let listed = subject.entry.keys(device).filter(|&key| is_of(key, dtype)).map(TilingKey::value);
    let missed: Vec<u64> = listed.filter(|key| !is_covered(key)).collect();
    assert!(missed.is_empty(), "no case reached the keys {missed:?}");

    let name = subject.entry.name();
    for &(_, on_cpu, on_gpu) in PATHS.iter().filter(|paths| paths.0 == name) {
        let reached: BTreeSet<u8> = ran.iter().map(|key| key.path()).collect();
        assert_eq!(Vec::from_iter(reached), if device == Device::Cpu { on_cpu } else { on_gpu }, "the paths that ran");
    }
    if STREAMED.contains(&name) && device == Device::Cpu && !machine::is_quick() {
        assert!(kernels.iter().any(|symbol| symbol.contains("streamed")), "none of {kernels:?} streams");
    }
}

fn is_of(key: TilingKey, dtype: DType) -> bool {
    [DType::F16, DType::BF16, DType::F32][(key.value() / 100 % 10 - 1) as usize] == dtype
}

/// If the rows of a gear are no multiple of 16 bytes, padding cannot always reach its aligned key: on the CPU narrow
/// rows lie end to end whatever their strides, and on a GPU the order of a reduction depends on its packs.
fn unreachable_twin(planned: TilingKey, device: Device) -> Option<u64> {
    let is_fixed = device != Device::Cpu || matches!(planned.path(), 2 | 4);
    (is_fixed && planned.gear().is_some() && !planned.is_aligned()).then(|| planned.value() - 1000)
}
