//! What a kernel declares, and its body in the row form or the tile form.

use std::rc::Rc;

use gearsmith_core::{DType, Pattern, Patterns, Requirement, Role, Term};
use syn::Type;

use super::dag::{Dag, Id};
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
    pub fn attribute(&self, test: impl Fn(AttributeKind) -> bool) -> Option<usize> {
        self.attributes.iter().position(|attribute| test(attribute.kind))
    }
}

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum Form {
    /// `reduces` is false for a map.
    Row {
        body: RowBody,
        reduces: bool,
    },
    Tile(TileForm),
}

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum RowBody {
    Written(Body),
    /// Several maps and kernels in one. It has neither scalars nor choices.
    Traced(Traced),
}

/// A kernel function, and the helpers and constants of its module.
pub(crate) struct Body {
    pub function: syn::ItemFn,
    pub siblings: Vec<syn::Item>,
    pub places: Rc<Places>,
}

#[derive(Clone)]
pub(crate) struct Traced {
    pub dag: Dag,
    pub outputs: Vec<Id>,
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
    /// Each as it was written, then its lesser and its greater side.
    pub requires: Vec<(String, Vec<Term>, Vec<Term>)>,
    /// The path of the module that `#[kernel]` makes of it, if generated code can reach that.
    pub module: Option<Vec<String>>,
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
        let requires: Vec<_> =
            self.requires.iter().map(|(text, less, more)| Requirement { text, less, more }).collect();
        let (inputs, outputs) = patterns.split_at(self.inputs.len());
        work(Patterns { inputs, outputs, requires: &requires })
    }

    /// Whether the function has a type parameter for the entry's dtype.
    pub fn is_generic(&self) -> bool {
        self.body.function.sig.generics.type_params().next().is_some()
    }
}
