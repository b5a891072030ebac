//! Graphs, nodes and values as text, for `explain`, dumps and messages.

use std::fmt::{self, Display};

use gearsmith_core::{Contraction, Listed};

use super::entry::Entry;
use super::graph::{Node, Value, ValueId};
use super::op::Op;

/// A line for each node.
impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (graph, in_epilogue) = (&self.graph, self.graph.in_epilogue());
        let name = |&value: &ValueId| graph.values[value].name.escape_debug().to_string();
        let result = |value: &ValueId| {
            let dtype = graph.values[*value].ty.dtype.unwrap_or(self.dtypes[0]);
            let on_gpu = graph.values[*value].on_gpu.map(|dtype| format!(" ({dtype} on a GPU)")).unwrap_or_default();
            format!("{}: {dtype}{}{on_gpu}", name(value), graph.values[*value].describe_shape())
        };
        for (index, node) in graph.nodes.iter().enumerate() {
            let mut inputs: Vec<String> = node.inputs.iter().map(name).collect();
            node.scalars.iter().for_each(|(position, scalar)| inputs.insert(*position, format!("{scalar:?}")));
            let outputs: Vec<String> = node.outputs.iter().map(result).collect();
            let mark = if in_epilogue[index] {
                "+ epilogue "
            } else if node.is_joined {
                "+ joined "
            } else {
                ""
            };
            write!(f, "    {index:>4}  {mark}{}({}) -> {}", node.kind, inputs.join(", "), outputs.join(", "))?;
            match node.labels() {
                [] => {}
                [only] => write!(f, "  # {}", only.name.escape_debug())?,
                [first, rest @ ..] => write!(f, "  # {} and {} more", first.name.escape_debug(), rest.len())?,
            }
            let is_quick = matches!(node.op, Op::Contract(Contraction::Attention(attention)) if attention.quick);
            f.write_str(if is_quick || node.is_quick(&self.options) { ", high_performance\n" } else { "\n" })?;
        }
        Ok(())
    }
}

/// As "`/layer.0/Add` (add)", or only its kind if it comes from no model.
impl Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.labels().first() {
            Some(label) => write!(f, "`{}` ({})", label.name, label.kind),
            None => write!(f, "`{}`", self.kind),
        }
    }
}

impl Value {
    /// As `gamma: f32[4096]`, with as much as is declared.
    pub fn describe(&self) -> String {
        let dims = self.is_declared.then(|| self.describe_shape());
        let declared: String = self.ty.dtype.map(|dtype| dtype.to_string()).into_iter().chain(dims).collect();
        let name = format!("{}{}", self.name, if self.optional { "?" } else { "" });
        if declared.is_empty() { name } else { format!("{name}: {declared}") }
    }

    /// It is empty if only a call can tell.
    pub fn describe_shape(&self) -> String {
        self.ty.shape.as_ref().map_or_else(String::new, |shape| Listed(shape).to_string())
    }
}
