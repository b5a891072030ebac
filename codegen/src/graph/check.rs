//! Finds at build time whatever would make every call of a gear fail.

use gearsmith_core::{Contraction, DType, Listed, element_count, limits};

use super::{Entry, Extent, Node, infer};
use crate::diagnostics::Diagnostics;
use crate::language::Form;

/// Each choice doubles the variants.
const MOST_CHOICES: usize = 6;

/// Returns whether the entry is sound.
pub(crate) fn check(entry: &Entry, diagnostics: &mut Diagnostics) -> bool {
    let errors = diagnostics.errors().count();
    entry.nodes.iter().for_each(|node| check_operands(entry, node, diagnostics));
    for (what, count, limit) in [
        ("optional inputs and run-time switches", entry.choices().len(), MOST_CHOICES),
        ("run-time attributes", entry.arguments.len(), limits::ATTRIBUTES),
    ] {
        if count > limit {
            diagnostics.error(&entry.name.place, format!("this entry has {count} {what}, over the limit of {limit}"));
        }
    }

    // Lowering has the exact count, once maps are merged, but checking so many gears first would take long.
    let unmerged = entry.nodes.iter().filter(|node| !node.operator.is_plain_map()).count();
    let (steps, most) = (entry.gears.len() * entry.dtypes.len() * 2 * unmerged, limits::STEPS);
    if steps > most {
        let message = format!("the variants of this entry have at least {steps} steps, over the limit of {most}");
        diagnostics.error(&entry.name.place, message).help("use fewer gears or dtypes");
        return false;
    }

    // A fault that is there with the dims open is there in every gear, and is told once.
    if let Err((node, cause)) = infer(entry, &entry.ranges(None), &[]) {
        let node = &entry.nodes[node];
        diagnostics.error(
            &node.place,
            if node.origin.is_some() { format!("node {}: {cause}", node.describe()) } else { cause },
        );
        return false;
    }
    for (index, gear) in entry.gears.iter().enumerate() {
        if let Err((node, cause)) = infer(entry, &entry.ranges(Some(index)), &[]) {
            let node = if entry.nodes.len() == 1 && !entry.has_model() {
                String::new()
            } else {
                format!(", node {}", entry.nodes[node].describe())
            };
            diagnostics
                .error(&gear.place, format!("gear {} ({}){node}: {cause}", index + 1, entry.describe_gear(index)));
        }
    }
    if diagnostics.errors().count() == errors {
        check_inputs(entry, diagnostics);
    }
    diagnostics.errors().count() == errors
}

/// Inference sees only the inputs that a node reads.
fn check_inputs(entry: &Entry, diagnostics: &mut Diagnostics) {
    for ranges in (0..entry.gears.len()).map(Some).chain([None]).map(|gear| entry.ranges(gear)) {
        let least = |dim: &Extent| match *dim {
            Extent::Fixed(size) => size,
            Extent::Symbol(index) => ranges[index].0,
        };
        for input in &entry.values[..entry.inputs] {
            let shape: Vec<usize> = input.dims.iter().flatten().map(least).collect();
            if element_count(&shape).is_none() {
                let message = format!("`{}` has shape {}, more than memory can hold", input.name, Listed(&shape));
                diagnostics.error(&entry.name.place, message);
                return;
            }
        }
    }
}

fn check_operands(entry: &Entry, node: &Node, diagnostics: &mut Diagnostics) {
    let kind = &node.operator.name.value;
    for (value, operand) in node
        .inputs
        .iter()
        .zip(&node.operator.inputs)
        .filter_map(|(value, operand)| Some((&entry.values[(*value)?], operand)))
    {
        let (name, dtypes) = (&value.name, value.dtype.as_ref().map_or(&entry.dtypes[..], std::slice::from_ref));
        let expected = match (&node.operator.form, operand.dtype) {
            (Form::Contraction(Contraction::Attention(_)), _) if operand.optional => {
                dtypes.iter().any(|&dtype| !dtype.is_float() && dtype != DType::Bool).then(|| "a float or bool".into())
            }
            (Form::Row { .. } | Form::Contraction(_), _) => {
                dtypes.iter().any(|dtype| !dtype.is_float()).then(|| "a float".to_owned())
            }
            (Form::Move(..), Some(own)) => {
                let class = |dtype: DType| {
                    if dtype.is_float() {
                        "a float"
                    } else if dtype.size() > 1 {
                        "i32 or i64"
                    } else {
                        dtype.name()
                    }
                };
                dtypes.iter().any(|&dtype| class(dtype) != class(own)).then(|| class(own).to_owned())
            }
            (Form::Move(..), None) => None,
            (Form::Tile(_), Some(own)) => (dtypes != [own]).then(|| own.to_string()),
            (Form::Tile(_), None) => (dtypes != entry.dtypes).then(|| "the entry's dtype".to_owned()),
        };
        if let Some(expected) = expected {
            let given = dtypes.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(" or ");
            diagnostics.error(&node.place, format!("`{name}` is {given}, but `{kind}` needs {expected} there"));
        }
        if value.optional && !operand.optional {
            diagnostics.error(&node.place, format!("`{name}` is optional, but `{kind}` cannot do without it"));
        }
    }
}
