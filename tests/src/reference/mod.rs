//! What each operator computes, in f64 and by its definition. Nothing here comes from the generator or the runtime.
//!
//! `operators.rs` has the table. This file applies a function from it to whole tensors.

mod operators;

use gearsmith::{Approximate, Attribute, Tensor};
use toml::{Table, Value};

use crate::Subject;
use crate::tensors::{offsets, strides_in_order, values};
pub use operators::find;

/// A reference function, and how it goes over tensors.
#[derive(Clone, Copy)]
pub enum Operator {
    Unary(fn(f64) -> f64),
    /// A unary function that takes attributes.
    Tuned(fn(f64, &Attributes) -> f64),
    Binary(fn(f64, f64) -> f64),
    /// A function from one row of each input to one row, or one value, of each output.
    Rows(Along, fn(&[Vec<f64>], &Attributes) -> Vec<Output>),
}

/// Which elements make up a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Along {
    /// Those along `dim`.
    Dim,
    /// The same, in two halves.
    Halves,
    /// Those from `begin_norm_axis` on.
    Trailing,
    /// One of `num_groups` groups of channels. Inputs after the first have a value per channel.
    Groups,
}

/// One output for one row. Each value comes with its scale, the `s` of the error bound.
pub enum Output {
    Row(&'static str, Vec<(f64, f64)>),
    Value(&'static str, (f64, f64)),
}

/// A tensor of exact values, with the scale of each.
#[derive(Clone, Default)]
pub struct Exact {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
    pub scales: Vec<f64>,
}

/// The attributes of a node. The defaults are the references' own, so they are tested too.
pub struct Attributes(Table);

impl Attributes {
    pub fn number(&self, name: &str, default: f64) -> f64 {
        let given = |value: &Value| value.as_float().or(value.as_integer().map(|value| value as f64)).unwrap();
        self.0.get(name).map_or(default, given)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.0.get(name).map_or(default, |value| value.as_bool().unwrap())
    }

    pub fn text<'a>(&'a self, name: &str, default: &'a str) -> &'a str {
        self.0.get(name).map_or(default, |value| value.as_str().unwrap())
    }
}

/// The outputs of an entry. `passed` are the attributes that the call sets.
pub fn evaluate(subject: &Subject, inputs: &[Tensor], passed: &[(&str, Attribute)]) -> Vec<Exact> {
    let exact = |(name, tensor): (&str, &Tensor)| Exact {
        name: name.into(),
        shape: tensor.shape().to_vec(),
        values: values(tensor),
        scales: Vec::new(),
    };
    let mut known: Vec<Exact> = subject.entry.inputs().zip(inputs).map(exact).collect();
    let position = |known: &[Exact], name: &str| known.iter().rposition(|value| value.name == name).unwrap();
    for node in &subject.nodes {
        let mut attributes = Attributes(node.attrs.clone());
        attributes.0.extend(passed.iter().map(|&(name, attribute)| (name.into(), as_in_a_spec(attribute))));
        let operator = find(&node.kind).unwrap_or_else(|| panic!("`{}` has no reference function", node.kind));
        let operands: Vec<&Exact> = match &node.inputs[..] {
            [] => known.iter().collect(),
            names => names.iter().map(|name| &known[position(&known, name)]).collect(),
        };
        let mut outputs = operator.apply(&operands, &attributes);
        outputs.iter_mut().zip(&node.outputs).for_each(|(output, name)| output.name = name.clone());
        known.extend(outputs);
    }
    subject.entry.outputs().map(|name| known.remove(position(&known, name))).collect()
}

fn as_in_a_spec(attribute: Attribute) -> Value {
    match attribute {
        Attribute::Int(value) => value.into(),
        Attribute::Float(value) => value.into(),
        Attribute::Bool(value) => value.into(),
        Attribute::Approximate(Approximate::Tanh) => "tanh".into(),
        Attribute::Approximate(Approximate::Erf) => "none".into(),
        other => panic!("a spec has no spelling for {other}"),
    }
}

impl Operator {
    fn apply(self, inputs: &[&Exact], attributes: &Attributes) -> Vec<Exact> {
        let x = inputs[0];
        let (shape, values): (_, Vec<f64>) = match self {
            Self::Rows(along, function) => return by_rows(along, function, inputs, attributes),
            Self::Unary(function) => (x.shape.clone(), x.values.iter().map(|&x| function(x)).collect()),
            Self::Tuned(function) => (x.shape.clone(), x.values.iter().map(|&x| function(x, attributes)).collect()),
            Self::Binary(function) => {
                let shape = common_shape(&x.shape, &inputs[1].shape);
                let [a, b] = [x, inputs[1]].map(|input| broadcast(&input.values, &input.shape, &shape));
                (shape, a.into_iter().zip(b).map(|(a, b)| function(a, b)).collect())
            }
        };
        vec![Exact { name: "y".into(), shape, scales: vec![1.0; values.len()], values }]
    }
}

/// A shape as `outer × inner` rows of `length` elements, and the shape of an output with a value per row.
struct Cut {
    outer: usize,
    length: usize,
    inner: usize,
    first_dim: usize,
    per_row: Vec<usize>,
}

impl Cut {
    fn new(shape: &[usize], along: Along, attributes: &Attributes) -> Self {
        let dim = |name| (attributes.number(name, -1.0) as isize).rem_euclid(shape.len() as isize) as usize;
        let dims = match along {
            Along::Dim | Along::Halves => dim("dim")..dim("dim") + 1,
            Along::Trailing => dim("begin_norm_axis")..shape.len(),
            Along::Groups => {
                let per_row = vec![shape[0], attributes.number("num_groups", 0.0) as usize];
                let length = shape[1..].iter().product::<usize>() / per_row[1];
                return Self { outer: per_row[0] * per_row[1], length, inner: 1, first_dim: 1, per_row };
            }
        };
        let (before, row, after) = (&shape[..dims.start], &shape[dims.clone()], &shape[dims.end..]);
        let kept = vec![1; if attributes.flag("keepdim", true) { row.len() } else { 0 }];
        let [outer, length, inner] = [before, row, after].map(|dims| dims.iter().product());
        Self { outer, length, inner, first_dim: dims.start, per_row: [before, &kept, after].concat() }
    }

    /// Where a row lies in a tensor whose rows have this length.
    fn positions(&self, row: usize, length: usize) -> impl Iterator<Item = usize> {
        let start = row / self.inner * length * self.inner + row % self.inner;
        (start..).step_by(self.inner).take(length)
    }
}

fn by_rows(
    along: Along,
    function: fn(&[Vec<f64>], &Attributes) -> Vec<Output>,
    inputs: &[&Exact],
    attributes: &Attributes,
) -> Vec<Exact> {
    let shape = &inputs[0].shape;
    let cut = Cut::new(shape, along, attributes);
    let spread = |input: &&Exact| {
        let pixels = if along == Along::Groups && input.shape.len() == 1 { shape.len() - 2 } else { 0 };
        broadcast(&input.values, &[input.shape.clone(), vec![1; pixels]].concat(), shape)
    };
    let inputs: Vec<Vec<f64>> = inputs.iter().map(spread).collect();

    let mut per_element = shape.clone();
    per_element[cut.first_dim] /= if along == Along::Halves { 2 } else { 1 };
    let allocate = |output: Output| {
        let (name, shape) = match output {
            Output::Row(name, _) => (name.into(), per_element.clone()),
            Output::Value(name, _) => (name.into(), cut.per_row.clone()),
        };
        let count = shape.iter().product();
        Exact { name, shape, values: vec![0.0; count], scales: vec![0.0; count] }
    };
    // There may be no rows, so an empty one tells what the outputs are.
    let mut outputs: Vec<Exact> = function(&vec![vec![]; inputs.len()], attributes).into_iter().map(allocate).collect();

    for row in 0..cut.outer * cut.inner {
        let gather = |input: &Vec<f64>| cut.positions(row, cut.length).map(|at| input[at]).collect();
        let results = function(&inputs.iter().map(gather).collect::<Vec<_>>(), attributes);
        for (output, result) in outputs.iter_mut().zip(&results) {
            let elements = match result {
                Output::Row(_, elements) => &elements[..],
                Output::Value(_, element) => std::slice::from_ref(element),
            };
            for (at, &element) in cut.positions(row, elements.len()).zip(elements) {
                (output.values[at], output.scales[at]) = element;
            }
        }
    }
    outputs
}

fn with_rank(shape: &[usize], rank: usize) -> Vec<usize> {
    [&vec![1; rank - shape.len()], shape].concat()
}

fn common_shape(a: &[usize], b: &[usize]) -> Vec<usize> {
    let rank = a.len().max(b.len());
    with_rank(a, rank).into_iter().zip(with_rank(b, rank)).map(|(a, b)| if a == 1 { b } else { a }).collect()
}

fn broadcast(values: &[f64], from: &[usize], to: &[usize]) -> Vec<f64> {
    if from == to {
        return values.to_vec();
    }
    let from = with_rank(from, to.len());
    let mut strides = strides_in_order(&from, 0..from.len());
    strides.iter_mut().zip(from).filter(|(_, size)| *size == 1).for_each(|(stride, _)| *stride = 0);
    offsets(to, &strides).into_iter().map(|offset| values[offset as usize]).collect()
}
