//! The invariants of a graph. A front end or a pass that breaks one has a bug.

use super::dim::Expr;
use super::entry::Entry;
use super::op::Op;

impl Entry {
    /// Says which invariant does not hold.
    pub fn verify(&self) -> Result<(), String> {
        let graph = &self.graph;
        let mut is_ready: Vec<bool> = graph.values.iter().map(|value| value.is_declared).collect();
        for (index, node) in graph.nodes.iter().enumerate() {
            let has_operands = match &node.op {
                Op::Input(_) | Op::Constant(_) | Op::Known(_) => false,
                Op::Kernel(own) => (own.inputs.len(), own.outputs.len()) == (node.inputs.len(), node.outputs.len()),
                Op::Map(_) | Op::Contract(_) => node.outputs.len() == 1,
                Op::Move(own, _) => (own.reads(), 1) == (node.inputs.len(), node.outputs.len()),
            };
            let maps = graph.nodes[index + 1..].iter().take(node.epilogue);
            let fault = match maps.filter(|map| map.op.is_map() && map.stream == node.stream).count() {
                _ if !has_operands => "lacks the operands of its operation",
                _ if node.reads().iter().any(|&value| !is_ready[value]) => "reads a value before that is written",
                _ if node.outputs.iter().any(|&value| is_ready[value]) => "writes a value again",
                maps if maps < node.epilogue => "is not followed by its epilogue",
                _ => {
                    node.outputs.iter().for_each(|&value| is_ready[value] = true);
                    continue;
                }
            };
            return Err(format!("node {index} {fault}"));
        }
        let inferred = self.infer(None, &[]).map_err(|fault| format!("node {}: {}", fault.node, fault.cause))?;
        for ((id, value), shape) in graph.ids().zip(&graph.values).zip(&inferred.shapes) {
            let shapes = value.ty.shape.as_ref().zip(shape.as_ref());
            if shapes.is_some_and(|(a, b)| Expr::shapes_differ(a, b)) {
                return Err(format!("`{}` has changed its shape", value.name));
            } else if graph.is_external(id) && !is_ready[id] {
                return Err(format!("no node writes `{}`", value.name));
            }
        }
        Ok(())
    }
}
