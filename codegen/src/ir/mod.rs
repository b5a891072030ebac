//! The intermediate representation that specs, `#[kernel]` and ONNX all build, and that the passes rewrite.
//!
//! An [`Entry`] has a [`Graph`] of typed values and of nodes in the order in which they run. Each node has an [`Op`],
//! whose dims are [`Expr`]s. A model is first written in the `builder`, with the same operations.

#[cfg(feature = "onnx")]
pub(crate) mod builder;
mod check;
pub(crate) mod dag;
mod dim;
mod entry;
mod graph;
mod infer;
mod int;
mod op;
pub(crate) mod operator;
pub(crate) mod precision;
mod print;
mod verify;

pub(crate) use dim::{Expr, Range, describe_range};
pub(crate) use entry::{Argument, Choice, Entry, Gear, StateSlot, Symbol};
pub(crate) use graph::{Constant, Graph, Layout, Measure, Node, Origin, Value, ValueId, Weight};
pub(crate) use infer::{Fault, Inferred};
#[cfg(feature = "onnx")]
pub(crate) use int::Int;
pub(crate) use op::{Kernel, Literal, Map, Op, Setting};
