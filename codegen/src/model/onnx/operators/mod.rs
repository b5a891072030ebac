//! ONNX's operators, each as a function from its node to its outputs. The manual's list comes from these tables.

mod attention;
mod elementwise;
mod indexing;
mod norms;
mod products;
mod reductions;
mod resize;
mod shapes;
mod windows;

use super::node::{Node, Outputs};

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

pub(super) fn refusal(kind: &str, domain: &str) -> String {
    match kind {
        _ if !super::is_standard(domain) => format!("this operator of `{domain}` is not supported; `op_name_map` can send it to a kernel of yours"),
        "NonZero" | "Compress" | "Unique" | "NonMaxSuppression" => {
            "the shape of its result depends on data, but shapes must follow from the input shapes; `out_nodes` can end the model before it".into()
        }
        _ => "this operator is not supported; docs/onnx.md lists those that are".into(),
    }
}
