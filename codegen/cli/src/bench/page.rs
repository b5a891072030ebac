//! A report as a page: where each mark of each chart goes, in percent of that chart.

use gearsmith_codegen::bank::{Buffer, Case};
use gearsmith_templates::bench::{Block, Column, MemoryPlan, Page, Point, Roof, Roofline, Row, Section, Tick};

use super::report::{Bound, Gear, NodeTiming, Report};
use super::text::{self, GEAR_COLUMNS, NODE_COLUMNS, bytes};
use crate::measure::duration;

pub fn of(report: &Report, cases: &[&Case]) -> Page {
    let columns =
        |all: &[(&'static str, bool)]| all.iter().map(|&(title, is_number)| Column { title, is_number }).collect();
    let section = |(gear, case): (&Gear, &&Case)| {
        let nodes = gear.slowest_first();
        let row = |node: &NodeTiming| Row {
            cells: text::node_row(gear, node),
            bound: node.bound.name(),
            bar: percent(node.seconds / nodes[0].seconds),
        };
        Section {
            title: gear.title(),
            summary: format!(
                "{} on {}, with {} of workspace",
                duration(gear.seconds),
                gear.shapes,
                bytes(gear.workspace_bytes)
            ),
            row: Row { cells: text::gear_row(gear), bound: gear.bound.name(), bar: 0.0 },
            pays: gear.pays,
            suggestions: gear.suggestions.iter().map(|text| text.split('`').map(String::from).collect()).collect(),
            nodes: nodes.iter().copied().map(row).collect(),
            memory: memory_plan(&case.buffers),
        }
    };
    Page {
        name: report.name.clone(),
        machine: format!("{}. {}", report.machine.name, text::limits(&report.machine)),
        legend: text::LEGEND,
        bounds: Bound::ALL.map(Bound::name).into(),
        gear_columns: columns(&GEAR_COLUMNS),
        node_columns: columns(&NODE_COLUMNS),
        roofline: roofline(report),
        sections: report.gears.iter().zip(cases).map(section).collect(),
    }
}

fn percent(share: f64) -> f64 {
    (share * 1e4).round() / 100.0
}

/// A logarithmic scale between two powers of ten.
struct Axis(i32, i32);

impl Axis {
    fn around(values: impl Iterator<Item = f64>) -> Self {
        let (least, most) =
            values.map(f64::log10).fold((f64::MAX, f64::MIN), |(least, most), own| (least.min(own), most.max(own)));
        Self((least - 0.05).floor() as i32, (most + 0.05).ceil() as i32)
    }

    fn place(&self, value: f64) -> f64 {
        percent((value.log10() - f64::from(self.0)) / f64::from(self.1 - self.0))
    }

    fn ticks(&self, place: impl Fn(f64) -> f64) -> Vec<Tick> {
        let tick = |power: i32| Tick {
            at: place(10_f64.powi(power)),
            label: format!("{:.*}", (-power).max(0) as usize, 10_f64.powi(power)),
        };
        (self.0..=self.1).map(tick).collect()
    }
}

fn roofline(Report { machine, gears, .. }: &Report) -> Roofline {
    // Each node that matters, with its operations a byte and its billions a second.
    let nodes = gears.iter().flat_map(|gear| gear.nodes.iter().map(move |node| (gear, node)));
    let nodes = nodes.filter(|(gear, node)| node.flops > 0 && node.seconds >= 0.005 * gear.seconds);
    let nodes: Vec<_> = nodes
        .map(|(gear, node)| {
            (gear, node, node.flops as f64 / node.bytes.max(1) as f64, node.flops as f64 / node.seconds / 1e9)
        })
        .collect();
    let (flops, is_paired) = (machine.peak_flops.max(machine.peak_paired_flops), machine.peak_paired_flops > 0.0);
    let (peak, steps) = (flops / 1e9, [4, machine.bandwidths.len() - 1].map(|step| &machine.bandwidths[step]));
    let ridges = steps.map(|step| flops / step.bytes_per_second);
    let across = Axis::around(
        nodes.iter().map(|node| node.2).chain(ridges.into_iter().flat_map(|ridge| [ridge / 2.0, ridge * 2.0])),
    );
    let left = 10_f64.powi(across.0);
    let up = Axis::around(
        nodes.iter().map(|node| node.3).chain(ridges.map(|ridge| peak * left / ridge)).chain([peak * 1.2]),
    );
    let (x, y) = (|value| across.place(value), |value| 100.0 - up.place(value));

    let slope = |(step, ridge): (&super::report::Bandwidth, f64)| Roof {
        from: [0.0, y(peak * left / ridge)],
        to: [x(ridge), y(peak)],
        label_at: [1.0, y(peak * left / ridge) + 3.0],
        label: format!("{:.0} GB/s for {}", step.bytes_per_second / 1e9, bytes(step.bytes)),
    };
    let start = x(ridges[0].min(ridges[1]));
    let top = Roof {
        from: [start, y(peak)],
        to: [100.0, y(peak)],
        label_at: [start, y(peak) - 2.0],
        label: format!("{}, {peak:.0} GFLOP/s", if is_paired { "paired peak" } else { "peak" }),
    };
    let point = |&(gear, node, intensity, speed): &(&Gear, &NodeTiming, f64, f64)| Point {
        at: [x(intensity), y(speed)],
        bound: node.bound.name(),
        title: format!(
            "{}: {} ({}), {}, {speed:.1} GFLOP/s",
            gear.title(),
            node.name,
            node.kernel,
            duration(node.seconds)
        ),
    };
    Roofline {
        across: across.ticks(x),
        up: up.ticks(y),
        roofs: steps.into_iter().zip(ridges).map(slope).chain([top]).collect(),
        points: nodes.iter().map(point).collect(),
    }
}

fn memory_plan(buffers: &[Buffer]) -> Option<MemoryPlan> {
    let (steps, top) =
        (buffers.iter().map(|own| own.steps.1 + 1).max()?, buffers.iter().map(|own| own.offset + own.bytes).max()?);
    let (across, up) =
        (|count: usize| percent(count as f64 / steps as f64), |count: usize| percent(count as f64 / top as f64));
    let block = |Buffer { name, offset, bytes: size, steps: (first, last) }: &Buffer| Block {
        at: [across(*first), up(top - offset - size)],
        size: [across(last + 1 - first), up(*size)],
        title: format!("{name}: {} at byte {offset}, steps {first} to {last}", bytes(*size)),
    };
    let all = bytes(buffers.iter().map(|own| own.bytes).sum());
    let caption = format!(
        "{} intermediates of {all} in all share {}. Steps run from left to right, and addresses rise.",
        buffers.len(),
        bytes(top)
    );
    Some(MemoryPlan { caption, blocks: buffers.iter().map(block).collect() })
}
