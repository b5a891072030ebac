//! ONNX's operators, each as a function from its node to its outputs. The manual's list comes from these tables.

mod attention;
mod convolutions;
mod elementwise;
mod fused;
mod indexing;
mod linear;
mod losses;
mod microsoft;
mod norms;
mod products;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod resize;
mod sampling;
mod selection;
mod shapes;
mod signals;
mod taps;
mod transformers;
mod transposed;
mod trigonometry;
mod upgrades;
mod windows;

use super::node::{Attributes, Node, Outputs};
use super::proto::Attribute;
use crate::ir::builder::{Built, Tensor};

type Import = for<'a, 'g> fn(&Node<'a, 'g>) -> Outputs<'g>;

/// A name, what is not supported of it, and its function.
type Operator = (&'static str, &'static str, Import);

pub(super) const GROUPS: [(&str, &[Operator]); 22] = [
    ("Elementwise", elementwise::OPERATORS),
    ("Trigonometry", trigonometry::OPERATORS),
    ("Shapes", shapes::OPERATORS),
    ("Indexing", indexing::OPERATORS),
    ("Lengths from data", selection::OPERATORS),
    ("Resizing", resize::OPERATORS),
    ("Sampling", sampling::OPERATORS),
    ("Reductions", reductions::OPERATORS),
    ("Norms", norms::OPERATORS),
    ("Products", products::OPERATORS),
    ("Windows", windows::OPERATORS),
    ("Other windows", taps::OPERATORS),
    ("Recurrent", recurrent::OPERATORS),
    ("Signals", signals::OPERATORS),
    ("Losses", losses::OPERATORS),
    ("Random", random::OPERATORS),
    ("Of older opsets", upgrades::OPERATORS),
    ("Attention", attention::OPERATORS),
    ("Quantised", quantized::OPERATORS),
    (microsoft::DOMAIN, microsoft::OPERATORS),
    (microsoft::DOMAIN, transformers::OPERATORS),
    (microsoft::DOMAIN, fused::OPERATORS),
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

    /// The results of a standard operator that has its attributes, but these inputs.
    fn forward(&self, kind: &str, inputs: Vec<Option<Tensor<'g>>>) -> Outputs<'g> {
        find(kind, "").expect("it is a standard operator")(&self.with_inputs(inputs))
    }

    fn as_if(&self, kind: &str, inputs: Vec<Option<Tensor<'g>>>) -> Built<'g> {
        Ok(self.forward(kind, inputs)?[0])
    }

    /// The first result of a standard operator with these inputs and attributes.
    fn call<const N: usize>(
        &self,
        kind: &str,
        inputs: [impl Into<Option<Tensor<'g>>>; N],
        given: &[(&str, Given<'_>)],
    ) -> Built<'g> {
        let attribute = |(_, value): &(_, Given<'_>)| match *value {
            Given::Int(int) => Attribute { int, ..Attribute::default() },
            Given::Float(float) => Attribute { float, ..Attribute::default() },
            Given::Ints(ints) => Attribute { ints: ints.into(), ..Attribute::default() },
            Given::Word(word) => Attribute { text: word.into(), ..Attribute::default() },
        };
        let attributes = Vec::from_iter(given.iter().map(attribute));
        let node = Node {
            continues_state: false,
            graph: self.graph,
            opset: 23,
            feeds_product: self.feeds_product,
            inputs: inputs.map(Into::into).into(),
            spans: vec![None; N],
            span_of_result: None.into(),
            outputs: &self.outputs[..1],
            attributes: Attributes::new(given.iter().map(|it| it.0).zip(&attributes).collect()),
        };
        Ok(find(kind, "").expect("it is a standard operator")(&node)?[0])
    }
}

/// The value of an attribute.
#[derive(Clone, Copy)]
enum Given<'a> {
    Int(i64),
    Float(f32),
    Ints(&'a [i64]),
    Word(&'a str),
}

/// The results of a known operator. They have the float type of its first float input, as in ONNX, though what the
/// operator is composed of may be wider.
pub(super) fn import<'g>(kind: &str, domain: &str, node: &Node<'_, 'g>) -> Outputs<'g> {
    let is_older = |it: &&(&str, i64, _)| node.opset < it.1 && it.0.split(' ').any(|name| name == kind);
    let mut outputs = match upgrades::UPGRADES.iter().filter(|_| super::is_standard(domain)).find(is_older) {
        Some(upgrade) => upgrade.2(node, kind),
        None => find(kind, domain).expect("it is known")(node),
    }?;
    let mut floats = node.inputs.iter().flatten().filter(|input| input.dtype.is_float());
    let lead = match kind {
        "Cast" | "CastLike" | "BitCast" | "DequantizeLinear" | "EyeLike" | "OneHot" | "Bernoulli"
        | "RandomNormalLike" | "RandomUniformLike" => None,
        "RMSNormalization" | "SimplifiedLayerNormalization" => floats.next_back(),
        _ => floats.next(),
    };
    let count = if ["LSTM", "GRU", "RNN"].contains(&kind) { 3 } else { 1 };
    for (lead, output) in
        std::iter::repeat_n(lead, count).flatten().zip(&mut outputs).filter(|it| it.1.dtype.is_float())
    {
        *output = output.cast(lead.dtype)?;
    }
    Ok(outputs)
}

pub(super) fn refusal(domain: &str) -> String {
    match super::is_standard(domain) {
        true => "this operator is not supported; docs/onnx.md lists those that are".into(),
        false => {
            format!("this operator of `{domain}` is not supported; `op_name_map` can send it to a kernel of yours")
        }
    }
}
