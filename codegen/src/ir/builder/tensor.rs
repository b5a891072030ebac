//! Tensors, and the arena that shares equal ones.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use gearsmith_core::limits::LONGEST;
use gearsmith_core::moves::Condition;
use gearsmith_core::{DType, Move, Recipe};
use typed_arena::Arena;

use crate::ir::operator::Operator;
use crate::ir::{Expr, Int, Op, Range};
use crate::options::Label;
use crate::source::TensorData;

pub(crate) type Tensor<'g> = &'g TensorDef<'g>;

/// A tensor, or why there is none.
pub(crate) type Built<'g> = Result<Tensor<'g>, String>;

pub(crate) struct GraphBuilder<'g> {
    pub(super) values: Arena<TensorDef<'g>>,
    /// By their inputs and by what tells most operations apart, such as the bytes of a scalar constant.
    made: RefCell<HashMap<Key, Vec<Tensor<'g>>>>,
    /// The model's nodes that new tensors come from.
    pub labels: RefCell<Rc<[Label]>>,
    /// How many more elements of large tensors may be folded. Without an end, a chain of nodes could double one.
    pub foldable: Cell<usize>,
    /// The tensors that [must be valid](TensorDef::must_be_valid).
    pub checked: RefCell<Vec<Tensor<'g>>>,
    /// Bounds on each symbol of the inputs.
    pub ranges: Vec<Range>,
    /// For each further symbol, the tensor that has it as a dim which follows from data.
    pub definers: RefCell<Vec<Tensor<'g>>>,
    /// Inside branches, what is 0 in the calls that do not take them all.
    pub guard: RefCell<Option<Expr>>,
    /// How many tensors of random numbers there are.
    pub draws: Cell<usize>,
    /// The standard operators.
    pub standard: Rc<[Rc<Operator>]>,
    pub lineage: Lineage<'g>,
}

type Key = (Vec<usize>, Vec<u8>);

pub(crate) struct TensorDef<'g> {
    pub graph: &'g GraphBuilder<'g>,
    pub id: usize,
    pub op: Op,
    pub inputs: Vec<Tensor<'g>>,
    /// As the model has it. Floats of different dtypes mix freely.
    pub dtype: DType,
    pub shape: Vec<Expr>,
    pub labels: Rc<[Label]>,
    pub name: OnceCell<String>,
    pub assumed: OnceCell<Assumed>,
    /// Whether it follows from what a branch lets pass.
    pub is_gated: bool,
    /// How often it is read, as of the current pass.
    pub uses: Cell<usize>,
}

/// A condition and its two sizes.
pub(crate) type Requirement = (Condition, [Expr; 2]);

/// The integers in a tensor as expressions, which hold unless its arithmetic overflows, rounds or divides by 0.
///
/// Where the tensor is data, each call computes it. Where it sets a shape, each call must meet the requirements.
#[derive(Clone, Default)]
pub(crate) struct Assumed {
    pub ints: Vec<Int>,
    pub requirements: Vec<Requirement>,
}

/// Which constants were folded from which, and what the graph relies on in them.
#[derive(Default)]
pub(crate) struct Lineage<'g> {
    /// By id, the tensors that training may change, and those that were folded from any of them.
    pub(super) learned: RefCell<BTreeMap<usize, Learned<'g>>>,
    /// The small ones among the folded, by their operands, so that one operation on the same operands is one tensor.
    pub(super) small: RefCell<HashMap<Vec<usize>, Vec<Folded<'g>>>>,
    /// The ids of the other initializers, which are short lists of integers.
    pub(super) initializers: RefCell<HashSet<usize>>,
    /// By id, those of them that have been made floats. The code is right only for their values.
    pub(super) in_code: RefCell<BTreeMap<usize, Tensor<'g>>>,
    /// The ids of those that weights were [derived](GraphBuilder::derived) from.
    pub(super) absorbed: RefCell<HashSet<usize>>,
    /// What the graph relies on in constants, by their ids.
    pub(super) fixed: RefCell<Vec<(Reliance, usize)>>,
    /// Whether the next constant is a learned one, which must stay apart from any that happens to equal it.
    pub is_folding: Cell<bool>,
}

type Folded<'g> = (Recipe, Tensor<'g>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reliance {
    Elements,
    Finiteness,
}

pub(super) struct Learned<'g> {
    pub(super) tensor: Tensor<'g>,
    /// `None` if the model stores it.
    pub(super) recipe: Option<(Recipe, Vec<Tensor<'g>>)>,
}

/// Equal constants of up to this size are one tensor, unless they are weights.
pub(crate) const MOST_SHARED_BYTES: usize = 64;

impl PartialEq for TensorDef<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A dim that takes more than this to write down is refused.
pub(crate) const MOST_ATOMS: usize = 2000;

impl<'g> GraphBuilder<'g> {
    pub fn new(standard: Rc<[Rc<Operator>]>, bounds: impl Iterator<Item = Range>) -> Self {
        let ranges = bounds.map(|(least, most)| (least.min(LONGEST), most.min(LONGEST))).collect();
        let (made, labels, checked, lineage, definers, guard, draws) = Default::default();
        Self {
            values: Arena::new(),
            made,
            labels,
            foldable: Cell::new(1 << 24),
            checked,
            ranges,
            definers,
            guard,
            draws,
            standard,
            lineage,
        }
    }

    /// Lets a tensor of the model's own be folded more often than any operator and all passes need.
    pub fn allow_for(&self, stored: &TensorData) {
        self.foldable.update(|elements| elements.saturating_add(stored.count().saturating_mul(32)));
    }

    /// Whether an operator is a standard one, and not a user's that may have the same name.
    pub fn is_standard(&self, operator: &Rc<Operator>) -> bool {
        self.standard.iter().any(|standard| Rc::ptr_eq(standard, operator))
    }

    /// A tensor that equals no other.
    pub fn push(&'g self, op: Op, inputs: &[Tensor<'g>], dtype: DType, shape: Vec<Expr>) -> Tensor<'g> {
        let (id, labels, inputs) = (self.values.len(), self.labels.borrow().clone(), inputs.to_vec());
        let is_gated = matches!(op, Op::Move(Move::Branch, _)) || inputs.iter().any(|input| input.is_gated);
        self.values.alloc(TensorDef {
            graph: self,
            id,
            op,
            inputs,
            dtype,
            shape,
            labels,
            name: OnceCell::new(),
            assumed: OnceCell::new(),
            is_gated,
            uses: 1.into(),
        })
    }

    pub fn constant(&'g self, data: TensorData) -> Tensor<'g> {
        let (dtype, shape) = (data.dtype, Expr::constants(&data.shape));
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
            Op::Constant(data) => data.bytes.to_vec(),
            Op::Known(ints) => format!("{ints:?}").into(),
            Op::Move(_, sizes) => format!("{sizes:?}").into(),
            Op::Kernel(kernel) => format!("{:?}", kernel.settings).into(),
            Op::Input(_) | Op::Map(_) | Op::Contract(_) => Vec::new(),
        };
        let mut made = self.made.borrow_mut();
        let alike = made.entry((inputs.iter().map(|input| input.id).collect(), bytes)).or_default();
        alike.iter().copied().find(|it| it.dtype == dtype && it.op == op && it.shape == shape).unwrap_or_else(|| {
            alike.push(self.push(op, inputs, dtype, shape));
            alike[alike.len() - 1]
        })
    }
}

impl<'g> TensorDef<'g> {
    /// The tensors that define the symbols in its operation.
    fn definers(&self) -> Vec<Tensor<'g>> {
        let (definers, first) = (self.graph.definers.borrow(), self.graph.ranges.len());
        let sizes = match &self.op {
            _ if definers.is_empty() => Vec::new(),
            Op::Move(_, sizes) => sizes.iter().collect(),
            Op::Known(ints) => ints.iter().flat_map(|int| [&int.plus, &int.minus]).collect(),
            _ => Vec::new(),
        };
        sizes
            .into_iter()
            .flat_map(Expr::symbols)
            .filter_map(|symbol| Some(definers[symbol.checked_sub(first)?]))
            .collect()
    }

    pub fn name(&self) -> &str {
        self.name.get().map_or("an intermediate", String::as_str)
    }

    /// Takes the name of a tensor that it stands for, unless it has a name already.
    pub fn name_after(&self, other: &Self) {
        other.name.get().inspect(|name| _ = self.name.set((*name).clone()));
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }
}

/// What the roots need, each after its inputs, and as late as that allows.
pub(crate) fn live<'g>(roots: &[Tensor<'g>]) -> Vec<Tensor<'g>> {
    let (mut order, mut seen) = (Vec::new(), HashSet::new());
    let mut stack: Vec<(Tensor<'g>, bool)> = roots.iter().rev().map(|&root| (root, false)).collect();
    while let Some((tensor, has_inputs)) = stack.pop() {
        if has_inputs {
            order.push(tensor);
        } else if seen.insert(tensor.id) {
            stack.push((tensor, true));
            stack.extend(tensor.inputs.iter().rev().copied().chain(tensor.definers()).map(|input| (input, false)));
        }
    }
    order
}
