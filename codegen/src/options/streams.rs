//! The options that schedule nodes.

use std::collections::HashMap;
use std::sync::Arc;

use gearsmith_core::{Scheduling, limits};

use super::Options;
use super::files::{Mark, Row, lines};
use crate::diagnostics::Diagnostics;
use crate::source::{Source, Text};
use crate::span::Span;

/// A row for each node of a `stream_label_file`, with its label as the key.
pub(super) fn read(source: &Arc<Source>, diagnostics: &mut Diagnostics) -> Vec<Row> {
    let (mut rows, mut labels, mut label_of) = (Vec::new(), Vec::new(), HashMap::new());
    for line in lines(source, Mark::First(':'), &[""], "`label:node1,node2`", diagnostics) {
        let label = &line.key.value;
        if !labels.contains(label) {
            labels.push(label.clone());
        }
        if labels.len() > limits::STREAM_LABELS {
            diagnostics.error(&line.key.place, format!("this label is over the limit of {}", limits::STREAM_LABELS));
            break;
        }
        for node in Span::new(&line.value).split(',').map(Span::unquoted).filter(|node| !node.is_empty()) {
            match label_of.insert(node.as_str().to_owned(), label.clone()) {
                Some(other) if other != *label => {
                    diagnostics.error(&node.place(), format!("`{node}` already has the label `{other}`"));
                }
                _ => rows.push(Row { value: node.to_text(), key: line.key.clone(), section: line.section }),
            }
        }
    }
    rows
}

impl Options {
    /// Each label and the names of its nodes, in written order.
    pub fn stream_labels(&self) -> Vec<(Text, Vec<Text>)> {
        let mut labels: Vec<(Text, Vec<Text>)> = Vec::new();
        for Row { key, value, .. } in self.rows("stream_label_file") {
            match labels.iter_mut().find(|(label, _)| label.value == key.value) {
                Some((_, nodes)) => nodes.push(value.clone()),
                None => labels.push((key.clone(), vec![value.clone()])),
            }
        }
        labels
    }

    pub fn single_stream(&self) -> bool {
        self.is("ge.enableSingleStream", "true")
    }

    pub fn scheduling(&self) -> Scheduling {
        const PART: &str = "ge.exec.static_model_ops_lower_limit";
        Scheduling {
            overlaps_host: self.is("ac_parallel_enable", "true") && !self.single_stream(),
            least_part: self.count(PART).or(Scheduling::DEFAULT.least_part).filter(|_| !self.is(PART, "-1")),
            least_graph: self.count("ge.exec.hostSchedulingMaxThreshold").unwrap_or(Scheduling::DEFAULT.least_graph),
        }
    }
}
