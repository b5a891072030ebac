//! The later stages that were planned for a program, so that a call with the same sizes does not plan them again.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use gearsmith_core::Dims;

use super::Program;
use crate::error::Result;

const MOST_KEPT: usize = 16;

/// Each is known by all shapes that were given up to it. The one that was used last comes first.
#[derive(Default)]
pub(crate) struct Later(Mutex<VecDeque<(Shapes, Arc<Program>)>>);

/// What the nodes that stages begin with give.
pub(crate) type Shapes = Vec<Option<Dims>>;

/// A copy of a program may get other strides, so it starts with none.
impl Clone for Later {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Later {
    pub fn get(&self, shapes: &[Option<Dims>], make: impl FnOnce() -> Result<Program>) -> Result<Arc<Program>> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut kept = lock();
        let found = kept.iter().position(|stage| stage.0 == shapes).and_then(|index| kept.remove(index));
        let stage = match found {
            Some(stage) => stage,
            None => {
                drop(kept);
                let program = make()?;
                kept = lock();
                (shapes.into(), program.into())
            }
        };
        let program = Arc::clone(&stage.1);
        kept.truncate(MOST_KEPT - 1);
        kept.push_front(stage);
        Ok(program)
    }
}
