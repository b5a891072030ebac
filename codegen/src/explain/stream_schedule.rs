//! The parts and the streams of a graph, as text.

use std::fmt::Write;

use gearsmith_core::{Part, PartKind, StreamSchedule};

use crate::Backend;
use crate::ir::{Entry, Value, ValueId};

/// It is empty where there is nothing to tell: one recorded part on one stream of the CPU, or for one node.
pub(super) fn of(entry: &Entry, backend: Backend) -> String {
    let StreamSchedule { streams, turns, parts } = entry.stream_schedule(backend);
    let is_plain = streams == 1 && parts.iter().all(|part| part.kind == PartKind::Recorded);
    if is_plain && (backend == Backend::Cpu || turns.len() == 1) {
        return String::new();
    }
    let copies = |values: &[ValueId]| {
        let copy = |value: &Value| format!("{}{}", value.name.escape_debug(), value.describe_shape());
        values.iter().map(|&value| copy(&entry.graph.values[value])).collect::<Vec<_>>().join(", ")
    };

    let mut text = format!("\n  schedule on {backend}\n");
    for (number, Part { steps, kind }) in (1..).zip(&parts) {
        let (first, node) = (steps.start, &entry.graph.nodes[steps.start]);
        let how = match *kind {
            PartKind::Recorded => "recorded as one unit".into(),
            PartKind::NodeByNode => "node by node".into(),
            PartKind::OnHost { after } => {
                let beside = if after < first { format!(", beside {}", nodes(after..first)) } else { String::new() };
                let [inputs, outputs] = [&node.inputs, &node.outputs].map(|values| copies(values));
                format!("{node} on the host{beside}; copies {inputs} there and {outputs} back")
            }
        };
        let _ = writeln!(text, "    part {number}: {}, {how}", nodes(steps.clone()));
    }
    for stream in (0..streams).filter(|_| streams > 1) {
        let own: Vec<usize> = (0..turns.len()).filter(|&step| turns[step].stream == stream).collect();
        let name = match stream.checked_sub(1).map(|label| entry.stream_labels.get(label)) {
            None => "the caller's".into(),
            Some(Some(label)) => format!("`{}`", label.escape_debug()),
            Some(None) => "the host's".into(),
        };
        let _ = writeln!(text, "    stream {stream}, {name}: {}", nodes(own.iter().copied()));
        for &step in own.iter().filter(|&&step| !turns[step].waits.is_empty()) {
            let _ = writeln!(text, "      node {step} waits for {}", nodes(turns[step].waits.iter().rev().copied()));
        }
    }
    text
}

/// As `nodes 0-3, 7`.
fn nodes(numbers: impl Iterator<Item = usize>) -> String {
    let numbers: Vec<usize> = numbers.collect();
    let run = |run: &[usize]| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() };
    let runs: Vec<String> = numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    match numbers.len() {
        0 => "no nodes".into(),
        count => format!("node{} {}", if count == 1 { "" } else { "s" }, runs.join(", ")),
    }
}
