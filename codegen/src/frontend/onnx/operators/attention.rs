//! `Attention` and `RotaryEmbedding`, as the primitives that other exporters write out. A later pass fuses the former.

use gearsmith_core::moves::Integer;
use gearsmith_core::{DType, Dim, DimOp};

use super::Operator;
use super::indexing::{diagonals, surrounded};
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::{Compare, Unary};
use crate::ir::{Expr, Int, Literal};

pub(super) const OPERATORS: &[Operator] = &[("Attention", "", attention), ("RotaryEmbedding", "", rotary)];

/// As `[batch, heads, tokens, size]`.
pub(super) fn by_head<'g>(node: &Node<'_, 'g>, x: Tensor<'g>, name: &str, heads: i64) -> Built<'g> {
    if x.rank() == 4 {
        return Ok(x);
    }
    let heads = Expr::constant(node.positive(name, heads)?);
    x.with_dims(2..3, &[heads.clone(), x.shape[2].apply(DimOp::Div, &heads)])?.permute(&[0, 2, 1, 3])
}

/// From `[batch, heads, tokens, size]` to `[batch, tokens, heads · size]`.
pub(super) fn by_token(y: Tensor<'_>) -> Built<'_> {
    y.permute(&[0, 2, 1, 3])?.with_dims(2..4, &[y.shape[1].apply(DimOp::Mul, &y.shape[3])])
}

/// Back to the rank of the first input.
fn like_the_input<'g>(node: &Node<'_, 'g>, y: Tensor<'g>) -> Built<'g> {
    if node.input(0)?.rank() == 4 { Ok(y) } else { by_token(y) }
}

fn attention<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (q, key_heads) = (
        by_head(node, node.ranked(0, 3..=4)?, "q_num_heads", node.int("q_num_heads", 0))?,
        node.int("kv_num_heads", 0),
    );
    let with_past = |position: usize| {
        let new = by_head(node, node.ranked(position, 3..=4)?, "kv_num_heads", key_heads)?;
        node.optional(position + 3).map_or(Ok(new), |_| node.ranked(position + 3, 4..=4)?.concat(&[new], 2))
    };
    let (k, v) = (with_past(1)?, with_past(2)?);
    node.ignore(&["softmax_precision"]);
    let repeated = |x: Tensor<'g>| {
        let [batch, heads, tokens, size] = [0, 1, 2, 3].map(|dim| x.shape[dim].clone());
        let shape = [batch, heads.clone(), Int::from(&q.shape[1]).over(&heads).size(), tokens, size];
        x.unsqueeze(2, 1)?.expand(&shape)?.with_dims(1..3, &q.shape[1..2])
    };
    let scale = match node.optional_float("scale") {
        Some(scale) => q.number(scale),
        None => q.number(1.0).over(node.graph.int(&q.shape[3]).cast(DType::F32)?.unary(Unary::Sqrt)?)?,
    };
    let (scores, cap) = (q.matmul(repeated(k)?.transposed()?)?.times(scale)?, node.float("softcap", 0.0));
    let capped = if cap > 0.0 { scores.over(cap)?.unary(Unary::Tanh)?.times(cap)? } else { scores };
    let bias = masks(node, q, &k.shape[2])?.into_iter().map(Ok).reduce(|a, b| a?.plus(b?)).transpose()?;
    let masked = bias.map_or(Ok(capped), |bias| capped.plus(bias))?;
    // A query that sees no key has weights of 0, even if its scores are NaN. Only a mask or the cache's length hides all.
    let is_all_hidden = |x: Tensor<'g>| x.reduce("reduce_max", x.rank() - 1)?.compare(Compare::Eq, f32::NEG_INFINITY);
    let hidden = match bias.filter(|_| node.optional(3).or(node.optional(6)).is_some()) {
        Some(bias) => is_all_hidden(bias)?.select(masked.number(f32::NEG_INFINITY), masked)?,
        None => masked,
    };
    let weights =
        is_all_hidden(hidden)?.select(hidden.number(0.0), hidden.kernel("softmax", &[], &[Literal::Int(3)])?)?;
    let stage = usize::try_from(node.int("qk_matmul_output_mode", 0))
        .ok()
        .and_then(|stage| [scores, capped, masked, weights].get(stage).copied());
    Ok(vec![
        like_the_input(node, weights.matmul(repeated(v)?)?)?,
        k,
        v,
        stage.ok_or("`qk_matmul_output_mode` is out of range")?,
    ])
}

/// What is added to the scores.
fn masks<'g>(node: &Node<'_, 'g>, q: Tensor<'g>, keys: &Expr) -> Outcome<Vec<Tensor<'g>>> {
    let (graph, [zero, hidden]) = (node.graph, [0.0, f32::NEG_INFINITY].map(|value| node.graph.float(value)));
    let mut masks = Vec::new();
    if node.optional(3).is_some() {
        let given = node.ranked(3, 1..=4)?;
        let mask = if given.dtype == DType::Bool { given.select(zero, hidden)? } else { given };
        let length = &mask.shape[mask.rank() - 1];
        let lacking =
            if length.known() == Some(1) || node.opset < 24 { Expr::default() } else { keys.apply(DimOp::Sub, length) };
        masks.push(surrounded(mask, mask.rank() - 1, [&Expr::default(), &lacking], hidden)?);
    }
    // The key that the first query stands at.
    let first = match (node.optional(4), node.optional(6)) {
        (Some(past), _) => graph.int(&past.shape[2]),
        (None, Some(_)) => node.ranked(6, 1..=1)?.unsqueeze(1, 3)?.minus(graph.int(&q.shape[2]))?,
        (None, None) => graph.int(0),
    };
    let ahead = diagonals(q, &q.shape[2], keys)?.minus(first)?;
    let [left, right] =
        ["left_window_size", "right_window_size"].map(|name| Some(node.int(name, -1)).filter(|size| *size >= 0));
    let unseen = [
        if node.flag("is_causal", false) { Some(0) } else { right }.map(|most| graph.int(most).less(ahead)),
        left.map(|most| ahead.less(graph.int(-most))),
        node.optional(6).map(|_| graph.count(keys)?.less(node.ranked(6, 1..=1)?.unsqueeze(1, 3)?)?.not()),
    ];
    let unseen = unseen.into_iter().flatten().reduce(|a, b| a?.combine(Integer::Or, b?));
    masks.extend(unseen.map(|unseen| unseen?.select(hidden, zero)).transpose()?);
    Ok(masks)
}

fn rotary<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (x, is_interleaved) = (
        by_head(node, node.ranked(0, 3..=4)?, "num_heads", node.int("num_heads", 0))?,
        node.flag("interleaved", false),
    );
    let turned = match node.int("rotary_embedding_dim", 0) {
        0 => x.shape[3].clone(),
        size => Expr::constant(node.positive("rotary_embedding_dim", size)?),
    };
    let (zero, half) = (Expr::default(), turned.apply(DimOp::Div, &Expr::constant(2)));
    // The elements that turn together are a pair along this axis.
    let (axis, two) = (3 + usize::from(is_interleaved), Expr::constant(2));
    let table = |position: usize| {
        let rows = match node.optional(3) {
            Some(_) => node.ranked(position, 2..=2)?.gather(0, node.ranked(3, 2..=2)?)?,
            None => node.ranked(position, 3..=3)?,
        };
        rows.slice(2, &zero, &half, 1)?.unsqueeze(1, 1)?.unsqueeze(axis, 1)
    };
    let dims = if is_interleaved { [half.clone(), two] } else { [two, half.clone()] };
    let pairs = x.slice(3, &zero, &turned, 1)?.with_dims(3..4, &dims)?;
    let y = pairs.times(table(1)?)?.plus(pairs.swapped(axis, [-1.0, 1.0])?.times(table(2)?)?)?;
    let (y, rest) = (y.with_dims(3..5, std::slice::from_ref(&turned))?, x.shape[3].apply(DimOp::Sub, &turned));
    one(like_the_input(node, if rest == zero { y } else { y.concat(&[x.slice(3, &turned, &rest, 1)?], 3)? }))
}
