//! What an entry compiles to. Generated code spells these out as constants; nothing else should.

use gearsmith_core::{Axes, DType, GpuTiling, OnMiss, Patterns, Profile, Role, Tiling, TilingKey};

use crate::cuda::CudaKernel;
use crate::kernel::Kernel;
use crate::simd::Fold;
use crate::tile::TileKernel;
use crate::{Attribute, Device};

pub struct Definition {
    pub name: &'static str,
    /// What the values without a dtype of their own may be stored as. They all agree in a call.
    pub dtypes: &'static [DType],
    /// The inputs, then the outputs, then the intermediates.
    pub values: &'static [Value],
    pub inputs: usize,
    pub outputs: usize,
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
    /// The session options that its spec sets.
    pub device_id: Option<u16>,
    pub enable_cuda_graph: bool,
}

pub struct Value {
    pub name: &'static str,
    pub dtype: Option<DType>,
    /// The declared dims of an input, unless it takes any shape.
    pub dims: Option<&'static [Extent]>,
    pub optional: bool,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Fixed(usize),
    Symbol(usize),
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

pub struct Node {
    pub kind: &'static str,
    pub inputs: &'static [(usize, Role)],
    pub outputs: &'static [(usize, Role)],
    pub scalars: &'static [Setting],
    pub shapes: ShapeRule,
}

pub enum ShapeRule {
    /// The map and row families. `axes` has the attribute's name, its meaning and its value.
    Frame { reduces: bool, axes: Option<AxesRule>, keep_dims: Setting },
    /// The tile form.
    Patterns { patterns: Patterns<'static>, sizes: &'static [(&'static str, Setting)] },
}

pub type AxesRule = (&'static str, fn(i64) -> Axes, Setting);

/// A line of the table from tiling key to kernels: one step per node.
pub struct Variant {
    /// Its last digit is 0 if the path is chosen at plan time.
    pub key: TilingKey,
    pub steps: &'static [Step],
}

pub enum Step {
    /// An exact gear: nothing is left to decide.
    Exact(&'static Wiring, &'static Kernel, &'static Tiling),
    /// The plan picks the kernel that suits the shape, and computes the tiling. A range gear offers only one.
    Open(&'static Wiring, &'static [&'static Kernel]),
    Tile(&'static TileKernel),
    /// The kernels to pick from; for an exact gear only one, and its tiling.
    Cuda(&'static Wiring, &'static [&'static CudaKernel], Option<&'static GpuTiling>),
}

/// How a formula's operands connect to the entry's values.
pub struct Wiring {
    pub operands: &'static [Wire],
    /// The reductions of each pass.
    pub folds: &'static [&'static [Fold]],
    pub profile: Profile,
}

#[derive(Clone, Copy)]
pub struct Wire {
    pub value: usize,
    pub role: Role,
    pub part: u8,
    pub access: Access,
}

/// Which method of the formula reaches an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Dense,
    Part,
    Broadcast,
    Store,
}

impl Definition {
    pub(crate) fn variants_on(&self, device: Device) -> &'static [Variant] {
        match device {
            Device::Cpu => self.variants,
            Device::Cuda(_) => self.cuda_variants,
        }
    }
}

impl Variant {
    pub const fn new(key: u64, steps: &'static [Step]) -> Self {
        Self { key: TilingKey::from_value(key), steps }
    }
}

impl Wire {
    pub const fn new(value: usize, role: Role, part: u8, access: Access) -> Self {
        Self { value, role, part, access }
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
