//! The passes. [`rewrite`] replaces patterns in a model while it is imported; the others run on every entry's graph.

mod epilogue;
mod exact;
mod layout;
mod memory;
mod merge;
mod order;
mod ranks;
mod recorder;
#[cfg(feature = "onnx")]
pub(crate) mod rewrite;
mod streams;

pub(crate) use memory::Memory;
pub(crate) use streams::check_labels;

use crate::ir::Entry;

type Pass = fn(&mut Entry);

const PASSES: &[(&str, Pass)] = &[
    ("assign_streams", streams::assign_streams),
    ("keep_sums_exact", exact::keep_sums_exact),
    ("fuse_all_reduces", ranks::fuse_all_reduces),
    ("merge_maps", merge::merge_maps),
    ("defer_waiting_nodes", order::defer_waiting_nodes),
    ("fuse_epilogues", epilogue::fuse_epilogues),
    ("join_streams", streams::join_streams),
    ("group_products", order::group_products),
    ("pack_weights", layout::pack_weights),
    ("keep_channels_last", layout::keep_channels_last),
    ("infer_types", |entry| _ = entry.infer_types().expect("the entry was checked")),
    ("join_products", order::join_products),
];

/// Fuses, orders and lays out the graph of an entry that has passed its check.
pub(crate) fn optimize(entry: &mut Entry) {
    debug_assert_eq!(entry.verify(), Ok(()), "before the passes");
    for (name, pass) in PASSES {
        pass(entry);
        debug_assert_eq!(entry.verify(), Ok(()), "after {name}");
    }
}
