//! The variant list as text: for each gear its key, schedule, kernel and tiling.

mod model;
mod stream_schedule;

use std::fmt::Write;

use gearsmith_core::{GpuFusion, Listed};

use crate::Backend;
use crate::ir::operator::AttributeKind;
use crate::ir::{Choice, Constant, Entry, Layout, Node, Value};
use crate::lower::state::{self, Kept};
use crate::lower::{Constants, EntryWeights, Kernel, Named, Pool, Step, Supply, Variant};

pub(crate) fn entry(pool: &Pool, entry: &Entry, variants: &[Variant]) -> String {
    let values = |values: &[&Value]| values.iter().map(|it| it.describe()).collect::<Vec<_>>().join(", ");
    let kinds = entry.graph.nodes.iter().map(|node| &*node.kind);
    let kinds: Vec<&str> = if entry.has_model() { vec!["model"] } else { kinds.collect() };
    let (inputs, outputs) = entry.signature().map(|own| values(&own)).into();
    let mut text = format!("{} = {}({inputs}) -> {outputs}\n", entry.name.value.escape_debug(), kinds.join(", "));
    for Kept { slot, axis, appended, is_written_once, least_bits, .. } in state::kept(entry) {
        let fate = match axis {
            Some(axis) if !appended.is_empty() => format!("appended to in place along dim {axis}"),
            _ if is_written_once => "written once".into(),
            _ => "replaced by each call".into(),
        };
        let bits = least_bits.map(|bits| format!(", may have {bits} bits")).unwrap_or_default();
        let value = slot.input.or(slot.output).map(|value| entry.graph.values[value].describe());
        let _ = writeln!(text, "  state {}, {fate}{bits}", value.unwrap_or_default());
    }
    let EntryWeights { weights, constants } = pool.weights.of(entry);
    for ((value, _), (supply, _)) in entry.graph.weights().zip(weights) {
        let form = match value.ty.layout {
            Layout::Panels(_, Some(format)) => {
                let on_gpu =
                    value.dtype_on(Backend::Cuda).filter(|_| variants.iter().any(|it| it.backend == Backend::Cuda));
                format!(
                    "in panels of {format}{}",
                    on_gpu.map(|dtype| format!(", widened to {dtype} on a GPU")).unwrap_or_default()
                )
            }
            Layout::Panels(..) => "in panels".into(),
            Layout::RowMajor | Layout::ChannelsLast => "row-major".into(),
        };
        let place = match supply {
            Supply::Given => "given at run time".into(),
            Supply::File(need) => format!("at byte {}", pool.weights.needs[*need].offset),
            Supply::Code(_) => "in the library".into(),
        };
        let _ = writeln!(text, "  weight {}, {form}, {place}", value.describe());
    }
    for (Constant { name, data, fixed, .. }, _) in constants.iter().filter(|(constant, _)| constant.is_stored) {
        let fate = if fixed.is_some() { "part of the code" } else { "folded into weights" };
        let _ = writeln!(text, "  source {}: {}{}, {fate}", name.escape_debug(), data.dtype, Listed(&data.shape));
    }
    for value in entry.graph.values.iter().filter(|value| value.ty.layout == Layout::ChannelsLast) {
        let _ = writeln!(text, "  {} lies in NHWC", value.name);
    }

    if entry.has_model() {
        let graph = &entry.graph;
        let runs = |(node, in_epilogue): &(&Node, bool)| !(*in_epilogue || node.is_joined || graph.is_view(node));
        let (nodes, steps) = (graph.nodes.len(), graph.nodes.iter().zip(graph.in_epilogue()).filter(runs).count());
        let _ = write!(text, "\n  graph of {nodes} nodes, which a CPU runs in {steps} steps\n{entry}");
    }

    for variants in variants.chunk_by(|a, b| a.backend == b.backend) {
        text += &stream_schedule::of(entry, variants[0].backend);
    }

    for gear in variants.chunk_by(|a, b| (a.backend, a.gear) == (b.backend, b.gear)) {
        let title = gear[0]
            .gear
            .map_or("fallback".into(), |index| format!("gear {}: {}", index + 1, entry.describe_gear(index)));
        let place = if gear[0].backend == Backend::Cpu { String::new() } else { format!(", on {}", gear[0].backend) };
        let _ = writeln!(text, "\n  {title}{place}");
        if entry.has_model() {
            text += &model::gear(pool, entry, &gear[0]);
            continue;
        }
        let mut tilings: Vec<String> = Vec::new();
        for tiling in gear.iter().flat_map(|variant| &variant.steps).filter_map(|step| tiling(pool, step)) {
            if !tilings.contains(&tiling) {
                let _ = writeln!(text, "    tiling {}: {tiling}", tilings.len() + 1);
                tilings.push(tiling);
            }
        }
        for variant in gear {
            let alignment = if variant.key.is_aligned() { "aligned" } else { "unaligned" };
            let steps = steps(pool, &variant.steps, &tilings);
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
            format!("{} {} ", if on { "with" } else { "without" }, entry.graph.values[input].name)
        }
    };
    entry.choices().into_iter().enumerate().map(describe).collect()
}

/// The fields of a step's tiling, if the gear fixes them.
fn tiling(pool: &Pool, step: &Step) -> Option<String> {
    let fields = match *step {
        Step::Exact { tiling, .. } => pool.tilings[tiling].item.fields().to_vec(),
        Step::Cuda { tiling, .. } => pool.cuda_tilings[tiling?].item.fields().to_vec(),
        Step::Contract { blocking, .. } | Step::AllReduce { blocking, .. } => {
            pool.blockings[blocking?].item.fields().to_vec()
        }
        Step::Open { .. } | Step::Tile { .. } | Step::Move | Step::OnGpu(..) | Step::OnHost { .. } => return None,
    };
    Some(fields.iter().map(|(field, value)| format!("{field}={value}")).collect::<Vec<_>>().join(" "))
}

/// A text for each step, with those of an epilogue as part of their contraction's.
fn steps(pool: &Pool, mut steps: &[Step], tilings: &[String]) -> Vec<String> {
    let mut texts = Vec::new();
    while let Some(first) = steps.split_off_first() {
        let maps =
            steps.split_off(..if let Step::Contract { maps, .. } = *first { maps } else { 0 }).unwrap_or_default();
        let kernels = maps.iter().flat_map(|map| if let Step::Open { kernels, .. } = map { &kernels[..] } else { &[] });
        let epilogue: Vec<&str> = kernels.map(|&kernel| &*pool.kernels[kernel].name).collect();
        let own = step(pool, first, tilings);
        texts.push(if maps.is_empty() { own } else { format!("{own}, with the epilogue {}", epilogue.join(" ")) });
    }
    texts
}

fn step(pool: &Pool, step: &Step, tilings: &[String]) -> String {
    let on_cpu = |&index: &usize| match &pool.kernels[index] {
        Named { name, item: Kernel::Formula { schedule, constants, .. } } => {
            let constants = match constants {
                Constants::Open => String::new(),
                Constants::Width(axis) => format!(" with axis={axis} constant:"),
                Constants::Exact(..) => " with its tiling constant:".into(),
            };
            (format!("{schedule:?}{constants}"), &**name)
        }
        Named { name, item: Kernel::Tile { .. } } => ("TileFunction".into(), &**name),
    };
    let on_gpu =
        |&index: &usize| (format!("{:?}", pool.cuda_kernels[index].item.schedule), &*pool.cuda_kernels[index].name);
    let describe = |kernels: Vec<(String, &str)>, tiled: &str| match &kernels[..] {
        [(schedule, symbol)] => format!("{schedule} {symbol}, {tiled}"),
        _ => format!("by shape, one of {}", kernels.iter().map(|kernel| kernel.1).collect::<Vec<_>>().join(" ")),
    };
    const LATER: &str = "tiled at plan time";
    let number = tiling(pool, step).and_then(|own| tilings.iter().position(|other| *other == own));
    let tiled = number.map_or(LATER.into(), |index| format!("tiling {}", index + 1));
    match step {
        Step::Exact { kernel, .. } => describe(vec![on_cpu(kernel)], &tiled),
        Step::Open { kernels, .. } => describe(kernels.iter().map(on_cpu).collect(), &tiled),
        Step::Cuda { kernels, .. } => describe(kernels.iter().map(on_gpu).collect(), &tiled),
        Step::Contract { blocking, .. } => {
            format!("{}, {tiled}", blocking.map_or("contraction", |index| pool.blockings[index].item.path.symbol()))
        }
        Step::AllReduce { .. } => format!("matmul_all_reduce, {tiled}"),
        Step::Move => "move".into(),
        Step::OnGpu(runner, fusion) => format!("{runner}{}", fused(*fusion)),
        Step::OnHost { kernel } => format!("{}, on the host", pool.kernels[*kernel].name),
        Step::Tile { kernel } => {
            let is_exact = matches!(pool.kernels[*kernel].item, Kernel::Tile { tiler, .. } if pool.tilers[tiler].item.shapes.is_some());
            describe(vec![on_cpu(kernel)], if is_exact { "tiled by rustc" } else { LATER })
        }
    }
}

/// What a library is asked to do beside its own node.
fn fused(fusion: GpuFusion) -> String {
    match fusion {
        GpuFusion::None => String::new(),
        GpuFusion::Epilogue { .. } => ", with the next step if it can".into(),
        GpuFusion::Score(_) => ", with a score function".into(),
        GpuFusion::Products(count) => format!(", with the next {count} if it can"),
    }
}
