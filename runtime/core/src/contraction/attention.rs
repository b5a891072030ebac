//! The shapes of attention.

use std::ops::Range;

use crate::DimOp::{Div, Mul};
use crate::frame::broadcast;
use crate::limits::SCORED;
use crate::{Dim, Dims, Listed, Operand};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub input: Layout,
    pub output: Layout,
    /// The heads of the query. `Bsh` needs them; other layouts are checked against them.
    pub heads: Option<usize>,
    /// `None` is one over the root of the head size.
    pub scale: Option<f32>,
    /// Whether a query sees no key after its own, where the last query is at the last key.
    pub causal: bool,
    /// Whether to use the looser exponential.
    pub quick: bool,
    pub undefined: Undefined,
    /// A query sees only the keys that are fewer than this away from its own.
    pub window: Option<usize>,
    /// A scaled score `s` becomes `cap · tanh(s / cap)`. The generator makes a score function of that.
    pub cap: Option<f32>,
}

/// What a query gets whose softmax is not defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Undefined {
    /// Zeros if all its scores are −∞, and else NaN.
    ZerosIfUnseen,
    /// The same by weights of 0, which the values are still multiplied by. It cannot be `causal`.
    ZeroWeightsIfUnseen,
    /// NaN, as from the operators one by one.
    Nan,
    /// Weights of 0 in either case, which PyTorch's exports put in place of NaN. It cannot be `causal`.
    ZeroWeights,
}

/// The order of batch, heads (N), sequence and head size (D). H is N × D.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Bnsd,
    Bsnd,
    Bsh,
}

/// The sizes of one call.
#[derive(Clone, Copy, Debug)]
pub struct Heads<D = usize> {
    pub batch: D,
    pub heads: D,
    pub key_heads: D,
    pub queries: D,
    pub keys: D,
    pub key_size: D,
    pub value_size: D,
}

impl Layout {
    /// A tensor's strides in the order BNSD, given the size of its heads.
    pub fn strides(self, strides: &[isize], size: usize) -> [isize; 4] {
        match self {
            Self::Bnsd => [0, 1, 2, 3].map(|dim| strides[dim]),
            Self::Bsnd => [0, 2, 1, 3].map(|dim| strides[dim]),
            Self::Bsh => [strides[0], strides[2] * size as isize, strides[1], strides[2]],
        }
    }

    fn shape<D: Dim>(self, [batch, heads, length, size]: [&D; 4]) -> Dims<D> {
        match self {
            Self::Bnsd => [batch, heads, length, size].into_iter().cloned().collect(),
            Self::Bsnd => [batch, length, heads, size].into_iter().cloned().collect(),
            Self::Bsh => [batch.clone(), length.clone(), heads.apply(Mul, size)].into_iter().collect(),
        }
    }
}

impl Heads {
    /// Refuses sizes that a score function cannot be told exactly.
    pub fn check_scored(&self) -> Result<(), String> {
        match self.heads.max(self.queries).max(self.keys) {
            size if size > SCORED => {
                Err(format!("{size} heads, queries or keys are over the limit of {SCORED} for a score function"))
            }
            _ => Ok(()),
        }
    }
}

impl Attention {
    /// The keys that a query sees, by `causal` and `window`. The last query is at the last key.
    pub fn seen(&self, query: usize, Heads { queries, keys, .. }: &Heads) -> Range<usize> {
        let (after, reach) = (keys + query + 1, self.window.unwrap_or(usize::MAX));
        let end = if self.causal { after } else { after.saturating_add(reach - 1) };
        after.saturating_sub(queries.saturating_add(reach))..end.saturating_sub(*queries).min(*keys)
    }

    /// The sizes that `q`, `k` and `v` stand for. They have the layout's rank.
    pub fn heads<D: Dim>(&self, shapes: &[&[D]]) -> Heads<D> {
        let (q, k, v, batch) = (shapes[0], shapes[1], shapes[2], shapes[0][0].clone());
        let (heads, length) = if self.input == Layout::Bnsd { (1, 2) } else { (2, 1) };
        let [heads, key_heads, key_size, value_size] = if self.input == Layout::Bsh {
            let heads = D::constant(self.heads.unwrap_or(1));
            let key_size = q[2].apply(Div, &heads);
            let key_heads = if k[2] == q[2] { heads.clone() } else { k[2].apply(Div, &key_size) };
            let value_size = if v[2] == k[2] { key_size.clone() } else { v[2].apply(Div, &key_heads) };
            [heads, key_heads, key_size, value_size]
        } else {
            [&q[heads], &k[heads], &q[3], &v[3]].map(D::clone)
        };
        Heads { batch, heads, key_heads, queries: q[length].clone(), keys: k[length].clone(), key_size, value_size }
    }

    pub(super) fn infer<D: Dim>(&self, inputs: &[Operand<'_, D>]) -> Result<Dims<D>, String> {
        let (rank, dims) = match self.input {
            Layout::Bnsd => (4, "[batch, heads, sequence, size]"),
            Layout::Bsnd => (4, "[batch, sequence, heads, size]"),
            Layout::Bsh => (3, "[batch, sequence, heads × size]"),
        };
        inputs[..3].iter().try_for_each(|input| input.check_rank(rank, dims))?;
        let [q, k, v] = [0, 1, 2].map(|index| &inputs[index]);
        let Heads { batch, heads, key_heads, queries, keys, key_size, value_size } =
            &self.heads(&[q.shape, k.shape, v.shape]);

        let fits = |input: &Operand<'_, D>, dims: [&D; 4]| {
            let expected = self.input.shape(dims);
            expected.iter().zip(input.shape).all(|(a, b)| !a.differs(b)).then_some(()).ok_or(expected)
        };
        if let Some(said) = self.heads
            && fits(q, [batch, &D::constant(said), queries, key_size]).is_err()
        {
            return Err(format!("`num_heads` is {said}, which does not fit `{}` {}", q.name, Listed(q.shape)));
        }
        for (input, size, lead) in [(k, key_size, q), (v, value_size, k)] {
            fits(input, [batch, key_heads, keys, size]).map_err(|expected| {
                let (name, given, expected) = (input.name, Listed(input.shape), Listed(&expected));
                format!("`{name}` has shape {given}, but `{}` {} needs {expected}", lead.name, Listed(lead.shape))
            })?;
        }
        if heads.known().zip(key_heads.known()).is_some_and(|(heads, key_heads)| !heads.is_multiple_of(key_heads)) {
            return Err(format!("the {key_heads} heads of `{}` do not divide the {heads} of `{}`", k.name, q.name));
        }
        let scores = Layout::Bnsd.shape([batch, heads, queries, keys]);
        match inputs[3..].iter().find(|mask| broadcast(&scores, mask.shape, false).is_none()) {
            Some(mask) => Err(mask.does_not_broadcast(&scores)),
            None => Ok(self.output.shape([batch, heads, queries, value_size])),
        }
    }
}
