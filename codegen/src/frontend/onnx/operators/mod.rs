//! ONNX's operators, each as a function from its node to its outputs. The manual's list comes from these tables.

mod attention;
mod elementwise;
mod indexing;
mod linear;
mod microsoft;
mod norms;
mod products;
mod quantized;
mod reductions;
mod resize;
mod shapes;
mod transformers;
mod transposed;
mod windows;

use super::node::{Node, Outputs};
use crate::ir::builder::{Built, Tensor};

type Import = for<'a, 'g> fn(&Node<'a, 'g>) -> Outputs<'g>;

/// A name, what is not supported of it, and its function.
type Operator = (&'static str, &'static str, Import);

pub(super) const GROUPS: [(&str, &[Operator]); 12] = [
    ("Elementwise", elementwise::OPERATORS),
    ("Shapes", shapes::OPERATORS),
    ("Indexing", indexing::OPERATORS),
    ("Resizing", resize::OPERATORS),
    ("Reductions", reductions::OPERATORS),
    ("Norms", norms::OPERATORS),
    ("Products", products::OPERATORS),
    ("Windows", windows::OPERATORS),
    ("Attention", attention::OPERATORS),
    ("Quantised", quantized::OPERATORS),
    (microsoft::DOMAIN, microsoft::OPERATORS),
    (microsoft::DOMAIN, transformers::OPERATORS),
];

pub(super) fn find(kind: &str, domain: &str) -> Option<Import> {
    let is_of_domain = |name: &str| if name == microsoft::DOMAIN { name == domain } else { super::is_standard(domain) };
    let operators = GROUPS.iter().filter(|group| is_of_domain(group.0)).flat_map(|group| group.1);
    operators.into_iter().find(|operator| operator.0 == kind).map(|operator| operator.2)
}

impl<'g> Node<'_, 'g> {
    /// `x` plus an input, if that is there.
    fn plus_optional(&self, x: Tensor<'g>, position: usize) -> Built<'g> {
        self.optional(position).map_or(Ok(x), |bias| x.plus(bias))
    }

    /// The first result of a standard operator that has its attributes, but these inputs.
    fn as_if(&self, kind: &str, inputs: Vec<Option<Tensor<'g>>>) -> Built<'g> {
        let node = self.with_inputs(inputs);
        let outputs = find(kind, "").expect("it is a standard operator")(&node);
        self.attributes.swap(&node.attributes);
        Ok(outputs?[0])
    }
}

/// Gives a node's first result the float type of its first float input, as ONNX does. What an operator is composed of
/// may be wider.
pub(super) fn typed<'g>(kind: &str, node: &Node<'_, 'g>, mut outputs: Vec<Tensor<'g>>) -> Outputs<'g> {
    let mut floats = node.inputs.iter().flatten().filter(|input| input.dtype.is_float());
    let lead = match kind {
        "Cast" | "CastLike" | "DequantizeLinear" => None,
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
