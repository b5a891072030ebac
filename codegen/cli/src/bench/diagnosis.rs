//! From figures to what binds, and to what might help.

use gearsmith_codegen::bank::Case;

use super::report::{Bound, Gear, Machine, NodeTiming};
use super::scaling;
use crate::measure::duration;

/// What starting a step may take.
const DISPATCH: f64 = 1e-6;
/// A shorter step cannot be expected to keep all threads busy.
const WORTH_THREADS: f64 = 20e-6;
/// The least gain that pays for a gear's code.
const PAYS: f64 = 1.03;

pub fn diagnose(gear: &mut Gear, machine: &Machine, case: &Case) {
    let weights: usize = gear.nodes.iter().map(|node| node.weight_bytes).sum();
    gear.nodes.iter_mut().for_each(|node| judge(node, machine, weights));
    let most = Bound::ALL.into_iter().max_by(|a, b| gear.share(*a).total_cmp(&gear.share(*b))).unwrap_or_default();
    gear.bound = if gear.plan_seconds > gear.seconds { Bound::Dispatch } else { most };
    gear.gain = (gear.fallback_seconds + gear.fallback_plan_seconds) / (gear.seconds + gear.plan_seconds);
    gear.pays = gear.gear.is_none() || gear.gain >= PAYS;

    let bounds = Bound::ALL.into_iter().filter(|&bound| bound == gear.bound || gear.share(bound) >= 0.1);
    let mut suggestions: Vec<String> = bounds.map(|bound| suggestion(gear, bound, machine)).collect();
    gear.speed_up_on_16_cores = scaling::speed_up(&gear.nodes);
    suggestions.extend(scaling::suggestion(&gear.nodes));
    if !gear.pays {
        let code = super::text::bytes(gear.code_bytes);
        suggestions.push(format!("The fallback is as good, so this gear does not pay for its {code} of code. Drop it, and set `on_miss = \"fallback\"`."));
    }
    match gear.tuned_seconds {
        Some(tuned) if gear.seconds > 1.25 * tuned => suggestions.push(format!(
            "When tuned it took {}. This machine is busy, or not the one that it was tuned on.",
            duration(tuned)
        )),
        None if !case.sites.is_empty() && gear.bound != Bound::Dispatch => {
            suggestions.push("It has not been tuned. Try `gearsmith tune`.".into())
        }
        _ => {}
    }
    gear.suggestions = suggestions;
}

/// All weights pass through the caches between two uses of one, so they come as quickly as data of their total size.
fn judge(node: &mut NodeTiming, machine: &Machine, all_weights: usize) {
    let others = (node.bytes - node.weight_bytes) as f64 / machine.bandwidth(node.bytes);
    node.share_of_bandwidth =
        (others + node.weight_bytes as f64 / machine.bandwidth(all_weights.max(node.bytes))) / node.seconds;
    node.share_of_peak = node.flops as f64 / machine.peak(node) / node.seconds;
    let efficiency = node.one_thread_seconds / node.seconds / machine.threads as f64;
    let nearest = node.share_of_peak.max(node.share_of_bandwidth);
    node.bound = match node.seconds {
        ..DISPATCH if nearest < 0.5 => Bound::Dispatch,
        _ if 3 * node.copied_bytes >= node.bytes.max(1) => Bound::Layout,
        WORTH_THREADS.. if machine.threads > 1 && efficiency < 0.6 && nearest < 0.6 => Bound::Imbalance,
        _ if node.share_of_bandwidth > node.share_of_peak => Bound::Memory,
        _ => Bound::Arithmetic,
    };
}

fn suggestion(gear: &Gear, bound: Bound, machine: &Machine) -> String {
    let nodes = || gear.nodes.iter().filter(|node| node.bound == bound);
    let sum = |of: fn(&NodeTiming) -> f64| nodes().map(of).sum::<f64>();
    let percent = |of: fn(&NodeTiming) -> f64| {
        100.0 * nodes().map(|node| of(node) * node.seconds).sum::<f64>() / sum(|node| node.seconds)
    };
    let (finding, advice) = match bound {
        Bound::Arithmetic => {
            let is_product =
                |node: &NodeTiming| ["matmul", "conv"].iter().any(|family| node.kernel.starts_with(family));
            let in_products: f64 = nodes().filter(|node| is_product(node)).map(|node| node.seconds).sum();
            let advice = match 2.0 * in_products > sum(|node| node.seconds) {
                true => "Use more threads, batch calls if they have few rows, or add gears so that callers pad less.",
                false => {
                    "Where it has `exp`, `tanh` or `erf`, `op_select_impl_mode = \"high_performance\"` takes cheaper math."
                }
            };
            (format!("Arithmetic binds, at {:.0}% of the peak", percent(|node| node.share_of_peak)), advice)
        }
        Bound::Memory => {
            let advice = match (2.0 * sum(|node| node.weight_bytes as f64) > sum(|node| node.bytes as f64), gear.dtype)
            {
                (true, _) => {
                    "Most of it is weights. Batch calls, or store them in fewer bits with `precision_mode` or `quantize`."
                }
                (false, "f32") => {
                    "Move fewer bytes: use `f16` or `bf16`, or fuse it with its neighbours in a `[graph.*]`."
                }
                (false, _) => "Move fewer bytes: fuse it with its neighbours in a `[graph.*]`, or run it in place.",
            };
            (format!("Memory binds, at {:.0}% of the bandwidth", percent(|node| node.share_of_bandwidth)), advice)
        }
        Bound::Imbalance => (
            format!(
                "{} threads are only {:.1}× as fast as one",
                machine.threads,
                sum(|node| node.one_thread_seconds) / sum(|node| node.seconds)
            ),
            "Batch calls, or run several at once on sessions with fewer threads.",
        ),
        Bound::Layout => (
            "Data is copied into another layout".into(),
            "Lay it out as its reader wants it: the reduced axis last, attention's `input_layout`, and `prefer_nhwc` for images.",
        ),
        Bound::Dispatch => (
            "Starting a call or a step takes longer than its work".into(),
            "Bind once and replay, batch calls, or join small operators in a `[graph.*]`.",
        ),
    };
    match nodes().max_by(|a, b| a.seconds.total_cmp(&b.seconds)).filter(|_| gear.nodes.len() > 1) {
        Some(worst) => format!(
            "{finding}, for {:.0}% of the time and most in `{}`. {advice}",
            100.0 * gear.share(bound),
            worst.name
        ),
        None => format!("{finding}. {advice}"),
    }
}

#[test]
fn each_bound_is_told_from_the_others() {
    use super::report::Bandwidth;

    let bandwidths =
        [(1 << 10, 100e9), (1 << 24, 10e9)].map(|(bytes, bytes_per_second)| Bandwidth { bytes, bytes_per_second });
    let machine = Machine {
        name: String::new(),
        threads: 4,
        peak_flops: 100e9,
        peak_paired_flops: 0.0,
        peak_int16_ops: 200e9,
        peak_int8_ops: 400e9,
        bandwidths: bandwidths.into(),
    };
    let bound = |mut node: NodeTiming, all_weights| {
        judge(&mut node, &machine, all_weights);
        node.bound
    };
    let node = || NodeTiming {
        seconds: 1e-3,
        one_thread_seconds: 3.5e-3,
        flops: 40_000_000,
        bytes: 8_000_000,
        ..NodeTiming::default()
    };
    assert_eq!(bound(node(), 0), Bound::Arithmetic);
    assert_eq!(bound(NodeTiming { bits: 8, bytes: 12_000_000, ..node() }, 0), Bound::Memory);
    // The same step, in a model whose weights outgrow the cache.
    assert_eq!(bound(NodeTiming { weight_bytes: 7_000_000, ..node() }, 1 << 26), Bound::Memory);
    assert_eq!(bound(NodeTiming { one_thread_seconds: 1.1e-3, ..node() }, 0), Bound::Imbalance);
    assert_eq!(
        bound(NodeTiming { one_thread_seconds: 1.1e-3, weight_bytes: 7_000_000, ..node() }, 1 << 26),
        Bound::Memory
    );
    assert_eq!(bound(NodeTiming { copied_bytes: 4_000_000, ..node() }, 0), Bound::Layout);
    assert_eq!(bound(NodeTiming { seconds: 1e-7, flops: 64, bytes: 128, ..node() }, 0), Bound::Dispatch);
}
