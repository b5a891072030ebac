//! The C interface. A generated library holds a [`Library`], and exports its methods under its own name.
//!
//! The header's template is the contract: what it asks of a pointer is what the `unsafe` functions here rely on.

#![allow(missing_docs, clippy::missing_safety_doc)]

mod acl;
mod call;
mod executor;
mod exports;
#[cfg(unix)]
mod fork;
mod handles;
mod info;
mod library;
mod pointers;
mod ranks;
mod states;
mod status;
mod tensor;
mod tiler;

pub use acl::{Acl, AclLayout, Gate, acl_guard};
pub use call::{CCall, COperand, CSetting};
pub use gearsmith_core::AscendHardware;
pub use handles::Handle;
pub use library::{Allocate, Library};
pub use states::States;
pub use status::{Failure, guard, last_error};
pub use tensor::{CShape, CTensor};

/// With the zero that ends it in C.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "\0");
