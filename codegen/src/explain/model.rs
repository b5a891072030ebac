//! A model as text: its fused graph, and for each gear the kernel and the buffer of every step.

use std::fmt::Write;

use gearsmith_core::{Contraction, Listed};

use crate::graph::{Entry, Memory, infer};
use crate::language::Form;
use crate::lower::{Pool, Step, Variant};

pub(super) fn graph(entry: &Entry) -> String {
    let shapes = infer(entry, &entry.ranges(None), &[]).map(|inferred| inferred.shapes).unwrap_or_default();
    let name = |&value: &usize| entry.values[value].name.escape_debug().to_string();
    let result = |value: &usize| {
        let shape = shapes.get(*value).and_then(Option::as_ref).map(|shape| Listed(shape).to_string());
        format!(
            "{}: {}{}",
            name(value),
            entry.values[*value].dtype.unwrap_or(entry.dtypes[0]),
            shape.unwrap_or_default()
        )
    };
    let (mut text, mut epilogue) = (format!("\n  graph of {} nodes\n", entry.nodes.len()), 0);
    for (index, node) in entry.nodes.iter().enumerate() {
        let outputs: Vec<String> = node.outputs.iter().flatten().map(result).collect();
        let reads = if let Form::Move(own, _) = &node.operator.form { own.reads() } else { usize::MAX };
        let inputs: Vec<String> = node.inputs.iter().flatten().take(reads).map(name).collect();
        let (kind, outputs, inputs) = (&node.operator.name.value, outputs.join(", "), inputs.join(", "));
        let _ = write!(
            text,
            "    {index:>4}  {}{kind}({inputs}) -> {outputs}",
            if epilogue > 0 { "+ epilogue " } else { "" }
        );
        let _ = match node.labels() {
            [] => Ok(()),
            [only] => write!(text, "  # {}", only.name.escape_debug()),
            [first, rest @ ..] => write!(text, "  # {} and {} more", first.name.escape_debug(), rest.len()),
        };
        let is_quick = matches!(node.contraction(), Some(Contraction::Attention(attention)) if attention.quick);
        text += if is_quick || node.is_quick(&entry.options) { ", high_performance\n" } else { "\n" };
        epilogue = if epilogue > 0 { epilogue - 1 } else { node.epilogue };
    }
    text
}

pub(super) fn gear(pool: &Pool, entry: &Entry, variant: &Variant) -> String {
    let memory = infer(entry, &entry.ranges(variant.gear), &[])
        .ok()
        .and_then(|shapes| Memory::of(entry, &shapes, variant.backend));
    let Some(Memory { placement, lifetimes, bytes, is_view }) = memory else {
        return format!("    key {}; tilings and the memory plan are made at plan time\n", variant.key);
    };
    let (key, total, apart) =
        (variant.key, placement.bytes, bytes.iter().fold(0, |sum: usize, &own| sum.saturating_add(own)));
    let mut text =
        format!("    key {key}; memory plan: {total} bytes of workspace for intermediates of {apart} bytes in all\n");
    for (index, (node, step)) in entry.nodes.iter().zip(&variant.steps).enumerate() {
        let kernel = match step {
            _ if is_view[index] => "view, with no copy",
            Step::Exact { kernel, .. } | Step::Tile { kernel } | Step::OnHost { kernel } => &pool.kernels[*kernel].name,
            Step::Open { kernels, .. } => &pool.kernels[kernels[0]].name,
            Step::Contract { blocking: Some(blocking), .. } => pool.blockings[*blocking].item.path.symbol(),
            Step::Cuda { kernels, .. } => &pool.cuda_kernels[kernels[0]].name,
            Step::OnGpu(runner) => *runner,
            _ => &node.operator.name.value,
        };
        let _ = write!(text, "    {index:>4}  {kernel}");
        let _ = super::tiling(pool, step).map(|tiling| write!(text, " ({tiling})"));
        for (value, (_, last)) in
            node.outputs.iter().flatten().filter_map(|&value| Some((value, lifetimes.steps(value)?)))
        {
            let _ = write!(text, ": {} bytes at {}, until step {last}", bytes[value], placement.offsets[value]);
        }
        text.push('\n');
    }
    text
}
