//! Sums a product over the ranks of a session. Only `communicator` and `tiles` need the feature `mpi`.

#[cfg(feature = "mpi")]
mod communicator;
#[cfg(feature = "mpi")]
mod tiles;

use std::fmt;

#[cfg(feature = "mpi")]
pub(crate) use communicator::Communicator;

use crate::contraction::ContractionCall;
use crate::error::Result;
use crate::threads::Threads;

/// Two or more processes that make the same calls in the same order.
pub(crate) trait Ranks: fmt::Debug + Send + Sync {
    /// Writes the sum of every rank's product to the output of each.
    ///
    /// # Safety
    /// The call is a product with valid operands and no epilogue.
    unsafe fn all_reduce(&self, call: &ContractionCall<'_>, threads: &dyn Threads) -> Result<()>;
}
