//! Whatever tuning may choose for a map or a row operator is right.

use std::collections::BTreeSet;

use gearsmith::DType::F32;
use gearsmith::measure::Trial;
use gearsmith_tests::tensors::identical;
use gearsmith_tests::{Case, Layout, machine, rows, sweep};

/// Those of its tunings that the fallback has a kernel for. Threads never bear on results.
fn tunings(case: &Case) -> Vec<String> {
    let all = case.plan(&machine::instruction_sets()[0].single).tunings();
    let (entry, specs) = (case.subject.entry, Vec::from_iter(case.inputs.iter().map(|input| Some(input.spec()))));
    let attributes: Vec<_> = entry
        .attributes()
        .map(|(name, own)| case.passed.iter().find(|it| it.0 == name).map_or(own, |it| it.1))
        .collect();
    let is_built = |own: &String| {
        entry
            .plan_trial(
                machine::best(),
                &specs,
                &attributes,
                Trial { takes_fallback: true, tunings: &[(0, own)], ..Trial::default() },
            )
            .is_ok()
    };
    all.into_iter().filter(is_built).collect()
}

#[test]
fn every_schedule_batch_and_tile_is_within_the_bounds() {
    let mut schedules = BTreeSet::new();
    for entry in ["softmax", "layer_norm", "geglu"] {
        for size in [[19, 7, 1], [19, 40, 1], [19, 130, 1], [17, 1100, 1], [2, 9001, 1], [1, 100, 20], [1, 700, 20]] {
            let mut case = sweep::sized(entry, F32, size);
            for tuning in tunings(&case) {
                schedules.insert(tuning.split([' ', '3']).next().unwrap().to_owned());
                case.tuning = Some(tuning);
                case.verify_on(machine::instruction_sets());
            }
        }
    }
    assert_eq!(Vec::from_iter(schedules), ["column_tiles", "columns", "narrow", "registers", "rows", "tiles"]);
}

#[test]
fn a_deterministic_kernel_keeps_its_bits_under_every_tuning() {
    let mut tried = 0;
    for size in [[19, 7, 1], [19, 40, 1], [19, 300, 1], [2, 9001, 1], [1, 700, 20]] {
        let mut case = sweep::sized("deterministic", F32, size);
        let run = |case: &Case| case.run(machine::best(), &Layout::Aligned, &Layout::Aligned).outputs;
        let plain = run(&case);
        for tuning in tunings(&case) {
            (case.tuning, tried) = (Some(tuning), tried + 1);
            assert!(identical(&run(&case), &plain), "{case}");
        }
    }
    assert!(tried > 10);
}

#[test]
fn a_tuning_that_would_overrun_a_buffer_is_refused() {
    let x = sweep::sized("softmax", F32, [19, 3000, 1]).inputs[0].spec();
    for (tuning, cause) in [
        ("rows batch=16", "`rows` cannot take `batch=16` here"),
        ("tiles tile=0", "`tiles` cannot take `tile=0` here"),
        ("tiles tile=100", "`tiles` cannot take `tile=100` here"),
        ("registers8", "`registers8` cannot run this kernel at this shape"),
    ] {
        let trial = Trial { takes_fallback: true, tunings: &[(0, tuning)], ..Trial::default() };
        let error = rows::softmax::ENTRY.plan_trial(machine::best(), &[Some(x)], &[1_i64.into()], trial).unwrap_err();
        assert_eq!(error.to_string(), cause);
    }
}
