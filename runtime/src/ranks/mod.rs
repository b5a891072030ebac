//! Sums a product or a tensor over the ranks of a session. Only `communicator` and `tiles` need the feature `mpi`.

#[cfg(feature = "mpi")]
mod communicator;
#[cfg(feature = "mpi")]
mod tiles;

use std::fmt;

#[cfg(feature = "mpi")]
pub(crate) use communicator::Communicator;

use crate::contraction::ContractionCall;
use crate::error::Result;
use crate::tensor::Raw;
use crate::threads::Threads;

/// What each rank adds, and where the sum goes.
#[cfg_attr(not(feature = "mpi"), allow(dead_code, reason = "there are no ranks to read it"))]
#[expect(clippy::large_enum_variant, reason = "it lives for one call, on the stack")]
pub(crate) enum Summand<'a> {
    /// One with no epilogue.
    Product(&'a ContractionCall<'a>),
    /// An input of floats, and the output.
    Tensor(Raw, Raw),
}

/// Two or more processes that make the same calls in the same order.
pub(crate) trait Ranks: fmt::Debug + Send + Sync {
    /// Writes the sum over all ranks to the output of each.
    ///
    /// # Safety
    /// The operands are valid.
    unsafe fn all_reduce(&self, own: Summand<'_>, threads: &dyn Threads) -> Result<()>;
}
