//! What the macros expand to. The proc-macro crate only converts token types.

mod include;
mod kernel;
mod tiling_data;

use std::cell::Cell;

pub use include::include_spec;
pub use kernel::kernel;
pub use tiling_data::tiling_data;

thread_local!(static EXPANDING: Cell<bool> = const { Cell::new(false) });

/// Whether this thread has run a macro, so that its tokens may be the compiler's.
pub(crate) fn is_expanding() -> bool {
    EXPANDING.get()
}
