//! The kernel language: from a function under `#[kernel]` to an [`Operator`], and from that to a [`Dag`].

mod arithmetic;
mod attribute;
mod branches;
mod builtins;
mod calls;
mod dag;
mod file;
mod multiply_add;
mod nesting;
mod operator;
#[cfg(test)]
mod page;
mod places;
mod scope;
mod signature;
mod tile;
mod trace;

#[cfg(feature = "onnx")]
pub(crate) use builtins::pow;
#[cfg(feature = "onnx")]
pub(crate) use dag::Base;
pub(crate) use dag::{Binary, Compare, Dag, Fold, Id, Level, Op, Unary};
pub(crate) use file::{enter_a_macro, operators_in, standard_operators};
pub(crate) use operator::{Attribute, AttributeKind, Body, Form, Input, Operator, RowBody, Statics, Traced};
pub(crate) use places::Places;
pub(crate) use tile::{Argument, Shape, TileForm};
