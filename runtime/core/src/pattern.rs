//! Shape inference for tile-form kernels, whose attribute declares the shapes.

use crate::limits::RANK;
use crate::{Dim, DimOp, Dims, Few, Listed};

/// One item of an expression over dims, in postfix order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Constant(usize),
    /// A dim of an input, counted from its end: 1 is the last.
    Dim {
        input: usize,
        from_end: usize,
    },
    /// An integer attribute.
    Size(usize),
    Apply(DimOp),
}

/// A declared shape such as `[.., n]`.
#[derive(Clone, Copy, Debug)]
pub struct Pattern<'a> {
    pub name: &'a str,
    /// As it was written.
    pub text: &'a str,
    /// Whether it starts with `..`, which stands for the same dims wherever it appears.
    pub leading: bool,
    pub dims: &'a [&'a [Term]],
}

/// A comparison of two dims.
#[derive(Clone, Copy, Debug)]
pub struct Requirement<'a> {
    /// As it was written.
    pub text: &'a str,
    pub sides: [&'a [Term]; 2],
    /// Whether it holds if the first is less than, equal to, and greater than the second.
    pub holds: [bool; 3],
}

/// All that a tile-form kernel declares about shapes.
#[derive(Clone, Copy, Debug)]
pub struct Patterns<'a> {
    pub inputs: &'a [Pattern<'a>],
    pub outputs: &'a [Pattern<'a>],
    pub requires: &'a [Requirement<'a>],
    /// Each input that the function gets as the first contents of an output, and that output.
    pub in_place: &'a [(usize, usize)],
}

impl Patterns<'_> {
    /// Checks the inputs and gives the shapes of the outputs. `sizes` are the integer attributes. No dim is named after
    /// an input that may be absent.
    pub fn infer<D: Dim>(&self, given: &[Option<&[D]>], sizes: &[D]) -> Result<Vec<Dims<D>>, String> {
        let inputs = || self.inputs.iter().zip(given).filter_map(|(pattern, shape)| Some((pattern, (*shape)?)));
        let shapes = &Vec::from_iter(given.iter().map(|shape| shape.unwrap_or_default()));
        let mismatch = |pattern: &Pattern<'_>, shape: &[D]| {
            format!("`{}` has shape {}, which does not match `{}`", pattern.name, Listed(shape), pattern.text)
        };
        let wrong_rank = |(pattern, shape): &(&Pattern<'_>, &[D])| match pattern.leading {
            true => shape.len() < pattern.dims.len(),
            false => shape.len() != pattern.dims.len(),
        };
        if let Some((pattern, shape)) = inputs().find(wrong_rank) {
            return Err(mismatch(pattern, shape));
        }

        let leading = inputs().find(|(pattern, _)| pattern.leading);
        let leading = leading.map_or(&[][..], |(pattern, shape)| &shape[..shape.len() - pattern.dims.len()]);
        let expand = |pattern: &Pattern<'_>| -> Vec<D> {
            let named = pattern.dims.iter().map(|terms| evaluate(terms, shapes, sizes));
            leading.iter().filter(|_| pattern.leading).cloned().chain(named).collect()
        };
        for (pattern, shape) in inputs() {
            let expected = expand(pattern);
            if expected.len() != shape.len() || expected.iter().zip(shape).any(|(a, b)| a.differs(b)) {
                return Err(format!("{}, here {}", mismatch(pattern, shape), Listed(&expected)));
            }
        }
        for Requirement { text, sides, holds } in self.requires {
            if let [Some(left), Some(right)] = sides.map(|terms| evaluate(terms, shapes, sizes).known())
                && !holds[(left.cmp(&right) as isize + 1) as usize]
            {
                return Err(format!("the kernel requires `{text}`, but its sides are {left} and {right}"));
            }
        }
        let output = |pattern: &Pattern<'_>| match expand(pattern) {
            dims if dims.len() > RANK => Err(format!("`{}` would have rank {}, over {RANK}", pattern.name, dims.len())),
            dims => Ok(dims.into_iter().collect()),
        };
        self.outputs.iter().map(output).collect()
    }

    /// Whether an operand, counting the inputs first, begins as the first output does, so that tiles divide it.
    pub fn divides(&self, operand: usize) -> bool {
        let first = self.outputs[0];
        let begins_so = |pattern: &Pattern<'_>| match first.leading {
            true => pattern.leading,
            false => !pattern.leading && !pattern.dims.is_empty() && pattern.dims.first() == first.dims.first(),
        };
        self.inputs.iter().chain(self.outputs).nth(operand).is_some_and(begins_so)
    }

    /// The rows that tiles divide, given the first output's shape: all that `..` stands for, or else dim 0.
    pub fn rows(&self, output: &[usize]) -> usize {
        let Pattern { leading, dims, .. } = self.outputs[0];
        output[..if leading { output.len() - dims.len() } else { 1 }].iter().product()
    }
}

pub(crate) fn evaluate<D: Dim>(terms: &[Term], shapes: &[&[D]], sizes: &[D]) -> D {
    let mut stack = Few::<D>::new();
    for term in terms {
        let value = match *term {
            Term::Constant(size) => D::constant(size),
            Term::Dim { input, from_end } => shapes[input][shapes[input].len() - from_end].clone(),
            Term::Size(index) => sizes[index].clone(),
            Term::Apply(op) => {
                let right = stack.swap_remove(stack.len() - 1);
                stack.swap_remove(stack.len() - 1).apply(op, &right)
            }
        };
        stack.push(value);
    }
    stack.swap_remove(0)
}
