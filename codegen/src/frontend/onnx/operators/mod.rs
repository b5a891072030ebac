//! ONNX's operators, each as a function from its node to its outputs. The manual's list comes from these tables.

mod attention;
mod elementwise;
mod indexing;
mod norms;
mod products;
mod reductions;
mod resize;
mod shapes;
mod transposed;
mod windows;

use super::node::{Node, Outputs};
use crate::ir::builder::Tensor;

type Import = for<'a, 'g> fn(&Node<'a, 'g>) -> Outputs<'g>;

/// A name, what is not supported of it, and its function.
type Operator = (&'static str, &'static str, Import);

pub(super) const GROUPS: [(&str, &[Operator]); 9] = [
    ("Elementwise", elementwise::OPERATORS),
    ("Shapes", shapes::OPERATORS),
    ("Indexing", indexing::OPERATORS),
    ("Resizing", resize::OPERATORS),
    ("Reductions", reductions::OPERATORS),
    ("Norms", norms::OPERATORS),
    ("Products", products::OPERATORS),
    ("Windows", windows::OPERATORS),
    ("Attention", attention::OPERATORS),
];

pub(super) fn find(kind: &str) -> Option<Import> {
    GROUPS.iter().flat_map(|group| group.1).find(|operator| operator.0 == kind).map(|operator| operator.2)
}

/// Gives a node's first result the float type of its first float input, as ONNX does. What an operator is composed of
/// may be wider.
pub(super) fn typed<'g>(kind: &str, node: &Node<'_, 'g>, mut outputs: Vec<Tensor<'g>>) -> Outputs<'g> {
    let mut floats = node.inputs.iter().flatten().filter(|input| input.dtype.is_float());
    let lead = match kind {
        "Cast" | "CastLike" => None,
        "RMSNormalization" => floats.next_back(),
        _ => floats.next(),
    };
    if let Some((lead, first)) = lead.zip(outputs.first_mut()).filter(|(_, first)| first.dtype.is_float()) {
        *first = first.cast(lead.dtype)?;
    }
    Ok(outputs)
}

pub(super) fn refusal(kind: &str, domain: &str) -> String {
    match kind {
        _ if !super::is_standard(domain) => format!("this operator of `{domain}` is not supported; `op_name_map` can send it to a kernel of yours"),
        "NonZero" | "Compress" | "Unique" | "NonMaxSuppression" => {
            "the shape of its result depends on data, but shapes must follow from the input shapes; `out_nodes` can end the model before it".into()
        }
        _ => "this operator is not supported; docs/onnx.md lists those that are".into(),
    }
}
