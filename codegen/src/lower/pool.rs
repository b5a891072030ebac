//! Everything that variants share: each distinct formula, kernel, wiring and tiling, once.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::ops::Index;
use std::rc::Rc;

use gearsmith_core::{Alignment, Blocking, DType, GpuBuiltin, GpuSchedule, GpuTiling, Profile, Schedule, Tiling};

use super::formula::{Formula, Identity, Wire};
use super::passes::Passes;
use super::score::Score;
use super::weights::Weights;
use crate::ir::dag::Fold;
use crate::ir::operator::Operator;
use crate::names::Names;

#[derive(Default)]
pub(crate) struct Pool {
    pub formulas: Shared<(Identity, Passes), (Rc<Formula>, Passes)>,
    pub kernels: Shared<Kernel, Kernel>,
    pub wirings: Shared<Wiring, Wiring>,
    /// By the name of their gear too, which has types of its own.
    pub tilings: Shared<(String, Tiling), Tiling>,
    pub blockings: Shared<Blocking, Blocking>,
    pub scores: Shared<(Identity, Vec<usize>), Score>,
    pub weights: Weights,
    pub tile_functions: Shared<*const Operator, Rc<Operator>>,
    pub tilers: Shared<Tiler, Tiler>,
    pub cuda_formulas: Shared<Identity, (Rc<Formula>, Passes)>,
    pub cuda_kernels: Shared<CudaKernel, CudaKernel>,
    pub cuda_tilings: Shared<GpuTiling, GpuTiling>,
    /// Each with its score function, if it has one.
    pub builtins: BTreeSet<(GpuBuiltin, Option<usize>)>,
}

impl Pool {
    pub fn kernel_count(&self) -> usize {
        self.kernels.all().len() + self.cuda_kernels.all().len() + self.builtins.len()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CudaKernel {
    pub formula: usize,
    /// `None` if no operand follows it.
    pub dtype: Option<DType>,
    pub schedule: GpuSchedule,
    pub pack: usize,
    /// Whether it serves one length of row, which fills all but the last pack of each thread.
    pub tight: bool,
    /// Whether it moves a pack in one access.
    pub aligned: bool,
    /// Whether it numbers rows and elements in 32 bits.
    pub narrow: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kernel {
    /// The dtype is `None` if no operand follows it.
    Formula {
        formula: usize,
        dtype: Option<DType>,
        schedule: Schedule,
        constants: Constants,
    },
    Tile {
        function: usize,
        dtype: Option<DType>,
        tiler: usize,
        alignment: Alignment,
    },
}

/// What an instance of a formula is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Constants {
    Open,
    Width(usize),
    /// One gear's tiling, and one alignment.
    Exact(usize, Alignment),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Wiring {
    pub wires: Vec<Wire>,
    pub folds: Vec<Vec<Fold>>,
    pub profile: Profile,
}

/// A user's tiling function, applied to the shapes of an exact gear or left open.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Tiler {
    pub function: usize,
    pub shapes: Option<Vec<Vec<usize>>>,
    pub cores: usize,
}

/// Named items in the order of their first use, told apart by a key.
pub(crate) struct Shared<K, T> {
    items: Vec<Named<T>>,
    index: HashMap<K, usize>,
    names: Names,
}

pub(crate) struct Named<T> {
    /// In snake case, and unique in this list.
    pub name: String,
    pub item: T,
}

impl<K, T> Default for Shared<K, T> {
    fn default() -> Self {
        Self { items: Vec::new(), index: HashMap::new(), names: Names::default() }
    }
}

impl<K: Hash + Eq, T> Shared<K, T> {
    /// The position of the item with this key. If it is new, `make` gives it and the name that it would like.
    pub fn share(&mut self, key: K, make: impl FnOnce() -> (String, T)) -> usize {
        *self.index.entry(key).or_insert_with(|| {
            let (name, item) = make();
            self.items.push(Named { name: self.names.symbol(&name), item });
            self.items.len() - 1
        })
    }

    pub fn all(&self) -> &[Named<T>] {
        &self.items
    }
}

impl<K, T> Index<usize> for Shared<K, T> {
    type Output = Named<T>;

    fn index(&self, index: usize) -> &Named<T> {
        &self.items[index]
    }
}
