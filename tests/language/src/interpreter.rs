//! Runs a random kernel on one row in `f64`, and works out how far an `f32` kernel may be from each result.

use crate::random::{Kernel, Line};

/// A value, and a bound on the error that `f32` arithmetic can have gathered on the way to it.
#[derive(Clone, Copy, Debug)]
pub struct Bounded {
    pub value: f64,
    pub error: f64,
}

/// The roundings and approximations of one line, relative to the size of its terms.
const ROUNDING: f64 = 6e-7;

/// The values of every line, for each element. `input` gives an input by name.
pub fn run(kernel: &Kernel, length: usize, input: impl Fn(&str, usize) -> f32) -> Vec<Vec<Bounded>> {
    let exact = |value: f32| Bounded { value: value.into(), error: 0.0 };
    let mut rows: Vec<Vec<Bounded>> = Vec::new();
    for line in &kernel.lines {
        let each = |element: &dyn Fn(usize) -> Bounded| (0..length).map(element).collect();
        rows.push(match *line {
            Line::Input(name) => each(&|at| exact(input(name, at))),
            Line::Constant(value) => each(&|_| exact(value)),
            Line::Unary(text, a) => each(&|at| unary(text, rows[a][at])),
            Line::Binary(text, a, b) => each(&|at| binary(text, rows[a][at], rows[b][at])),
            Line::Choose(_, lines) => each(&|at| choose(lines.map(|line| rows[line][at]))),
            Line::Reduce(fold, a) => vec![reduce(fold, &rows[a]); length],
        });
    }
    rows
}

fn unary(text: &str, Bounded { value: x, error }: Bounded) -> Bounded {
    let value = match text {
        "-$" => -x,
        "abs($)" => x.abs(),
        "sqrt($ * $ + 1.0)" => x.hypot(1.0),
        "rsqrt($.abs() + 0.5)" => (x.abs() + 0.5).powf(-0.5),
        "exp(-abs($))" => (-x.abs()).exp(),
        "ln(1.0 + $.powi(2))" => (x * x).ln_1p(),
        "tanh($)" => x.tanh(),
        "sigmoid($)" => 1.0 / (1.0 + (-x).exp()),
        "erf($)" => libm::erf(x),
        "sin($)" => x.sin(),
        "relu($)" => x.max(0.0),
        "gelu_tanh($)" => x / 2.0 * (1.0 + (std::f64::consts::FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        "softplus($)" => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        "clamp($, -1.0, 2.0)" => x.clamp(-1.0, 2.0),
        other => panic!("no meaning for {other}"),
    };
    // No slope is over 1.5, and that of tanh falls off, which keeps the error of a long sum from spreading.
    let slope = if text == "tanh($)" { 1.0 - (x.abs() - error).max(0.0).tanh().powi(2) } else { 1.5 };
    Bounded { value, error: slope * error + ROUNDING * value.abs().max(0.2) }
}

fn binary(text: &str, a: Bounded, b: Bounded) -> Bounded {
    let (x, y) = (a.value, b.value);
    // The value, the size of its terms, and bounds on its slopes.
    let (value, size, slopes) = match text {
        "$ + #" => (x + y, x + y, (1.0, 1.0)),
        "$ - #" => (x - y, x - y, (1.0, 1.0)),
        "$ * #" => (x * y, x * y, (y.abs() + b.error, x.abs())),
        "$ / (1.0 + # * #)" => (x / (1.0 + y * y), x, (1.0, x.abs())),
        "$ * # + $" => (x * y + x, (x * y).abs() + x.abs(), (y.abs() + b.error + 1.0, x.abs())),
        "maximum($, #)" => (x.max(y), 0.0, (1.0, 1.0)),
        "$.min(#)" => (x.min(y), 0.0, (1.0, 1.0)),
        other => panic!("no meaning for {other}"),
    };
    Bounded { value, error: slopes.0 * a.error + slopes.1 * b.error + ROUNDING * size.abs() }
}

fn choose([a, b, c]: [Bounded; 3]) -> Bounded {
    let chosen = if a.value < b.value && c.value < a.value { c } else { b };
    let is_close = |p: Bounded, q: Bounded| p.value != q.value && (p.value - q.value).abs() <= p.error + q.error;
    // Where rounding could turn a comparison, either side is right.
    let doubt = if is_close(a, b) || is_close(a, c) { (b.value - c.value).abs() } else { 0.0 };
    Bounded { value: chosen.value, error: b.error.max(c.error) + doubt }
}

fn reduce(fold: &str, row: &[Bounded]) -> Bounded {
    let (values, errors) = (row.iter().map(|each| each.value), row.iter().map(|each| each.error));
    match fold {
        "max" => Bounded { value: values.fold(f64::MIN, f64::max), error: errors.fold(0.0, f64::max) },
        "min" => Bounded { value: values.fold(f64::MAX, f64::min), error: errors.fold(0.0, f64::max) },
        _ => {
            let count = if fold == "mean" { row.len() as f64 } else { 1.0 };
            let error = errors.sum::<f64>() + 1e-6 * values.clone().map(f64::abs).sum::<f64>();
            Bounded { value: values.sum::<f64>() / count, error: error / count }
        }
    }
}
