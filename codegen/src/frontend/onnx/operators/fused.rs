//! What ONNX Runtime's optimiser and the hubs' exporters write in place of standard operators, as those operators.

use gearsmith_core::moves::{Indexing, Integer};
use gearsmith_core::{DType, Dim, DimOp, Move};

use super::Given::{Float, Int};
use super::Operator;
use super::attention::{by_head, by_token};
use crate::frontend::onnx::node::{Node, Outputs, one};
use crate::frontend::onnx::proto::AttributeType;
use crate::ir::builder::{Built, Tensor};
use crate::ir::{Expr, Literal};

pub(super) const OPERATORS: &[Operator] = &[
    ("QuickGelu", "", |it| one(it.call("Swish", [it.input(0)?], &[("alpha", Float(it.float("alpha", 1.702)))]))),
    ("FusedMatMul", "", product),
    ("FusedGemm", "", |it| one(activation(it, it.as_if("Gemm", it.inputs.clone())?))),
    ("FusedConv", "", |it| {
        one(activation(
            it,
            it.plus_optional(it.as_if("Conv", (0..3).map(|position| it.optional(position)).collect())?, 3)?,
        ))
    }),
    ("SkipSimplifiedLayerNormalization", "the outputs of training", |it| {
        let sum = it.plus_optional(it.input(0)?, 3)?.plus(it.input(1)?)?;
        let y = sum.kernel("rms_norm", &[Some(it.input(2)?)], &[Literal::Float(it.float("epsilon", 1e-12))])?;
        if it.wants(1) || it.wants(2) { one(Ok(y)) } else { Ok(vec![y, y, y, sum]) }
    }),
    (
        "RotaryEmbedding",
        "`is_packed_batching`, a `scale`, and tables that do not fit its `rotary_embedding_dim`",
        |it| {
            let (x, given) = (it.ranked(0, 3..=4)?, it.input(1)?.cast(DType::I64)?);
            if it.flag("is_packed_batching", false) || it.float("scale", 1.0) != 1.0 {
                return Err("`is_packed_batching` and `scale` are not supported".into());
            }
            let tokens = it.graph.count(&x.shape[x.rank() - 2])?.unsqueeze(0, 1)?;
            let positions = if given.rank() == 2 { given } else { tokens.plus(given.reshape(&[])?)? };
            let (turned, half) = (it.int("rotary_embedding_dim", 0), it.ranked(2, 2..=2)?.shape[1].known());
            if turned != 0 && half.is_some_and(|half| turned / 2 != half as i64) {
                return Err(format!(
                    "`rotary_embedding_dim` is {turned}, so its tables must have half as many columns"
                ));
            }
            one(rotate(it, x, (it.int("num_heads", 0), it.flag("interleaved", false)), 2, positions))
        },
    ),
    ("MultiHeadAttention", "packed inputs, a mask with starts, and a shared cache", multi_head),
    ("GroupQueryAttention", "`head_sink`, `smooth_softmax`, and a quantised cache", grouped),
    ("DynamicQuantizeLSTM", "", |it| {
        let floats = |at: usize| {
            let weight = it.ranked(at, 3..=3)?;
            let [scale, zero] =
                [6, 7].map(|first| it.ranked(first + 2 * at, 1..=3).and_then(|x| x.unsqueeze(1, 3 - x.rank())));
            let linear = super::linear::Linear { scale: scale?, zero: Some(zero?), blocked: None };
            linear.dequantize(weight, it.span(at)?, false)?.permute(&[0, 2, 1]).map(Some)
        };
        let others = (3..8).map(|position| it.optional(position));
        it.forward("LSTM", [it.optional(0), floats(1)?, floats(2)?].into_iter().chain(others).collect())
    }),
];

fn product<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let factor = |position: usize, side: &str| {
        let (x, mut order) = node.input(position).map(|x| (x, Vec::from_iter(0..x.rank())))?;
        if node.flag(&format!("transBatch{side}"), false) && x.rank() > 2 {
            order[..x.rank() - 1].rotate_left(1);
        }
        if node.flag(&format!("trans{side}"), false) { x.permute(&order)?.transposed() } else { x.permute(&order) }
    };
    let (y, alpha) = (factor(0, "A")?.matmul(factor(1, "B")?)?, node.float("alpha", 1.0));
    one(if alpha == 1.0 { Ok(y) } else { y.times(alpha) })
}

fn activation<'g>(node: &Node<'_, 'g>, x: Tensor<'g>) -> Built<'g> {
    const KINDS: &[&str] =
        &["Identity", "Relu", "LeakyRelu", "Tanh", "Sigmoid", "HardSigmoid", "Clip", "Elu", "Softplus", "Softsign"];
    let (kind, listed) = (
        node.word("activation", KINDS)?,
        node.take("activation_params", AttributeType::Floats).map_or(&[][..], |it| &it.floats),
    );
    let parameter = |(index, name): (usize, &'static str)| {
        let own = node.optional_float(&format!("activation_{name}")).or(listed.get(index).copied());
        own.map(|value| (name, Float(value)))
    };
    match (kind, listed) {
        ("Clip", &[least, most]) => x.clamp(least, most),
        _ => node.call(kind, [x], &Vec::from_iter(["alpha", "beta"].into_iter().enumerate().filter_map(parameter))),
    }
}

/// Rotates `x` by the cosines in input `tables` and the sines in the next. If `heads` is 0, the tables span a whole
/// head.
fn rotate<'g>(
    node: &Node<'_, 'g>,
    x: Tensor<'g>,
    (heads, is_interleaved): (i64, bool),
    tables: usize,
    positions: Tensor<'g>,
) -> Built<'g> {
    let (cosines, sines) = (node.ranked(tables, 2..=2)?, node.input(tables + 1)?);
    let turned =
        2 * cosines.shape[1].known().filter(|&half| half > 0).ok_or("the width of its tables must be fixed")? as i64;
    let heads = if heads > 0 { heads } else { x.shape[2].known().map_or(0, |width| width as i64 / turned) };
    let given =
        [("num_heads", Int(heads)), ("interleaved", Int(is_interleaved.into())), ("rotary_embedding_dim", Int(turned))];
    node.call("RotaryEmbedding", [x, cosines, sines, positions], &given)
}

/// Standard attention, on heads. Its result has those side by side.
fn attend<'g>(node: &Node<'_, 'g>, [q, k, v]: [Tensor<'g>; 3], masks: Vec<Tensor<'g>>, softcap: f32) -> Built<'g> {
    let mask = masks.into_iter().map(Ok).reduce(|a: Built<'g>, b| a?.plus(b?)).transpose()?;
    let scale = Some(node.float("scale", 0.0)).filter(|&scale| scale != 0.0).map(|scale| ("scale", Float(scale)));
    let y = node.call(
        "Attention",
        [Some(q), Some(k), Some(v), mask],
        &Vec::from_iter(scale.into_iter().chain([("softcap", Float(softcap))])),
    )?;
    by_token(y)
}

fn multi_head<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    node.refuse_inputs_from(8)?;
    let (graph, heads, mut first) = (node.graph, node.int("num_heads", 0), Expr::default());
    let mut part = |position: usize| {
        let x = node.ranked(position, 3..=3 + usize::from(position > 0))?;
        let width = if x.rank() == 3 { x.shape[2].clone() } else { x.shape[1].apply(DimOp::Mul, &x.shape[3]) };
        let bias = node.optional(3).filter(|_| x.rank() == 3).map(|all| all.slice(0, &first, &width, 1)).transpose()?;
        first = first.apply(DimOp::Add, &width);
        let own = by_head(node, bias.map_or(Ok(x), |bias| x.plus(bias))?, "num_heads", heads)?;
        node.optional(position + 5).filter(|_| position > 0).map_or(Ok(own), |past| past.concat(&[own], 2))
    };
    let (q, k, v) = (part(0)?, part(1)?, part(2)?);
    let ([zero, low], keys) =
        ([0.0, node.float("mask_filter_value", -10_000.0)].map(|it| graph.float(it)), graph.count(&k.shape[2])?);
    let mut masks = Vec::from_iter(node.optional(5));
    if node.optional(4).is_some() {
        let mask = node.ranked(4, 1..=3)?.cast(DType::I64)?;
        let is_hidden = match mask.rank() {
            1 => keys.less(mask.reshape(&q.shape[..1])?.unsqueeze(1, 3)?)?.not()?,
            rank => mask.unsqueeze(1, 4 - rank)?.less(1.0)?,
        };
        masks.push(is_hidden.select(low, zero)?);
    }
    if node.flag("unidirectional", false) {
        let last = graph.count(&q.shape[2])?.plus(graph.int(&k.shape[2]).minus(graph.int(&q.shape[2]))?)?;
        masks.push(last.unsqueeze(1, 1)?.less(keys)?.select(graph.float(f32::MIN), zero)?);
    }
    Ok(vec![attend(node, [q, k, v], masks, 0.0)?, k, v])
}

/// Each sequence has its new keys right after its old ones, in a cache that may be longer.
fn grouped<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    node.refuse_inputs_from(11)?;
    if node.int("smooth_softmax", 0) > 0 {
        return Err("`smooth_softmax` is not supported".into());
    }
    let (graph, x) = (node.graph, node.ranked(0, 3..=3)?);
    let [heads, key_heads] = ["num_heads", "kv_num_heads"].map(|name| node.count(name, 0).map(|it| it as i64));
    let (heads, key_heads, tokens, total) = (heads?, key_heads?, &x.shape[1], node.size(6)?);
    let part = |position: usize, first: i64, count: i64| match node.optional(1) {
        Some(_) => by_head(node, node.ranked(position, 3..=3)?, "num_heads", count),
        None => by_head(node, x, "num_heads", heads + 2 * key_heads)?.slice(
            1,
            &Expr::constant(first as usize),
            &Expr::constant(count as usize),
            1,
        ),
    };
    let (mut q, mut k, v) = (part(0, 0, heads)?, part(1, heads, key_heads)?, part(2, heads + key_heads, key_heads)?);
    let lengths = node.input(5)?.cast(DType::I64)?.reshape(&x.shape[..1])?.plus(1.0)?.unsqueeze(1, 1)?;
    // A first prompt begins at 0, however much of it is padding.
    let firsts = lengths.minus(graph.int(tokens))?.combine(Integer::Max, 0.0)?;
    let (places, is_interleaved) = (firsts.plus(graph.count(tokens)?)?, node.flag("rotary_interleaved", false));
    if node.flag("do_rotary", false) {
        let rotated = |x| rotate(node, x, (0, is_interleaved), 7, node.optional(9).unwrap_or(places));
        (q, k) = (rotated(q)?, rotated(k)?);
    }
    let held =
        node.optional(3).map_or(Ok(Expr::default()), |_| node.ranked(3, 4..=4).map(|past| past.shape[2].clone()))?;
    let keys = graph.count(&total.apply(DimOp::Max, &held))?;
    let fresh = keys.minus(firsts)?.combine(Integer::Min, graph.int(tokens))?.plus(graph.int(&held))?;
    let sources = keys.less(firsts)?.select(keys, fresh)?.unsqueeze(2, 1)?;
    let cache = |position: usize, new: Tensor<'g>| {
        // What lies past a sequence's end is 0 in ONNX Runtime's output, but in a state nobody sees it.
        if let Some(past) = node.optional(position).filter(|_| node.continues_state) {
            let added = [&new.shape[0], &new.shape[1], &total.apply(DimOp::Sub, &held), &new.shape[3]].map(Expr::clone);
            let indexes = places.unsqueeze(1, 1)?.expand(&new.shape[..3])?.unsqueeze(3, 1)?;
            let longer = past.concat(&[past.number(0.0).cast(past.dtype)?.expand(&added)?], 2)?;
            return longer.moved(Move::Scatter(Indexing::Tuples(2)), &[indexes, new], &[]);
        }
        let all = node.optional(position).map_or(Ok(new), |past| past.concat(&[new], 2))?;
        let all = super::indexing::surrounded(all, 2, [&Expr::default(), &Expr::constant(1)], all.number(0.0))?;
        node.call("GatherND", [all.permute(&[0, 2, 1, 3])?, sources], &[("batch_dims", Int(1))])?.permute(&[0, 2, 1, 3])
    };
    let (k, v, behind) = (cache(3, k)?, cache(4, v)?, places.unsqueeze(2, 1)?.minus(keys)?.unsqueeze(1, 1)?);
    let window = Some(node.int("local_window_size", -1)).filter(|&size| size >= 0).unwrap_or(i64::MAX);
    let is_seen = graph.int(-1).less(behind)?.combine(Integer::And, behind.less(graph.int(window))?)?;
    let masks =
        node.optional(10).into_iter().chain([is_seen.select(graph.float(0.0), graph.float(f32::NEG_INFINITY))?]);
    Ok(vec![attend(node, [q, k, v], masks.collect(), node.float("softcap", 0.0))?, k, v])
}
