//! The functions of `NAME.h` for states. Only a library that has any exports them.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, PoisonError};

use super::call::{CCall, Request, entry};
use super::handles::{Handle, Handles};
use super::pointers::{result, text};
use super::status::{Outcome, invalid};
use super::{Allocate, Library};
use crate::{DType, State};

pub struct States {
    library: &'static Library,
    live: Handles<Mutex<State>>,
}

// SAFETY: each block here passes on pointers of the C caller's, who keeps the header's terms.
impl States {
    pub const fn new(library: &'static Library) -> Self {
        Self { library, live: Handles::new("state") }
    }

    pub unsafe fn create(
        &self,
        session: Handle,
        name: *const c_char,
        capacity: u64,
        dtype: *const c_char,
        state: *mut Handle,
    ) -> Outcome {
        let (state, session) =
            (unsafe { result(state, "state") }?.write(Handle::NULL), self.library.sessions.get(session)?);
        let mut new =
            unsafe { entry(self.library.entries, name) }?.state(&session, capacity.try_into().unwrap_or(usize::MAX))?;
        if !dtype.is_null() {
            let name = unsafe { text(dtype, "`dtype`") }?;
            let Some(dtype) = DType::from_name(name) else {
                invalid!("`dtype` is `{name}`, but must be f32, f16, bf16 or i8")
            };
            new = new.with_dtype(dtype)?;
        }
        *state = self.live.insert(new.into());
        Ok(())
    }

    pub unsafe fn call(
        &self,
        session: Handle,
        state: Handle,
        call: *const CCall,
        allocate: Option<Allocate>,
        context: *mut c_void,
    ) -> Outcome {
        let (session, request) =
            (self.library.sessions.get(session)?, unsafe { Request::by_name(self.library, call) }?);
        let given = if allocate.is_none() { unsafe { request.outputs(call) }? } else { Vec::new() };
        let place =
            |index, shape: &_| allocate.map_or_else(|| given[index], |own| unsafe { own(context, index, shape) });
        self.with(state, |state| {
            state.move_to(&session)?;
            state.run_then(request.entry, &unsafe { request.views() }?, |results| unsafe {
                request.deliver(results, place)
            })
        })
    }

    pub unsafe fn size(&self, state: Handle, tokens: *mut u64, bytes: *mut u64) -> Outcome {
        let (tokens, bytes) = unsafe { (result(tokens, "tokens")?.write(0), result(bytes, "bytes")?.write(0)) };
        (*tokens, *bytes) = self.with(state, |state| Ok((state.len() as u64, state.bytes() as u64)))?;
        Ok(())
    }

    pub fn truncate(&self, state: Handle, tokens: u64) -> Outcome {
        self.with(state, |state| Ok(state.truncate(tokens.try_into().unwrap_or(usize::MAX))?))
    }

    pub fn reset(&self, state: Handle) -> Outcome {
        self.with(state, |state| {
            state.reset();
            Ok(())
        })
    }

    pub unsafe fn duplicate(&self, state: Handle, clone: *mut Handle) -> Outcome {
        let clone = unsafe { result(clone, "clone") }?.write(Handle::NULL);
        *clone = self.live.insert(self.with(state, |state| Ok(state.try_clone()?))?.into());
        Ok(())
    }

    pub fn destroy(&self, state: Handle) -> Outcome {
        self.live.remove(state).map(drop)
    }

    /// Calls of one state take turns.
    fn with<T>(&self, state: Handle, then: impl FnOnce(&mut State) -> Outcome<T>) -> Outcome<T> {
        then(&mut self.live.get(state)?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
