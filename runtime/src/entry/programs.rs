//! The programs that an entry keeps, so that it does not plan again what it has planned.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::error::Result;
use crate::execute::Program;
use crate::plan::Shared;
use crate::signature::Call;
use crate::{Session, TensorSpec};

const MOST_RECENT: usize = 16;

pub(super) struct Programs {
    /// For each slot, the program of the first contiguous call. For an exact gear that is every such call.
    first: Vec<OnceLock<Box<Program>>>,
    /// Those of other calls, the newest first.
    recent: Mutex<VecDeque<Arc<Program>>>,
}

impl Programs {
    pub fn new(slots: usize) -> Self {
        Self { first: (0..slots).map(|_| OnceLock::new()).collect(), recent: Mutex::default() }
    }

    /// The program for a call, which `make` makes unless one is kept.
    #[inline]
    pub fn get(
        &'static self,
        slot: usize,
        call: &Call<'_>,
        session: &Session,
        make: &dyn Fn() -> Result<Program>,
    ) -> Result<Shared> {
        match self.first[slot].get().filter(|program| program.serves(call, session)) {
            Some(program) => Ok(Shared::Kept(program)),
            None => self.other(slot, call, session, make).map(Shared::Own),
        }
    }

    /// Apart from the lookup, whose stack frame would otherwise be as large as a program.
    #[inline(never)]
    fn other(
        &self,
        slot: usize,
        call: &Call<'_>,
        session: &Session,
        make: &dyn Fn() -> Result<Program>,
    ) -> Result<Arc<Program>> {
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(program) = recent().iter().find(|program| program.serves(call, session)) {
            return Ok(program.clone());
        }
        let program = Arc::new(make()?);
        if self.first[slot].get().is_none() && call.inputs.iter().flatten().all(TensorSpec::is_contiguous) {
            // Losing a race for the slot costs only this copy.
            drop(self.first[slot].set(Box::new(Program::clone(&program))));
        } else {
            let mut recent = recent();
            recent.truncate(MOST_RECENT - 1);
            recent.push_front(program.clone());
        }
        Ok(program)
    }
}
