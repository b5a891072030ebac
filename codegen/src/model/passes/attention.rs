//! `softmax(q·kᵀ·scale + masks)·v`, in the forms that exporters write.

use gearsmith_core::contraction::{Attention, Layout, Product};
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, Dim, DimOp};

use super::pattern::{Factors, Match};
use crate::graph::Expr;
use crate::language::{Binary, Compare};
use crate::model::graph::{Built, Map, Op, Tensor};

const SWAP: [usize; 4] = [0, 2, 1, 3];

struct Scores<'g> {
    q: Tensor<'g>,
    /// Transposed.
    k: Tensor<'g>,
    scale: f64,
    mask: Option<Tensor<'g>>,
}

pub(super) fn attention<'g>(it: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let [weights, v] = plain_product(root)?;
    let masked = softmax(weights)?.alone()?;
    let Scores { q, k, scale, mask } = scores(masked, 0)?;
    // A mask may not widen the scores, not even at some shapes only.
    let plain = q.matmul(k).ok().filter(|plain| plain.rank() == masked.rank())?;
    plain.shape.iter().zip(&masked.shape).all(|(own, wide)| own.known() != Some(1) || own == wide).then_some(())?;
    let ((q, of_q), (k, before)) = (unscaled(q), unscaled(k));
    let (k, after) = unscaled(k.transposed().ok()?);
    let rank = root.rank();
    if !(3..=4).contains(&rank)
        || [q, k, v].iter().any(|x| x.rank() != rank || x.shape[0] != q.shape[0])
        || !is_long(it, &q.shape[rank - 2])
    {
        return None;
    }
    // With three dims, the first is taken for the heads.
    let [q, k, v] = [q, k, v].map(|x| x.unsqueeze(0, 4 - rank));
    let (q, k, v) = (q.ok()?, k.ok()?, v.ok()?);
    let (k, v) = shared_heads(k).zip(shared_heads(v)).filter(|(k, v)| k.shape[1] == v.shape[1]).unwrap_or((k, v));
    let scale = Some((scale * of_q * before * after) as f32).filter(|scale| scale.is_finite())?;
    fused(it, [q, k, v], mask, scale).and_then(|y| y.with_dims(0..4 - rank, &[])).ok()
}

fn fused<'g>(it: &Match<'_>, inputs: [Tensor<'g>; 3], mask: Option<Tensor<'g>>, scale: f32) -> Built<'g> {
    let quick = it.options.attention_attribute("inner_precise").is_some_and(|mode| mode == "1");
    let attend = |[q, k, v]: [Tensor<'g>; 3], input, output, heads| {
        let own = Attention { input, output, heads, scale: Some(scale), causal: false, quick };
        q.contract(Contraction::Attention(own), &[Some(k), Some(v), mask])
    };
    let [heads, size] = [&inputs[0].shape[1], &inputs[2].shape[3]];
    match (it.options.attention_attribute("input_layout").as_deref(), heads.known()) {
        (Some("bnsd"), _) => attend(inputs, Layout::Bnsd, Layout::Bnsd, None),
        (Some("bsh"), Some(count)) => {
            let [q, k, v] =
                inputs.map(|x| x.permute(&SWAP)?.with_dims(2..4, &[x.shape[1].apply(DimOp::Mul, &x.shape[3])]));
            attend([q?, k?, v?], Layout::Bsh, Layout::Bsh, Some(count))?
                .with_dims(2..3, &[heads.clone(), size.clone()])?
                .permute(&SWAP)
        }
        // Nearly every model goes on to put the tokens before the heads, which then costs nothing.
        _ => attend(inputs, Layout::Bnsd, Layout::Bsnd, None)?.permute(&SWAP),
    }
}

/// Whether some gear has as many queries as `seq_threshold` asks for.
fn is_long(it: &Match<'_>, queries: &Expr) -> bool {
    let least = it.options.attention_attribute("seq_threshold").and_then(|text| text.parse().ok()).unwrap_or(0);
    it.gears.iter().any(|ranges| queries.range(ranges).1 >= least)
}

fn plain_product(x: Tensor<'_>) -> Option<[Tensor<'_>; 2]> {
    let plain = Op::Contract(Contraction::Product(Product { transpose_a: false, transpose_b: false, gated: false }));
    x.inputs[..].try_into().ok().filter(|_| x.op == plain)
}

/// The input of the softmax behind some weights, past a cast and the zeros for a query that sees no key.
fn softmax(weights: Tensor<'_>) -> Option<Tensor<'_>> {
    match (&weights.alone()?.op, &weights.inputs[..]) {
        (Op::Map(Map::Select), &[is_nan, zero, inner]) => {
            let is_guard = is_nan.op == Op::Map(Map::Compare(Compare::Ne))
                && is_nan.inputs == [inner, inner]
                && zero.scalar() == Some(0.0);
            (is_guard && is_nan.alone().is_some() && inner.uses.get() == 3).then(|| inner.rows_of("softmax"))?
        }
        (_, &[inner]) if matches!(weights.view(), Some((Rearrangement::Cast, _))) => inner.alone()?.rows_of("softmax"),
        _ => weights.rows_of("softmax"),
    }
}

fn scores<'g>(x: Tensor<'g>, depth: usize) -> Option<Scores<'g>> {
    let inner = |x: Tensor<'g>| (depth < 8).then(|| scores(x.alone()?, depth + 1))?;
    let masked = |x, outer: &dyn Fn(Option<Tensor<'g>>) -> Built<'g>| {
        let found: Scores<'_> = inner(x)?;
        Some(Scores { mask: Some(outer(found.mask).ok()?), ..found })
    };
    // Any score that is added to so low a number leaves it as it is.
    let hides = |x: Tensor<'_>| x.scalar().is_some_and(|value| value <= -1e30);
    match (&x.op, &x.inputs[..]) {
        (Op::Map(Map::Binary(Binary::Add)), _) => {
            x.either(Binary::Add, |own, more| masked(own, &|mask| mask.map_or(Ok(more), |mask| mask.plus(more))))
        }
        (Op::Map(Map::Select), &[truth, low, own]) if hides(low) => {
            masked(own, &|mask| truth.select(low, mask.unwrap_or(low.number(0.0))))
        }
        (Op::Map(Map::Select), &[truth, own, low]) if hides(low) => {
            masked(own, &|mask| truth.select(mask.unwrap_or(low.number(0.0)), low))
        }
        (_, &[own]) if matches!(x.view(), Some((Rearrangement::Cast, _))) && own.dtype.is_float() => inner(own),
        (Op::Map(Map::Binary(Binary::Mul | Binary::Div)), _) => {
            let (own, scale) = Some(unscaled(x)).filter(|(own, _)| *own != x)?;
            inner(own).filter(|found| found.mask.is_none()).map(|found| Scores { scale: found.scale * scale, ..found })
        }
        _ => plain_product(x).map(|[q, k]| Scores { q, k, scale: 1.0, mask: None }),
    }
}

/// What it is a constant multiple of, and that constant.
fn unscaled(x: Tensor<'_>) -> (Tensor<'_>, f64) {
    let factors = Factors::of(x);
    match (&factors.times[..], &factors.over[..]) {
        (&[own], []) if own.rank() == x.rank() => (own, factors.scale),
        _ => (x, 1.0),
    }
}

/// Keys or values from before each head was repeated for its group of queries.
fn shared_heads(x: Tensor<'_>) -> Option<Tensor<'_>> {
    let (Rearrangement::Reshape, repeated) = x.view()? else { return None };
    let (Rearrangement::Expand, own) = repeated.view()? else { return None };
    let [batch, _, one, tokens, size] = &own.shape[..] else { return None };
    let is_repeated = one.known() == Some(1)
        && repeated.rank() == 5
        && [0, 1, 3, 4].iter().all(|&dim| repeated.shape[dim] == own.shape[dim]);
    (is_repeated && [batch, tokens, size] == [0, 2, 3].map(|dim| &x.shape[dim]))
        .then(|| own.with_dims(2..3, &[]).ok())?
}
