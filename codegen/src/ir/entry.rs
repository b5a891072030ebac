//! An entry: a graph, and the dtypes, gears and options that it is compiled for.

use std::rc::Rc;

use gearsmith_core::{DType, Hardware, OnMiss};

use super::dim::{Range, describe_range};
use super::graph::{Constant, Graph, Value, ValueId};
use super::op::{Literal, Op};
use super::operator::AttributeKind;
use crate::options::Options;
use crate::source::{Place, Text};

#[derive(Clone)]
pub(crate) struct Entry {
    pub name: Text,
    pub dtypes: Vec<DType>,
    pub graph: Graph,
    /// What the weights of its model were folded from, and what of them became code. Each comes after its operands.
    pub constants: Rc<[Constant]>,
    pub symbols: Vec<Symbol>,
    /// The symbols that each gear binds.
    pub geared: Vec<usize>,
    pub gears: Vec<Gear>,
    pub arguments: Vec<Argument>,
    pub on_miss: OnMiss,
    pub options: Options,
    /// A model's graph after each pass, with a name for its file, if `ge.debugDir` asks for that.
    pub dumps: Vec<(String, String)>,
    /// The name of every node of its model, whatever has become of that.
    pub model_nodes: Rc<[String]>,
    /// The label of each stream after the first.
    pub stream_labels: Vec<String>,
    /// In the order of their names.
    pub state: Vec<StateSlot>,
}

/// A tensor that is kept from one call to the next. Without an input it is only written, and without an output only read.
#[derive(Clone)]
pub(crate) struct StateSlot {
    pub name: String,
    pub input: Option<ValueId>,
    pub output: Option<ValueId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

/// What picks among variants at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    Argument(usize),
    Present(ValueId),
}

impl Entry {
    /// Whether a model is part of it.
    pub fn has_model(&self) -> bool {
        self.graph.nodes.iter().any(|node| !node.labels().is_empty())
    }

    /// The CPU that it is tiled for.
    pub fn hardware(&self) -> Hardware {
        Hardware::CPU.with_cores(self.options.cores().unwrap_or(usize::MAX))
    }

    /// The inputs that a caller passes, and the outputs that it gets.
    pub fn own_ends(&self) -> [Vec<ValueId>; 2] {
        let is_kept = |value: ValueId| self.state.iter().any(|slot| [slot.input, slot.output].contains(&Some(value)));
        let Graph { inputs, outputs, .. } = self.graph;
        [0..inputs, inputs..inputs + outputs].map(|all| all.map(ValueId).filter(|&it| !is_kept(it)).collect())
    }

    /// The values of its [own ends](Self::own_ends).
    pub fn signature(&self) -> [Vec<&Value>; 2] {
        self.own_ends().map(|all| all.into_iter().map(|value| &self.graph.values[value]).collect())
    }

    /// Whether the data of a call decides a shape or a branch.
    pub fn depends_on_data(&self) -> bool {
        let mut nodes = self.graph.nodes.iter().zip(self.graph.follows_from_shapes());
        nodes.any(|(node, is_known)| !is_known && matches!(node.op, Op::Move(own, _) if own.ends_stage()))
    }

    pub fn choices(&self) -> Vec<Choice> {
        let arguments = (0..self.arguments.len()).filter(|&index| self.arguments[index].kind.is_choice());
        let optional = self.graph.ids().take(self.graph.inputs).filter(|&input| self.graph.values[input].optional);
        arguments.map(Choice::Argument).chain(optional.map(Choice::Present)).collect()
    }

    /// How a variant with these bits has made a choice, if it is one.
    pub fn choice(&self, bits: usize, choice: Choice) -> Option<bool> {
        self.choices().iter().position(|&each| each == choice).map(|bit| bits >> bit & 1 == 1)
    }

    /// The range of each symbol in a gear, or in the fallback.
    pub fn ranges(&self, gear: Option<usize>) -> Vec<Range> {
        let mut ranges: Vec<Range> = self.symbols.iter().map(|symbol| symbol.bounds).collect();
        for (&symbol, range) in self.geared.iter().zip(gear.iter().flat_map(|&gear| &self.gears[gear].ranges)) {
            ranges[symbol] = (range.0, range.1.min(ranges[symbol].1));
        }
        ranges
    }

    /// The range of each symbol over all calls that can run.
    pub fn hull(&self) -> Vec<Range> {
        let widest =
            |a: Vec<Range>, b: Vec<Range>| a.iter().zip(b).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).collect();
        let gears = (0..self.gears.len()).filter(|_| !self.has_fallback()).map(|gear| self.ranges(Some(gear)));
        gears.reduce(widest).unwrap_or_else(|| self.ranges(None))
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
