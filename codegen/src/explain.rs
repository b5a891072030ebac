//! The variant list as text: for each gear its key, schedule, kernel and tiling.

use std::fmt::Write;

use crate::graph::{Choice, Entry};
use crate::language::AttributeKind;
use crate::lower::{Kernel, Pool, Step, Variant};

pub(crate) fn entry(pool: &Pool, entry: &Entry, variants: &[Variant]) -> String {
    let values = |values: &[crate::graph::Value]| {
        values.iter().map(|value| entry.describe_value(value)).collect::<Vec<_>>().join(", ")
    };
    let kinds: Vec<&str> = entry.nodes.iter().map(|node| &*node.operator.name.value).collect();
    let (inputs, outputs) =
        (values(&entry.values[..entry.inputs]), values(&entry.values[entry.inputs..][..entry.outputs]));
    let mut text = format!("{} = {}({inputs}) -> {outputs}\n", entry.name.value.escape_debug(), kinds.join(", "));

    for gear in variants.chunk_by(|a, b| a.gear == b.gear) {
        let title = gear[0]
            .gear
            .map_or("fallback".into(), |index| format!("gear {}: {}", index + 1, entry.describe_gear(index)));
        let _ = writeln!(text, "\n  {title}");
        let mut tilings: Vec<usize> = Vec::new();
        for step in gear.iter().flat_map(|variant| &variant.steps) {
            if let Step::Exact { tiling, .. } = *step
                && !tilings.contains(&tiling)
            {
                tilings.push(tiling);
                let fields = pool.tilings[tiling].item.fields().map(|(field, value)| format!("{field}={value}"));
                let _ = writeln!(text, "    tiling {}: {}", tilings.len(), fields.join(" "));
            }
        }
        for variant in gear {
            let alignment = if variant.key.is_aligned() { "aligned" } else { "unaligned" };
            let steps: Vec<String> = variant.steps.iter().map(|each| step(pool, each, &tilings)).collect();
            let (key, dtype, choices) = (variant.key, variant.dtype, choices(entry, variant.choice));
            let _ = writeln!(text, "    key {key:>7}  {dtype:<4} {alignment:<9} {choices}{}", steps.join("; then "));
        }
    }
    text
}

fn choices(entry: &Entry, bits: usize) -> String {
    let describe = |(bit, choice): (usize, Choice)| match (choice, bits >> bit & 1 == 1) {
        (Choice::Argument(index), on) if entry.arguments[index].kind == AttributeKind::Approximate => {
            if on { "erf " } else { "tanh " }.into()
        }
        (Choice::Argument(index), on) => format!("{}={on} ", entry.arguments[index].name),
        (Choice::Present(input), on) => {
            format!("{} {} ", if on { "with" } else { "without" }, entry.values[input].name)
        }
    };
    entry.choices().into_iter().enumerate().map(describe).collect()
}

fn step(pool: &Pool, step: &Step, tilings: &[usize]) -> String {
    let kernel = |&index: &usize| match pool.kernels[index].item {
        Kernel::Formula { schedule, .. } => format!("{schedule:?} {}", pool.kernels[index].name),
        Kernel::Tile { .. } => format!("TileFunction {}", pool.kernels[index].name),
    };
    match step {
        Step::Exact { kernel: only, tiling, .. } => {
            format!("{}, tiling {}", kernel(only), tilings.iter().take_while(|&other| other != tiling).count() + 1)
        }
        Step::Open { kernels, .. } if kernels.len() == 1 => format!("{}, tiled at plan time", kernel(&kernels[0])),
        Step::Open { kernels, .. } => {
            format!(
                "by shape, one of {}",
                kernels.iter().map(|&index| &*pool.kernels[index].name).collect::<Vec<_>>().join(" ")
            )
        }
        Step::Tile { kernel: only } => match pool.kernels[*only].item {
            Kernel::Tile { tiler, .. } if pool.tilers[tiler].item.shapes.is_some() => {
                format!("{}, tiled by rustc", kernel(only))
            }
            _ => format!("{}, tiled at plan time", kernel(only)),
        },
    }
}
