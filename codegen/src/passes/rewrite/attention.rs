//! `softmax(q·kᵀ·scale + masks)·v`, in the forms that exporters write.

use gearsmith_core::contraction::{Attention, Layout, Product, Undefined};
use gearsmith_core::moves::{Integer, Rearrangement};
use gearsmith_core::{Contraction, DType, Dim, DimOp};

use super::pattern::{Factors, Match};
use crate::ir::builder::{Built, Tensor};
use crate::ir::dag::{Binary, Compare, Unary};
use crate::ir::{Expr, Map, Op};

const SWAP: [usize; 4] = [0, 2, 1, 3];

struct Scores<'g> {
    q: Tensor<'g>,
    /// Transposed.
    k: Tensor<'g>,
    scale: f64,
    /// If there is one, the scaled product `s` becomes `cap · tanh(s / cap)`.
    cap: Option<f64>,
    /// What the scores would be if each product were 0.
    mask: Option<Tensor<'g>>,
    /// Whether the product has a part in a score, if `Where` replaces some.
    seen: Option<Tensor<'g>>,
}

pub(super) fn attention<'g>(it: &Match<'_>, root: Tensor<'g>) -> Option<Tensor<'g>> {
    let [weights, v] = plain_product(root)?;
    let (masked, undefined) = softmax(weights)?;
    let Scores { q, k, scale, cap, mask, seen } = scores(masked.taken(), 0)?;
    let ((q, of_q), (k, before)) = (unscaled(q), unscaled(k));
    let (k, after) = unscaled(k.transposed().ok()?);
    let rank = root.rank();
    if !(3..=4).contains(&rank)
        || [q, k, v, masked].iter().any(|x| x.rank() != rank)
        || !is_long(it, &q.shape[rank - 2])
    {
        return None;
    }
    let scale = Some((scale * of_q * before * after) as f32).filter(|scale| scale.is_normal())?;
    let cap = cap.map(|cap| cap as f32);
    if cap.is_some_and(|cap| !cap.is_normal() || !cap.recip().is_normal()) {
        return None;
    }
    let quick = it.options.attention_attribute("inner_precise").is_some_and(|mode| mode == "1");
    let own = Attention {
        input: Layout::Bnsd,
        output: Layout::Bnsd,
        heads: None,
        scale: Some(scale),
        causal: false,
        quick,
        undefined,
        window: None,
        cap,
    };
    // With three dims, the first is taken for the heads.
    let [q, k, v, whole, masked] = [q, k, v, root, masked].map(|x| x.unsqueeze(0, 4 - rank).ok());
    let inputs = widened([q?, k?, v?], &whole?.shape, &masked?.shape[3]).ok()?;
    fused(it, own, inputs, [mask, seen]).and_then(|y| y.with_dims(0..4 - rank, &[])).ok()
}

/// The inputs with every dim that a mask or another input may broadcast them to, which costs nothing where the dims are
/// seen to be equal. Heads that are shared stay so.
fn widened<'g>([q, k, v]: [Tensor<'g>; 3], result: &[Expr], keys: &Expr) -> Result<[Tensor<'g>; 3], String> {
    let one = Expr::constant(1);
    let expand =
        |x: Tensor<'g>, heads: &Expr, tokens: &Expr| x.expand(&[&result[0], heads, tokens, &one].map(Expr::clone));
    let is_repeated = |x: &Tensor<'g>| x.shape[1] == result[1];
    let shared = [k, v].map(|x| Some(x).filter(is_repeated).and_then(shared_heads));
    let (k, v, heads) = match shared {
        [Some(k), Some(v)] if k.shape[1] == v.shape[1] => (k, v, &one),
        _ => (k, v, if [&k.shape[1], &v.shape[1]] == [&one; 2] { &one } else { &result[1] }),
    };
    // If there are as many keys as values, a mask with more makes the second product fail too.
    let keys = if k.shape[2] == v.shape[2] { &one } else { keys };
    Ok([expand(q, &result[1], &result[2])?, expand(k, heads, keys)?, expand(v, heads, &one)?])
}

fn fused<'g>(
    it: &Match<'_>,
    own: Attention,
    inputs: [Tensor<'g>; 3],
    [mask, seen]: [Option<Tensor<'g>>; 2],
) -> Built<'g> {
    let attend = |[q, k, v]: [Tensor<'g>; 3], input, output, heads| {
        q.contract(Contraction::Attention(Attention { input, output, heads, ..own }), &[Some(k), Some(v), mask, seen])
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

/// The input of the softmax behind some weights, if nothing else reads it. A cast to 16 bits in between is that of the
/// second product, which may keep its operands wider.
fn softmax(weights: Tensor<'_>) -> Option<(Tensor<'_>, Undefined)> {
    match (&weights.alone()?.op, &weights.inputs[..]) {
        (Op::Map(Map::Select), &[truth, zero, inner]) if zero.scalar() == Some(0.0) => {
            let masked = inner.rows_of("softmax")?;
            let (undefined, uses) = match (&truth.alone()?.op, &truth.inputs[..]) {
                (Op::Map(Map::Compare(Compare::Ne)), &[a, b]) if [a, b] == [inner; 2] => {
                    (Undefined::ZeroWeights, [3, 1])
                }
                (Op::Map(Map::Compare(Compare::Eq)), &[greatest, low]) if low.scalar() == Some(f32::NEG_INFINITY) => {
                    (greatest.alone()?.rows_of("reduce_max")? == masked)
                        .then_some((Undefined::ZeroWeightsIfUnseen, [1, 2]))?
                }
                _ => return None,
            };
            ([inner.uses.get(), masked.uses.get()] == uses).then_some((masked, undefined))
        }
        (_, &[inner]) if matches!(weights.view(), Some((Rearrangement::Cast, _))) => {
            Some((inner.alone()?.rows_of("softmax")?.alone()?, Undefined::Nan))
        }
        _ => Some((weights.rows_of("softmax")?.alone()?, Undefined::Nan)),
    }
}

fn scores<'g>(x: Tensor<'g>, depth: usize) -> Option<Scores<'g>> {
    let inner = |x: Tensor<'g>| (depth < 8).then(|| scores(x.alone()?, depth + 1))?;
    let added = |own, more: Tensor<'g>| {
        let found: Scores<'_> = inner(own)?;
        Some(Scores { mask: Some(found.mask.map_or(Ok(more), |mask| mask.plus(more)).ok()?), ..found })
    };
    let replaced = |own, is_kept: Built<'g>, other: Tensor<'g>| {
        let (found, is_kept): (Scores<'_>, _) = (inner(own)?, is_kept.ok()?);
        let mask = is_kept.select(found.mask.unwrap_or(other.number(0.0)), other).ok()?;
        let seen = found.seen.map_or(Ok(is_kept), |seen| seen.combine(Integer::And, is_kept)).ok()?;
        Some(Scores { mask: Some(mask), seen: Some(seen), ..found })
    };
    match (&x.op, &x.inputs[..]) {
        (Op::Map(Map::Binary(Binary::Add)), _) => x.either(Binary::Add, added),
        (Op::Map(Map::Select), &[truth, low, own]) if low.scalar().is_some() => {
            replaced(own, truth.cast(DType::Bool).and_then(|truth| truth.not()), low)
        }
        (Op::Map(Map::Select), &[truth, own, low]) if low.scalar().is_some() => {
            replaced(own, truth.cast(DType::Bool), low)
        }
        (_, &[own]) if matches!(x.view(), Some((Rearrangement::Cast, _))) && own.dtype.is_float() => {
            inner(own).filter(|_| x.dtype == DType::F32)
        }
        (Op::Map(Map::Binary(Binary::Mul | Binary::Div)), _) => {
            let (own, scale) = Some(unscaled(x)).filter(|(own, _)| *own != x)?;
            let found = inner(own).filter(|found| found.mask.is_none())?;
            Some(Scores { scale: found.scale * scale, cap: found.cap.map(|cap| cap * scale), ..found })
        }
        (Op::Map(Map::Unary(Unary::Tanh)), &[own]) => inner(own)
            .filter(|found| found.mask.is_none() && found.cap.is_none())
            .map(|found| Scores { cap: Some(1.0), ..found }),
        _ => plain_product(x).map(|[q, k]| Scores { q, k, scale: 1.0, cap: None, mask: None, seen: None }),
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
        && !x.may_be_invalid()
        && !repeated.may_be_invalid()
        && repeated.rank() == 5
        && [0, 1, 3, 4].iter().all(|&dim| repeated.shape[dim] == own.shape[dim]);
    (is_repeated && [batch, tokens, size] == [0, 2, 3].map(|dim| &x.shape[dim]))
        .then(|| own.with_dims(2..3, &[]).ok())?
}
