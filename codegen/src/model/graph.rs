//! A model while it is imported and fused: tensors, each with the operation that makes it and a symbolic shape.
//!
//! Tensors never change. Equal operations on equal inputs are one tensor, and constants fold as they arise.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::moves::broadcast_all;
use gearsmith_core::{Contraction, DType, Dim, Listed, Move, Operand, Role, element_count, limits};
use typed_arena::Arena;

use super::conditions::Assumed;
use super::constants::MOST_SHARED_BYTES;
use super::int::Int;
use super::lineage::Lineage;
use super::{fold, simplify};
use crate::graph::{Expr, Node, Range};
use crate::language::{Binary, Compare, Unary};
use crate::options::Label;
use crate::source::TensorData;
use crate::spec::Registry;

pub(super) type Tensor<'g> = &'g Value<'g>;

/// A tensor, or why there is none.
pub(super) type Built<'g> = Result<Tensor<'g>, String>;

pub(super) struct Graph<'g> {
    values: Arena<Value<'g>>,
    /// By their inputs and by what tells most operations apart, such as the bytes of a scalar constant.
    made: RefCell<HashMap<Key, Vec<Tensor<'g>>>>,
    /// The model's nodes that new tensors come from.
    pub labels: RefCell<Rc<[Label]>>,
    /// How many more elements of large tensors may be folded. Without an end, a chain of nodes could double one.
    pub foldable: Cell<usize>,
    /// Those that [must be valid](Value::must_be_valid).
    pub checked: RefCell<Vec<Tensor<'g>>>,
    /// Bounds on each symbol.
    pub ranges: Vec<Range>,
    pub registry: &'g Registry,
    pub lineage: Lineage<'g>,
}

type Key = (Vec<usize>, Vec<u8>);

pub(super) struct Value<'g> {
    pub graph: &'g Graph<'g>,
    pub id: usize,
    pub op: Op,
    pub inputs: Vec<Tensor<'g>>,
    /// As the model has it. Floats of different dtypes mix freely.
    pub dtype: DType,
    pub shape: Vec<Expr>,
    pub labels: Rc<[Label]>,
    pub name: OnceCell<String>,
    pub assumed: OnceCell<Assumed>,
    /// How often it is read, as of the current pass.
    pub uses: Cell<usize>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Op {
    Input(usize),
    Constant(Rc<TensorData>),
    /// Integers that follow from the input shapes.
    Known(Vec<Int>),
    Map(Map),
    Kernel(Kernel),
    Contract(Contraction),
    /// With its sizes.
    Move(Move, Vec<Expr>),
}

/// A primitive on floats, which broadcast. A truth is 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Map {
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    Select,
}

/// One output of a standard operator or a user's kernel. The node says only which inputs are present.
#[derive(Clone)]
pub(super) struct Kernel {
    pub node: Rc<Node>,
    pub output: usize,
}

impl Map {
    pub fn name(self) -> String {
        let name = match self {
            Self::Unary(Unary::Log(_)) => "Log".into(),
            Self::Unary(op) => format!("{op:?}"),
            Self::Binary(op) => format!("{op:?}"),
            Self::Compare(op) => format!("{op:?}"),
            Self::Select => "Select".into(),
        };
        name.to_lowercase()
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.node, &other.node);
        Rc::ptr_eq(&ours.operator, &theirs.operator)
            && (&ours.settings, &ours.inputs, self.output) == (&theirs.settings, &theirs.inputs, other.output)
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A dim that takes more than this to write down is refused.
pub(super) const MOST_ATOMS: usize = 2000;

impl<'g> Graph<'g> {
    pub fn new(registry: &'g Registry, bounds: impl Iterator<Item = Range>) -> Self {
        // No dim is longer, so that "up to the largest integer" is seen to mean "to the end".
        const LONGEST: usize = 1 << 48;
        let ranges = bounds.map(|(least, most)| (least.min(LONGEST), most.min(LONGEST))).collect();
        let (made, labels, checked, lineage) = Default::default();
        Self { values: Arena::new(), made, labels, foldable: Cell::new(1 << 24), checked, ranges, registry, lineage }
    }

    /// Lets a tensor of the model's own be folded more often than any operator and all passes need.
    pub fn allow_for(&self, stored: &TensorData) {
        self.foldable.update(|elements| elements.saturating_add(stored.count().saturating_mul(32)));
    }

    /// A tensor that equals no other.
    pub fn push(&'g self, op: Op, inputs: &[Tensor<'g>], dtype: DType, shape: Vec<Expr>) -> Tensor<'g> {
        let (id, labels, inputs) = (self.values.len(), self.labels.borrow().clone(), inputs.to_vec());
        self.values.alloc(Value {
            graph: self,
            id,
            op,
            inputs,
            dtype,
            shape,
            labels,
            name: OnceCell::new(),
            assumed: OnceCell::new(),
            uses: 1.into(),
        })
    }

    pub fn constant(&'g self, data: TensorData) -> Tensor<'g> {
        let (dtype, shape) = (data.dtype, data.shape.iter().map(|&size| Expr::constant(size)).collect());
        if data.bytes.len() > MOST_SHARED_BYTES || self.lineage.is_folding.get() {
            return self.push(Op::Constant(data.into()), &[], dtype, shape);
        }
        let (next, tensor) = (self.values.len(), self.shared(Op::Constant(data.into()), &[], dtype, shape));
        // One tensor for two constants is right only while they are equal.
        if tensor.id < next {
            tensor.fix();
        }
        tensor
    }

    pub fn shared(&'g self, op: Op, inputs: &[Tensor<'g>], dtype: DType, shape: Vec<Expr>) -> Tensor<'g> {
        let bytes = match &op {
            Op::Constant(data) => data.bytes.clone(),
            Op::Known(ints) => format!("{ints:?}").into(),
            Op::Move(_, sizes) => format!("{sizes:?}").into(),
            Op::Kernel(kernel) => format!("{:?}", kernel.node.settings).into(),
            Op::Input(_) | Op::Map(_) | Op::Contract(_) => Vec::new(),
        };
        let mut made = self.made.borrow_mut();
        let alike = made.entry((inputs.iter().map(|input| input.id).collect(), bytes)).or_default();
        alike.iter().copied().find(|it| it.dtype == dtype && it.op == op && it.shape == shape).unwrap_or_else(|| {
            alike.push(self.push(op, inputs, dtype, shape));
            alike[alike.len() - 1]
        })
    }

    /// Checks an operation, and gives its result in the simplest form that is known.
    pub fn add(&'g self, op: Op, inputs: &[Tensor<'g>], dtype: DType) -> Built<'g> {
        if let Op::Move(Move::View(_), sizes) = &op {
            check_length(sizes)?;
        }
        let shape = infer(&op, inputs)?;
        if element_count(&shape.iter().map(|dim| dim.range(&self.ranges).0).collect::<Vec<_>>()).is_none() {
            return Err(format!("its result has shape {}, more than memory can hold", Listed(&shape)));
        }
        check_length(&shape)?;
        if self.values.len() > 40 * limits::NODES {
            return Err(format!("the model is over the limit of {} nodes", limits::NODES));
        }
        if let Some(simpler) = simplify::simpler(&op, inputs, dtype, &shape) {
            return simpler;
        }
        let folded = fold::eagerly(self, &op, inputs, dtype, &shape)?;
        Ok(folded.unwrap_or_else(|| self.shared(op, inputs, dtype, shape)))
    }
}

/// Refuses dims that would take too long to multiply out.
pub(super) fn check_length(shape: &[Expr]) -> Result<(), String> {
    let terms = shape.iter().map(Expr::terms).fold(1, usize::saturating_mul);
    if terms > MOST_ATOMS || shape.iter().any(|dim| dim.atoms() > MOST_ATOMS) {
        return Err("its shape is too long an expression of the input shapes; give the inputs fixed dims".into());
    }
    Ok(())
}

fn infer(op: &Op, inputs: &[Tensor<'_>]) -> Result<Vec<Expr>, String> {
    let mut operands: Vec<_> =
        inputs.iter().map(|it| Operand { name: it.name(), role: Role::Row, shape: &it.shape[..] }).collect();
    match op {
        Op::Input(_) | Op::Constant(_) | Op::Known(_) => unreachable!("these come with their shapes"),
        Op::Map(_) => broadcast_all(&operands),
        Op::Contract(contraction) => contraction.infer(&operands).map(|shape| shape.to_vec()),
        Op::Move(own, sizes) => own.infer(&operands, sizes).map(|shape| shape.to_vec()),
        Op::Kernel(Kernel { node, output }) => {
            let present = node.operator.inputs.iter().zip(&node.inputs).filter(|(_, value)| value.is_some());
            operands.iter_mut().zip(present).for_each(|(operand, (input, _))| operand.role = input.role);
            let shape = node.infer(&operands)?.and_then(|(_, mut outputs)| outputs.swap_remove(*output));
            shape.map(|shape| shape.to_vec()).ok_or_else(|| "its shape is not known at build time".into())
        }
    }
}

impl Value<'_> {
    pub fn name(&self) -> &str {
        self.name.get().map_or("an intermediate", String::as_str)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }
}

/// What the roots need, each after its inputs, and as late as that allows.
pub(super) fn live<'g>(roots: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    let mut stack: Vec<(Tensor<'g>, bool)> = roots.iter().rev().map(|&root| (root, false)).collect();
    while let Some((tensor, has_inputs)) = stack.pop() {
        if has_inputs {
            order.push(tensor);
        } else if seen.insert(tensor.id) {
            stack.push((tensor, true));
            stack.extend(tensor.inputs.iter().rev().map(|&input| (input, false)));
        }
    }
    order
}
