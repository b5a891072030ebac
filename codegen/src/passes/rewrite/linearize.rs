//! Lists the live tensors of a model as the values and nodes of an entry.

use std::collections::{HashMap, HashSet};

use gearsmith_core::moves::Rearrangement::{Cast, Reshape};
use gearsmith_core::{Contraction, DType, Move};

use super::precision;
use crate::ir::builder::{Tensor, live};
use crate::ir::{Entry, Expr, Graph, Kernel, Map, Measure, Node, Op, Origin, Value, ValueId, Weight};
use crate::options::Options;
use crate::source::Place;

/// An output of the entry.
pub(crate) struct Output<'g> {
    pub name: String,
    pub tensor: Tensor<'g>,
    pub dtype: DType,
}

/// Completes an entry that has its inputs and no more. The `checks` come last, so that a step which a call cannot pass
/// is the first to say why.
pub(crate) fn linearize<'g>(entry: &mut Entry, outputs: &[Output<'g>], checks: &[Tensor<'g>], place: &Place) {
    let order = live(&outputs.iter().map(|output| output.tensor).chain(checks.iter().copied()).collect::<Vec<_>>());
    let mut uses = HashMap::<usize, usize>::new();
    let reads = order.iter().flat_map(|tensor| &tensor.inputs).chain(outputs.iter().map(|output| &output.tensor));
    reads.for_each(|tensor| *uses.entry(tensor.id).or_default() += 1);
    let (Entry { graph, options, .. }, lineage) = (&mut *entry, order.first().map(|tensor| &tensor.graph.lineage));
    let stored = precision::storage(&order, options);
    let names = graph.values.iter().map(|value| value.name.clone()).collect();
    let (reserved, (values, calls)) = (lineage.map(|it| it.names()).unwrap_or_default(), Default::default());
    let mut writer = Writer { graph, options, place, stored, values, calls, names, reserved };

    let mut copied = Vec::new();
    for Output { name, tensor, dtype } in outputs {
        // A cast rounds by being stored.
        let is_cast = matches!(tensor.view(), Some((Cast, _)));
        let can_be_stored_so = tensor.dtype == *dtype
            || ([tensor.dtype, *dtype].iter().all(|it| it.is_float() && it.has_kernels())
                && uses[&tensor.id] == 1
                && !is_cast);
        let value = writer.graph.add(Value::computed(name, Some(*dtype)));
        if !tensor.inputs.is_empty() && can_be_stored_so && !writer.values.contains_key(&tensor.id) {
            writer.values.insert(tensor.id, value);
        } else {
            copied.push((*tensor, value));
        }
    }
    writer.graph.outputs = outputs.len();
    order.iter().for_each(|tensor| writer.compute(tensor));
    for (tensor, output) in copied {
        let source = writer.read(tensor);
        writer.push(tensor, Op::Move(Move::View(Cast), Vec::new()), vec![source], output);
    }
    let values = writer.values;
    lineage.inspect(|lineage| lineage.attach(entry, &order, &values));
    entry.graph.sort_values();
}

struct Writer<'a> {
    graph: &'a mut Graph,
    options: &'a Options,
    place: &'a Place,
    stored: HashMap<usize, DType>,
    /// The value of each tensor that has one.
    values: HashMap<usize, ValueId>,
    /// The nodes of kernels by their inputs, so that one node writes all outputs of a call, each with those that a
    /// tensor has taken. Two tensors may differ only in how they are stored.
    calls: HashMap<Vec<ValueId>, Vec<(usize, Vec<usize>)>>,
    /// The names that inputs and weights have taken.
    names: HashSet<String>,
    /// The tensor that the model itself calls by each name.
    reserved: HashMap<String, usize>,
}

impl Writer<'_> {
    /// A constant becomes a weight when something first needs it as a tensor.
    fn read(&mut self, tensor: Tensor<'_>) -> ValueId {
        let dtype = Some(self.stored[&tensor.id]);
        let value = match (self.values.get(&tensor.id), &tensor.op) {
            (Some(&value), _) => return value,
            (_, &Op::Input(input)) => return ValueId(input),
            (_, Op::Constant(data)) => {
                let stem = tensor.name.get().map_or("constant", String::as_str);
                let numbered = (self.names.len()..).map(|number| format!("{stem}.{number}"));
                let is_free = |name: &String| {
                    !self.names.contains(name) && self.reserved.get(name).is_none_or(|&id| id == tensor.id)
                };
                let name = [stem.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
                self.names.insert(name.clone());
                let weight = Some(Weight::new(Some(data.clone()), true, self.place.clone()));
                Value { weight, ..Value::declared(&name, dtype, Some(tensor.shape.clone())) }
            }
            _ => {
                // What the model has no name for is called after the node that it is a part of.
                let node = tensor.labels.first().map_or("intermediate", |label| &label.name);
                let name = tensor.name.get().cloned().unwrap_or_else(|| format!("{node}/{}", self.graph.values.len()));
                // A CPU widens them for every use, and would gain nothing but the overflows that T5 is known for.
                let on_gpu = dtype.filter(|&dtype| tensor.dtype == DType::F32 && dtype != DType::F32);
                Value { on_gpu, ..Value::computed(&name, on_gpu.and(Some(DType::F32)).or(dtype)) }
            }
        };
        *self.values.entry(tensor.id).or_insert(self.graph.add(value))
    }

    fn compute(&mut self, tensor: Tensor<'_>) {
        // A scalar float becomes part of a map, unless the result needs it for its rank.
        let lead = tensor.inputs.iter().filter(|x| x.rank() == tensor.rank()).min_by_key(|x| x.is_scalar());
        let (mut inputs, mut scalars) = (Vec::new(), Vec::new());
        for (position, input) in tensor.inputs.iter().enumerate() {
            let may_be_code = matches!(tensor.op, Op::Map(_)) && input.dtype.is_float() && Some(input) != lead;
            match may_be_code.then(|| input.scalar()).flatten() {
                Some(value) => scalars.push((position, value)),
                None => inputs.push(self.read(input)),
            }
        }
        if let Op::Input(_) | Op::Constant(_) = tensor.op {
            return;
        }
        let output = self.read(tensor);
        let is_from_integers = tensor.dtype == DType::F32 && tensor.inputs.iter().all(|input| !input.dtype.is_float());
        match &tensor.op {
            Op::Known(ints) => {
                let sizes =
                    Op::Move(Move::Sizes, ints.iter().flat_map(|it| [it.plus.clone(), it.minus.clone()]).collect());
                if tensor.rank() == 1 {
                    self.push(tensor, sizes, inputs, output);
                } else {
                    let list = self.graph.add(Value::computed(tensor.name(), Some(tensor.dtype)));
                    self.push(tensor, sizes, inputs, list);
                    self.push(tensor, Op::Move(Move::View(Reshape), tensor.shape.clone()), vec![list], output);
                }
            }
            // A cast to a float of 16 bits stays a move, which rounds by storing.
            Op::Move(Move::View(Cast), _) if !tensor.dtype.is_float() || is_from_integers => {
                self.push(tensor, Op::Map(Map::Cast), inputs, output);
            }
            // The symbols that these define are no sizes of their nodes.
            &Op::Move(own @ Move::Held { varying, .. }, ref sizes) => {
                let size = |(axis, size): (usize, &Expr)| {
                    if varying >> axis & 1 == 1 { Expr::default() } else { size.clone() }
                };
                self.push(tensor, Op::Move(own, sizes.iter().enumerate().map(size).collect()), inputs, output);
            }
            &Op::Move(own, _) if own.defines_dims() => _ = self.push(tensor, Op::Move(own, Vec::new()), inputs, output),
            Op::Kernel(kernel) => self.call(tensor, kernel, inputs, output),
            op => self.push(tensor, op.clone(), inputs, output).scalars = scalars,
        }
    }

    /// Has a node write the one output that a tensor is of a kernel.
    fn call(&mut self, tensor: Tensor<'_>, kernel: &Kernel, inputs: Vec<ValueId>, output: ValueId) {
        let (wanted, mut alike) = (kernel.outputs[0], self.calls.remove(&inputs).unwrap_or_default());
        let is_open = |(node, taken): &(usize, Vec<usize>)| {
            let own = self.graph.nodes[*node].op.kernel();
            !taken.contains(&wanted)
                && own.is_some_and(|own| *kernel == Kernel { outputs: vec![wanted], ..own.clone() })
        };
        let call = alike.iter().position(is_open).unwrap_or_else(|| {
            alike.push((self.graph.nodes.len(), Vec::new()));
            self.push(tensor, tensor.op.clone(), inputs.clone(), output);
            // A tile function writes all its outputs.
            for (index, own) in kernel.operator.outputs.iter().enumerate().filter(|_| tensor.op.tile().is_some()) {
                let unused = self.graph.add(Value::computed(&own.name.value, own.dtype.or(Some(DType::F32))));
                self.set_output(self.graph.nodes.len() - 1, index, unused);
            }
            alike.len() - 1
        });
        alike[call].1.push(wanted);
        self.set_output(alike[call].0, wanted, output);
        self.calls.insert(inputs, alike);
    }

    fn set_output(&mut self, node: usize, output: usize, value: ValueId) {
        let Node { op: Op::Kernel(kernel), outputs, .. } = &mut self.graph.nodes[node] else { return };
        match kernel.outputs.binary_search(&output) {
            Ok(position) => outputs[position] = value,
            Err(position) => {
                kernel.outputs.insert(position, output);
                outputs.insert(position, value);
            }
        }
    }

    fn push(&mut self, tensor: Tensor<'_>, op: Op, inputs: Vec<ValueId>, output: ValueId) -> &mut Node {
        let mut node = Node::new(op, inputs, vec![output], self.place);
        let measure = |symbol: usize| {
            let on = |(input, value): (&Value, ValueId)| {
                let before_last =
                    input.declared_shape()?.iter().rev().position(|dim| dim.as_symbol() == Some(symbol))?;
                Some(Measure { symbol, value, from_end: before_last + 1 })
            };
            let Some(place) = symbol.checked_sub(tensor.graph.ranges.len()) else {
                return self.graph.inputs().iter().zip(self.graph.ids()).find_map(on).expect("it is a dim of an input");
            };
            let definer = tensor.graph.definers.borrow()[place];
            let from_end = 1 + definer.shape.iter().rev().take_while(|dim| dim.as_symbol() != Some(symbol)).count();
            Measure { symbol, value: self.values[&definer.id], from_end }
        };
        if let Op::Move(_, sizes) = &node.op {
            let mut seen = HashSet::new();
            node.measures = sizes.iter().flat_map(Expr::symbols).filter(|&it| seen.insert(it)).map(measure).collect();
        }
        if let Op::Move(own, _) = node.op {
            let gates = node.inputs.drain(own.reads()..);
            node.measures.extend(gates.map(|value| Measure { symbol: usize::MAX, value, from_end: 1 }));
        }
        let (labels, dtype) = (tensor.labels.to_vec(), |&value: &ValueId| self.graph.values[value].ty.dtype);
        let (is_quick, inputs) = (self.options.is_quick(&labels, &node.kind), node.inputs.iter().filter_map(dtype));
        let weight = node.inputs.get(node.op.contraction().map_or(0, |_| Contraction::PACKED));
        let bits = weight.map(|&weight| &self.graph.values[weight]).and_then(|weight| {
            self.options.bits(&weight.name, &weight.fixed_shape().unwrap_or_default(), &labels, &node.kind)
        });
        let group_size = self.options.group_size();
        node.origin =
            Some(Origin { labels, is_quick, bits, group_size, inputs: inputs.collect(), dtype: dtype(&output) }.into());
        self.graph.nodes.push(node);
        self.graph.nodes.last_mut().expect("it was just added")
    }
}
