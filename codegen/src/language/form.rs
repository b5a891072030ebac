//! How an operator computes: in the row form, in the tile form, or by the runtime's own loops.

use std::rc::Rc;

use gearsmith_core::{Contraction, Move, Pattern, Patterns, Requirement, Term};
use syn::Type;

use super::dag::{Dag, Id};
use super::places::Places;

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum Form {
    /// `reduces` is false for a map.
    Row {
        body: RowBody,
        reduces: bool,
    },
    Tile(TileForm),
    /// Its attributes are part of it, so each node has an operator of its own.
    Contraction(Contraction),
    /// Likewise, with its sizes.
    Move(Move, Vec<Vec<Term>>),
}

#[expect(clippy::large_enum_variant, reason = "an operator is made once, and shared")]
pub(crate) enum RowBody {
    Written(Body),
    /// A primitive of a model, or several kernels in one. It has neither scalars nor choices.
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
