//! Formulas and kernels as CUDA C++. The templates have the loops.

use gearsmith_core::moves::{ImageSettings, PixelFormat};
use gearsmith_core::{DType, GpuBuiltin, GpuMask, GpuSchedule, limits};
use gearsmith_templates::cuda as text;

use crate::ir::dag::{Binary, Compare, Id, Level, Op, Type, Unary};
use crate::lower::{Access, CudaKernel, Formula, Keep, Named, Pass, Passes, Pool, Score, Target, reduction};
use crate::names::Names;

/// What NVRTC must be told. Products and sums are fused only where a formula says so, since compensated sums rely on
/// each rounding, and since the aligned and the unaligned kernel must round alike.
pub(crate) const OPTIONS: &[&str] = &["--std=c++17", "--fmad=false"];

/// A file with every kernel.
pub(crate) fn source(pool: &Pool) -> String {
    let [column_threads, tile_threads] = [GpuSchedule::Columns, GpuSchedule::Tiles].map(GpuSchedule::most_threads);
    let support = text::Support { dims: limits::RANK + 1, scalars: limits::ATTRIBUTES, column_threads, tile_threads };
    let builtins = if pool.builtins.is_empty() { String::new() } else { format!("{}\n", builtins(pool)) };
    format!("{support}\n{builtins}{}", kernels(pool, |_| true))
}

fn builtins(pool @ Pool { builtins, .. }: &Pool) -> text::Builtins {
    let has = |wanted| builtins.iter().any(|&(builtin, _)| builtin == wanted);
    let name = |score: Option<usize>| score.map_or("NoScore".into(), |score| format!("Score{score}"));
    let scored = builtins.iter().filter(|(builtin, _)| *builtin == GpuBuiltin::Attention);
    let function = |score: usize| {
        let Score { formula, operands } = &pool.scores[score].item;
        Writer { formula, passes: &Passes::new(formula, Keep::Nowhere), given: operands }.score(name(Some(score)))
    };
    let on_tensor_cores = |&(builtin, score): &(GpuBuiltin, _)| match builtin {
        GpuBuiltin::TensorAttention(dtype, size, mask) => {
            let mask = match mask {
                GpuMask::None => "NoMask",
                GpuMask::Of(dtype) => element(dtype),
                GpuMask::Any => "AnyMask",
            };
            Some(text::Attention { symbol: builtin.symbol(score), dtype: dtype.name(), size, mask, score: name(score) })
        }
        GpuBuiltin::Move
        | GpuBuiltin::Lines
        | GpuBuiltin::Pooling
        | GpuBuiltin::Pixels
        | GpuBuiltin::Attention
        | GpuBuiltin::AttentionMerge => None,
    };
    text::Builtins {
        dims: limits::RANK + 1,
        threads: GpuBuiltin::THREADS,
        line_threads: GpuBuiltin::LINE_THREADS,
        dtypes: DType::OF_KERNELS.iter().map(|dtype| format!("{dtype:?}")).collect(),
        has_lines: has(GpuBuiltin::Lines),
        has_pooling: has(GpuBuiltin::Pooling),
        pixel_formats: (PixelFormat::ALL.iter().filter(|_| has(GpuBuiltin::Pixels)))
            .map(|(it, _)| text::PixelFormat { bytes: it.layout().0, order: it.layout().1, is_yuv: it.is_yuv() })
            .collect(),
        most_pixels: ImageSettings::MOST_PIXELS,
        scores: scored.clone().filter_map(|&(_, score)| score.map(function)).collect(),
        attention: scored
            .map(|&(builtin, score)| text::PlainAttention { symbol: builtin.symbol(score), score: name(score) })
            .collect(),
        on_tensor_cores: builtins.iter().filter_map(on_tensor_cores).collect(),
    }
}

/// The kernels with a wanted symbol, and their formulas.
pub(crate) fn kernels(pool: &Pool, is_wanted: impl Fn(&str) -> bool) -> String {
    let kernels: Vec<_> = pool.cuda_kernels.all().iter().filter(|kernel| is_wanted(&kernel.name)).collect();
    let used: std::collections::BTreeSet<usize> = kernels.iter().map(|kernel| kernel.item.formula).collect();
    let formula = |index: usize| {
        let (formula, passes) = &pool.cuda_formulas[index].item;
        Writer { formula, passes, given: &[] }.function(formula_name(pool, index))
    };
    let (formulas, kernels) = (used.into_iter().map(formula), kernels.into_iter().map(|each| kernel(pool, each)));
    text::Kernels { formulas: formulas.collect(), kernels: kernels.collect() }.to_string()
}

fn formula_name(pool: &Pool, index: usize) -> String {
    format!("{}_formula", pool.cuda_formulas[index].name)
}

fn kernel(pool: &Pool, Named { name, item }: &Named<CudaKernel>) -> text::Kernel {
    let CudaKernel { formula, dtype, schedule, pack, tight, aligned, narrow } = *item;
    text::Kernel {
        symbol: name.clone(),
        formula: formula_name(pool, formula),
        dtype: dtype.map_or("void", |dtype| dtype.name()),
        operands: pool.cuda_formulas[formula].item.0.operands.len(),
        threads: schedule.most_threads(),
        schedule: match schedule {
            GpuSchedule::Map(_) => "Map",
            GpuSchedule::Narrow(_) => "Narrow",
            GpuSchedule::Warp(_) => "Warp",
            GpuSchedule::Block(_) | GpuSchedule::WideBlock(_) => "Block",
            GpuSchedule::Tiles => "Tiles",
            GpuSchedule::Columns => "Columns",
        },
        held: schedule.held(),
        pack,
        tight,
        access: match (aligned, pack) {
            (true, _) => "Packed",
            (false, 1) => "Dense",
            (false, _) => "Strided",
        },
        index: if narrow { "u32" } else { "u64" },
    }
}

struct Writer<'a> {
    formula: &'a Formula,
    passes: &'a Passes,
    /// For a score function, the parameter that each operand is.
    given: &'a [usize],
}

impl Writer<'_> {
    fn function(&self, name: String) -> text::Formula {
        let operands = self.formula.operands.iter().enumerate().map(|(index, operand)| {
            let dtype = operand.dtype.map_or("T", element);
            let class = match (operand.per_row, operand.access) {
                (_, Access::Summed) => format!("Summed<{dtype}, Thread, {}>", self.formula.sum_number(index)),
                (_, Access::Gathered) => format!("Gathered<{dtype}, Thread>"),
                (true, _) => format!("PerRow<{dtype}, Thread>"),
                _ if self.has_integers(index) => format!("Integers<{dtype}, Thread>"),
                (false, Access::Broadcast | Access::Interleaved(..)) => format!("Elements<{dtype}, Thread, true>"),
                (false, Access::Dense | Access::Part | Access::Store | Access::StoreInterleaved(..)) => {
                    format!("Elements<{dtype}, Thread>")
                }
            };
            text::Operand { class, name: self.operand(index) }
        });
        let store = |(operand, id)| format!("{}.set({});", self.operand(operand), self.value(id));
        let stored = self.formula.operands[self.formula.inputs()..].iter().map(|it| it.dtype.map_or("T", element));
        text::Formula {
            name,
            stored: stored.collect(),
            operands: operands.collect(),
            summed: (0..self.formula.operands.len())
                .filter(|&it| self.formula.operands[it].access == Access::Summed)
                .map(|it| self.operand(it))
                .collect(),
            start: self.per_row(0),
            passes: self.passes.passes.iter().enumerate().map(|(index, pass)| self.pass(index, pass)).collect(),
            finish: self.formula.stores(true).map(store).collect(),
        }
    }

    fn score(&self, name: String) -> text::Score {
        let per_element =
            (0..self.formula.dag.nodes.len()).filter(|&id| self.formula.dag.nodes[id].level == Level::Element);
        let (row, element) = (self.per_row(0), per_element.map(|id| self.statement(id)).collect());
        text::Score { name, row, element, result: self.value(self.formula.results[0]) }
    }

    fn has_integers(&self, operand: usize) -> bool {
        self.formula.operands[operand].dtype.is_some_and(|dtype| !dtype.is_float())
    }

    fn pass(&self, index: usize, pass: &Pass) -> text::Pass {
        let nodes = &self.formula.dag.nodes;
        let computed = pass.element.nodes.iter().map(|&(id, _)| id).filter(|&id| nodes[id].level == Level::Element);
        let load = |id: Id| match nodes[id].op {
            Op::Element { input, .. } if !self.has_integers(input) => Some(self.operand(input)),
            _ => None,
        };
        let stores = pass.element.writes.iter().filter_map(|&(id, target)| match target {
            Target::Operand(operand) => Some((self.operand(operand), id)),
            Target::Value | Target::Kept => None,
        });
        let add =
            |&id: &Id| format!("{}.add({}, thread.has(i));", total(id), self.value(reduction(self.formula, id).1));
        let declare = |&id: &Id| text::Total {
            name: total(id),
            fold: format!("{:?}", reduction(self.formula, id).0),
            number: nodes[..id].iter().filter(|node| matches!(node.op, Op::Reduce(..))).count(),
        };

        let is_first =
            |id: Id| self.passes.passes[..index].iter().all(|earlier| earlier.element.computed().all(|it| it != id));
        let carry = |id: Id| match nodes[id].op {
            Op::Scan(..) if !is_first(id) => Some(format!("carry{id}")),
            Op::Scan(ty, _) => Some(format!("{} carry{id}", if ty == Type::Float { "double" } else { "u64" })),
            _ => None,
        };

        let mut element: Vec<String> = computed.clone().map(|id| self.statement(id)).collect();
        element.extend(pass.reductions.iter().map(add));
        element.extend(stores.map(|(operand, id)| format!("{operand}.set(i, {});", self.value(id))));
        text::Pass {
            totals: pass.reductions.iter().map(declare).collect(),
            total_names: pass.reductions.iter().copied().map(total).collect(),
            carries: computed.clone().filter_map(carry).collect(),
            loads: computed.filter_map(load).collect(),
            element,
            row: self.per_row(index + 1),
        }
    }

    /// Computes what becomes known of a row once so many passes have ended.
    fn per_row(&self, stage: usize) -> Vec<String> {
        let nodes = self.formula.dag.nodes.iter().enumerate();
        let known =
            nodes.filter(|(_, it)| it.level == Level::Row && it.stage == stage && !matches!(it.op, Op::Constant(_)));
        known.map(|(id, _)| self.statement(id)).collect()
    }

    fn statement(&self, id: Id) -> String {
        let ty = match self.formula.dag.nodes[id].op.ty() {
            Type::Float => "float",
            Type::Mask => "bool",
            Type::Int(_) => "i64",
        };
        format!("const {ty} {} = {};", self.value(id), self.expression(id))
    }

    /// A literal, or a variable. The node's number keeps a user's name apart from all others, keywords too.
    fn value(&self, id: Id) -> String {
        match (self.formula.dag.value_of(id).map(|value| value as f32), &self.formula.dag.nodes[id].name) {
            (Some(value), _) if !value.is_finite() => format!("__uint_as_float({:#X})", value.to_bits()),
            (Some(value), _) if value.is_sign_negative() => format!("({value:?}f)"),
            (Some(value), _) => format!("{value:?}f"),
            (None, Some(name)) => format!("{}_{id}", Names::default().symbol(name)),
            (None, None) => format!("t{id}"),
        }
    }

    fn operand(&self, index: usize) -> String {
        format!("{}{index}", if index < self.formula.inputs() { "in" } else { "out" })
    }

    fn adds_an_exponential(&self, id: Id) -> bool {
        let nodes = &self.formula.dag.nodes;
        let is_exponential = |&term: &Id| matches!(nodes[term].op, Op::Unary(Unary::Exp | Unary::QuickExp, _));
        matches!(&nodes[id].op, Op::Binary(Binary::Add, terms) if terms.iter().any(is_exponential))
    }

    fn expression(&self, id: Id) -> String {
        let nodes = &self.formula.dag.nodes;
        let operands: Vec<String> = nodes[id].op.operands().iter().map(|&id| self.value(id)).collect();
        let (call, infix) = (|name: &str| format!("{name}({})", operands.join(", ")), |sign: &str| operands.join(sign));
        // Whether a failure here is one of the call.
        let counts = if nodes[id].level == Level::Element { "thread.stores(i)" } else { "thread.knows_row()" };
        match nodes[id].op {
            Op::Element { input, .. } | Op::PerRow { input } if !self.given.is_empty() => {
                ["score", "head", "query", "key"][self.given[input]].into()
            }
            Op::Constant(_) => self.value(id),
            Op::IntConstant(value) => format!("i64({:#X}ull)", value as u64),
            Op::IntScalar(index) => format!("thread.grid.integers[{index}]"),
            Op::Index => "float(u32(thread.first + thread.distance(i)))".into(),
            Op::RowIndex => "thread.row".into(),
            Op::Gather { input, .. } => format!("{}.at({}, {counts})", self.operand(input), operands[0]),
            Op::Scan(..) => format!("carry{id} += thread.has(i) ? {} : 0", operands[0]),
            Op::Output(..) => unreachable!("outputs are in parts"),
            Op::Scalar(index) => format!("thread.grid.scalars[{index}]"),
            Op::Length => "float(typename Thread::Index(thread.grid.axis))".into(),
            Op::Element { input, .. } if self.has_integers(input) => format!("float({}[i])", self.operand(input)),
            Op::Element { input, .. } | Op::IntElement { input, .. } => format!("{}[i]", self.operand(input)),
            Op::PerRow { input } | Op::IntPerRow { input, .. } => format!("{}.get()", self.operand(input)),
            Op::Unary(Unary::Neg, _) => format!("-{}", operands[0]),
            Op::Unary(Unary::Within([least, most]), _) => {
                format!("fminf(fmaxf({}, {least}.0f), {most}.0f)", operands[0])
            }
            Op::Unary(Unary::Abs, _) => call("fabsf"),
            Op::Unary(Unary::Sqrt, _) => call("sqrtf"),
            Op::Unary(Unary::Floor, _) => call("floorf"),
            Op::Unary(Unary::Ceil, _) => call("ceilf"),
            Op::Unary(Unary::Trunc, _) => call("truncf"),
            Op::Unary(Unary::RoundTiesEven, _) => call("rintf"),
            Op::Unary(Unary::Exp, _) => call("exponential<QUICK>"),
            Op::Unary(Unary::QuickExp, _) => call("quick_exponential"),
            Op::Unary(Unary::ExpM1, _) => call("expm1f"),
            Op::Unary(Unary::Ln, _) => call("logf"),
            Op::Unary(Unary::Log(base), _) => format!("scaled_ln({}, {:?})", operands[0], base.factor()),
            Op::Unary(Unary::Ln1p, _) => call("log1pf"),
            Op::Unary(Unary::Tanh, _) => call("tanhf"),
            Op::Unary(Unary::Sigmoid, _) => call("sigmoid<QUICK>"),
            Op::Unary(Unary::Erf, _) => call("erff"),
            Op::Unary(Unary::Erfc, _) => call("complementary_erf<QUICK>"),
            Op::Unary(Unary::Sin, _) => call("sine"),
            Op::Unary(Unary::Cos, _) => call("cosine"),
            Op::Binary(Binary::Add, _) => infix(" + "),
            Op::Binary(Binary::Sub, _) => infix(" - "),
            Op::Binary(Binary::Mul, _) => infix(" * "),
            Op::Binary(Binary::Div, [_, divisor]) if self.adds_an_exponential(divisor) => call("quotient<QUICK>"),
            Op::Binary(Binary::Div, _) => infix(" / "),
            Op::Binary(Binary::Maximum, _) => call("maximum"),
            Op::Binary(Binary::Minimum, _) => call("minimum"),
            Op::Binary(Binary::Pow, _) => call("power"),
            Op::Binary(Binary::CopySign, _) => call("copysignf"),
            Op::MulAdd(_) => call("fmaf"),
            Op::Compare(Compare::Lt, _) => infix(" < "),
            Op::Compare(Compare::Le, _) => infix(" <= "),
            Op::Compare(Compare::Eq, _) => infix(" == "),
            Op::Compare(Compare::Ne, _) => infix(" != "),
            Op::And(_) => infix(" && "),
            Op::Or(_) => infix(" || "),
            Op::Not(_) => format!("!{}", operands[0]),
            Op::Integer(op, _) => format!("apply(thread.grid, {counts}, Integer::{op:?}, {})", operands.join(", ")),
            Op::Cast(Type::Int(dtype), from) if nodes[from].op.ty() == Type::Float => {
                call(&format!("saturate<{}>", element(dtype)))
            }
            Op::Cast(Type::Int(dtype), _) => call(element(dtype)),
            Op::Cast(Type::Float | Type::Mask, _) => call("float"),
            Op::Select(_) | Op::IntSelect(_) => format!("{} ? {} : {}", operands[0], operands[1], operands[2]),
            Op::Reduce(..) => format!("thread.reduce({})", total(id)),
        }
    }
}

fn element(dtype: DType) -> &'static str {
    if dtype == DType::Bool { "Bool" } else { dtype.name() }
}

fn total(id: Id) -> String {
    format!("total{id}")
}
