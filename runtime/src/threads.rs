//! What the runtime's own loops need of a session.

use crate::Isa;

/// Work in parts: called with a part's number and the number of parts.
pub(crate) type Task<'a> = dyn Fn(usize, usize) + Sync + 'a;

pub(crate) trait Threads: Sync {
    fn isa(&self) -> Isa;

    /// The most parts that there can be.
    fn count(&self) -> usize;

    /// Runs `task` in at most `wanted` parts at once, and returns when all are done.
    fn split(&self, wanted: usize, task: &Task<'_>);
}
