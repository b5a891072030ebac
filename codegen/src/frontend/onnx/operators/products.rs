//! Matrix products, in their three spellings, and the determinant.

use gearsmith_core::contraction::Product;
use gearsmith_core::moves::Algorithm;
use gearsmith_core::{Contraction, Dim, DimOp, Move};

use super::Operator;
use super::reductions::sum;
use crate::frontend::onnx::node::{Node, Outcome, Outputs, one};
use crate::frontend::onnx::proto::AttributeType;
use crate::ir::Expr;
use crate::ir::builder::{Built, Tensor};

pub(super) const OPERATORS: &[Operator] = &[
    ("MatMul", "bytes", |it| one(it.input(0)?.matmul(it.input(1)?))),
    ("Det", "`f64`", |it| one(it.input(0)?.moved(Move::Algorithm(Algorithm::Determinant), &[], &[]))),
    ("Gemm", "bytes", gemm),
    ("Einsum", "products of bytes", einsum),
];

fn gemm<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let (a, b, alpha, beta) =
        (node.ranked(0, 1..=8)?, node.ranked(1, 2..=2)?, node.float("alpha", 1.0), node.float("beta", 1.0));
    if !a.dtype.is_float() && [alpha, beta].iter().any(|factor| factor.fract() != 0.0) {
        return Err("on integers, its `alpha` and `beta` must be whole".into());
    }
    let product =
        Product { transpose_a: node.flag("transA", false), transpose_b: node.flag("transB", false), gated: false };
    let bias = node
        .optional(2)
        .filter(|_| beta != 0.0)
        .map(|bias| if beta == 1.0 { Ok(bias) } else { bias.times(beta) })
        .transpose()?;
    if alpha == 1.0 {
        return one(a.contract(Contraction::Product(product), &[Some(b), bias]));
    }
    let scaled = a.contract(Contraction::Product(product), &[Some(b)])?.times(alpha)?;
    one(bias.map_or(Ok(scaled), |bias| scaled.plus(bias)))
}

/// A tensor with a letter for each dim. Those that `...` stands for have digits, counted from the right.
#[derive(Clone)]
struct Indexed<'g> {
    tensor: Tensor<'g>,
    letters: Vec<u8>,
}

fn einsum<'g>(node: &Node<'_, 'g>) -> Outputs<'g> {
    let equation = String::from_utf8_lossy(&node.required("equation", AttributeType::String)?.text).replace(' ', "");
    let (left, right) = equation.split_once("->").map_or((&*equation, None), |(left, right)| (left, Some(right)));
    let operand = |(position, term): (usize, &str)| {
        let tensor = node.input(position)?;
        let letters = letters(term, (tensor.rank() + 3).saturating_sub(term.len()))?;
        if letters.len() == tensor.rank() {
            Indexed { tensor, letters }.diagonal()
        } else {
            Err(format!("`{term}` does not fit `{}`", tensor.name()))
        }
    };
    let operands = left.split(',').enumerate().map(operand).collect::<Outcome<Vec<_>>>()?;
    node.refuse_inputs_from(operands.len())?;
    let all: Vec<u8> = operands.iter().flat_map(|operand| operand.letters.clone()).collect();
    let hidden =
        all.iter().filter(|letter| letter.is_ascii_digit()).max().map_or(0, |digit| usize::from(digit - b'0') + 1);
    let wanted = match right {
        Some(term) => letters(term, hidden)?,
        None => {
            let once = (b'A'..=b'z').filter(|letter| left.bytes().filter(|own| own == letter).count() == 1);
            letters("...", hidden)?.into_iter().chain(once).collect()
        }
    };
    let mut result = operands[0].clone();
    for (index, next) in operands.iter().enumerate().skip(1) {
        let needed: Vec<u8> = operands[index + 1..].iter().flat_map(|it| &it.letters).chain(&wanted).copied().collect();
        result = result
            .summed_to(&[&needed[..], &next.letters].concat())?
            .times(&next.summed_to(&[&needed[..], &result.letters].concat())?, &needed)?;
    }
    one(result.summed_to(&wanted)?.in_order(&wanted))
}

fn letters(term: &str, hidden: usize) -> Outcome<Vec<u8>> {
    let digits: String = (0..hidden).rev().map(|digit| digit.to_string()).collect();
    let letters = term.replacen("...", &digits, 1).into_bytes();
    let is_plain = term.replacen("...", "", 1).bytes().all(|letter| letter.is_ascii_alphabetic());
    if is_plain { Ok(letters) } else { Err(format!("the term `{term}` is not supported")) }
}

impl<'g> Indexed<'g> {
    fn place(&self, letter: &u8) -> Option<usize> {
        self.letters.iter().position(|own| own == letter)
    }

    /// With one dim for the letters that it repeats.
    fn diagonal(self) -> Outcome<Self> {
        let repeated =
            |second: usize| Some([self.place(&self.letters[second]).filter(|&first| first < second)?, second]);
        let Some(pair) = (0..self.letters.len()).find_map(repeated) else { return Ok(self) };
        let order = Vec::from_iter((0..self.letters.len()).filter(|axis| !pair.contains(axis)).chain(pair));
        let (last, side) = (order.len() - 2, &self.tensor.shape[pair[0]]);
        let square = self.tensor.permute(&order)?.with_dims(last..last + 2, &[side.apply(DimOp::Mul, side)])?;
        let graph = square.graph;
        let tensor = square.gather(last, graph.count(side)?.times(graph.int(side).plus(1.0)?)?)?;
        Self { tensor, letters: order[..=last].iter().map(|&axis| self.letters[axis]).collect() }.diagonal()
    }

    fn summed_to(&self, kept: &[u8]) -> Outcome<Self> {
        let axes: Vec<usize> = (0..self.letters.len()).filter(|&axis| !kept.contains(&self.letters[axis])).collect();
        let letters: Vec<u8> = self.letters.iter().copied().filter(|letter| kept.contains(letter)).collect();
        Ok(Self { tensor: sum(self.tensor, &axes)?.reshape(&self.dims(&letters))?, letters })
    }

    fn dims(&self, letters: &[u8]) -> Vec<Expr> {
        letters.iter().filter_map(|letter| Some(self.tensor.shape[self.place(letter)?].clone())).collect()
    }

    fn in_order(&self, letters: &[u8]) -> Built<'g> {
        let order = letters
            .iter()
            .map(|letter| self.place(letter).ok_or(format!("no input has the index `{}`", char::from(*letter))));
        self.tensor.permute(&order.collect::<Outcome<Vec<_>>>()?)
    }

    fn broadcast_with(&self, other: &Self) -> Outcome<Self> {
        let dim = |letter: &u8| other.dims(&[*letter]).pop().unwrap_or(Expr::constant(1));
        Ok(Self { tensor: self.tensor.expand(&Vec::from_iter(self.letters.iter().map(dim)))?, ..self.clone() })
    }

    /// Sums over the letters that both have, unless they are `needed` later.
    fn times(&self, other: &Self, needed: &[u8]) -> Outcome<Self> {
        let (this, other) = (&self.broadcast_with(other)?, &other.broadcast_with(self)?);
        let (shared, rows): (Vec<u8>, Vec<u8>) = this.letters.iter().partition(|letter| other.letters.contains(letter));
        let (batch, terms): (Vec<u8>, Vec<u8>) = shared.iter().partition(|letter| needed.contains(letter));
        let columns: Vec<u8> = other.letters.iter().copied().filter(|letter| !shared.contains(letter)).collect();
        let matrices = |of: &Self, [first, second]: [&[u8]; 2]| {
            let sides = [first, second].map(|side| Expr::product(&of.dims(side)));
            of.in_order(&[&batch, first, second].concat())?.reshape(&[&of.dims(&batch)[..], &sides].concat())
        };
        let product = matrices(this, [&rows, &terms])?.matmul(matrices(other, [&terms, &columns])?)?;
        let tensor =
            product.with_dims(batch.len()..product.rank(), &[this.dims(&rows), other.dims(&columns)].concat())?;
        Ok(Self { tensor, letters: [batch, rows, columns].concat() })
    }
}
