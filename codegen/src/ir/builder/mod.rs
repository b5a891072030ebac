//! A graph while it is imported and rewritten: tensors, each with the operation that makes it and a symbolic shape.
//!
//! Tensors never change. Equal operations on equal inputs are one tensor, and constants fold as they arise. Each
//! operation is checked as it is added, so no rewrite can leave a tensor with the wrong shape.

mod conditions;
mod constants;
mod data_sizes;
mod fold;
mod interpreted;
mod lineage;
mod ops;
mod quantized;
mod simplify;
mod tensor;

pub(crate) use fold::fold;
pub(crate) use ops::check_length;
pub(crate) use quantized::{Affine, SIGNED, Span, UNSIGNED};
pub(crate) use tensor::{Built, GraphBuilder, Tensor, TensorDef, live};
