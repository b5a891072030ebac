//! A node that `op_name_map` sends to a kernel. Inputs and outputs go by position, and attributes by name.

use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::attributes;
use crate::frontend::onnx::node::{Node, Outputs};
use crate::frontend::onnx::proto::{Attribute, AttributeType};
use crate::frontend::registry::Registry;
use crate::options::Options;
use crate::source::Text;

pub(super) fn import<'g>(node: &Node<'_, 'g>, kernel: &Text, registry: &Registry, options: &Options) -> Outputs<'g> {
    let (mut diagnostics, place) = (Diagnostics::default(), &kernel.place);
    let attribute = |(name, it): (&str, &Attribute)| {
        let kind = match it {
            _ if it.is(AttributeType::Float) => Kind::Float(it.float.into()),
            _ if it.is(AttributeType::Int) => Kind::Int(it.int.into()),
            _ if it.is(AttributeType::String) => Kind::Text(String::from_utf8_lossy(&it.text).into()),
            _ => Kind::List(Vec::new()),
        };
        (Text { value: name.into(), place: place.clone() }, Value { kind, place: place.clone() })
    };
    let attrs = Kind::Table(Table { entries: node.attributes.unread.take().into_iter().map(attribute).collect() });
    let found = registry.find(kernel, options.load_priority(), &[], &mut diagnostics).and_then(|operator| {
        let attrs = Value { kind: attrs, place: place.clone() };
        Some((attributes::settle(&operator, Some(&attrs), &[], place, &mut diagnostics)?.0, operator))
    });
    let messages = || diagnostics.errors().map(|error| &*error.message).collect::<Vec<_>>().join("; ");
    let (settings, operator) =
        found.ok_or_else(|| format!("`op_name_map` sends it to `{}`, but {}", kernel.value, messages()))?;
    let lacks =
        operator.inputs.iter().enumerate().any(|(index, input)| !input.optional && node.optional(index).is_none());
    if lacks || node.inputs.len() > operator.inputs.len() {
        return Err(format!(
            "it has {} inputs, but `{}` takes {}",
            node.inputs.len(),
            kernel.value,
            operator.inputs.len()
        ));
    }
    (0..operator.outputs.len())
        .map(|output| node.graph.apply(&operator, &node.inputs, settings.clone(), output))
        .collect()
}
