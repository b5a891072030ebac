//! Seeded random kernels with integers, indexes and parts of rows, whose results are exact.
//!
//! The build script writes each line twice: in the kernel, and in a loop over plain slices. So rustc is the reference.

use std::fmt::Write;

use fastrand::Rng;

pub struct Kernel {
    pub name: String,
    /// The type of `y`, and whether that and `x` have parts that take turns.
    pub stored: &'static str,
    pub is_interleaved: bool,
    pub parts: usize,
    /// A map has only `y` and `f`. The others also have `z` for each row, and most the sum of rows `s`.
    pub outputs: usize,
    /// The gears, as `[outer, axis, inner]`.
    pub shapes: Vec<[usize; 3]>,
    lines: Vec<Line>,
    /// The lines of the two parts of `y`, and of `f`, `z` and `s`.
    results: [usize; 5],
}

struct Line {
    ty: &'static str,
    /// In the kernel, and for element `at` of the reference. `$` and `#` are earlier lines.
    texts: [String; 2],
    operands: [usize; 2],
    /// Whether it depends on a running total, which cannot be gathered from; and on any row of an input.
    has_scan: bool,
    has_input: bool,
}

const INTEGERS: [&str; 4] = ["u8", "i8", "i32", "i64"];
/// These keep bytes small enough for floats.
const SMALL: &[&str] = &[
    "$ + #",
    "$ - #",
    "$ * 3",
    "$.min(#)",
    "$.max(#)",
    "$ / 7",
    "$ % 5",
    "$ / 4",
    "$ >> 2",
    "$ << 1",
    "$ & 15",
    "$.clamp(2, 99)",
];
const WIDE: &[&str] = &[
    "$ * #",
    "$ ^ #",
    "$ | #",
    "$ & #",
    "!$",
    "$ << #",
    "$ >> #",
    "$.wrapping_neg()",
    "if # != 0 { $.wrapping_div(#) } else { 1 }",
    "if # > 0 && $ % # > 1 { $ } else { # }",
];
const COMPARISONS: &[&str] = &["$ < #", "$ <= #", "$ > #", "$ >= #", "$ == #", "$ != #"];

/// `GEARSMITH_SEED`, at build time, picks other kernels.
pub fn kernels() -> Vec<Kernel> {
    let mut rng = Rng::with_seed(option_env!("GEARSMITH_SEED").map_or(1, |seed| seed.parse().expect("a number")));
    (0..8).map(|index| Kernel::new(index, &mut rng)).collect()
}

impl Kernel {
    /// The first three have nothing that limits their schedules.
    fn new(index: usize, rng: &mut Rng) -> Self {
        let (is_wide, outputs) = (index >= 3, [2, 3, 3, 2, 4, 4, 3, 4][index]);
        let paths = [
            [rng.usize(60..140), rng.usize(1..16), 1],
            [rng.usize(1..9), rng.usize(16..=128), 1],
            [rng.usize(1..3), rng.usize(8200..20000), 1],
            [rng.usize(1..3), rng.usize(1..30), rng.usize(2..90)],
            [rng.usize(20..60), rng.usize(129..900), 1],
        ];
        let shapes = (0..3).map(|offset| paths[(2 * index + offset) % paths.len()]).collect();
        let stored = if is_wide { ["i32", "u8", "i64", "bool", "f32"][index - 3] } else { ["i8", "u8", "bool"][index] };
        let (name, parts, is_interleaved) = (format!("exact{index}"), rng.usize(2..=4), is_wide && index % 2 == 1);
        let mut kernel =
            Self { name, stored, is_interleaved, parts, outputs, shapes, lines: Vec::new(), results: [0; 5] };
        kernel.write_lines(is_wide, rng);
        kernel
    }

    fn push(&mut self, ty: &'static str, texts: [&str; 2], operands: [usize; 2]) -> usize {
        let used = || {
            operands.iter().zip(['$', '#']).filter(|(_, sign)| texts[0].contains(*sign)).map(|it| &self.lines[*it.0])
        };
        let has_scan = texts[0].contains("cumsum") || used().any(|line| line.has_scan);
        let has_input = texts[1].ends_with("[at]") || used().any(|line| line.has_input);
        self.lines.push(Line { ty, texts: texts.map(String::from), operands, has_scan, has_input });
        self.lines.len() - 1
    }

    fn plain(&mut self, ty: &'static str, text: &str, operands: [usize; 2]) -> usize {
        self.push(ty, [text; 2], operands)
    }

    fn cast(&mut self, line: usize, ty: &'static str) -> usize {
        let reference = match (self.lines[line].ty, ty) {
            (own, "bool") => format!("$ != {own}::default()"),
            ("bool", _) => format!("$ as u8 as {ty}"),
            _ => format!("$ as {ty}"),
        };
        self.push(ty, [&format!("cast::<{ty}>($)"), &reference], [line; 2])
    }

    fn write_lines(&mut self, is_wide: bool, rng: &mut Rng) {
        for part in [0, self.parts - 1] {
            let element =
                if self.is_interleaved { format!("at * {} + {part}", self.parts) } else { format!("{part} * n + at") };
            let float = self.push("f32", [&format!("x{part}"), &format!("x[{element}]")], [0; 2]);
            self.lines[float].has_input = true;
            self.cast(float, INTEGERS[rng.usize(..if is_wide { 4 } else { 2 })]);
        }
        let inputs = [("u8", "b"), ("i8", "c"), ("bool", "m"), ("i32", "w")];
        inputs[..3 + usize::from(is_wide)]
            .iter()
            .for_each(|(ty, name)| _ = self.push(ty, [name, &format!("{name}[at]")], [0; 2]));
        if is_wide {
            self.plain("i32", "k", [0; 2]);
        }
        let has_rows = is_wide && self.outputs > 2;
        if has_rows {
            [["r"; 2], ["index()", "at as i64"], ["row_index()", "row"]]
                .into_iter()
                .for_each(|it| _ = self.push("i64", it, [0; 2]));
        }

        // Each line goes into the next, and into a total, so that none is lost.
        let (mut last, mut totals) = (1, [3, 4].map(|line| self.cast(line, "i32")));
        for step in 0..if is_wide { 14 } else { 6 } {
            let ty = if is_wide { INTEGERS[rng.usize(..4)] } else { "i32" };
            let other = rng.usize(..self.lines.len());
            let other = if self.lines[other].ty == "f32" { other + 1 } else { other };
            let sides = [last, other].map(|line| self.cast(line, ty));
            let source = (0..self.lines.len())
                .rfind(|&line| self.lines[line].has_input && !self.lines[line].has_scan)
                .unwrap_or(0);
            last = match (step, rng.usize(..6)) {
                (3, _) if has_rows => {
                    self.push(ty, ["cumsum($)", "{ total = total.wrapping_add($ as i64); total as _ }"], sides)
                }
                (8, _) if has_rows => {
                    let floats = self.plain("f32", "($ & 7) as f32", sides);
                    let total = self.push("f32", ["cumsum($)", "{ total += $ as i64; total as f32 }"], [floats; 2]);
                    self.cast(total, ty)
                }
                (1, _) if has_rows => {
                    let texts =
                        ["gather($, (# as i64 & 1023) % len(b as f32) as i64)", "ALL[(# as i64 & 1023) as usize % n]"];
                    let picked = self.push(self.lines[source].ty, texts, [source, sides[1]]);
                    self.cast(picked, ty)
                }
                (_, 0) => {
                    let condition = format!("if ({}) ^ m {{ $ }} else {{ # }}", COMPARISONS[rng.usize(..6)]);
                    self.push(ty, [&condition, &condition.replace(" m ", " m[at] ")], sides)
                }
                (_, 1..=3) if is_wide => self.plain(ty, WIDE[rng.usize(..WIDE.len())], sides),
                _ => self.plain(ty, SMALL[rng.usize(..SMALL.len())], sides),
            };
            let term = self.cast(last, "i32");
            totals[step % 2] = self.plain("i32", "$ + #", [totals[step % 2], term]);
        }

        let floats = totals.map(|total| self.cast(total, "f32"));
        let y = (if is_wide { [totals[0], last] } else { floats }).map(|line| self.cast(line, self.stored));
        let s = self.plain("f32", "($ % 9) as f32", [totals[0]; 2]);
        let z = match (is_wide, rng.bool()) {
            (false, _) => self.push("f32", ["max($)", "ALL.iter().copied().fold(f32::MIN, f32::max)"], floats),
            (_, true) => self.push("i64", ["argmax($)", "first(&ALL, |a, b| a > b)"], [0; 2]),
            (_, false) => self.push("i64", ["argmin($)", "first(&ALL, |a, b| a < b)"], [s; 2]),
        };
        self.results = [y[0], y[1], floats[1], z, s];
    }

    pub fn source(&self) -> String {
        let parts = Vec::from_iter((0..self.parts).map(|part| format!("x{part}"))).join(", ");
        let mut body =
            format!("    let ({parts}) = {}(x);\n", if self.is_interleaved { "deinterleave" } else { "split" });
        for (index, Line { texts: [text, _], operands: [a, b], .. }) in self.lines.iter().enumerate() {
            let expression = text.replace('$', &format!("v{a}")).replace('#', &format!("v{b}"));
            writeln!(body, "    let v{index} = {expression};").expect("a string takes any text");
        }
        let ([a, b, f, z, s], Self { name, stored, outputs, .. }) = (self.results, self);
        let y = if self.is_interleaved { format!("interleave([v{a}, v{b}])") } else { format!("concat(v{a}, v{b})") };
        let values = [y, format!("v{f}"), format!("v{z}"), format!("sum_rows(v{s})")][..*outputs].join(", ");
        let types =
            [format!("Row<{stored}>"), "Row".into(), format!("PerRow<{}>", self.lines[z].ty), "PerColumn".into()];
        let (names, types) = (["y", "f", "z", "s"][..*outputs].join(", "), types[..*outputs].join(", "));
        let per_row = if *outputs > 2 { "PerRow" } else { "Row" };
        let parameters =
            format!("x: Row, b: Row<u8>, c: Row<i8>, m: Row<bool>, w: Row<i32>, r: {per_row}<i64>, dim: Axis, k: i32");
        format!("#[kernel(outputs({names}))]\nfn {name}({parameters}) -> ({types}) {{\n{body}    ({values})\n}}\n\n")
    }

    /// A closure of the type `Reference`.
    pub fn reference(&self) -> String {
        let mut body = String::new();
        for (index, Line { ty, texts: [_, text], operands: [a, b], .. }) in self.lines.iter().enumerate() {
            let expression = text
                .replace('$', &format!("v{a}[at]"))
                .replace('#', &format!("v{b}[at]"))
                .replace("ALL", &format!("v{a}"));
            // What is the same for the whole row is computed once.
            let each = if text.contains("ALL.") || text.contains("&ALL") {
                "vec![VALUE]"
            } else {
                "(0..n).map(|at| VALUE).collect()"
            };
            writeln!(body, "let mut total = 0i64; let v{index}: Vec<{ty}> = {};", each.replace("VALUE", &expression))
                .expect("a string takes any text");
        }
        let results = self.results.map(|line| format!("v{line}.iter().map(|it| it.bits()).collect()")).join(", ");
        format!("|Row {{ x, b, c, m, w, r, k, row }}| {{\nlet n = b.len();\n{body}[{results}]\n}},\n")
    }

    pub fn entry(&self) -> String {
        let gear = |[outer, axis, inner]: &[usize; 3]| {
            format!("{{ o = {outer}, p = {}, n = {axis}, i = {inner} }}", self.parts * axis)
        };
        let (name, gears) = (&self.name, self.shapes.iter().map(gear).collect::<Vec<_>>().join(", "));
        let outputs = &["y", "f", "z", "s"][..self.outputs];
        format!(
            "[op.{name}]\nkind = '{name}'\nattrs = {{ dim = 1 }}\nruntime_attrs = ['k']\noutputs = {outputs:?}\non_miss = 'error'\n\
             inputs = {{ x = ['o', 'p', 'i'], b = ['o', 'n', 'i'], c = ['o', 'n', 'i'], m = ['o', 'n', 'i'], w = ['n', 1], \
             r = ['o', 1, 'i'] }}\ngears = [{gears}]\n\n"
        )
    }
}
