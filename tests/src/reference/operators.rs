//! One reference function per operator.

use std::f64::consts::{PI, SQRT_2};

use super::Along::{Dim, Groups, Halves, Trailing};
use super::Operator::{self, Binary, Rows, Tuned, Unary};
use super::{Attributes, Output};

pub fn find(kind: &str) -> Option<Operator> {
    Some(match kind {
        "geglu" => Rows(Halves, geglu),
        "swiglu" => Rows(Halves, |inputs, at| gated(&inputs[0], at.flag("activate_left", true), "silu", silu)),
        "reglu" => Rows(Halves, |inputs, at| gated(&inputs[0], at.flag("activate_left", false), "relu", relu)),
        "softmax" => Rows(Dim, softmax),
        "log_softmax" => Rows(Dim, log_softmax),
        "layer_norm" => Rows(Trailing, layer_norm),
        "add_layer_norm" => Rows(Trailing, add_layer_norm),
        "rms_norm" => Rows(Trailing, rms_norm),
        "group_norm_silu" => Rows(Groups, group_norm_silu),
        "sum" => Rows(Dim, |inputs, _| vec![Output::Value("y", sum(&inputs[0]))]),
        "mean" => Rows(Dim, |inputs, _| vec![Output::Value("y", mean(&inputs[0]))]),
        "max" => Rows(Dim, |inputs, _| vec![Output::Value("y", (largest(&inputs[0]), 1.0))]),
        "min" => Rows(Dim, |inputs, _| vec![Output::Value("y", (smallest(&inputs[0]), 1.0))]),

        "gelu" => Tuned(|x, at| gelu(at.text("approximate", "none"))(x)),
        "silu" => Unary(silu),
        "relu" => Unary(relu),
        "leaky_relu" => Tuned(|x, at| if x < 0.0 { at.number("alpha", 0.01) * x } else { x }),
        "elu" => Tuned(|x, at| if x < 0.0 { at.number("alpha", 1.0) * x.exp_m1() } else { x }),
        "sigmoid" => Unary(sigmoid),
        "tanh" => Unary(f64::tanh),
        "softplus" => Unary(softplus),
        "mish" => Unary(|x| x * softplus(x).tanh()),
        "hardsigmoid" => Tuned(|x, at| (at.number("alpha", 0.2) * x + at.number("beta", 0.5)).clamp(0.0, 1.0)),
        "hardswish" => Unary(|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        "quick_gelu" => Tuned(|x, at| x * sigmoid(at.number("alpha", 1.702) * x)),
        "clip" => Tuned(|x, at| x.clamp(at.number("min", f64::NEG_INFINITY), at.number("max", f64::INFINITY))),
        "exp" => Unary(f64::exp),
        "log" => Unary(f64::ln),
        "sqrt" => Unary(f64::sqrt),
        "rsqrt" => Unary(|x| x.sqrt().recip()),
        "reciprocal" => Unary(f64::recip),
        "abs" => Unary(f64::abs),
        "neg" => Unary(|x| -x),
        "erf" => Unary(libm::erf),
        "sin" => Unary(f64::sin),
        "cos" => Unary(f64::cos),
        "floor" => Unary(f64::floor),
        "ceil" => Unary(f64::ceil),
        "round" => Unary(f64::round_ties_even),
        "cast" => Unary(|x| x),

        "add" => Binary(|a, b| a + b),
        "sub" => Binary(|a, b| a - b),
        "mul" => Binary(|a, b| a * b),
        "div" => Binary(|a, b| a / b),
        "pow" => Binary(f64::powf),
        "maximum" => Binary(maximum),
        "minimum" => Binary(minimum),
        _ => return None,
    })
}

fn geglu(inputs: &[Vec<f64>], at: &Attributes) -> Vec<Output> {
    gated(&inputs[0], at.flag("activate_left", false), "gelu", gelu(at.text("approximate", "tanh")))
}

fn gated(x: &[f64], activate_left: bool, name: &'static str, activation: fn(f64) -> f64) -> Vec<Output> {
    let (left, right) = x.split_at(x.len() / 2);
    let (linear, gate) = if activate_left { (right, left) } else { (left, right) };
    let gate: Vec<f64> = gate.iter().map(|&x| activation(x)).collect();
    vec![row("out", linear.iter().zip(&gate).map(|(a, b)| a * b), 1.0), row(name, gate, 1.0)]
}

fn softmax(inputs: &[Vec<f64>], _: &Attributes) -> Vec<Output> {
    let top = largest(&inputs[0]);
    let powers: Vec<f64> = inputs[0].iter().map(|x| (x - top).exp()).collect();
    let total: f64 = powers.iter().sum();
    vec![row("y", powers.iter().map(|power| power / total), 1.0 / total)]
}

fn log_softmax(inputs: &[Vec<f64>], _: &Attributes) -> Vec<Output> {
    let top = largest(&inputs[0]);
    let total: f64 = inputs[0].iter().map(|x| (x - top).exp()).sum();
    vec![row("y", inputs[0].iter().map(|x| x - top - total.ln()), 1.0)]
}

fn layer_norm(inputs: &[Vec<f64>], at: &Attributes) -> Vec<Output> {
    standardise(&inputs[0], &inputs[1..], at, |y| y)
}

fn add_layer_norm(inputs: &[Vec<f64>], at: &Attributes) -> Vec<Output> {
    let bias = |index: usize| inputs.get(4).map_or(0.0, |bias| bias[index]);
    let x: Vec<f64> = (0..inputs[0].len()).map(|index| inputs[0][index] + inputs[1][index] + bias(index)).collect();
    let mut outputs = standardise(&x, &inputs[2..4], at, |y| y);
    outputs.push(row("x", x, 1.0));
    outputs
}

fn group_norm_silu(inputs: &[Vec<f64>], at: &Attributes) -> Vec<Output> {
    standardise(&inputs[0], &inputs[1..], at, if at.flag("activate_silu", true) { silu } else { |y| y })
}

/// `affine` is gamma and beta, as far as they are given.
fn standardise(x: &[f64], affine: &[Vec<f64>], at: &Attributes, activation: fn(f64) -> f64) -> Vec<Output> {
    let centre = mean(x);
    let variance = x.iter().map(|x| (x - centre.0).powi(2)).sum::<f64>() / x.len() as f64;
    let rstd = (variance + at.number("epsilon", 1e-5)).sqrt().recip();
    let y = |(index, x): (usize, &f64)| {
        let gamma = affine.first().map_or(1.0, |gamma| gamma[index]);
        let beta = affine.get(1).map_or(0.0, |beta| beta[index]);
        (activation((x - centre.0) * rstd * gamma + beta), (gamma.abs() + beta.abs()).max(1.0))
    };
    let y = Output::Row("y", x.iter().enumerate().map(y).collect());
    vec![y, Output::Value("mean", centre), Output::Value("rstd", (rstd, 1.0))]
}

fn rms_norm(inputs: &[Vec<f64>], at: &Attributes) -> Vec<Output> {
    let (x, gamma) = (&inputs[0], &inputs[1]);
    let root = (x.iter().map(|x| x * x).sum::<f64>() / x.len() as f64 + at.number("epsilon", 1e-6)).sqrt();
    vec![Output::Row("y", x.iter().zip(gamma).map(|(x, gamma)| (x / root * gamma, gamma.abs().max(1.0))).collect())]
}

fn row(name: &'static str, values: impl IntoIterator<Item = f64>, scale: f64) -> Output {
    Output::Row(name, values.into_iter().map(|value| (value, scale)).collect())
}

/// The sum, and its scale.
fn sum(x: &[f64]) -> (f64, f64) {
    (x.iter().sum(), x.iter().map(|x| x.abs()).sum())
}

fn mean(x: &[f64]) -> (f64, f64) {
    let (total, scale) = sum(x);
    (total / x.len() as f64, scale / x.len() as f64)
}

fn largest(x: &[f64]) -> f64 {
    x.iter().copied().fold(f64::NEG_INFINITY, maximum)
}

fn smallest(x: &[f64]) -> f64 {
    x.iter().copied().fold(f64::INFINITY, minimum)
}

/// Unlike `f64::max`, this passes a NaN on.
fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || a > b { a } else { b }
}

fn minimum(a: f64, b: f64) -> f64 {
    -maximum(-a, -b)
}

fn gelu(approximate: &str) -> fn(f64) -> f64 {
    match approximate {
        "tanh" => |x| x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        _ => |x| x / 2.0 * libm::erfc(-x / SQRT_2),
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn silu(x: f64) -> f64 {
    x * sigmoid(x)
}

fn relu(x: f64) -> f64 {
    maximum(x, 0.0)
}

fn softplus(x: f64) -> f64 {
    relu(x) + (-x.abs()).exp().ln_1p()
}
