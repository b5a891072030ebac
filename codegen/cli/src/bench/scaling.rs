//! Predicts how much faster a gear would be on many cores. It leaves out that they share the memory's bandwidth.

use gearsmith::measure::Cost;

use super::report::NodeTiming;

/// The seconds that it takes to start a step on many threads, and to wait for them.
const BARRIER: f64 = 2e-6;

fn seconds(node: &NodeTiming) -> f64 {
    let units = node.units.max(1);
    match Cost::CORES.min(node.most_threads).min(units) {
        0 | 1 => node.one_thread_seconds,
        threads => node.one_thread_seconds * units.div_ceil(threads) as f64 / units as f64 + BARRIER,
    }
}

/// Over one thread.
pub fn speed_up(nodes: &[NodeTiming]) -> f64 {
    let [alone, together] =
        [|node: &NodeTiming| node.one_thread_seconds, seconds].map(|of| nodes.iter().map(of).sum::<f64>());
    if together > 0.0 { alone / together } else { 1.0 }
}

/// Names the step that would hold the others up most, if a large one has too few units.
pub fn suggestion(nodes: &[NodeTiming]) -> Option<String> {
    let starved = nodes.iter().filter(|node| node.units < Cost::CORES / 2 && node.one_thread_seconds > 100.0 * BARRIER);
    let worst = starved.max_by(|a, b| seconds(a).total_cmp(&seconds(b)))?;
    Some(format!(
        "`{}` has work for only {} of {} cores. Batch calls on a machine that large.",
        worst.name,
        worst.units,
        Cost::CORES
    ))
}

#[test]
fn a_step_scales_with_its_units_and_pays_for_a_barrier() {
    let node =
        |units, most_threads| NodeTiming { one_thread_seconds: 1e-3, units, most_threads, ..NodeTiming::default() };
    for (units, threads, expected) in [(1, 99, 1.0), (99, 1, 1.0), (4, 99, 3.968), (17, 99, 8.358), (64, 99, 15.504)] {
        assert!((speed_up(&[node(units, threads)]) - expected).abs() < 1e-3, "{units} units on {threads} threads");
    }
    assert!(suggestion(&[node(64, 99), node(4, 99)]).is_some_and(|text| text.contains("only 4 of 16 cores")));
    assert_eq!(suggestion(&[node(64, 99)]), None);
}
