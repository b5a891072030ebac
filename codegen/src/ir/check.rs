//! Finds at build time whatever would make every call of a gear fail.

use gearsmith_core::{Contraction, DType, Move, limits};

use super::dim::Expr;
use super::entry::Entry;
use super::graph::Node;
use super::infer::{Fault, check_size};
use super::op::{Map, Op};
use crate::diagnostics::Diagnostics;

/// Each choice doubles the variants.
const MOST_CHOICES: usize = 6;

impl Entry {
    /// Infers its types, and returns whether it is sound.
    pub fn check(&mut self, diagnostics: &mut Diagnostics) -> bool {
        let errors = diagnostics.errors().count();
        self.graph.nodes.iter().for_each(|node| self.check_operands(node, diagnostics));
        for (what, count, limit) in [
            ("optional inputs and run-time switches", self.choices().len(), MOST_CHOICES),
            ("run-time attributes", self.arguments.len(), limits::ATTRIBUTES),
        ] {
            if count > limit {
                diagnostics
                    .error(&self.name.place, format!("this entry has {count} {what}, over the limit of {limit}"));
            }
        }

        // Lowering has the exact count, once maps are merged, but checking so many gears first would take long.
        let unmerged = self.graph.nodes.iter().filter(|node| !node.op.is_plain_map()).count();
        let (steps, most) = (self.gears.len() * self.dtypes.len() * 2 * unmerged, limits::STEPS);
        if steps > most {
            let message = format!("the variants of this entry have at least {steps} steps, over the limit of {most}");
            diagnostics.error(&self.name.place, message).help("use fewer gears or dtypes");
            return false;
        }

        // A fault that is there with the dims open is there in every gear, and is told once.
        if let Err(Fault { node, cause }) = self.infer_types() {
            let node = &self.graph.nodes[node];
            diagnostics.error(&node.place, if node.origin.is_some() { format!("node {node}: {cause}") } else { cause });
            return false;
        }
        for slot in &self.state {
            let Some([input, output]) =
                slot.input.zip(slot.output).map(|(a, b)| [a, b].map(|it| &self.graph.values[it]))
            else {
                continue;
            };
            let shapes = input.ty.shape.as_ref().zip(output.ty.shape.as_ref());
            let differs = shapes.is_some_and(|(a, b)| Expr::shapes_differ(a, b));
            if differs || input.ty.dtype != output.ty.dtype {
                let message = format!("`{}` cannot continue `{}`", output.describe(), input.describe());
                diagnostics.error(&self.name.place, message).help("an output of a state must fit its input");
            }
        }
        if !self.state.is_empty() && self.graph.nodes.iter().any(|it| matches!(it.op, Op::Move(Move::Enter { .. }, _)))
        {
            diagnostics.error(&self.name.place, "a model cannot have both a state and a loop that is not unrolled");
        }
        let is_single = self.graph.nodes.len() == 1 && !self.has_model();
        for (index, gear) in self.gears.iter().enumerate() {
            let Err(Fault { node, cause }) = self.infer(Some(index), &[]) else { continue };
            let node = if is_single { String::new() } else { format!(", node {}", self.graph.nodes[node]) };
            diagnostics
                .error(&gear.place, format!("gear {} ({}){node}: {cause}", index + 1, self.describe_gear(index)));
        }
        if diagnostics.errors().count() == errors
            && let Err(message) = self.check_inputs()
        {
            diagnostics.error(&self.name.place, message);
        }
        diagnostics.errors().count() == errors
    }

    /// Inference sees only the inputs that a node reads.
    fn check_inputs(&self) -> Result<(), String> {
        for ranges in (0..self.gears.len()).map(Some).chain([None]).map(|gear| self.ranges(gear)) {
            for input in self.graph.inputs() {
                let least: Vec<usize> = input.ty.shape.iter().flatten().map(|dim| dim.range(&ranges).0).collect();
                check_size(&Expr::constants(&least), &[]).map_err(|cause| format!("`{}` {cause}", input.name))?;
            }
        }
        Ok(())
    }

    fn check_operands(&self, node: &Node, diagnostics: &mut Diagnostics) {
        let class = |dtype: DType| match dtype {
            _ if dtype.is_float() => "a float",
            DType::I32 | DType::I64 => "i32 or i64",
            _ => dtype.name(),
        };
        for (position, value) in node.reads().into_iter().map(|value| &self.graph.values[value]).enumerate() {
            let (name, kind, is_optional) = (&value.name, &node.kind, node.op.is_optional(position));
            let dtypes = value.ty.dtype.as_ref().map_or(&self.dtypes[..], std::slice::from_ref);
            let unless_like = |own: DType| dtypes.iter().any(|&it| class(it) != class(own)).then(|| class(own));
            let expected = match &node.op {
                Op::Kernel(kernel) => match (kernel.operator.inputs[kernel.inputs[position]].dtype, node.op.tile()) {
                    (Some(own), tile) if tile.is_some() || !own.is_float() => (dtypes != [own]).then(|| own.name()),
                    (_, Some(_)) => (dtypes != self.dtypes).then_some("the entry's dtype"),
                    (_, None) => unless_like(DType::F32),
                },
                Op::Move(Move::Concat { .. }, _) if node.origin.is_none() && position < node.inputs.len() => {
                    match self.graph.values[node.inputs[0]].ty.dtype.filter(|first| !first.is_float()) {
                        Some(first) => (dtypes != [first]).then(|| first.name()),
                        None => unless_like(DType::F32),
                    }
                }
                Op::Contract(Contraction::Attention(_)) if is_optional => {
                    dtypes.iter().any(|&dtype| !dtype.is_float() && dtype != DType::Bool).then_some("a float or bool")
                }
                Op::Contract(_) if node.origin.is_none() => unless_like(DType::F32),
                Op::Move(..)
                | Op::Contract(_)
                | Op::Map(Map::Integer(_) | Map::IntSelect | Map::Cast | Map::Dequantize) => {
                    node.origin.as_ref().and_then(|origin| unless_like(*origin.inputs.get(position)?))
                }
                _ => unless_like(DType::F32),
            };
            if let Some(expected) = expected {
                let given = dtypes.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(" or ");
                diagnostics.error(&node.place, format!("`{name}` is {given}, but `{kind}` needs {expected} there"));
            }
            if value.optional && !is_optional {
                diagnostics.error(&node.place, format!("`{name}` is optional, but `{kind}` cannot do without it"));
            }
        }
    }
}
