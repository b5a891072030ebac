//! A kernel is a generated [`Formula`] inside the loops of one schedule, compiled once per instruction set.
//!
//! The formula says what happens to an element and to a row. The loops, one file each, say in which order, and are
//! the only code that touches memory. All of it is `#[inline(always)]` and free of closures, since what is not
//! inlined into a `#[target_feature]` entry is compiled without the feature.
//!
//! Formulas call safe methods that trust their arguments: an operand's number and type must be those that the
//! generator recorded in the step. That is why none of this is part of the public interface.

mod block;
mod columns;
mod constants;
mod cuda;
mod cursor;
mod entries;
mod formula;
mod integers;
mod narrow;
mod per_row;
mod registers;
mod rows;
mod shuffle;
mod simd_fn;
mod span;
mod sweep;
mod total;
mod wiring;

pub use block::{Ahead, Block, Slot};
pub use columns::columns;
pub use constants::{Constants, Exact, Open, Width};
pub use cuda::{CudaCode, CudaKernel};
pub(crate) use entries::set_up_frame;
pub use entries::{Entries, Kernel, out_of_line};
pub use formula::{Driver, Formula, Lanes, Pass, PerRow};
pub use integers::{Bool, Ints};
pub use narrow::narrow;
pub use registers::{Held, Holds, registers};
pub use rows::rows;
pub(crate) use simd_fn::{SimdFn, with_storage};
pub(crate) use span::Shared;
pub use span::Span;
pub(crate) use wiring::index_map;
pub use wiring::{Access, Wire, Wiring};
