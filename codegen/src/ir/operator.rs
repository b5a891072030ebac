//! What a kernel declares, and its body in the row form or the tile form.

use std::rc::Rc;

use gearsmith_core::{DType, Pattern, Patterns, Requirement, Role, Term};
use syn::Type;

use super::dag::Traced;
use crate::document::{Table, Value};
use crate::places::Places;
use crate::source::Text;

pub(crate) struct Operator {
    pub name: Text,
    pub aliases: Vec<Text>,
    pub inputs: Vec<Input>,
    pub attributes: Vec<Attribute>,
    pub outputs: Vec<Output>,
    pub form: Form,
    /// The rest of its `#[kernel]` attribute: dtypes, shapes, gears and options, with the keys of a spec.
    pub entry: Table,
}

#[derive(Clone)]
pub(crate) struct Input {
    pub name: Text,
    pub role: Role,
    /// `None` follows the entry.
    pub dtype: Option<DType>,
    pub optional: bool,
}

#[derive(Clone)]
pub(crate) struct Output {
    pub name: Text,
    pub role: Role,
    pub dtype: Option<DType>,
}

#[derive(Clone)]
pub(crate) struct Attribute {
    pub name: Text,
    pub kind: AttributeKind,
    pub default: Option<Value>,
}

/// The type of a parameter that is not a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AttributeKind {
    Scalar,
    /// A scalar of this dtype.
    Integer(DType),
    Size,
    Switch,
    Approximate,
    Axis,
    AxesFrom,
    Groups,
    KeepDim,
    DType,
}

impl AttributeKind {
    /// Whether its value changes the code, so that each makes a variant.
    pub fn is_choice(self) -> bool {
        matches!(self, Self::Switch | Self::Approximate)
    }

    pub fn is_scalar(self) -> bool {
        matches!(self, Self::Scalar | Self::Integer(_))
    }

    pub fn places_rows(self) -> bool {
        matches!(self, Self::Axis | Self::AxesFrom | Self::Groups)
    }
}

/// What must be known to trace a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Statics {
    /// A bit per attribute that [is a choice](AttributeKind::is_choice), the first lowest. Erf is 1.
    pub choices: usize,
    pub present: Vec<bool>,
}

impl Operator {
    /// Those of its inputs, and then of its outputs.
    pub fn roles(&self) -> impl Iterator<Item = Role> {
        self.inputs.iter().map(|input| input.role).chain(self.outputs.iter().map(|output| output.role))
    }

    pub fn attribute(&self, test: impl Fn(AttributeKind) -> bool) -> Option<usize> {
        self.attributes.iter().position(|attribute| test(attribute.kind))
    }
}

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum Form {
    /// `reduces` is false for a map. `needs_span` says if any variant [does](super::dag::Op::needs_span).
    Row {
        body: RowBody,
        reduces: bool,
        needs_span: bool,
    },
    Tile(TileForm),
}

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum RowBody {
    Written(Body),
    /// Several maps and kernels in one. It has no choices.
    Traced(Traced),
}

/// A kernel function, and the helpers and constants of its module.
pub(crate) struct Body {
    pub function: syn::ItemFn,
    pub siblings: Vec<syn::Item>,
    pub places: Rc<Places>,
}

pub(crate) struct TileForm {
    pub body: Body,
    /// The user's `const fn`, and the struct that it returns.
    pub tiling: syn::Path,
    pub data: Type,
    /// The function's parameters after the tile.
    pub arguments: Vec<Argument>,
    pub inputs: Vec<Shape>,
    pub outputs: Vec<Shape>,
    pub requires: Vec<Condition>,
    /// Each input that the function gets as the first contents of an output, and that output.
    pub in_place: Vec<(usize, usize)>,
    /// Its type parameters, in order.
    pub generics: Vec<Generic>,
    /// The path of the module that `#[kernel]` makes of it, if generated code can reach that.
    pub module: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Generic {
    DType,
    InstructionSet,
}

/// A [`Requirement`] that owns its parts.
pub(crate) struct Condition {
    pub text: String,
    pub sides: [Vec<Term>; 2],
    pub holds: [bool; 3],
}

/// Numbers count among the operands (inputs first), the scalars or the sizes.
#[derive(Clone, Copy)]
pub(crate) enum Argument {
    Rows(usize),
    Whole(usize),
    Output(usize),
    Scalar(usize),
    Size(usize),
}

/// A [`Pattern`] that owns its parts.
pub(crate) struct Shape {
    pub name: String,
    pub text: String,
    pub leading: bool,
    pub dims: Vec<Vec<Term>>,
}

impl TileForm {
    pub fn with_patterns<R>(&self, work: impl FnOnce(Patterns<'_>) -> R) -> R {
        let shapes = || self.inputs.iter().chain(&self.outputs);
        let dims: Vec<Vec<&[Term]>> = shapes().map(|shape| shape.dims.iter().map(Vec::as_slice).collect()).collect();
        let patterns: Vec<_> = shapes()
            .zip(&dims)
            .map(|(shape, dims)| Pattern { name: &shape.name, text: &shape.text, leading: shape.leading, dims })
            .collect();
        let requires = self.requires.iter().map(|Condition { text, sides: [left, right], holds }| Requirement {
            text,
            sides: [left, right],
            holds: *holds,
        });
        let requires: Vec<_> = requires.collect();
        let (inputs, outputs) = patterns.split_at(self.inputs.len());
        work(Patterns { inputs, outputs, requires: &requires, in_place: &self.in_place })
    }

    /// Whether the function has a type parameter for the entry's dtype.
    pub fn is_generic(&self) -> bool {
        self.generics.contains(&Generic::DType)
    }
}
