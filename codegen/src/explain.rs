//! The variant list as text: for each gear its key, schedule, kernel and tiling.

use std::fmt::Write;

use crate::Backend;
use crate::graph::{Choice, Entry};
use crate::language::AttributeKind;
use crate::lower::{Kernel, Named, Pool, Step, Variant};

pub(crate) fn entry(pool: &Pool, entry: &Entry, variants: &[Variant]) -> String {
    let values = |values: &[crate::graph::Value]| {
        values.iter().map(|value| entry.describe_value(value)).collect::<Vec<_>>().join(", ")
    };
    let kinds: Vec<&str> = entry.nodes.iter().map(|node| &*node.operator.name.value).collect();
    let (inputs, outputs) =
        (values(&entry.values[..entry.inputs]), values(&entry.values[entry.inputs..][..entry.outputs]));
    let mut text = format!("{} = {}({inputs}) -> {outputs}\n", entry.name.value.escape_debug(), kinds.join(", "));

    for gear in variants.chunk_by(|a, b| (a.backend, a.gear) == (b.backend, b.gear)) {
        let title = gear[0]
            .gear
            .map_or("fallback".into(), |index| format!("gear {}: {}", index + 1, entry.describe_gear(index)));
        let place = if gear[0].backend == Backend::Cpu { String::new() } else { format!(", on {}", gear[0].backend) };
        let _ = writeln!(text, "\n  {title}{place}");
        let mut tilings: Vec<usize> = Vec::new();
        for step in gear.iter().flat_map(|variant| &variant.steps) {
            let (tiling, fields) = match *step {
                Step::Exact { tiling, .. } => (tiling, pool.tilings[tiling].item.fields()),
                Step::Cuda { tiling: Some(tiling), .. } => (tiling, pool.cuda_tilings[tiling].item.fields()),
                Step::Open { .. } | Step::Tile { .. } | Step::Cuda { .. } => continue,
            };
            if !tilings.contains(&tiling) {
                tilings.push(tiling);
                let fields = fields.map(|(field, value)| format!("{field}={value}"));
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
    let on_cpu = |&index: &usize| match &pool.kernels[index] {
        Named { name, item: Kernel::Formula { schedule, .. } } => (format!("{schedule:?}"), &**name),
        Named { name, item: Kernel::Tile { .. } } => ("TileFunction".into(), &**name),
    };
    let on_gpu =
        |&index: &usize| (format!("{:?}", pool.cuda_kernels[index].item.schedule), &*pool.cuda_kernels[index].name);
    let describe = |kernels: Vec<(String, &str)>, tiled: &str| match &kernels[..] {
        [(schedule, symbol)] => format!("{schedule} {symbol}, {tiled}"),
        _ => format!("by shape, one of {}", kernels.iter().map(|kernel| kernel.1).collect::<Vec<_>>().join(" ")),
    };
    let numbered =
        |tiling: &usize| format!("tiling {}", tilings.iter().take_while(|&other| other != tiling).count() + 1);
    const LATER: &str = "tiled at plan time";
    match step {
        Step::Exact { kernel, tiling, .. } => describe(vec![on_cpu(kernel)], &numbered(tiling)),
        Step::Open { kernels, .. } => describe(kernels.iter().map(on_cpu).collect(), LATER),
        Step::Cuda { kernels, tiling, .. } => {
            describe(kernels.iter().map(on_gpu).collect(), &tiling.as_ref().map_or(LATER.into(), numbered))
        }
        Step::Tile { kernel } => {
            let is_exact = matches!(pool.kernels[*kernel].item, Kernel::Tile { tiler, .. } if pool.tilers[tiler].item.shapes.is_some());
            describe(vec![on_cpu(kernel)], if is_exact { "tiled by rustc" } else { LATER })
        }
    }
}
