//! A report as tables for a terminal. The page has the same cells.

use super::report::{Gear, Machine, NodeTiming, Report};
use crate::console::{plain, table};
use crate::measure::duration;

/// Each column's title, and whether it holds numbers.
pub const GEAR_COLUMNS: [(&str, bool); 12] = [
    ("entry", false),
    ("gear", false),
    ("dtype", false),
    ("time", true),
    ("fallback", true),
    ("gain", true),
    ("code", true),
    ("pays", false),
    ("peak", true),
    ("bandwidth", true),
    ("bound", false),
    ("16 cores", true),
];
pub const NODE_COLUMNS: [(&str, bool); 7] = [
    ("node", false),
    ("kernel", false),
    ("time", true),
    ("share", true),
    ("peak", true),
    ("bandwidth", true),
    ("bound", false),
];

pub const LEGEND: &str = "Times are of a run. The gain is over the fallback, with planning. Peak and bandwidth are shares of the machine's. The speed-up on 16 cores is predicted.";

const MOST_NODES: usize = 10;

pub fn of(report: &Report) -> String {
    let gears = table(&GEAR_COLUMNS, report.gears.iter().map(gear_row), "");
    let mut text =
        format!("{} on {}\n{}\n\n{gears}\n{LEGEND}\n", report.name, report.machine.name, limits(&report.machine));
    for gear in &report.gears {
        text += &format!("\n{}, on {}\n", plain(&gear.title()), gear.shapes);
        if gear.nodes.len() > 1 {
            let nodes = gear.slowest_first();
            text += &table(&NODE_COLUMNS, nodes.iter().take(MOST_NODES).map(|node| node_row(gear, node)), "  ");
            if let Some(rest @ [_, ..]) = nodes.get(MOST_NODES..) {
                let time = duration(rest.iter().map(|node| node.seconds).sum());
                text += &format!("  {} more take {time}; `--json` and `--html` have all\n", rest.len());
            }
        }
        text.extend(gear.suggestions.iter().map(|suggestion| format!("  - {}\n", plain(suggestion))));
    }
    text
}

pub fn limits(machine: &Machine) -> String {
    let steps = machine.bandwidths.iter().rev().step_by(4).rev();
    let steps: Vec<String> =
        steps.map(|step| format!("{:.0} for {}", step.bytes_per_second / 1e9, bytes(step.bytes))).collect();
    let [floats, halves, bytes] =
        [machine.peak_flops, machine.peak_int16_ops, machine.peak_int8_ops].map(|peak| peak / 1e9);
    let paired =
        Some(machine.peak_paired_flops / 1e9).filter(|&peak| peak > 0.0).map(|peak| format!(", and {peak:.0} paired"));
    format!(
        "Peak: {floats:.0} GFLOP/s{}; {halves:.0} in int16, {bytes:.0} in int8. Bandwidth in GB/s: {}.",
        paired.unwrap_or_default(),
        steps.join(", ")
    )
}

pub fn gear_row(gear: &Gear) -> Vec<String> {
    let of_a_gear = |cell: String| if gear.gear.is_some() { cell } else { String::new() };
    vec![
        gear.entry.clone(),
        gear.dims.clone(),
        gear.dtype.into(),
        duration(gear.seconds),
        of_a_gear(duration(gear.fallback_seconds)),
        of_a_gear(format!("{:.2}×", gear.gain)),
        of_a_gear(bytes(gear.code_bytes)),
        of_a_gear(if gear.pays { "yes" } else { "no" }.into()),
        percent(gear.mean(|node| node.share_of_peak)),
        percent(gear.mean(|node| node.share_of_bandwidth)),
        gear.bound.name().into(),
        format!("{:.1}×", gear.speed_up_on_16_cores),
    ]
}

pub fn node_row(gear: &Gear, node: &NodeTiming) -> Vec<String> {
    let share = node.seconds / gear.nodes.iter().map(|node| node.seconds).sum::<f64>();
    let (share, [peak, bandwidth]) =
        (format!("{:.1}%", 100.0 * share), [node.share_of_peak, node.share_of_bandwidth].map(percent));
    vec![
        node.name.clone(),
        match node.bits {
            _ if node.paired => format!("{}, paired", node.kernel),
            ..32 => format!("{} in int{}", node.kernel, node.bits),
            _ => node.kernel.clone(),
        },
        duration(node.seconds),
        share,
        peak,
        bandwidth,
        node.bound.name().into(),
    ]
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn bytes(count: usize) -> String {
    let (shift, unit) =
        [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|unit| count >> unit.0 > 0).unwrap_or((0, "B"));
    let value = count as f64 / (1_u64 << shift) as f64;
    format!("{value:.*} {unit}", usize::from(value < 10.0 && value.fract() != 0.0))
}
