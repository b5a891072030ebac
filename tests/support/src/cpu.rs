//! The sessions that tests run on, on the CPU.

use std::env;
use std::sync::LazyLock;

use gearsmith::{Isa, Session};

use crate::announce;

/// One instruction set, alone and with a pool; or a GPU, twice.
pub struct Sessions {
    pub single: Session,
    /// Three threads, so that most splits are uneven.
    pub threaded: Session,
}

/// Each instruction set that can run here, the best first. The first call says which those are.
pub fn instruction_sets() -> &'static [Sessions] {
    static SESSIONS: LazyLock<Vec<Sessions>> = LazyLock::new(|| {
        let available = Isa::ALL.iter().copied().rev().filter(|&isa| session(isa, 1).isa() == isa);
        let tested: Vec<Isa> = available.take(if is_quick() { 1 } else { usize::MAX }).collect();
        let skipped: Vec<Isa> = Isa::ALL.iter().copied().filter(|isa| !tested.contains(isa)).collect();
        announce(&format!("instruction sets: testing {tested:?}, skipping {skipped:?}"));
        tested.into_iter().map(|isa| Sessions { single: session(isa, 1), threaded: session(isa, 3) }).collect()
    });
    &SESSIONS
}

/// The best instruction set, with a pool.
pub fn best() -> &'static Session {
    &instruction_sets()[0].threaded
}

pub fn session(isa: Isa, threads: usize) -> Session {
    Session::builder().max_isa(isa).threads(threads).build().unwrap()
}

/// Whether `GEARSMITH_TEST_QUICK` asks for thinner tests.
pub fn is_quick() -> bool {
    env::var_os("GEARSMITH_TEST_QUICK").is_some_and(|value| !value.is_empty() && value != "0")
}
