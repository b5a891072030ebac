//! The functions of `NAME.h`, and the objects that they hand out.

use std::ffi::{CString, c_char, c_void};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::call::{CCall, COperand, CSetting, Request, entry, settings, views};
use super::executor::Executor;
use super::handles::{Handle, Handles};
use super::pointers::{list, result, text};
use super::ranks::World;
use super::status::{Failure, Outcome, invalid};
use super::tensor::{CShape, CTensor, device_codes};
use crate::{Attribute, Binding, Entry, Session, Stream, Weights};

/// `GearsmithAllocate`.
pub type Allocate = unsafe extern "C" fn(*mut c_void, usize, *const CShape) -> *const CTensor;

/// All the state of one C library.
pub struct Library {
    pub(super) entries: &'static [&'static Entry],
    /// Each attribute that has no value in the spec, after its entry's name.
    pub(super) required: &'static [(&'static str, &'static str)],
    /// That of each entry.
    infos: OnceLock<Vec<CString>>,
    pub(super) sessions: Handles<Session>,
    streams: Handles<Stream>,
    executors: Handles<Executor>,
    bindings: Handles<Mutex<Binding>>,
}

// SAFETY: each block here passes on pointers of the C caller's, who keeps the header's terms.
impl Library {
    pub const fn new(entries: &'static [&'static Entry], required: &'static [(&'static str, &'static str)]) -> Self {
        Self {
            entries,
            required,
            infos: OnceLock::new(),
            sessions: Handles::new("session"),
            streams: Handles::new("stream"),
            executors: Handles::new("executor"),
            bindings: Handles::new("binding"),
        }
    }

    pub unsafe fn info(&self, name: *const c_char, json: *mut *const c_char) -> Outcome {
        let (json, wanted) = unsafe { (result(json, "json")?.write(std::ptr::null()), entry(self.entries, name)?) };
        let infos =
            self.infos.get_or_init(|| self.entries.iter().map(|entry| super::info::json(&entry.info())).collect());
        let mut found = self.entries.iter().zip(infos).filter(|(entry, _)| std::ptr::eq(**entry, wanted));
        *json = found.next().map_or(std::ptr::null(), |(_, info)| info.as_ptr());
        Ok(())
    }

    pub unsafe fn create_session(&self, options: *const CSetting, count: usize, session: *mut Handle) -> Outcome {
        let (session, mut builder) = (unsafe { result(session, "session") }?.write(Handle::NULL), Session::builder());
        let mut world = World::DEFAULT;
        for (name, value) in unsafe { settings(options, count, "options") }? {
            if !world.set(name, value)? {
                builder = builder.option(name, value)?;
            }
        }
        *session = self.sessions.insert(world.join(builder, self.entries)?.build_for(self.entries)?);
        Ok(())
    }

    pub unsafe fn load_weights(&self, session: Handle, path: *const c_char, loaded: *mut Handle) -> Outcome {
        unsafe { self.with_weights(session, loaded, || Ok(Weights::open(self.entries, text(path, "`path`")?)?)) }
    }

    pub unsafe fn map_weights(&self, session: Handle, path: *const c_char, mapped: *mut Handle) -> Outcome {
        unsafe { self.with_weights(session, mapped, || Ok(Weights::map(self.entries, text(path, "`path`")?)?)) }
    }

    pub unsafe fn share_weights(&self, session: Handle, from: Handle, shared: *mut Handle) -> Outcome {
        unsafe { self.with_weights(session, shared, || Ok(self.sessions.get(from)?.weights().clone())) }
    }

    pub unsafe fn load_bytes(&self, session: Handle, bytes: *const u8, size: usize, loaded: *mut Handle) -> Outcome {
        let load = || Ok(Weights::from_bytes(self.entries, unsafe { list(bytes, size, "bytes") }?)?);
        unsafe { self.with_weights(session, loaded, load) }
    }

    pub unsafe fn pack_weights(
        &self,
        session: Handle,
        name: *const c_char,
        weights: *const COperand,
        count: usize,
        packed: *mut Handle,
    ) -> Outcome {
        let pack = || unsafe { Ok(Weights::pack(entry(self.entries, name)?, &views(weights, count, "weights")?)?) };
        unsafe { self.with_weights(session, packed, pack) }
    }

    unsafe fn with_weights(
        &self,
        session: Handle,
        new: *mut Handle,
        make: impl FnOnce() -> Outcome<Weights>,
    ) -> Outcome {
        let new = unsafe { result(new, "with_weights") }?.write(Handle::NULL);
        *new = self.sessions.insert(self.sessions.get(session)?.with_weights(&make()?));
        Ok(())
    }

    pub unsafe fn get_device(&self, session: Handle, device: *mut i32, device_id: *mut i32) -> Outcome {
        let (kind, id) = device_codes(self.sessions.get(session)?.device());
        unsafe { result(device, "device") }?.write(kind);
        unsafe { result(device_id, "device_id") }?.write(id);
        Ok(())
    }

    pub unsafe fn traffic(&self, session: Handle, csv: *mut *const c_char) -> Outcome {
        let csv = unsafe { result(csv, "csv") }?.write(std::ptr::null());
        *csv = super::info::lend(&self.sessions.get(session)?.traffic()?.to_string());
        Ok(())
    }

    pub unsafe fn warm_up(&self, session: Handle, name: *const c_char, json: *mut *const c_char) -> Outcome {
        let (json, session) = (unsafe { result(json, "json") }?.write(std::ptr::null()), self.sessions.get(session)?);
        let entries = if name.is_null() { self.entries } else { &[unsafe { entry(self.entries, name) }?] };
        let mut speeds = Vec::new();
        for entry in entries {
            speeds.extend(entry.warm_up(&session)?.into_iter().map(|speed| (entry.name(), speed)));
        }
        *json = super::info::lend(&super::info::speeds(&speeds));
        Ok(())
    }

    pub fn destroy_session(&self, session: Handle) -> Outcome {
        self.sessions.remove(session).map(drop)
    }

    pub unsafe fn create_stream(&self, session: Handle, stream: *mut Handle) -> Outcome {
        let stream = unsafe { result(stream, "stream") }?.write(Handle::NULL);
        *stream = self.streams.insert(Stream::new(&*self.sessions.get(session)?)?);
        Ok(())
    }

    pub unsafe fn wrap_cuda_stream(&self, session: Handle, theirs: *mut c_void, stream: *mut Handle) -> Outcome {
        let stream = unsafe { result(stream, "stream") }?.write(Handle::NULL);
        *stream = self.streams.insert(unsafe { Stream::from_cuda(&*self.sessions.get(session)?, theirs) }?);
        Ok(())
    }

    pub fn synchronize_stream(&self, stream: Handle) -> Outcome {
        self.streams.synchronize(stream)
    }

    pub fn destroy_stream(&self, stream: Handle) -> Outcome {
        self.streams.destroy(stream)
    }

    pub unsafe fn output_shapes(
        &self,
        session: Handle,
        call: *const CCall,
        shapes: *mut CShape,
        count: usize,
    ) -> Outcome {
        let session = self.sessions.get(session)?;
        let plan = unsafe { Request::by_name(self, call)?.plan_outputs(&session, count) }?;
        plan.check_finished()?;
        for (index, spec) in plan.outputs().enumerate() {
            unsafe { result(shapes.wrapping_add(index), "shapes") }?.write(CShape::of(spec));
        }
        Ok(())
    }

    pub unsafe fn plan(&self, session: Handle, call: *const CCall, size: *mut u64, executor: *mut Handle) -> Outcome {
        unsafe { first_phase(&self.executors, size, executor, || self.by_name(session, call)) }
    }

    /// `operands` are the inputs and the outputs.
    pub unsafe fn plan_entry(
        &self,
        index: usize,
        session: Handle,
        [inputs, outputs]: [&[*const CTensor]; 2],
        attributes: &[Attribute],
        size: *mut u64,
        executor: *mut Handle,
    ) -> Outcome {
        let make = || {
            let session = self.sessions.get(session)?;
            unsafe { Request::by_position(self.entries[index], inputs, attributes)?.executor(&session, outputs) }
        };
        unsafe { first_phase(&self.executors, size, executor, make) }
    }

    pub unsafe fn run(&self, workspace: *mut u8, size: u64, executor: Handle, stream: Handle) -> Outcome {
        unsafe { self.executors.get(executor)?.run(workspace, size, self.streams.optional(stream)?.as_deref()) }
    }

    pub unsafe fn run_entry(
        &self,
        index: usize,
        workspace: *mut u8,
        size: u64,
        executor: Handle,
        stream: Handle,
    ) -> Outcome {
        let (made_for, entry) = (self.executors.get(executor)?.entry, self.entries[index]);
        if !std::ptr::eq(made_for, entry) {
            invalid!("{}: the executor was made for `{}`", entry.name(), made_for.name());
        }
        unsafe { self.run(workspace, size, executor, stream) }
    }

    pub unsafe fn tiling_key(&self, executor: Handle, key: *mut u64) -> Outcome {
        unsafe { result(key, "key") }?.write(self.executors.get(executor)?.key().value());
        Ok(())
    }

    pub fn destroy_executor(&self, executor: Handle) -> Outcome {
        self.executors.remove(executor).map(drop)
    }

    pub unsafe fn call(&self, session: Handle, call: *const CCall) -> Outcome {
        unsafe { self.by_name(session, call) }?.call()
    }

    pub unsafe fn call_allocating(
        &self,
        session: Handle,
        call: *const CCall,
        allocate: Option<Allocate>,
        context: *mut c_void,
    ) -> Outcome {
        let (session, allocate) = (self.sessions.get(session)?, allocate.ok_or_else(|| Failure::null("`allocate`"))?);
        unsafe { Request::by_name(self, call)?.call_into(&session, |index, shape| allocate(context, index, shape)) }
    }

    pub unsafe fn call_at(&self, executor: Handle, addresses: *const *mut u8, count: usize) -> Outcome {
        unsafe { self.executors.get(executor)?.call_at(list(addresses, count, "addresses")?) }
    }

    pub unsafe fn bind(&self, executor: Handle, binding: *mut Handle) -> Outcome {
        let binding = unsafe { result(binding, "binding") }?.write(Handle::NULL);
        *binding = self.bindings.insert(self.executors.get(executor)?.bind()?.into());
        Ok(())
    }

    pub fn replay(&self, binding: Handle, stream: Handle) -> Outcome {
        let (binding, stream) = (self.bindings.get(binding)?, self.streams.optional(stream)?);
        let mut binding = binding.lock().unwrap_or_else(PoisonError::into_inner);
        match stream {
            Some(stream) => binding.replay_on(&stream)?,
            None => binding.replay()?,
        };
        Ok(())
    }

    pub unsafe fn check_binding(&self, binding: Handle, given: *const COperand, count: usize) -> Outcome {
        let binding = self.bindings.get(binding)?;
        let views = unsafe { views(given, count, "operands") }?;
        Ok(binding.lock().unwrap_or_else(PoisonError::into_inner).check(&views)?)
    }

    pub fn destroy_binding(&self, binding: Handle) -> Outcome {
        self.bindings.remove(binding).map(drop)
    }

    unsafe fn by_name(&self, session: Handle, call: *const CCall) -> Outcome<Executor> {
        let (session, request) = (self.sessions.get(session)?, unsafe { Request::by_name(self, call) }?);
        unsafe { request.executor(&session, &request.outputs(call)?) }
    }
}

/// Hands out what `make` makes. After a failure the size is 0 and the executor is NULL.
pub(super) unsafe fn first_phase(
    executors: &Handles<Executor>,
    size: *mut u64,
    handle: *mut Handle,
    make: impl FnOnce() -> Outcome<Executor>,
) -> Outcome {
    // SAFETY: the C program passes NULL or a place for each result.
    let (handle, size) =
        unsafe { (result(handle, "executor")?.write(Handle::NULL), result(size, "workspace_size")?.write(0)) };
    let executor = make()?;
    *size = executor.workspace_size();
    *handle = executors.insert(executor);
    Ok(())
}
