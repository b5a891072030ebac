//! What an entry compiles to. Generated code spells these out as constants; nothing else should.

use std::collections::HashSet;
use std::sync::OnceLock;

use gearsmith_core::contraction::WeightFormat;
use gearsmith_core::weights_file::{Need, Offsets};
use gearsmith_core::{
    Axes, Blocking, Contraction, DType, Dims, GpuFusion, GpuTiling, Move, OnMiss, Patterns, Recipe, Role, Scheduling,
    Term, Tiling, TilingKey,
};

use crate::contraction::Runner;
use crate::kernel::{CudaCode, CudaKernel, Kernel, Wiring};
use crate::moves::Mover;
use crate::tile::TileKernel;
use crate::{Attribute, Device, Error, Result, TensorSpec};

#[derive(Clone, Copy)]
pub struct Definition {
    pub name: &'static str,
    /// What the values without a dtype of their own may be stored as. They all agree in a call.
    pub dtypes: &'static [DType],
    /// The inputs, then the outputs, the weights and the intermediates.
    pub values: &'static [Value],
    pub inputs: usize,
    pub outputs: usize,
    pub weights: &'static [Weight],
    /// What a model's weights were folded from, and what of them became code. Each comes after its operands.
    pub constants: &'static [Constant],
    pub symbols: &'static [Symbol],
    /// The attributes that each call passes, each with a value of its kind.
    pub arguments: &'static [(&'static str, Attribute)],
    pub nodes: &'static [Node],
    /// The symbols that gears bind.
    pub geared: &'static [usize],
    /// Per gear, the least and the most of each geared symbol. The first gear that matches is taken.
    pub gears: &'static [&'static [(usize, usize)]],
    /// What picks among variants at run time, lowest bit first.
    pub choices: &'static [Choice],
    /// By gear (the fallback last, if there is one), then dtype, then choice, then alignment. A back end that it was not
    /// built for has none.
    pub variants: &'static [Variant],
    pub cuda_variants: &'static [Variant],
    pub on_miss: OnMiss,
    pub cores: usize,
    pub reuse_memory: bool,
    /// Whether each buffer has a zone on either side, which is checked after each step.
    pub guard_zones: bool,
    /// The stream of each node. It is empty if all have the first.
    pub streams: &'static [u8],
    pub scheduling: Scheduling,
    /// What it asks of a GPU's libraries.
    pub allow_tf32: bool,
    pub prefer_nhwc: bool,
    /// The session options that its spec sets.
    pub device_id: Option<u16>,
    pub enable_cuda_graph: bool,
    /// The nanoseconds that the bank has for a gear in a dtype.
    pub tuned: &'static [(usize, DType, u64)],
    pub state: Option<&'static Stateful>,
}

/// What an entry keeps from one call to the next.
pub struct Stateful {
    /// In the order of their names.
    pub slots: &'static [StateSlot],
    /// The inputs and the outputs that are left to the caller.
    pub inputs: &'static [usize],
    pub outputs: &'static [usize],
    /// The intermediates that may grow with the state.
    pub growing: &'static [usize],
}

/// One tensor of a state.
pub struct StateSlot {
    pub name: &'static str,
    pub input: Option<usize>,
    pub output: Option<usize>,
    /// The dims of the zeros that it starts as. Each symbol is one of the caller's inputs.
    pub start: &'static [Extent],
    /// The dim that `capacity` limits.
    pub axis: Option<usize>,
    /// The values on the way to the output that can be written over the input, since they only add to it.
    pub appended: &'static [usize],
    /// Whether a call that has written it is the last to.
    pub is_written_once: bool,
    /// The fewest bits that its readers can take it in, if it is a cache of attention.
    pub least_bits: Option<usize>,
}

pub struct Value {
    pub name: &'static str,
    pub dtype: Option<DType>,
    /// The dims of an input, an output or a weight, unless it takes a call to tell.
    pub dims: Option<&'static [Extent]>,
    pub optional: bool,
    /// Whether it is an intermediate image whose dim 1 lies innermost.
    pub channels_last: bool,
    /// Its dtype there, if that is another.
    pub on_gpu: Option<DType>,
}

/// A constant of an entry. Its value has its dtype, and fixed dims.
#[derive(Clone, Copy)]
pub struct Weight {
    /// The node whose panels it is stored in, unless it is row-major.
    pub packed_for: Option<usize>,
    /// The integers that its panels hold, unless they hold its dtype.
    pub format: Option<WeightFormat>,
    pub supply: Supply,
    /// The constant whose value it has, if that is among the entry's.
    pub constant: Option<usize>,
}

/// Where a weight comes from, unless a session replaces it.
#[derive(Clone, Copy)]
pub enum Supply {
    Given,
    /// With its index among the file's needs.
    File(&'static WeightsFile, usize),
    Code(&'static Aligned<[u8]>),
}

/// A tensor that the build knew.
pub struct Constant {
    pub name: &'static str,
    /// Whether a caller can give it by that name.
    pub is_named: bool,
    pub dtype: DType,
    pub shape: &'static [usize],
    /// How it was folded, and from which constants.
    pub recipe: Option<(Recipe, &'static [usize])>,
    /// The need that has it row-major, for folding again.
    pub kept: Option<(&'static WeightsFile, usize)>,
    /// Whether the code is right only while its elements are finite.
    pub stays_finite: bool,
    /// The checksum of its bytes, if the code depends on them.
    pub fixed: Option<u64>,
}

/// What a library needs of its weights file.
pub struct WeightsFile {
    pub(crate) name: &'static str,
    pub(crate) needs: &'static [Need<'static>],
    pub(crate) embedded: Option<&'static Aligned<[u8]>>,
    /// Where the needs lie in that, and what it expands to if it is compressed.
    pub(crate) opened: OnceLock<Result<(Offsets, Option<memmap2::Mmap>)>>,
}

impl WeightsFile {
    pub const fn new(
        name: &'static str,
        needs: &'static [Need<'static>],
        embedded: Option<&'static Aligned<[u8]>>,
    ) -> Self {
        Self { name, needs, embedded, opened: OnceLock::new() }
    }
}

#[repr(C, align(64))]
pub struct Aligned<T: ?Sized>(pub T);

#[derive(Clone, Copy)]
pub enum Extent {
    Fixed(usize),
    Symbol(usize),
    /// A dim of an output, as an expression.
    Computed(&'static str),
}

/// A named dim.
pub struct Symbol {
    pub name: &'static str,
    /// Inputs that have it, and in which dim. The first that a call passes gives the value.
    pub at: &'static [(usize, usize)],
    pub bounds: (usize, usize),
}

#[derive(Clone, Copy)]
pub enum Choice {
    /// A boolean or two-valued argument.
    Argument(usize),
    /// Whether an optional input is passed.
    Present(usize),
}

/// An attribute of a node.
#[derive(Clone, Copy)]
pub enum Setting {
    Fixed(Attribute),
    Argument(usize),
}

#[derive(Clone, Copy)]
pub struct Node {
    pub kind: &'static str,
    /// That of the model's node which it comes from, or empty.
    pub name: &'static str,
    pub inputs: &'static [(usize, Role)],
    pub outputs: &'static [(usize, Role)],
    pub scalars: &'static [Setting],
    pub shapes: ShapeRule,
}

#[derive(Clone, Copy)]
pub enum ShapeRule {
    /// The map and row families. `axes` has the attribute's name, its meaning and its value.
    Frame {
        reduces: bool,
        axes: Option<AxesRule>,
        keep_dims: Setting,
    },
    /// The tile form.
    Patterns {
        patterns: Patterns<'static>,
        sizes: &'static [(&'static str, Setting)],
        /// Which of the function's inputs the node's are.
        given: &'static [usize],
    },
    Contraction(Contraction),
    /// With its sizes.
    Move(Move, &'static [&'static [Term]]),
}

pub type AxesRule = (&'static str, fn(i64) -> Axes, Setting);

/// A line of the table from tiling key to kernels: one step per node.
pub struct Variant {
    /// Its last digit is 0 if the path is chosen at plan time.
    pub key: TilingKey,
    pub steps: &'static [Step],
}

#[derive(Clone, Copy)]
pub enum Step {
    /// An exact gear: nothing is left to decide.
    Exact(&'static Wiring, &'static Kernel, &'static Tiling),
    /// The plan picks the kernel that suits the shape, and computes the tiling. A range gear offers only one.
    Open(&'static Wiring, &'static [&'static Kernel]),
    Tile(&'static TileKernel),
    /// The kernels to pick from; for an exact gear only one, and its tiling.
    Cuda(&'static Wiring, &'static [&'static CudaKernel], Option<&'static GpuTiling>),
    /// The blocking of an exact gear; and how many of the next steps are maps, each with only the kernel `Rows`, of
    /// which each is the one reader of what the step before writes.
    Contract(&'static Runner, Option<&'static Blocking>, usize),
    /// A product that is summed over the session's ranks.
    AllReduce(&'static Runner, Option<&'static Blocking>),
    Move(&'static Mover),
    /// A contraction or a move on a GPU.
    OnGpu(&'static CudaCode, GpuFusion),
    /// A tile function in a graph that is on a GPU.
    OnHost(&'static CudaCode, &'static TileKernel),
}

impl Definition {
    pub(crate) fn weight(&self, value: usize) -> Option<&'static Weight> {
        self.weights.get(value.checked_sub(self.inputs + self.outputs)?)
    }

    /// Whether a contraction's right factor lies in panels.
    pub(crate) fn is_packed(&self, node: &Node) -> bool {
        let weight = node.inputs.get(Contraction::PACKED).and_then(|port| self.weight(port.0));
        weight.is_some_and(|weight| weight.packed_for.is_some())
    }

    /// That of one of a node's inputs, if it is a weight that is stored as integers.
    pub(crate) fn format(&self, node: &Node, position: usize) -> Option<WeightFormat> {
        self.weight(node.inputs.get(position)?.0)?.format
    }

    /// The value of each weight.
    pub(crate) fn weight_values(&self) -> &'static [Value] {
        &self.values[self.inputs + self.outputs..][..self.weights.len()]
    }

    /// The constants that have a name, but that no kernel reads as they are.
    pub(crate) fn sources(&self) -> impl Iterator<Item = &'static Constant> + use<> {
        let read: HashSet<usize> = self.weights.iter().filter_map(|weight| weight.constant).collect();
        let numbered = self.constants.iter().enumerate();
        numbered
            .filter(move |(index, constant)| constant.is_named && !read.contains(index))
            .map(|(_, constant)| constant)
    }

    pub(crate) fn variants_on(&self, device: Device) -> &'static [Variant] {
        match device {
            Device::Cpu => self.variants,
            Device::Cuda(_) => self.cuda_variants,
        }
    }

    #[cfg(feature = "capi")]
    pub(crate) fn sums_over_ranks(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.shapes, ShapeRule::Move(Move::AllReduce, _)))
            || self.variants.iter().take(1).flat_map(|it| it.steps).any(|step| matches!(step, Step::AllReduce(..)))
    }

    pub(crate) fn slots(&self) -> &'static [StateSlot] {
        self.state.map_or(&[], |state| state.slots)
    }

    /// The inputs that a caller passes.
    pub(crate) fn own_inputs(&'static self) -> impl ExactSizeIterator<Item = &'static Value> {
        let listed = self.state.map(|state| state.inputs);
        (0..listed.map_or(self.inputs, <[_]>::len)).map(move |at| &self.values[listed.map_or(at, |all| all[at])])
    }

    /// The outputs that a caller gets.
    pub(crate) fn own_outputs(&'static self) -> impl ExactSizeIterator<Item = &'static Value> {
        let listed = self.state.map(|state| state.outputs);
        let value = move |at: usize| &self.values[listed.map_or(self.inputs + at, |all| all[at])];
        (0..listed.map_or(self.outputs, <[_]>::len)).map(value)
    }

    /// Whether a value lies in the workspace.
    pub(crate) fn is_intermediate(&self, value: usize) -> bool {
        value >= self.inputs + self.outputs + self.weights.len()
    }

    /// Says in which node an error arose, if there are several.
    #[cold]
    pub(crate) fn at_node(&self, index: usize, error: Error) -> Error {
        match &self.nodes[index] {
            Node { name: "", .. } if self.nodes.len() == 1 => error,
            Node { name: "", kind, .. } => error.within(format_args!("node {index} ({kind})")),
            Node { name, kind, .. } => error.within(format_args!("node `{name}` ({kind})")),
        }
    }
}

impl Value {
    /// An intermediate.
    pub const fn of(name: &'static str, dtype: Option<DType>) -> Self {
        Self { name, dtype, dims: None, optional: false, channels_last: false, on_gpu: None }
    }

    pub const fn on_gpu(self, dtype: DType) -> Self {
        Self { on_gpu: Some(dtype), ..self }
    }

    /// The layout that it is declared with, in which an open dim is 0.
    pub(crate) fn fixed_spec(&self) -> Result<TensorSpec> {
        let fixed = |dim: &Extent| if let Extent::Fixed(size) = *dim { size } else { 0 };
        TensorSpec::new(
            self.dtype.unwrap_or(DType::F32),
            self.dims.unwrap_or_default().iter().map(fixed).collect::<Dims>(),
        )
    }
}

impl Variant {
    pub const fn new(key: u64, steps: &'static [Step]) -> Self {
        Self { key: TilingKey::from_value(key), steps }
    }
}

impl Setting {
    pub(crate) fn get(self, arguments: &[Attribute]) -> Attribute {
        match self {
            Self::Fixed(attribute) => attribute,
            Self::Argument(index) => arguments[index],
        }
    }
}

impl Node {
    pub(crate) const fn as_move(&self) -> Option<&Move> {
        if let ShapeRule::Move(own, _) = &self.shapes { Some(own) } else { None }
    }
}
