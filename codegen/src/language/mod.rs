//! The kernel language: from a function under `#[kernel]` to an [`Operator`], and from that to a [`Dag`].

mod attribute;
mod builtins;
mod dag;
mod embedded;
mod file;
mod form;
mod multiply_add;
mod nesting;
mod operator;
#[cfg(test)]
mod page;
mod parameters;
mod parse;
mod places;
mod signature;
mod tile;
mod trace;

#[cfg(feature = "onnx")]
pub(crate) use builtins::pow;
#[cfg(feature = "onnx")]
pub(crate) use dag::Base;
pub(crate) use dag::{Binary, Compare, Dag, Fold, Id, Level, Op, Unary};
pub(crate) use embedded::enter_a_macro;
pub(crate) use file::{operators_in, standard_operators};
pub(crate) use form::{Argument, Body, Form, RowBody, Shape, TileForm, Traced};
pub(crate) use operator::{Attribute, AttributeKind, Input, Operator, Statics};
pub(crate) use parse::parse_kernel;
pub(crate) use places::Places;
