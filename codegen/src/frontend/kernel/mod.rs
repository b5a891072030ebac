//! The kernel language: from a function under `#[kernel]` to an operator, and from that to a scalar DAG.

mod attribute;
mod builtins;
mod embedded;
mod file;
mod multiply_add;
mod nesting;

#[cfg(test)]
mod page;
mod parameters;
mod parse;
mod shapes;
mod signature;
mod tile;
mod trace;

pub(crate) use embedded::enter_a_macro;
pub(crate) use file::{operators_in, standard_operators};
pub(crate) use parse::parse_kernel;
