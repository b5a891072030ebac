//! The text that a bank's keys are digests of. A change to it makes every bank stale.

use std::collections::HashSet;
use std::fmt::Write;

use gearsmith_core::{Contraction, Listed};

use super::{Key, Kind};
use crate::ir::{Entry, Expr, Layout, Op};

/// A contraction as text. A window or a cap is mentioned only if attention has one.
pub(crate) fn described(contraction: &Contraction) -> String {
    format!("{contraction:?}").replace(", window: None", "").replace(", cap: None", "")
}

/// How an entry's nodes are connected, and what they are.
pub(crate) fn structure(entry: &Entry) -> String {
    let mut text = format!("{:?} {:?}", entry.options.weight_dtype(), entry.options.deterministic());
    for value in &entry.graph.values {
        let dim = |dim: &Expr| dim.as_symbol().map_or_else(|| format!("Fixed({dim})"), |it| format!("Symbol({it})"));
        let dims =
            value.declared_shape().map(|dims| format!("Some({})", Listed(&Vec::from_iter(dims.iter().map(dim)))));
        let (dims, is_nhwc) = (dims.as_deref().unwrap_or("None"), value.ty.layout == Layout::ChannelsLast);
        let _ = write!(text, "\n{:?} {dims} {is_nhwc}", value.ty.dtype);
    }
    for node in &entry.graph.nodes {
        let [mut inputs, mut outputs] =
            [node.reads(), node.outputs.clone()].map(|all| Vec::from_iter(all.into_iter().map(Some)));
        let (mut settings, mut details, mut seen) = (&[][..], String::new(), HashSet::new());
        match &node.op {
            Op::Kernel(own) => {
                (inputs, outputs, settings) =
                    (own.spread_inputs(&node.inputs), own.spread_outputs(&node.outputs), &own.settings);
            }
            Op::Contract(own) => {
                let slots = match own {
                    Contraction::Pooling(_) => 1,
                    Contraction::Product(_) | Contraction::Convolution(_) => 3,
                    Contraction::Attention(_) => 4 + usize::from(node.origin.is_some()),
                };
                inputs.resize(slots, None);
                details = format!(" {}", described(own));
            }
            Op::Move(own, _) => details = format!(" {own:?} {:?}", node.sizes()),
            _ => inputs.retain(|&input| seen.insert(input)),
        }
        let _ = write!(text, "\n{} {inputs:?} {outputs:?} {settings:?} {}{details}", node.kind, node.epilogue);
    }
    text
}

/// The key of an entry that tuning has not changed.
pub(crate) fn graph_key(entry: &Entry) -> Key {
    let gears: Vec<_> = entry.gears.iter().map(|gear| &gear.ranges).collect();
    let content = format!("{} {gears:?} {:?}", structure(entry), entry.dtypes);
    Key::new(Kind::Graph, &content, format!("gears: {}", gears.len()))
}
