//! The parts of a transformer that ONNX Runtime's optimiser fuses, its quantiser rewrites, or its ranks share.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, Dim, DimOp, Listed, Move};

use super::Operator;
use super::attention::by_head;
use super::indexing::diagonals;
use super::reductions::sum;
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::ir::builder::Tensor;
use crate::ir::{Expr, Literal};

const OF_ATTENTION: &str = "`do_rotary`, a shared cache, and a mask with starts or of rank 4";

pub(super) const OPERATORS: &[Operator] = &[
    ("AllReduce", "integers", all_reduce),
    ("Gelu", "", |it| gelu(it, true)),
    ("BiasGelu", "", |it| gelu(it, true)),
    ("FastGelu", "", |it| gelu(it, false)),
    ("SkipLayerNormalization", "", |it| {
        let sum = it.plus_optional(it.input(0)?, 4)?.plus(it.input(1)?)?;
        Ok([normed(it, sum, [it.optional(2), it.optional(3)])?, vec![sum]].concat())
    }),
    ("EmbedLayerNormalization", "", |it| embed(it, &|position| Ok(it.optional(position)), it.optional(8))),
    ("QEmbedLayerNormalization", "", |it| {
        let floats = |at: usize, x| it.linear(x, [at + 6, at + 11], 0)?.dequantize(x, it.span(at)?, false);
        embed(it, &|position| it.optional(position).map(|x| floats(position, x)).transpose(), None)
    }),
    ("Attention", OF_ATTENTION, |it| attention(it, it.ranked(0, 3..=3)?.matmul(it.input(1)?)?, [3, 4], it.optional(5))),
    ("QAttention", OF_ATTENTION, |it| {
        let floats = |at: usize, x| it.linear(x, [at + 3, at + 6], -1)?.dequantize(x, it.span(at)?, false);
        attention(it, floats(0, it.ranked(0, 3..=3)?)?.matmul(floats(1, it.input(1)?)?)?, [5, 8], None)
    }),
];

fn gelu<'g>(node: &Node<'_, 'g>, erf: bool) -> Outputs<'g> {
    one(node.plus_optional(node.input(0)?, 1)?.kernel("gelu", &[], &[Literal::Approximate { erf }]))
}

/// The result, the mean and the inverse of the deviation.
fn normed<'g>(node: &Node<'_, 'g>, x: Tensor<'g>, [gamma, beta]: [Option<Tensor<'g>>; 2]) -> Outputs<'g> {
    let settings = [Literal::Int(x.rank() as i64 - 1), Literal::Float(node.float("epsilon", 1e-12))];
    let affine = [gamma.or(Some(x.number(1.0))), beta.or(Some(x.number(0.0)))];
    (0..3).map(|output| x.kernel_output("layer_norm", &affine, &settings, output)).collect()
}

/// `floats` gives the tables and the parameters of the norm, by their positions.
fn embed<'g>(
    node: &Node<'_, 'g>,
    floats: &dyn Fn(usize) -> Outcome<Option<Tensor<'g>>>,
    positions: Option<Tensor<'g>>,
) -> Outputs<'g> {
    let ids = node.ranked(0, 2..=2)?;
    node.ignore(&["mask_index_type"]);
    let rows = |table: usize, ids| floats(table)?.ok_or(format!("its input {table} is missing"))?.gather(0, ids);
    let total = rows(2, ids)?.plus(rows(3, positions.map_or_else(|| node.graph.count(&ids.shape[1]), Ok)?)?)?;
    let total = node.optional(1).map_or(Ok(total), |segments| total.plus(rows(4, segments)?))?;
    let mask = node.optional(7).map_or_else(|| ids.times(0.0), |mask| mask.combine(Integer::Equal, 1.0))?;
    let lengths = sum(mask.cast(DType::I32)?, &[1])?.reshape(&ids.shape[..1])?;
    Ok(vec![normed(node, total, [floats(5)?, floats(6)?])?[0], lengths, total])
}

/// From the product that has the queries, the keys and the values side by side, and the positions of two inputs.
fn attention<'g>(
    node: &Node<'_, 'g>,
    all: Tensor<'g>,
    [mask, past]: [usize; 2],
    bias: Option<Tensor<'g>>,
) -> Outputs<'g> {
    node.ranked(0, 3..=3).and(node.ranked(1, 2..=2))?;
    node.optional(2).map(|_| node.ranked(2, 1..=1)).transpose()?;
    let (all, heads) = (node.plus_optional(all, 2)?, node.count("num_heads", 0)?);
    let (third, tokens) = (all.shape[2].apply(DimOp::Div, &Expr::constant(3)), &all.shape[1]);
    let widths = match node.list("qkv_hidden_sizes") {
        Some(sizes @ [_, _, _]) => sizes.iter().map(|&size| node.graph.size(&size.into())).collect::<Outcome<_>>()?,
        _ => vec![third; 3],
    };
    if node.flag("do_rotary", false) || node.flag("past_present_share_buffer", false) {
        return Err("`do_rotary` and a shared cache are not supported".into());
    }
    let size = widths[0].apply(DimOp::Div, &Expr::constant(heads));
    let part = |index: usize| {
        let first = widths[..index].iter().fold(Expr::default(), |sum, width| sum.apply(DimOp::Add, width));
        let own = by_head(node, all.slice(2, &first, &widths[index], 1)?, "num_heads", heads as i64)?;
        let earlier = node.optional(past).filter(|_| index > 0);
        earlier.map_or(Ok(own), |_| node.ranked(past, 5..=5)?.at(0, index - 1)?.concat(&[own], 2))
    };
    let (q, k, v) = (part(0)?, part(1)?, part(2)?);
    let scale = match node.float("scale", 0.0) {
        0.0 => (size.known().ok_or("the size of its heads must be fixed")? as f32).sqrt().recip(),
        scale => scale,
    };
    let scores = q.matmul(k.transposed()?)?.times(scale)?;
    let is_hidden = |mask: Tensor<'g>| match mask.rank() {
        1 if !mask.shape[0].differs(&all.shape[0]) => node.graph.count(&k.shape[2])?.less(mask.unsqueeze(1, 3)?)?.not(),
        rank @ (2 | 3) => mask.unsqueeze(1, 4 - rank)?.less(1.0),
        _ => Err(format!("a mask of shape {} is not supported", Listed(&mask.shape))),
    };
    let [zero, low, lowest] =
        [0.0, node.float("mask_filter_value", -10_000.0), f32::MIN].map(|it| node.graph.float(it));
    let masks = [
        node.optional(mask).map(|mask| is_hidden(mask)?.select(low, zero)),
        node.flag("unidirectional", false).then(|| {
            node.graph
                .int(&k.shape[2])
                .minus(node.graph.int(tokens))?
                .less(diagonals(all, tokens, &k.shape[2])?)?
                .select(lowest, zero)
        }),
        bias.map(Ok),
    ];
    let scores = masks.into_iter().flatten().try_fold(scores, |scores, mask| scores.plus(mask?))?;
    let mixed = scores.kernel("softmax", &[], &[Literal::Int(3)])?.matmul(v)?;
    let present = node.wants(1).then(|| k.unsqueeze(0, 1)?.concat(&[v.unsqueeze(0, 1)?], 0));
    [mixed.permute(&[0, 2, 1, 3])?.with_dims(2..4, &widths[2..])].into_iter().chain(present).collect()
}

fn all_reduce<'g>(it: &Node<'_, 'g>) -> Outputs<'g> {
    let sum = |x: Tensor<'g>| match x.dtype.is_float() {
        true => x.moved(Move::AllReduce, &[], &[]),
        false => Err(format!("`{}` is {}, but only floats are summed over ranks", x.name(), x.dtype)),
    };
    (0..it.inputs.len()).map(|position| sum(it.input(position)?)).collect()
}
