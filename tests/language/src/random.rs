//! Seeded random kernels in the row form. The build script writes them out, and the tests interpret them.

use std::fmt::Write;

use fastrand::Rng;

pub struct Kernel {
    pub name: String,
    /// Each line uses earlier ones.
    pub lines: Vec<Line>,
    /// The line that is stored per element, and the one that is stored per row.
    pub outputs: [usize; 2],
    /// The gears, as `[outer, axis, inner]`.
    pub shapes: Vec<[usize; 3]>,
}

pub enum Line {
    /// The halves of `x`, a weight along the row, and a value per row.
    Input(&'static str),
    Constant(f32),
    Unary(&'static str, usize),
    Binary(&'static str, usize, usize),
    /// `if a < b && !(c >= a) { c } else { b }`, written in one of two ways.
    Choose(bool, [usize; 3]),
    Reduce(&'static str, usize),
}

/// Each is safe for any finite `$`.
pub const UNARY: &[&str] = &[
    "-$",
    "abs($)",
    "sqrt($ * $ + 1.0)",
    "rsqrt($.abs() + 0.5)",
    "exp(-abs($))",
    "ln(1.0 + $.powi(2))",
    "tanh($)",
    "sigmoid($)",
    "erf($)",
    "sin($)",
    "relu($)",
    "gelu_tanh($)",
    "softplus($)",
    "clamp($, -1.0, 2.0)",
];
pub const BINARY: &[&str] = &["$ + #", "$ - #", "$ * #", "$ / (1.0 + # * #)", "$ * # + $", "maximum($, #)", "$.min(#)"];
pub const INPUTS: [&str; 5] = ["a", "b", "w", "r", "s"];

/// `GEARSMITH_SEED`, at build time, picks other kernels.
pub fn kernels() -> Vec<Kernel> {
    let mut rng = Rng::with_seed(option_env!("GEARSMITH_SEED").map_or(1, |seed| seed.parse().expect("a number")));
    (0..7).map(|index| Kernel::new(index, &mut rng)).collect()
}

impl Kernel {
    fn new(index: usize, rng: &mut Rng) -> Self {
        let mut lines: Vec<Line> = INPUTS.into_iter().map(Line::Input).collect();
        let (mut last, mut reduced) = (0, 3);
        for step in 0..rng.usize(6..14) {
            let (any, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
            let line = match rng.usize(..10) {
                _ if step == 2 => Line::Reduce("mean", last),
                0 => Line::Constant(rng.i8(-12..12) as f32 / 4.0),
                1..=3 => Line::Unary(UNARY[rng.usize(..UNARY.len())], last),
                4 => Line::Choose(rng.bool(), [last, any, other]),
                5 | 6 => Line::Reduce(["sum", "mean", "max", "min"][rng.usize(..4)], last),
                _ => Line::Binary(BINARY[rng.usize(..BINARY.len())], last, any),
            };
            let is_per_row = matches!(line, Line::Constant(_) | Line::Reduce(..));
            if matches!(line, Line::Reduce(..)) {
                reduced = lines.len();
            }
            lines.push(line);
            // Feeding it back makes the next line wait for another pass.
            if is_per_row {
                lines.push(Line::Unary("tanh($)", lines.len() - 1));
                lines.push(Line::Binary(BINARY[rng.usize(..3)], last, lines.len() - 1));
            }
            last = lines.len() - 1;
        }
        // Both halves are used, so that `x` is split.
        lines.extend([Line::Binary("$ - #", 0, 1), Line::Binary("$ + #", last, lines.len())]);

        let paths = [
            [rng.usize(60..140), rng.usize(1..16), 1],
            [rng.usize(1..9), rng.usize(16..=128), 1],
            [rng.usize(1..20), rng.usize(129..900), 1],
            [rng.usize(1..3), rng.usize(8200..20000), 1],
            [rng.usize(1..3), rng.usize(1..30), rng.usize(2..90)],
            [1, rng.usize(513..1200), rng.usize(2..70)],
        ];
        let shapes = [0, 1 + index / 6, 4].into_iter().map(|offset| paths[(index + offset) % paths.len()]).collect();
        Self { name: format!("random{index}"), outputs: [lines.len() - 1, reduced], lines, shapes }
    }

    pub fn source(&self) -> String {
        let mut body = String::from("    let (a, b) = split(x);\n");
        for (index, line) in self.lines.iter().enumerate() {
            let expression = match *line {
                Line::Input(name) => name.into(),
                Line::Constant(value) => format!("{value:?}_f32"),
                Line::Unary(text, a) => text.replace('$', &format!("v{a}")),
                Line::Binary(text, a, b) => text.replace('$', &format!("v{a}")).replace('#', &format!("v{b}")),
                Line::Choose(true, [a, b, c]) => {
                    format!("if v{a} < v{b} && !(v{c} >= v{a}) {{ v{c} }} else {{ v{b} }}")
                }
                Line::Choose(false, [a, b, c]) => format!("select(v{b} <= v{a} || v{a} <= v{c}, v{b}, v{c})"),
                Line::Reduce(fold, a) => format!("{fold}(v{a})"),
            };
            writeln!(body, "    let v{index} = {expression};").expect("a string takes any text");
        }
        let ([y, z], name) = (self.outputs, &self.name);
        let parameters = "x: Row, w: Row, r: PerRow, dim: Axis, s: f32";
        format!("#[kernel(outputs(y, z))]\nfn {name}({parameters}) -> (Row, PerRow) {{\n{body}    (v{y}, v{z})\n}}\n\n")
    }

    pub fn entry(&self) -> String {
        let gear =
            |[outer, axis, inner]: &[usize; 3]| format!("{{ o = {outer}, m = {}, n = {axis}, i = {inner} }}", 2 * axis);
        let (name, gears) = (&self.name, self.shapes.iter().map(gear).collect::<Vec<_>>().join(", "));
        format!(
            "[op.{name}]\nkind = '{name}'\nattrs = {{ dim = 1 }}\nruntime_attrs = ['s']\noutputs = ['y', 'z']\non_miss = 'error'\n\
             inputs = {{ x = ['o', 'm', 'i'], w = ['n', 1], r = ['o', 1, 'i'] }}\ngears = [{gears}]\n\n"
        )
    }
}
