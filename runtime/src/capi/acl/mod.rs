//! The functions of `acl/acl.h`: CANN's host interface, in which every device is the CPU.

mod gate;
mod memory;
mod tensor;

use std::ffi::c_char;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::Library;
use super::executor::Executor;
use super::handles::{Handle, Handles};
use super::pointers::result;
use super::status::{Failure, Outcome, Status, caught, invalid};
use crate::{Session, Stream};
pub use gate::Gate;
use memory::Allocations;
pub use tensor::AclLayout;
use tensor::AclTensor;

/// What CANN keeps for a process.
pub struct Acl {
    library: &'static Library,
    gates: &'static [Gate],
    is_initialised: AtomicBool,
    /// Started when first needed.
    session: Mutex<Option<Session>>,
    streams: Handles<Stream>,
    tensors: Handles<AclTensor>,
    executors: Handles<Executor>,
    allocations: Allocations,
}

/// Runs the body of a function that returns an `aclError`, whose numbers are not those of aclnn.
pub fn acl_guard(body: impl FnOnce() -> Outcome) -> i32 {
    match caught(body) {
        None => 0,
        Some(Status::NullPointer | Status::InvalidParameter | Status::NoGear) => 100000,
        Some(Status::RepeatedInit) => Status::RepeatedInit as i32,
        Some(Status::RuntimeError) => 200000,
        Some(Status::InternalError) => 500000,
    }
}

impl Acl {
    pub const fn new(library: &'static Library, gates: &'static [Gate]) -> Self {
        Self {
            library,
            gates,
            is_initialised: AtomicBool::new(false),
            session: Mutex::new(None),
            streams: Handles::new("stream"),
            tensors: Handles::new("tensor"),
            executors: Handles::new("executor"),
            allocations: Allocations::new(),
        }
    }

    pub fn init(&self, _config: *const c_char) -> Outcome {
        self.session()?;
        if self.is_initialised.swap(true, Ordering::Relaxed) {
            let mut failure = Failure::invalid("aclInit was called twice, without aclFinalize between");
            failure.status = Status::RepeatedInit;
            return Err(failure);
        }
        Ok(())
    }

    pub fn finalize(&self) -> Outcome {
        self.streams.clear();
        self.executors.clear();
        self.session.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.is_initialised.store(false, Ordering::Relaxed);
        Ok(())
    }

    pub fn set_device(&self, id: i32) -> Outcome {
        if id < 0 { invalid!("there is no device {id}") } else { Ok(()) }
    }

    pub fn reset_device(&self, id: i32) -> Outcome {
        self.set_device(id).map(|()| self.wait())
    }

    pub unsafe fn create_stream(&self, stream: *mut Handle) -> Outcome {
        // SAFETY: the C program passes NULL or a place for a handle.
        let stream = unsafe { result(stream, "stream") }?.write(Handle::NULL);
        *stream = self.streams.insert(Stream::new(&self.session()?)?);
        Ok(())
    }

    pub fn synchronize_stream(&self, stream: Handle) -> Outcome {
        self.streams.synchronize(stream)
    }

    pub fn destroy_stream(&self, stream: Handle) -> Outcome {
        self.streams.destroy(stream)
    }

    /// Waits for every stream.
    fn wait(&self) {
        self.streams.all().iter().for_each(|stream| stream.wait());
    }

    fn session(&self) -> Outcome<Session> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        match &*session {
            Some(session) => Ok(session.clone()),
            None => Ok(session.insert(Session::new()?).clone()),
        }
    }
}
