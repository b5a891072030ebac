//! Has the sessions of a C library join the MPI world that their process was started in.

use std::env;
use std::time::Duration;

use crate::error::{Result, refuse};
use crate::{Entry, SessionBuilder};

/// The options of a session that are about MPI.
pub(super) struct World {
    joins: Option<bool>,
    patience: Duration,
}

impl World {
    pub const DEFAULT: Self = Self { joins: None, patience: Duration::from_secs(60) };

    /// Returns whether it is one of these options.
    pub fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let seconds = value.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        match (&*name.trim().to_ascii_lowercase().replace('-', "_"), &*value.trim().to_ascii_lowercase(), seconds) {
            ("mpi", "1" | "true", _) => self.joins = Some(true),
            ("mpi", "0" | "false", _) => self.joins = Some(false),
            ("mpi", ..) => refuse!(Session, "`{name}` is `{value}`, but must be `1` or `0`"),
            ("mpi_timeout", _, Some(patience)) => self.patience = patience,
            ("mpi_timeout", ..) => refuse!(Session, "`{name}` is `{value}`, but must be a number of seconds"),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// A shard that ran alone would give a part of each sum, so it joins without being asked.
    pub fn join(self, builder: SessionBuilder, entries: &[&Entry]) -> Result<SessionBuilder> {
        let sums = || entries.iter().any(|entry| entry.definition().sums_over_ranks());
        let size = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].into_iter().find_map(|name| env::var(name).ok());
        let is_launched = size.map_or_else(|| env::var_os("PMIX_RANK").is_some(), |size| size != "1");
        #[cfg(feature = "mpi")]
        let is_launched = is_launched || mpi::environment::is_initialized();
        if self.joins.unwrap_or_else(|| is_launched && sums()) { joined(builder, self.patience) } else { Ok(builder) }
    }
}

#[cfg(not(feature = "mpi"))]
fn joined(_: SessionBuilder, _: Duration) -> Result<SessionBuilder> {
    refuse!(
        Ranks,
        "this library cannot join other ranks; build it with `--mpi`, or set the option `mpi` to 0 to run alone"
    )
}

#[cfg(feature = "mpi")]
fn joined(builder: SessionBuilder, patience: Duration) -> Result<SessionBuilder> {
    use std::sync::OnceLock;

    use mpi::environment::{Threading, is_finalized};

    static PROCESS: OnceLock<u32> = OnceLock::new();
    unsafe extern "C" {
        safe fn atexit(function: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn finalize() {
        if PROCESS.get() == Some(&std::process::id()) && !is_finalized() {
            // SAFETY: this process initialised MPI, and is ending.
            unsafe { mpi::ffi::MPI_Finalize() };
        }
    }

    let process = PROCESS.get_or_init(|| {
        // A program that has initialised MPI also finalises it.
        if let Some(universe) = mpi::initialize_with_threading(Threading::Serialized) {
            std::mem::forget(universe);
            atexit(finalize);
        }
        std::process::id()
    });
    if *process != std::process::id() {
        refuse!(Ranks, "a forked process is no rank of MPI");
    } else if is_finalized() {
        refuse!(Ranks, "MPI has been finalised");
    }
    Ok(builder.mpi(&mpi::topology::SimpleCommunicator::world(), patience))
}
