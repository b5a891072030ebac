//! Holds every variant of every test entry to the error bounds. There is a test for each entry and dtype.

use std::collections::BTreeSet;

use gearsmith::{DType, TilingKey};
use gearsmith_tests::{Subject, machine, reference, sweep};
use libtest_mimic::{Arguments, Trial};

/// The entries that are to reach every path that their operator has, and those paths' digits.
const PATHS: &[(&str, &[u8])] = &[
    ("geglu", &[1, 2, 3, 4]),
    ("softmax", &[1, 2, 3, 4, 5, 6, 7]),
    ("layer_norm", &[1, 2, 3, 4, 5]),
    ("sum", &[1, 2, 3, 4, 5, 6, 7]),
];

/// The entries that are to reach a kernel whose stores go past the cache.
const STREAMED: &[&str] = &["geglu", "softmax", "layer_norm", "add"];

fn main() {
    let mut trials = vec![trial("every_operator_has_a_reference".into(), every_operator_has_a_reference)];
    for subject in Subject::all() {
        let name = |dtype| format!("{}::{dtype}", subject.entry.name());
        trials.extend(subject.entry.dtypes().iter().map(|&dtype| trial(name(dtype), move || sweep(subject, dtype))));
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

fn sweep(subject: &'static Subject, dtype: DType) {
    let (mut ran, mut unreachable, mut kernels) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for case in sweep::cases(subject, dtype) {
        let plan = case.plan(machine::best());
        ran.extend(case.verify());
        unreachable.extend(unreachable_twin(plan.key()));
        kernels.extend(plan.kernels());
    }

    // A listed key ends in 0 where the path is chosen for each shape.
    let covered: BTreeSet<u64> = ran.iter().map(|key| key.value()).chain(unreachable).collect();
    let is_covered = |key: &u64| covered.iter().any(|covered| [*covered, covered / 10 * 10].contains(key));
    let listed = subject.entry.keys(machine::best().device()).filter(|&key| is_of(key, dtype)).map(TilingKey::value);
    let missed: Vec<u64> = listed.filter(|key| !is_covered(key)).collect();
    assert!(missed.is_empty(), "no case reached the keys {missed:?}");

    let name = subject.entry.name();
    for &(_, paths) in PATHS.iter().filter(|(entry, _)| *entry == name) {
        let reached: BTreeSet<u8> = ran.iter().map(|key| key.path()).collect();
        assert_eq!(Vec::from_iter(reached), paths, "the paths that ran");
    }
    if STREAMED.contains(&name) && !machine::is_quick() {
        assert!(kernels.iter().any(|symbol| symbol.contains("streamed")), "none of {kernels:?} streams");
    }
}

fn is_of(key: TilingKey, dtype: DType) -> bool {
    [DType::F16, DType::BF16, DType::F32][(key.value() / 100 % 10 - 1) as usize] == dtype
}

/// Narrow rows lie end to end whatever their strides. So if those of a gear are no multiple of 16 bytes, nothing can
/// reach its aligned key.
fn unreachable_twin(planned: TilingKey) -> Option<u64> {
    let is_narrow = matches!(planned.path(), 2 | 4);
    (is_narrow && planned.gear().is_some() && !planned.is_aligned()).then(|| planned.value() - 1000)
}
