//! Turns a model's tensors into the values and nodes of an entry.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::moves::Rearrangement;
use gearsmith_core::{Contraction, DType, Move, Role, Term};

use super::graph::{Map, Op, Tensor, live};
use super::lineage::Lineage;
use super::precision;
use crate::graph::{Entry, Expr, Extent, Node, Origin, Value, Weight};
use crate::language::{self, Binary, Compare, Dag, Form, Input, Operator, RowBody, Traced};
use crate::source::{Place, Text};

/// An output of the entry.
pub(super) struct Output<'g> {
    pub name: String,
    pub tensor: Tensor<'g>,
    pub dtype: DType,
}

/// The kind of a contraction, its inputs, and how many of those it needs.
fn signature(contraction: &Contraction) -> (&'static str, &'static [&'static str], usize) {
    match contraction {
        Contraction::Product(_) => ("matmul", &["a", "b", "bias"], 2),
        Contraction::Convolution(_) => ("conv2d", &["x", "w", "bias"], 2),
        Contraction::Pooling(_) => ("pool", &["x"], 1),
        Contraction::Attention(_) => ("flash_attention", &["q", "k", "v", "mask", "seen"], 3),
    }
}

/// The name of the operator that it becomes.
pub(super) fn kind(op: &Op) -> String {
    match op {
        Op::Input(_) => "input".into(),
        Op::Constant(_) => "constant".into(),
        Op::Known(_) => Move::Sizes.symbol().into(),
        Op::Map(map) => map.name(),
        Op::Kernel(kernel) => kernel.node.operator.name.value.clone(),
        Op::Contract(contraction) => signature(contraction).0.into(),
        Op::Move(own, _) => own.symbol().into(),
    }
}

/// Completes an entry that has its inputs and no more. The `checks` come last, so that a step which a call cannot pass
/// is the first to say why.
pub(super) fn fill<'g>(entry: &mut Entry, outputs: &[Output<'g>], checks: &[Tensor<'g>], place: &Place) {
    let order = live(&outputs.iter().map(|output| output.tensor).chain(checks.iter().copied()).collect::<Vec<_>>());
    let mut uses = HashMap::<usize, usize>::new();
    let reads = order.iter().flat_map(|tensor| &tensor.inputs).chain(outputs.iter().map(|output| &output.tensor));
    reads.for_each(|tensor| *uses.entry(tensor.id).or_default() += 1);
    let (stored, names) =
        (precision::storage(&order, &entry.options), entry.values.iter().map(|value| value.name.clone()).collect());
    let lineage = order.first().map(|tensor| &tensor.graph.lineage);
    let reserved = lineage.map(Lineage::names).unwrap_or_default();
    let mut writer = Writer {
        entry,
        place,
        stored,
        values: HashMap::new(),
        calls: HashMap::new(),
        claimed: HashSet::new(),
        names,
        reserved,
    };

    let mut copied = Vec::new();
    for Output { name, tensor, dtype } in outputs {
        let (value, is_computed) = (writer.entry.values.len(), !tensor.inputs.is_empty());
        // A cast rounds by being stored.
        let is_cast = matches!(tensor.view(), Some((Rearrangement::Cast, _)));
        let can_be_stored_so = tensor.dtype == *dtype
            || (tensor.dtype.is_float() && dtype.is_float() && uses[&tensor.id] == 1 && !is_cast);
        writer.entry.values.push(Value::computed(name, Some(*dtype)));
        if is_computed && can_be_stored_so && !writer.values.contains_key(&tensor.id) {
            writer.values.insert(tensor.id, value);
        } else {
            copied.push((*tensor, value));
        }
    }
    writer.entry.outputs = outputs.len();
    order.iter().for_each(|tensor| writer.compute(tensor));
    for (tensor, output) in copied {
        let source = writer.read(tensor);
        writer.moved(tensor, Move::View(Rearrangement::Cast), &[source], &[], output);
    }
    lineage.inspect(|lineage| lineage.attach(writer.entry, &order, &writer.values));
    writer.entry.sort_values();
}

struct Writer<'a> {
    entry: &'a mut Entry,
    place: &'a Place,
    stored: HashMap<usize, DType>,
    /// The value of each tensor that has one.
    values: HashMap<usize, usize>,
    /// The nodes of kernels, by their inputs, so that one node writes all its outputs.
    calls: HashMap<Vec<Option<usize>>, Vec<usize>>,
    /// The outputs of those nodes that a tensor has taken. Two tensors may differ only in how they are stored.
    claimed: HashSet<(usize, usize)>,
    /// Those of the inputs and the weights.
    names: HashSet<String>,
    /// The tensor that the model itself calls by each name.
    reserved: HashMap<String, usize>,
}

impl Writer<'_> {
    fn text(&self, value: &str) -> Text {
        Text { value: value.into(), place: self.place.clone() }
    }

    fn new_value(&mut self, value: Value) -> usize {
        self.entry.values.push(value);
        self.entry.values.len() - 1
    }

    /// A constant becomes a weight when something first needs it as a tensor.
    fn read(&mut self, tensor: Tensor<'_>) -> usize {
        let value = match (self.values.get(&tensor.id), &tensor.op) {
            (Some(&value), _) | (_, &Op::Input(value)) => return value,
            (None, Op::Constant(data)) => {
                let stem = tensor.name.get().map_or("constant", String::as_str);
                let numbered = (self.names.len()..).map(|number| format!("{stem}.{number}"));
                let name = [stem.to_owned()]
                    .into_iter()
                    .chain(numbered)
                    .find(|name| {
                        !self.names.contains(name) && self.reserved.get(name).is_none_or(|&id| id == tensor.id)
                    })
                    .unwrap_or_default();
                self.names.insert(name.clone());
                let weight = Weight {
                    data: Some(data.clone()),
                    is_typed: true,
                    packed_for: None,
                    is_literal: false,
                    constant: None,
                    place: self.place.clone(),
                };
                let dims = Some(data.shape.iter().copied().map(Extent::Fixed).collect());
                Value { dims, weight: Some(weight), ..Value::computed(&name, Some(self.stored[&tensor.id])) }
            }
            (None, _) => {
                let name = tensor.name.get().cloned().unwrap_or_else(|| format!("%{}", self.entry.values.len()));
                Value::computed(&name, Some(self.stored[&tensor.id]))
            }
        };
        let value = self.new_value(value);
        *self.values.entry(tensor.id).or_insert(value)
    }

    fn compute(&mut self, tensor: Tensor<'_>) {
        let reads = |writer: &mut Self| tensor.inputs.iter().map(|input| writer.read(input)).collect::<Vec<_>>();
        match &tensor.op {
            Op::Input(_) | Op::Constant(_) => {}
            Op::Known(ints) => {
                let sizes: Vec<Expr> = ints.iter().flat_map(|int| [int.plus.clone(), int.minus.clone()]).collect();
                let output = self.read(tensor);
                let list = self.new_value(Value::computed(tensor.name(), Some(tensor.dtype)));
                self.moved(tensor, Move::Sizes, &[], &sizes, list);
                self.moved(tensor, Move::View(Rearrangement::Reshape), &[list], &tensor.shape, output);
            }
            Op::Move(own, sizes) => {
                let (reads, output) = (reads(self), self.read(tensor));
                self.moved(tensor, *own, &reads, sizes, output);
            }
            Op::Contract(contraction) => {
                let ((kind, names, required), reads, output) = (signature(contraction), reads(self), self.read(tensor));
                let inputs = names
                    .iter()
                    .enumerate()
                    .map(|(index, name)| Input { optional: index >= required, ..self.input(name, None) });
                let operator = Operator::of(self.text(kind), inputs.collect(), Form::Contraction(*contraction), None);
                self.add(tensor, operator, &reads, output);
            }
            Op::Map(map) => self.map(tensor, *map),
            Op::Kernel(kernel) => {
                let (mut present, output) = (reads(self).into_iter(), self.read(tensor));
                let inputs: Vec<_> =
                    kernel.node.inputs.iter().map(|input| input.and_then(|_| present.next())).collect();
                let (nodes, own) = (&self.entry.nodes, &kernel.node);
                let is_same = |node: &&usize| {
                    Rc::ptr_eq(&nodes[**node].operator, &own.operator)
                        && nodes[**node].settings == own.settings
                        && !self.claimed.contains(&(**node, kernel.output))
                };
                let node = self
                    .calls
                    .get(&inputs)
                    .and_then(|alike| alike.iter().find(is_same).copied())
                    .unwrap_or_else(|| {
                        let mut node =
                            Node { inputs: inputs.clone(), outputs: vec![None; own.outputs.len()], ..Node::clone(own) };
                        // A tile function writes all its outputs.
                        for (slot, unused) in node
                            .outputs
                            .iter_mut()
                            .zip(&own.operator.outputs)
                            .filter(|_| matches!(own.operator.form, Form::Tile(_)))
                        {
                            *slot = Some(
                                self.new_value(Value::computed(&unused.name.value, unused.dtype.or(Some(DType::F32)))),
                            );
                        }
                        self.calls.entry(inputs).or_default().push(self.entry.nodes.len());
                        self.push(tensor, node, output)
                    });
                self.claimed.insert((node, kernel.output));
                self.entry.nodes[node].outputs[kernel.output] = Some(output);
            }
        }
    }

    fn input(&self, name: &str, dtype: Option<DType>) -> Input {
        Input { name: self.text(name), role: Role::Row, dtype, optional: false }
    }

    fn add(&mut self, tensor: Tensor<'_>, operator: Operator, reads: &[usize], output: usize) {
        self.push(
            tensor,
            Node::new(operator.into(), reads.iter().copied().map(Some).collect(), output, Vec::new()),
            output,
        );
    }

    fn push(&mut self, tensor: Tensor<'_>, node: Node, output: usize) -> usize {
        let (labels, dtype) = (tensor.labels.to_vec(), self.entry.values[output].dtype.unwrap_or(DType::F32));
        let is_quick = self.entry.options.is_quick(&labels, &node.operator.name.value);
        self.entry.nodes.push(Node {
            origin: Some(Origin { labels, is_quick, dtype }.into()),
            place: self.place.clone(),
            ..node
        });
        self.entry.nodes.len() - 1
    }

    /// Its sizes are measured on the inputs of the entry that have their symbols.
    fn moved(&mut self, tensor: Tensor<'_>, own: Move, reads: &[usize], sizes: &[Expr], output: usize) {
        let (values, mut all) = (&self.entry.values, reads.to_vec());
        let mut measure = |symbol: usize| {
            let place = |value: usize| {
                Some((value, values[value].dims.as_ref()?.iter().rev().position(|&dim| dim == Extent::Symbol(symbol))?))
            };
            let (value, before_last) =
                (0..self.entry.inputs).find_map(place).expect("each symbol is a dim of an input");
            all.extend((!all.contains(&value)).then_some(value));
            Term::Dim { input: all.iter().position(|&own| own == value).unwrap_or(0), from_end: before_last + 1 }
        };
        let written = |size: &Expr| {
            let mut terms = Vec::new();
            size.write_terms(&mut measure, &mut terms);
            terms
        };
        let form = Form::Move(own, sizes.iter().map(written).collect());
        let inputs = all
            .iter()
            .enumerate()
            .map(|(index, &value)| self.input("x", values[value].dtype.filter(|_| index < reads.len())));
        let operator = Operator::of(self.text(own.symbol()), inputs.collect(), form, None);
        self.add(tensor, operator, &all, output);
    }

    /// A scalar constant becomes part of the formula, unless the result needs it for its rank.
    fn map(&mut self, tensor: Tensor<'_>, map: Map) {
        let lead =
            tensor.inputs.iter().filter(|input| input.rank() == tensor.rank()).min_by_key(|input| input.is_scalar());
        let (mut dag, mut reads, mut ids) = (Dag::default(), Vec::new(), Vec::new());
        for input in &tensor.inputs {
            ids.push(match (Some(input) != lead).then(|| input.scalar()).flatten() {
                Some(value) => dag.constant(value.into()),
                None => {
                    let value = self.read(input);
                    reads.extend((!reads.contains(&value)).then_some(value));
                    dag.add(language::Op::Element {
                        input: reads.iter().position(|&own| own == value).unwrap_or(0),
                        part: None,
                    })
                }
            });
        }
        let [zero, one] = [0.0, 1.0].map(|value| dag.constant(value));
        let mut select = |op, sides, [a, b]: [usize; 2]| {
            let mask = dag.add(language::Op::Compare(op, sides));
            dag.add(language::Op::Select([mask, a, b]))
        };
        let result = match map {
            Map::Compare(op) => select(op, [ids[0], ids[1]], [one, zero]),
            Map::Select => select(Compare::Ne, [ids[0], zero], [ids[1], ids[2]]),
            Map::Unary(op) => dag.add(language::Op::Unary(op, ids[0])),
            Map::Binary(Binary::Pow) => language::pow(&mut dag, &ids),
            Map::Binary(op) => dag.binary(op, ids[0], ids[1]),
        };
        let form = Form::Row { body: RowBody::Traced(Traced { dag, outputs: vec![result] }), reduces: false };
        let (inputs, output) = (reads.iter().map(|_| self.input("x", None)).collect(), self.read(tensor));
        self.add(tensor, Operator::of(self.text(&map.name()), inputs, form, None), &reads, output);
    }
}
