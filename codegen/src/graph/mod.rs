//! An entry as a graph with symbolic shapes. A single operator is a graph of one node.

mod arrange;
mod check;
mod dim;
mod infer;
mod memory;
mod merge;
mod streams;

use std::rc::Rc;

use gearsmith_core::{Contraction, DType, OnMiss, Recipe};

pub(crate) use self::arrange::arrange;
pub(crate) use self::check::check;
pub(crate) use self::dim::Expr;
pub(crate) use self::infer::{Inferred, infer};
pub(crate) use self::memory::Memory;
pub(crate) use self::streams::check_labels;
use crate::Backend;
use crate::language::{AttributeKind, Form, Operator};
use crate::options::{Label, Options};
use crate::source::{Place, TensorData, Text};

/// The least and the most, where `usize::MAX` is no bound.
pub(crate) type Range = (usize, usize);

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: Text,
    pub dtypes: Vec<DType>,
    /// The inputs, then the outputs, the weights, and the intermediates in the order in which they arise.
    pub values: Vec<Value>,
    pub inputs: usize,
    pub outputs: usize,
    /// What the weights of its model were folded from, and what of them became code. Each comes after its operands.
    pub constants: Rc<[Constant]>,
    pub symbols: Vec<Symbol>,
    /// The symbols that each gear binds.
    pub geared: Vec<usize>,
    pub gears: Vec<Gear>,
    pub arguments: Vec<Argument>,
    /// Each after those that it reads.
    pub nodes: Vec<Node>,
    pub on_miss: OnMiss,
    pub options: Options,
    /// A model's graph after each pass, with a name for its file, if `ge.debugDir` asks for that.
    pub dumps: Vec<(String, String)>,
    /// The name of every node of its model, whatever has become of that.
    pub model_nodes: Rc<[String]>,
    /// That of each stream after the first.
    pub stream_labels: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Value {
    pub name: String,
    /// `None` follows the entry.
    pub dtype: Option<DType>,
    /// The declared dims of an input, unless it takes any shape.
    pub dims: Option<Vec<Extent>>,
    /// Whether a call may leave this input out.
    pub optional: bool,
    /// If it is one, it has a dtype and fixed dims.
    pub weight: Option<Weight>,
    /// Whether it is an intermediate image whose dim 1 lies innermost.
    pub channels_last: bool,
    /// The 16-bit dtype that it had before it became the `f32` block of an epilogue. A GPU stores it, and so keeps that.
    pub unfused: Option<DType>,
}

/// A declared dim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Fixed(usize),
    /// An index into the symbols.
    Symbol(usize),
}

#[derive(Clone)]
pub(crate) struct Weight {
    /// `None` is given at run time.
    pub data: Option<Rc<TensorData>>,
    /// Whether the spec says its dtype, which `precision_mode` then leaves alone.
    pub is_typed: bool,
    /// The node whose panels it is stored in, unless it is row-major.
    pub packed_for: Option<usize>,
    /// Whether it follows from a model's graph, and not from anything that training changes.
    pub is_literal: bool,
    /// The constants of its model, and its place among them, if it is one.
    pub constant: Option<(Rc<[Constant]>, usize)>,
    pub place: Place,
}

/// A tensor of a model that was folded, that others were folded from, or that became code.
#[derive(Clone)]
pub(crate) struct Constant {
    pub name: String,
    /// Whether a caller can give it by that name.
    pub is_named: bool,
    /// Whether it is a weight in the model's file.
    pub is_stored: bool,
    /// Whether the code is right only while its elements are finite.
    pub stays_finite: bool,
    pub data: Rc<TensorData>,
    /// How it was folded, and from which constants.
    pub recipe: Option<(Recipe, Vec<usize>)>,
    /// The checksum of its bytes, if the code depends on them.
    pub fixed: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct Symbol {
    pub name: String,
    pub bounds: Range,
}

#[derive(Clone)]
pub(crate) struct Gear {
    pub ranges: Vec<Range>,
    pub place: Place,
}

/// An attribute that each call passes.
#[derive(Clone)]
pub(crate) struct Argument {
    pub name: String,
    pub kind: AttributeKind,
    /// Its value in the spec, if it has one.
    pub value: Option<Literal>,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub operator: Rc<Operator>,
    /// The value for each of the operator's inputs and outputs, `None` where it is left out.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<Option<usize>>,
    /// One per attribute of the operator.
    pub settings: Vec<Setting>,
    /// For a contraction, how many of the next nodes are the maps of its epilogue.
    pub epilogue: usize,
    /// Whether its input must have four dims, since its axis is a side of an image.
    pub of_image: bool,
    /// For a product, whether its result is summed over the ranks.
    pub over_ranks: bool,
    /// The first, or that of its label.
    pub stream: usize,
    pub origin: Option<Rc<Origin>>,
    pub place: Place,
}

/// What a node of a model was made from.
pub(crate) struct Origin {
    /// The model's nodes. The first gave the result.
    pub labels: Vec<Label>,
    /// Whether the model's options allow it the looser math.
    pub is_quick: bool,
    /// How its results are stored, unless they are fused away.
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Setting {
    Fixed(Literal),
    Argument(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Literal {
    Int(i64),
    Float(f32),
    Bool(bool),
    Approximate { erf: bool },
    DType(DType),
}

/// What picks among variants at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    Argument(usize),
    Present(usize),
}

impl Entry {
    pub fn weights(&self) -> impl Iterator<Item = (&Value, &Weight)> {
        self.values.iter().filter_map(|value| Some((value, value.weight.as_ref()?)))
    }

    /// Puts the values in their order, wherever the weights and the intermediates have got to.
    pub fn sort_values(&mut self) {
        let is_weight = |value: &usize| self.values[*value].weight.is_some();
        let (external, inputs) =
            (self.inputs + self.outputs, (0..self.inputs).filter(|value| !is_weight(value)).count());
        let computed = self.nodes.iter().flat_map(|node| node.outputs.iter().flatten().copied());
        let order: Vec<usize> = ((0..external).filter(|value| !is_weight(value)))
            .chain((0..self.values.len()).filter(is_weight))
            .chain(computed.filter(|&value| value >= external))
            .collect();
        let mut new = vec![None; self.values.len()];
        order.iter().enumerate().for_each(|(index, &value)| new[value] = Some(index));
        self.values = order.iter().map(|&value| self.values[value].clone()).collect();
        self.nodes = std::mem::take(&mut self.nodes).into_iter().map(|node| node.renumbered(&new)).collect();
        self.inputs = inputs;
    }

    /// For each value, every node and position that reads it.
    pub fn readers(&self) -> Vec<Vec<(usize, usize)>> {
        let mut readers = vec![Vec::new(); self.values.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            let reads = node.inputs.iter().enumerate().filter_map(|(position, value)| Some((position, (*value)?)));
            reads.for_each(|(position, value)| readers[value].push((index, position)));
        }
        readers
    }

    /// The one value that a node writes, if nothing outside sees it, and no cast is meant to round it.
    fn hidden_result(&self, node: usize) -> Option<usize> {
        let mut results = self.nodes[node].outputs.iter().flatten();
        let value = results.next().copied().filter(|_| results.next().is_none())?;
        let may_be_wide = self.values[value].dtype == Some(DType::F32) || !self.nodes[node].labels().is_empty();
        (value >= self.inputs + self.outputs && may_be_wide).then_some(value)
    }

    /// Whether a model is part of it.
    pub fn has_model(&self) -> bool {
        self.nodes.iter().any(|node| !node.labels().is_empty())
    }

    pub fn choices(&self) -> Vec<Choice> {
        let arguments = (0..self.arguments.len()).filter(|&index| self.arguments[index].kind.is_choice());
        let optional = (0..self.inputs).filter(|&input| self.values[input].optional);
        arguments.map(Choice::Argument).chain(optional.map(Choice::Present)).collect()
    }

    /// The range of each symbol in a gear, or in the fallback.
    pub fn ranges(&self, gear: Option<usize>) -> Vec<Range> {
        let mut ranges: Vec<Range> = self.symbols.iter().map(|symbol| symbol.bounds).collect();
        for (&symbol, range) in self.geared.iter().zip(gear.iter().flat_map(|&gear| &self.gears[gear].ranges)) {
            ranges[symbol] = (range.0, range.1.min(ranges[symbol].1));
        }
        ranges
    }

    /// Whether a call can miss every gear and still run.
    pub fn has_fallback(&self) -> bool {
        self.on_miss == OnMiss::Fallback && (self.gears.is_empty() || !self.geared.is_empty())
    }

    /// As `batch=1, seq=2~16`.
    pub fn describe_gear(&self, gear: usize) -> String {
        let binding =
            |(&symbol, &range): (&usize, &Range)| format!("{}={}", self.symbols[symbol].name, describe_range(range));
        let bindings: Vec<String> = self.geared.iter().zip(&self.gears[gear].ranges).map(binding).collect();
        if bindings.is_empty() { "static".into() } else { bindings.join(", ") }
    }
}

pub(crate) fn describe_range((least, most): Range) -> String {
    match most {
        _ if least == most => least.to_string(),
        usize::MAX => format!("{least}~"),
        _ => format!("{least}~{most}"),
    }
}

impl Value {
    /// Its declared dims, if all are numbers.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.dims.as_ref()?.iter().map(|dim| if let Extent::Fixed(size) = *dim { Some(size) } else { None }).collect()
    }

    pub fn dtype_on(&self, backend: Backend) -> Option<DType> {
        self.unfused.filter(|_| backend != Backend::Cpu).or(self.dtype)
    }

    /// A value without a declared shape.
    pub fn computed(name: &str, dtype: Option<DType>) -> Self {
        Self {
            name: name.into(),
            dtype,
            dims: None,
            optional: false,
            weight: None,
            channels_last: false,
            unfused: None,
        }
    }
}

impl Node {
    /// A node that writes only its first output.
    pub fn new(operator: Rc<Operator>, mut inputs: Vec<Option<usize>>, output: usize, settings: Vec<Setting>) -> Self {
        inputs.resize(operator.inputs.len(), None);
        let outputs = (0..operator.outputs.len()).map(|index| (index == 0).then_some(output)).collect();
        Self {
            place: operator.name.place.clone(),
            operator,
            inputs,
            outputs,
            settings,
            epilogue: 0,
            of_image: false,
            over_ranks: false,
            stream: 0,
            origin: None,
        }
    }

    pub fn contraction(&self) -> Option<Contraction> {
        if let Form::Contraction(contraction) = self.operator.form { Some(contraction) } else { None }
    }

    fn set_contraction(&mut self, contraction: Contraction) {
        let (name, inputs) = (self.operator.name.clone(), self.operator.inputs.clone());
        self.operator = Operator::of(name, inputs, Form::Contraction(contraction), None).into();
    }

    /// Whether a back end has no kernel for it.
    pub fn is_on_host(&self, backend: Backend) -> bool {
        backend != Backend::Cpu && matches!(self.operator.form, Form::Tile(_))
    }

    pub fn labels(&self) -> &[Label] {
        self.origin.as_ref().map_or(&[], |origin| &origin.labels)
    }

    /// As "`/layer.0/Add` (add)", or only its kind if it comes from no model.
    pub fn describe(&self) -> String {
        let kind = &self.operator.name.value;
        self.labels().first().map_or_else(|| format!("`{kind}`"), |label| format!("`{}` ({})", label.name, label.kind))
    }

    pub fn is_quick(&self, options: &Options) -> bool {
        self.origin.as_ref().map_or_else(|| options.is_quick(&[], &self.operator.name.value), |origin| origin.is_quick)
    }

    /// The choices that its settings make, with `argument` for those that a call passes.
    pub fn switches(&self, argument: impl Fn(usize) -> bool) -> Vec<(AttributeKind, bool)> {
        let settings =
            self.operator.attributes.iter().zip(&self.settings).filter(|(attribute, _)| attribute.kind.is_choice());
        let switch = |setting: &Setting| match *setting {
            Setting::Fixed(literal) => literal.bit(),
            Setting::Argument(index) => argument(index),
        };
        settings.map(|(attribute, setting)| (attribute.kind, switch(setting))).collect()
    }

    /// The setting of the operator's attribute of some kind.
    pub fn setting(&self, test: impl Fn(AttributeKind) -> bool) -> Option<Setting> {
        self.operator.attribute(test).map(|index| self.settings[index])
    }

    /// The names and settings of all attributes of one kind.
    pub fn settings_of(&self, kind: AttributeKind) -> impl Iterator<Item = (&str, Setting)> {
        let all = self.operator.attributes.iter().zip(&self.settings);
        all.filter(move |(attribute, _)| attribute.kind == kind)
            .map(|(attribute, setting)| (&*attribute.name.value, *setting))
    }

    /// The dtype that the operator or its attributes give an output.
    pub fn declared_dtype(&self, output: usize) -> Option<DType> {
        match self.setting(|kind| kind == AttributeKind::DType) {
            None => self.operator.outputs[output].dtype.or(self.origin.as_ref().map(|origin| origin.dtype)),
            Some(Setting::Fixed(Literal::DType(dtype))) => self.operator.outputs[output].dtype.or(Some(dtype)),
            _ => self.operator.outputs[output].dtype,
        }
    }

    pub fn renumbered(mut self, new: &[Option<usize>]) -> Self {
        self.inputs.iter_mut().chain(&mut self.outputs).for_each(|value| *value = value.and_then(|value| new[value]));
        self
    }
}

impl Literal {
    pub fn example(kind: AttributeKind) -> Self {
        match kind {
            AttributeKind::Scalar => Self::Float(0.0),
            AttributeKind::Size | AttributeKind::Groups => Self::Int(1),
            AttributeKind::Axis | AttributeKind::AxesFrom => Self::Int(-1),
            AttributeKind::Switch | AttributeKind::KeepDim => Self::Bool(false),
            AttributeKind::Approximate => Self::Approximate { erf: false },
            AttributeKind::DType => Self::DType(DType::F32),
        }
    }

    /// As a choice between two variants.
    pub fn bit(self) -> bool {
        matches!(self, Self::Bool(true) | Self::Approximate { erf: true })
    }
}
