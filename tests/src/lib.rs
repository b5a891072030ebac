//! The harness of the integration tests.
//!
//! A [`Subject`] is an entry of a spec in `tests/specs`, and a [`Case`] is a call to one. [`Case::verify`] runs it
//! between guard values on every instruction set and on the GPU or its stand-in, and holds it to the [`reference`] in f64.
//!
//! To test a new operator, give it an entry in one of those specs and a line in the table of references.
//!
//! With `GEARSMITH_TEST_QUICK=1`, which is meant for emulators, only the best instruction set runs, and the largest
//! sizes and some layouts are left out.

mod bounds;
mod case;
pub mod machine;
pub mod reference;
mod subject;
pub mod sweep;

pub use case::{Case, Outcome};
pub use gearsmith_test_kernels::{maps, plain, rows};
pub use gearsmith_test_support::*;
pub use subject::Subject;
