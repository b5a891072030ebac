//! The standard operators that are not formulas. Each becomes a few nodes: contractions and the maps after them, or a move.

use std::rc::Rc;

use gearsmith_core::contraction::{
    Attention, Convolution, Layout, Padding, Pooling, Product, Statistic, Undefined, Window,
};
use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, DType, Move, Role};

use super::fixed::Fixed;
use super::score;
use crate::diagnostics::Diagnostics;
use crate::document::{Kind, Table, Value};
use crate::frontend::attributes;
use crate::frontend::registry::Registry;
use crate::ir::operator::{Form, Input, Operator};
use crate::ir::{self, Expr, Graph, Kernel, Measure, Node, Op, ValueId};
use crate::source::{Place, Text};

pub(super) struct Builtin {
    /// Its name, then its aliases.
    pub names: &'static [&'static str],
    required: &'static [&'static str],
    optional: &'static [&'static str],
    expand: fn(&mut Expansion<'_>) -> Option<()>,
}

#[rustfmt::skip]
static BUILTINS: &[Builtin] = &[
    builtin(&["matmul"], &["a", "b"], &["bias"], matmul),
    builtin(&["matmul_all_reduce"], &["a", "b"], &["bias"], matmul_all_reduce),
    builtin(&["conv2d", "conv"], &["x", "w"], &["bias"], conv2d),
    builtin(&["max_pool", "max_pool2d"], &["x"], &[], |it| pool(it, false)),
    builtin(&["average_pool", "avg_pool", "avg_pool2d"], &["x"], &[], |it| pool(it, true)),
    builtin(&["global_max_pool"], &["x"], &[], |it| global_pool(it, ["reduce_max"; 2]).map(drop)),
    builtin(&["global_average_pool", "global_avg_pool"], &["x"], &[], global_average_pool),
    builtin(&["flash_attention"], &["q", "k", "v"], &["mask"], flash_attention),
    builtin(&["ffn"], &["x", "w1", "w2"], &["b1", "b2", "w_gate"], ffn),
    builtin(&["to_float"], &["x"], &[], |it| it.view(Rearrangement::Cast)),
    builtin(&["unsqueeze"], &["x"], &[], unsqueeze),
];

const fn builtin(
    names: &'static [&'static str],
    required: &'static [&'static str],
    optional: &'static [&'static str],
    expand: fn(&mut Expansion<'_>) -> Option<()>,
) -> Builtin {
    Builtin { names, required, optional, expand }
}

/// The first input.
const X: ValueId = ValueId(0);

/// Where a builtin is used.
pub(super) struct Invocation<'a> {
    pub place: &'a Place,
    pub attrs: Option<&'a Value>,
    /// Whether each input is given.
    pub present: &'a [bool],
    /// Whether the entry's `input_format` is NHWC.
    pub channels_last: bool,
    pub priority: &'a [String],
}

impl Builtin {
    /// The builtin of this name, unless a kernel has it too.
    pub fn named(kind: &str, registry: &Registry) -> Option<&'static Self> {
        let name = kind.trim().to_lowercase();
        BUILTINS.iter().find(|builtin| builtin.names.contains(&&*name)).filter(|_| !registry.knows(kind.trim()))
    }

    pub fn names() -> Vec<&'static str> {
        BUILTINS.iter().flat_map(|builtin| builtin.names).copied().collect()
    }

    pub fn inputs(&self, place: &Place) -> Vec<Input> {
        let input = |(index, name): (usize, &&str)| Input {
            name: text(name, place),
            role: Role::Row,
            dtype: None,
            optional: index >= self.required.len(),
        };
        self.required.iter().chain(self.optional).enumerate().map(input).collect()
    }

    /// Its nodes, over its inputs and the output `y`. `None` comes with an error.
    pub fn expand(&self, site: &Invocation<'_>, registry: &Registry, diagnostics: &mut Diagnostics) -> Option<Graph> {
        let errors = diagnostics.errors().count();
        let rest = site.attrs.and_then(|attrs| attrs.table("`attrs`", diagnostics)).cloned().unwrap_or_default();
        let graph = part(&self.inputs(site.place), ["y"].into_iter());
        let attrs = Fixed { rest, known: Vec::new(), diagnostics };
        let mut expansion = Expansion { kind: self.names[0], site, registry, attrs, graph };
        (self.expand)(&mut expansion)?;
        expansion.attrs.refuse_rest(self.names[0])?;
        let Expansion { attrs: Fixed { diagnostics, .. }, mut graph, .. } = expansion;
        graph.values.pop();
        graph.nodes.last_mut()?.outputs[0] = ValueId(graph.inputs);
        (diagnostics.errors().count() == errors).then_some(graph)
    }
}

/// A graph with these inputs and outputs, and as yet no nodes, to be inserted into another.
pub(super) fn part<'a>(inputs: &[Input], outputs: impl ExactSizeIterator<Item = &'a str>) -> Graph {
    let input = |input: &Input| ir::Value { optional: input.optional, ..ir::Value::computed(&input.name.value, None) };
    let (count, outputs) = (outputs.len(), outputs.map(|name| ir::Value::computed(name, None)));
    let values = inputs.iter().map(input).chain(outputs).collect();
    Graph { values, inputs: inputs.len(), outputs: count, nodes: Vec::new() }
}

fn text(value: &str, place: &Place) -> Text {
    Text { value: value.into(), place: place.clone() }
}

/// A builtin while its nodes are added. The last one writes the output.
struct Expansion<'a> {
    kind: &'static str,
    site: &'a Invocation<'a>,
    registry: &'a Registry,
    attrs: Fixed<'a>,
    graph: Graph,
}

impl Expansion<'_> {
    fn push(&mut self, kind: &str, op: Op, reads: &[ValueId], result: &str) -> ValueId {
        let output = self.graph.add(ir::Value::computed(result, None));
        self.graph.nodes.push(Node { kind: kind.into(), ..Node::new(op, reads.into(), vec![output], self.site.place) });
        output
    }

    /// Calls an operator on its first inputs, for its first output.
    fn add(&mut self, operator: Rc<Operator>, reads: &[ValueId], attrs: Table, result: &str) -> Option<ValueId> {
        let (place, kind) = (self.site.place, operator.name.value.clone());
        let attrs = Value { kind: Kind::Table(attrs), place: place.clone() };
        let (settings, _) = attributes::settle(&operator, Some(&attrs), &[], place, self.attrs.diagnostics)?;
        let kernel = Kernel::new(operator, settings, 0..reads.len(), [0]);
        Some(self.push(&kind, Op::Kernel(kernel), reads, result))
    }

    fn contract(&mut self, kind: &str, contraction: Contraction, reads: &[ValueId], result: &str) -> ValueId {
        self.push(kind, Op::Contract(contraction), reads, result)
    }

    fn view(&mut self, view: Rearrangement) -> Option<()> {
        self.push(self.kind, Op::Move(Move::View(view), Vec::new()), &[X], "y");
        Some(())
    }

    fn standard(&mut self, kind: &str, reads: &[ValueId], attrs: &[(&str, Kind)], result: &str) -> Option<ValueId> {
        let place = self.site.place;
        let entry =
            |(name, kind): &(&str, Kind)| (text(name, place), Value { kind: kind.clone(), place: place.clone() });
        self.add(self.registry.standard(kind)?, reads, Table { entries: attrs.iter().map(entry).collect() }, result)
    }

    /// The map that `activation` names, or else `default`. "none" is none.
    fn activation(&mut self, default: &str) -> Option<Text> {
        let given = self.attrs.take(&["activation"]).and_then(|name| name.text("`activation`", self.attrs.diagnostics));
        let name = given.unwrap_or_else(|| text(default, self.site.place));
        (!["none", ""].contains(&&*name.value.trim().to_lowercase())).then_some(name)
    }

    /// Applies a map, which takes its own attributes from among the builtin's.
    fn activate(&mut self, name: Option<Text>, value: ValueId) -> Option<ValueId> {
        let Some(name) = name else { return Some(value) };
        let operator = self.registry.find(&name, self.site.priority, &Builtin::names(), self.attrs.diagnostics)?;
        let is_map = matches!(operator.form, Form::Row { reduces: false, .. });
        let has_floats = operator.outputs[0].dtype.is_none_or(DType::is_float);
        if !is_map
            || !has_floats
            || operator.inputs[0].optional
            || operator.inputs[1..].iter().any(|input| !input.optional)
        {
            self.attrs
                .diagnostics
                .error(&name.place, format!("`{}` is no activation: that is a map with one input", name.value))
                .help("put it after this operator in a `[graph.*]`, where any map is fused");
            return None;
        }
        let attrs = self.attributes_of(&operator);
        self.add(operator, &[value], attrs, "activated")
    }

    /// Takes the attributes of an operator from among the builtin's.
    fn attributes_of(&mut self, operator: &Operator) -> Table {
        let is_own = |(key, _): &(Text, Value)| {
            operator.attributes.iter().any(|attribute| attribute.name.value.eq_ignore_ascii_case(&key.value))
        };
        Table { entries: self.attrs.rest.entries.extract_if(.., |entry| is_own(entry)).collect() }
    }

    fn channels_last(&mut self) -> bool {
        self.attrs
            .word(&["layout", "data_format"], &[("NCHW", false), ("NHWC", true)])
            .unwrap_or(self.site.channels_last)
    }

    fn window(&mut self, ceil_mode: bool) -> Window {
        let (upper, lower) = (Some(Padding::SameUpper), Some(Padding::SameLower));
        let modes = [
            ("NOTSET", None),
            ("VALID", Some(Padding::Explicit([0; 4]))),
            ("SAME_UPPER", upper),
            ("SAME_LOWER", lower),
        ];
        let (place, automatic) = (self.attrs.place_of("auto_pad"), self.attrs.word(&["auto_pad"], &modes).flatten());
        let pads = self.attrs.sizes(&["pads", "padding"], 0).unwrap_or([0; 4]);
        if let Some(place) = place.filter(|_| automatic.is_some() && pads != [0; 4]) {
            self.attrs.diagnostics.error(&place, "`auto_pad` and `pads` both say how to pad").help("leave one out");
        }
        Window {
            strides: self.attrs.sizes(&["strides", "stride"], 1).unwrap_or([1; 2]),
            dilations: self.attrs.sizes(&["dilations", "dilation"], 1).unwrap_or([1; 2]),
            padding: automatic.unwrap_or(Padding::Explicit(pads)),
            ceil_mode: ceil_mode && automatic.is_none(),
            channels_last: self.channels_last(),
        }
    }

    fn needs(&mut self, name: &str, help: &str) {
        self.attrs.diagnostics.error(self.site.place, format!("`{}` needs a value for `{name}`", self.kind)).help(help);
    }
}

fn product(transpose_a: bool, transpose_b: bool) -> Contraction {
    Contraction::Product(Product { transpose_a, transpose_b, gated: false })
}

fn matmul(it: &mut Expansion<'_>) -> Option<()> {
    let product = product(it.attrs.switch(&["transpose_a"]), it.attrs.switch(&["transpose_b"]));
    let (activation, result) =
        (it.activation("none"), it.contract(it.kind, product, &[0, 1, 2].map(ValueId), "product"));
    it.activate(activation, result).map(drop)
}

fn matmul_all_reduce(it: &mut Expansion<'_>) -> Option<()> {
    matmul(it).map(|()| it.graph.nodes[0].over_ranks = true)
}

fn conv2d(it: &mut Expansion<'_>) -> Option<()> {
    let ([groups], window) = (it.attrs.sizes(&["groups", "group"], 1).unwrap_or([1]), it.window(false));
    let kernel = it.attrs.sizes(&["kernel_shape", "kernel_size"], 1);
    let convolution = Convolution { window, groups, kernel, direct: false };
    let result = it.contract("conv2d", Contraction::Convolution(convolution), &[0, 1, 2].map(ValueId), "sums");
    let activation = it.activation("none");
    it.activate(activation, result).map(drop)
}

fn pool(it: &mut Expansion<'_>, averages: bool) -> Option<()> {
    let ceil_mode = it.attrs.switch(&["ceil_mode"]);
    let window = it.window(ceil_mode);
    if ["kernel_shape", "kernel_size"].iter().all(|name| it.attrs.place_of(name).is_none()) {
        it.needs("kernel_shape", "give it in `attrs`, as in `kernel_shape = [3, 3]`");
    }
    let kernel = it.attrs.sizes(&["kernel_shape", "kernel_size"], 1)?;
    if window.pads_cover(kernel) {
        it.attrs.diagnostics.error(it.site.place, "`pads` must be smaller than the window, or some would see no pixel");
    }
    let statistic = match averages {
        false => Statistic::Max,
        true if it.attrs.switch(&["count_include_pad"]) => Statistic::PaddedMean,
        true => Statistic::Mean,
    };
    it.contract(it.kind, Contraction::Pooling(Pooling { window, kernel, statistic }), &[X], "y");
    Some(())
}

/// Returns the result, and the dim that is reduced first.
fn global_pool(it: &mut Expansion<'_>, reductions: [&str; 2]) -> Option<(ValueId, i128)> {
    let dims = if it.channels_last() { [1, 2] } else { [3, 2] };
    let reduce = |value, (reduction, dim)| {
        it.standard(reduction, &[value], &[("dim", Kind::Int(dim)), ("keepdim", Kind::Bool(true))], "lines")
    };
    let result = reductions.into_iter().zip(dims).try_fold(X, reduce)?;
    if let Op::Kernel(first) = &mut it.graph.nodes[0].op {
        first.of_image = true;
    }
    Some((result, dims[0]))
}

/// A mean of means would round each line, and could miss a mean that is a whole number.
fn global_average_pool(it: &mut Expansion<'_>) -> Option<()> {
    let (mean_line, dim) = global_pool(it, ["reduce_sum", "reduce_mean"])?;
    let length =
        it.push(it.kind, Op::Move(Move::Sizes, vec![Expr::symbol(0, "length"), Expr::default()]), &[], "length");
    it.graph.nodes.last_mut()?.measures.push(Measure { symbol: 0, value: X, from_end: 4 - dim as usize });
    it.standard("div", &[mean_line, length], &[], "y").map(drop)
}

fn unsqueeze(it: &mut Expansion<'_>) -> Option<()> {
    let place = it.attrs.axis("dim").unwrap_or(-1);
    it.view(Rearrangement::Unsqueeze(place))
}

fn flash_attention(it: &mut Expansion<'_>) -> Option<()> {
    use Layout::{Bnsd, Bsh, Bsnd};
    let layouts = [("BNSD", (Bnsd, Bnsd)), ("BSH", (Bsh, Bsh)), ("BNSD_BSND", (Bnsd, Bsnd)), ("BSND", (Bsnd, Bsnd))];
    let (input, output) = it.attrs.word(&["input_layout"], &layouts).unwrap_or((Bnsd, Bnsd));
    if input == Bsh && it.attrs.place_of("num_heads").is_none() {
        it.needs("num_heads", "the layout BSH does not show how many heads there are");
    }
    let heads = it.attrs.sizes(&["num_heads"], 1).map(|[heads]| heads);
    let (scale, causal) = (it.attrs.number("scale"), it.attrs.switch(&["causal", "is_causal"]));
    let window = it.attrs.sizes(&["window", "sliding_window"], 1).map(|[window]| window);
    let cap = it.attrs.number("softcap").filter(|cap| cap.is_normal());
    let attention = Attention {
        input,
        output,
        heads,
        scale,
        causal,
        quick: false,
        undefined: Undefined::ZerosIfUnseen,
        window,
        cap,
    };
    it.contract(it.kind, Contraction::Attention(attention), &[0, 1, 2, 3].map(ValueId), "y");
    if let Some(name) = it.attrs.take(&["score"]) {
        let name = name.text("`score`", it.attrs.diagnostics)?;
        let operator = it.registry.find(&name, it.site.priority, &[], it.attrs.diagnostics)?;
        let attrs = it.attributes_of(&operator);
        it.graph.nodes[0].score = Some(score::function(operator, attrs, &name, it.attrs.diagnostics)?.into());
    }
    Some(())
}

fn ffn(it: &mut Expansion<'_>) -> Option<()> {
    let [x, w1, w2, b1, b2, w_gate] = [0, 1, 2, 3, 4, 5].map(ValueId);
    let (product, mut activation) = (product(false, it.attrs.switch(&["transpose_weights"])), it.activation("gelu"));
    let hidden = if it.site.present.get(w_gate.0) == Some(&true) {
        // The gate's half has weights of its own, so it needs only the function of a gated activation.
        let gates = [("geglu", "gelu"), ("swiglu", "silu"), ("reglu", "relu")];
        if let Some(Text { value, place }) = &mut activation
            && let Some((gate, function)) = gates.into_iter().find(|(gate, _)| gate.eq_ignore_ascii_case(value.trim()))
        {
            *value = function.into();
            if gate == "geglu" && it.attrs.place_of("approximate").is_none() {
                let tanh = Value { kind: Kind::Text("tanh".into()), place: place.clone() };
                it.attrs.rest.entries.push((text("approximate", place), tanh));
            }
        }
        let gate = it.contract("matmul", product, &[x, w_gate], "gate");
        let reads = [it.activate(activation, gate)?, it.contract("matmul", product, &[x, w1, b1], "linear")];
        it.standard("mul", &reads, &[], "hidden")?
    } else {
        let first = it.contract("matmul", product, &[x, w1, b1], "x·w1");
        it.activate(activation, first)?
    };
    it.graph.values[hidden].name = "hidden".into();
    // A gated activation has taken `activate_left` by now. Any other accepts it without effect.
    it.attrs.switch(&["activate_left"]);
    it.contract("matmul", product, &[hidden, w2, b2], "y");
    Some(())
}
