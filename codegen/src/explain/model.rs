//! A model as text: for each gear the kernel and the buffer of every step.

use std::fmt::Write;

use crate::ir::{Entry, ValueId};
use crate::lower::{Pool, Step, Variant};
use crate::passes::Memory;

pub(super) fn gear(pool: &Pool, entry: &Entry, variant: &Variant) -> String {
    let Some(Memory { arena, lifetimes, bytes, is_view }) = Memory::of(entry, variant.gear, variant.backend) else {
        return format!("    key {}; tilings and the memory plan are made at plan time\n", variant.key);
    };
    let (key, total, apart) =
        (variant.key, arena.bytes, bytes.iter().fold(0, |sum: usize, &own| sum.saturating_add(own)));
    let mut text =
        format!("    key {key}; memory plan: {total} bytes of workspace for intermediates of {apart} bytes in all\n");
    for (index, (node, step)) in entry.graph.nodes.iter().zip(&variant.steps).enumerate() {
        let kernel = match step {
            _ if is_view[index] => "view, with no copy",
            Step::Exact { kernel, .. } | Step::Tile { kernel } | Step::OnHost { kernel } => &pool.kernels[*kernel].name,
            Step::Open { kernels, .. } => &pool.kernels[kernels[0]].name,
            Step::Contract { blocking: Some(blocking), .. } => pool.blockings[*blocking].item.path.symbol(),
            Step::Cuda { kernels, .. } => &pool.cuda_kernels[kernels[0]].name,
            Step::OnGpu(runner, fusion) => &format!("{runner}{}", super::fused(*fusion)),
            _ => &node.kind,
        };
        let _ = write!(text, "    {index:>4}  {kernel}");
        let _ = super::tiling(pool, step).map(|tiling| write!(text, " ({tiling})"));
        for (value, (_, last)) in
            node.outputs.iter().filter_map(|&ValueId(value)| Some((value, lifetimes.steps(value)?)))
        {
            let _ = write!(text, ": {} bytes at {}, until step {last}", bytes[value], arena.offsets[value]);
        }
        text.push('\n');
    }
    text
}
