//! A graph: typed values, and the nodes that compute them. A single operator is a graph of one node.

use std::fmt;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use gearsmith_core::contraction::{Bits, WeightFormat};
use gearsmith_core::{DType, Move, Recipe, Role, Term};

use super::dag::Traced;
use super::dim::Expr;
use super::op::{Kernel, Op, Setting};
use super::operator::Operator;
use crate::Backend;
use crate::options::{Label, Options};
use crate::source::{Place, TensorData};

#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// The inputs, then the outputs, the weights, and the intermediates in the order in which they arise.
    pub values: Vec<Value>,
    pub inputs: usize,
    pub outputs: usize,
    /// Each after those that it reads.
    pub nodes: Vec<Node>,
}

/// The place of a value among those of its graph. It also indexes any list that has an item for each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ValueId(pub usize);

#[derive(Clone, Default)]
pub(crate) struct Value {
    pub name: String,
    pub ty: Type,
    /// Whether its shape was given, as that of an input or a weight is, and not inferred.
    pub is_declared: bool,
    /// Whether a call may leave this input out.
    pub optional: bool,
    /// A weight always has a dtype and fixed dims.
    pub weight: Option<Weight>,
    /// Its dtype of 16 bits on a GPU, if a CPU has it as `f32` or as integers.
    pub on_gpu: Option<DType>,
}

#[derive(Clone, Default)]
pub(crate) struct Type {
    /// `None` follows the entry.
    pub dtype: Option<DType>,
    /// With every symbol open. `None` where it takes the call to tell. A declared dim is a number or a symbol.
    pub shape: Option<Vec<Expr>>,
    pub layout: Layout,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Layout {
    #[default]
    RowMajor,
    /// An intermediate image whose dim 1 lies innermost.
    ChannelsLast,
    /// A weight that is packed for this node, and maybe as integers.
    Panels(usize, Option<WeightFormat>),
}

#[derive(Clone)]
pub(crate) struct Weight {
    /// `None` is given at run time.
    pub data: Option<Rc<TensorData>>,
    /// Whether the spec says its dtype, which `precision_mode` then leaves alone.
    pub is_typed: bool,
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
pub(crate) struct Node {
    pub op: Op,
    /// What users know its operation as.
    pub kind: String,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// For a map, the operands that are numbers and so no inputs, each with its position among all operands.
    pub scalars: Vec<(usize, f32)>,
    /// For a move, where to find each symbol in its sizes. They hold wherever the node is inlined.
    pub measures: Vec<Measure>,
    /// For a contraction, how many of the next nodes are the maps of its epilogue.
    pub epilogue: usize,
    /// For attention, its score function, on floats. Its inputs are the score, the head, the query and the key.
    pub score: Option<Rc<Traced>>,
    /// For a product, whether a CPU runs it in one step with the product before it.
    pub is_joined: bool,
    /// For a product, whether its result is summed over the ranks.
    pub over_ranks: bool,
    /// 0 is the caller's stream, and the others follow the entry's `stream_labels`.
    pub stream: usize,
    pub origin: Option<Rc<Origin>>,
    pub place: Place,
}

/// A symbol as a dim of a value, counted from its end: 1 is the last.
#[derive(Clone, Copy)]
pub(crate) struct Measure {
    /// If none of the node's sizes has this symbol, the node only waits for the value, and is skipped with it.
    pub symbol: usize,
    pub value: ValueId,
    pub from_end: usize,
}

/// What a node of a model was made from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    /// The model's nodes. The first gave the result.
    pub labels: Vec<Label>,
    /// Whether the model's options allow it the looser math.
    pub is_quick: bool,
    /// What those options say of the weight that the node reads.
    pub bits: Option<Bits>,
    pub group_size: Option<usize>,
    /// The dtypes that its inputs have in the model, and how its results are stored there.
    pub inputs: Vec<DType>,
    pub dtype: Option<DType>,
}

impl Graph {
    pub fn ids(&self) -> impl Iterator<Item = ValueId> + use<> {
        (0..self.values.len()).map(ValueId)
    }

    pub fn add(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        ValueId(self.values.len() - 1)
    }

    pub fn inputs(&self) -> &[Value] {
        &self.values[..self.inputs]
    }

    pub fn outputs(&self) -> &[Value] {
        &self.values[self.inputs..][..self.outputs]
    }

    pub fn weights(&self) -> impl Iterator<Item = (&Value, &Weight)> {
        self.values.iter().filter_map(|value| Some((value, value.weight.as_ref()?)))
    }

    /// Whether it is an input or an output.
    pub fn is_external(&self, value: ValueId) -> bool {
        value.0 < self.inputs + self.outputs
    }

    /// For each value, every node that reads it, with the position among that node's [reads](Node::reads).
    pub fn readers(&self) -> Vec<Vec<(usize, usize)>> {
        let mut readers = vec![Vec::new(); self.values.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.reads().into_iter().zip(0..).for_each(|(value, position)| readers[value].push((index, position)));
        }
        readers
    }

    /// For each value, the node that writes it, if one does.
    pub fn writers(&self) -> Vec<Option<usize>> {
        let mut writers = vec![None; self.values.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.outputs.iter().for_each(|&value| writers[value] = Some(index));
        }
        writers
    }

    /// The one value that a node writes, if nothing outside sees it, and no cast is meant to round it.
    pub fn hidden_result(&self, node: usize) -> Option<ValueId> {
        let [value] = self.nodes[node].outputs[..] else { return None };
        let is_exact = self.values[value].ty.dtype.is_some_and(|dtype| dtype == DType::F32 || !dtype.is_float());
        let may_be_wide = is_exact || !self.nodes[node].labels().is_empty();
        (!self.is_external(value) && may_be_wide).then_some(value)
    }

    /// For each node, whether its results follow from the shapes of the inputs, whatever their elements are.
    pub fn follows_from_shapes(&self) -> Vec<bool> {
        let mut is_known = Vec::from_iter(self.values.iter().map(|value| value.weight.is_some()));
        let follows = |node: &Node| {
            let follows = node.inputs.iter().all(|&value| is_known[value])
                && node.measures.iter().all(|it| it.value.0 < self.inputs || is_known[it.value])
                && !matches!(node.op, Op::Move(own, _) if !own.is_pure());
            node.outputs.iter().for_each(|&value| is_known[value] = follows);
            follows
        };
        self.nodes.iter().map(follows).collect()
    }

    /// For each node, whether it is a map of an epilogue.
    pub fn in_epilogue(&self) -> Vec<bool> {
        let mut marks = vec![false; self.nodes.len()];
        self.nodes.iter().enumerate().for_each(|(index, node)| marks[index + 1..][..node.epilogue].fill(true));
        marks
    }

    /// Whether a node is a view that needs no copy, unless it is a reshape that strides cannot express.
    pub fn is_view(&self, node: &Node) -> bool {
        let is_intermediate = |value: ValueId| !self.is_external(value) && self.values[value].weight.is_none();
        let dtype = |value: ValueId| self.values[value].ty.dtype;
        matches!(node.op, Op::Move(Move::View(_), _))
            && is_intermediate(node.inputs[0])
            && is_intermediate(node.outputs[0])
            && dtype(node.inputs[0]) == dtype(node.outputs[0])
    }

    /// Puts the values in their order, wherever the weights and the intermediates have got to.
    pub fn sort_values(&mut self) {
        let is_weight = |value: &ValueId| self.values[*value].weight.is_some();
        let external = self.ids().filter(|value| self.is_external(*value) && !is_weight(value));
        let computed = self.nodes.iter().flat_map(|node| &node.outputs).filter(|&&value| !self.is_external(value));
        let order: Vec<ValueId> = external.chain(self.ids().filter(is_weight)).chain(computed.copied()).collect();
        self.inputs -= self.inputs().iter().filter(|value| value.weight.is_some()).count();
        self.keep_values(&order);
    }

    /// Keeps only these values, in this order.
    pub fn keep_values(&mut self, order: &[ValueId]) {
        let mut new = vec![None; self.values.len()];
        order.iter().zip(0..).for_each(|(&value, index)| new[value] = Some(ValueId(index)));
        self.values = order.iter().map(|&value| self.values[value].clone()).collect();
        self.nodes.iter_mut().for_each(|node| node.renumber(|value| new[value]));
    }

    /// Sorts the nodes by a key for each. Those with equal keys keep their order.
    pub fn sort_nodes(&mut self, keys: Vec<impl Ord + Copy>) {
        let mut keyed: Vec<_> = keys.into_iter().zip(self.nodes.drain(..)).collect();
        keyed.sort_by_cached_key(|(key, _)| *key);
        self.nodes.extend(keyed.into_iter().map(|(_, node)| node));
    }
}

impl<T> Index<ValueId> for Vec<T> {
    type Output = T;

    fn index(&self, value: ValueId) -> &T {
        &self[value.0]
    }
}

impl<T> IndexMut<ValueId> for Vec<T> {
    fn index_mut(&mut self, value: ValueId) -> &mut T {
        &mut self[value.0]
    }
}

impl fmt::Debug for ValueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Value {
    /// A value whose shape is yet to be inferred.
    pub fn computed(name: &str, dtype: Option<DType>) -> Self {
        Self { name: name.into(), ty: Type { dtype, ..Type::default() }, ..Self::default() }
    }

    /// An input or a weight. Without a shape it takes any.
    pub fn declared(name: &str, dtype: Option<DType>, shape: Option<Vec<Expr>>) -> Self {
        Self { name: name.into(), ty: Type { dtype, shape, ..Type::default() }, is_declared: true, ..Self::default() }
    }

    pub fn declared_shape(&self) -> Option<&[Expr]> {
        self.ty.shape.as_deref().filter(|_| self.is_declared)
    }

    /// Its declared dims, if all are numbers.
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        Expr::all_known(self.declared_shape()?)
    }

    /// The node whose panels it is stored in.
    pub fn packed_for(&self) -> Option<usize> {
        if let Layout::Panels(node, _) = self.ty.layout { Some(node) } else { None }
    }

    /// The integers that it is stored as.
    pub fn format(&self) -> Option<WeightFormat> {
        if let Layout::Panels(_, format) = self.ty.layout { format } else { None }
    }

    pub fn dtype_on(&self, backend: Backend) -> Option<DType> {
        self.on_gpu.filter(|_| backend != Backend::Cpu).or(self.ty.dtype)
    }
}

impl Weight {
    pub fn new(data: Option<Rc<TensorData>>, is_typed: bool, place: Place) -> Self {
        Self { data, is_typed, is_literal: false, constant: None, place }
    }
}

impl Node {
    pub fn new(op: Op, inputs: Vec<ValueId>, outputs: Vec<ValueId>, place: &Place) -> Self {
        let (kind, place, (scalars, measures)) = (op.name(), place.clone(), Default::default());
        Self {
            op,
            kind,
            inputs,
            outputs,
            scalars,
            measures,
            epilogue: 0,
            score: None,
            is_joined: false,
            over_ranks: false,
            stream: 0,
            origin: None,
            place,
        }
    }

    /// A call of an operator on values that are numbered as its inputs and then its outputs are.
    pub fn call(operator: Rc<Operator>, settings: Vec<Setting>, place: &Place) -> Self {
        let (inputs, outputs) = (operator.inputs.len(), operator.outputs.len());
        let [reads, writes] = [0..inputs, inputs..inputs + outputs].map(|values| values.map(ValueId).collect());
        Self::new(Op::Kernel(Kernel::new(operator, settings, 0..inputs, 0..outputs)), reads, writes, place)
    }

    /// Its inputs, and then the values that it needs only for their dims.
    pub fn reads(&self) -> Vec<ValueId> {
        let mut reads = self.inputs.clone();
        self.measures.iter().for_each(|it| reads.extend((!reads.contains(&it.value)).then_some(it.value)));
        reads
    }

    /// Its [reads](Self::reads), each with its role.
    pub fn operands(&self) -> impl Iterator<Item = (ValueId, Role)> {
        self.reads().into_iter().enumerate().map(|(position, value)| (value, self.op.input_role(position)))
    }

    pub fn results(&self) -> impl Iterator<Item = (ValueId, Role)> {
        self.outputs.iter().enumerate().map(|(position, &value)| (value, self.op.output_role(position)))
    }

    /// The sizes of a move, over the dims of the values that it reads.
    pub fn sizes(&self) -> Vec<Vec<Term>> {
        let Op::Move(_, sizes) = &self.op else { return Vec::new() };
        let reads = self.reads();
        let term = |symbol: usize| {
            let measure = self.measures.iter().find(|it| it.symbol == symbol).expect("each symbol is measured");
            Term::Dim {
                input: reads.iter().take_while(|&&read| read != measure.value).count(),
                from_end: measure.from_end,
            }
        };
        sizes.iter().map(|size| size.postfix(&term)).collect()
    }

    /// Whether a back end has no kernel for it.
    pub fn is_on_host(&self, backend: Backend) -> bool {
        let dtypes = self.origin.iter().flat_map(|origin| origin.inputs.iter().copied().chain(origin.dtype));
        backend != Backend::Cpu
            && (self.op.tile().is_some() || matches!(self.op, Op::Move(own, _) if own.is_on_host(dtypes)))
    }

    pub fn labels(&self) -> &[Label] {
        self.origin.as_ref().map_or(&[], |origin| &origin.labels)
    }

    pub fn is_quick(&self, options: &Options) -> bool {
        self.origin.as_ref().map_or_else(|| options.is_quick(&[], &self.kind), |origin| origin.is_quick)
    }

    /// The dtype that its operation or its model gives an output.
    pub fn declared_dtype(&self, position: usize) -> Option<DType> {
        self.op.kernel().and_then(|kernel| kernel.dtype(position)).or_else(|| self.origin.as_ref()?.dtype)
    }

    /// Gives each value its new id, and leaves out the operands and results that have none.
    pub fn renumber(&mut self, new: impl Fn(ValueId) -> Option<ValueId>) {
        let renumbered = |values: &[ValueId]| values.iter().filter_map(|&value| new(value)).collect();
        if let Op::Kernel(kernel) = &mut self.op {
            for (positions, values) in [(&mut kernel.inputs, &self.inputs), (&mut kernel.outputs, &self.outputs)] {
                *positions =
                    positions.iter().zip(values).filter_map(|(&it, &value)| new(value).and(Some(it))).collect();
            }
        }
        (self.inputs, self.outputs) = (renumbered(&self.inputs), renumbered(&self.outputs));
        self.measures.iter_mut().for_each(|it| it.value = new(it.value).expect("no optional value is measured"));
    }
}
