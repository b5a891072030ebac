//! Turns errors and panics into a status code and the thread's last message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use crate::{Error, ErrorKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// Only `aclInit` returns it.
    RepeatedInit = 100002,
    NoGear = 145013,
    NullPointer = 161001,
    InvalidParameter = 161002,
    RuntimeError = 361001,
    InternalError = 561000,
}

/// Why a C function fails.
pub struct Failure {
    pub(super) status: Status,
    message: String,
}

pub(super) type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    #[cold]
    pub(super) fn null(what: impl Display) -> Self {
        Self { status: Status::NullPointer, message: format!("{what} is NULL") }
    }

    #[cold]
    pub(super) fn invalid(message: impl Display) -> Self {
        Self { status: Status::InvalidParameter, message: message.to_string() }
    }

    #[cold]
    pub(super) fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NoGear => Status::NoGear,
            ErrorKind::Memory | ErrorKind::Device => Status::RuntimeError,
            ErrorKind::Kernel => Status::InternalError,
            _ => Status::InvalidParameter,
        };
        Self { status, message: error.to_string() }
    }
}

/// Returns an invalid parameter, with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => {
        return Err($crate::capi::Failure::invalid(format_args!($($message)*)))
    };
}
pub(super) use invalid;

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of a C function, and returns its status.
#[inline]
pub fn guard(body: impl FnOnce() -> Outcome) -> i32 {
    caught(body).map_or(0, |status| status as i32)
}

/// The status of a body that failed.
#[inline]
pub(super) fn caught(body: impl FnOnce() -> Outcome) -> Option<Status> {
    #[cfg(unix)]
    let _no_fork = super::fork::postpone();
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    outcome.unwrap_or_else(|payload| Err(Error::panicked(&*payload).into())).err().map(record)
}

#[cold]
fn record(Failure { status, message }: Failure) -> Status {
    // A thread that is ending has no storage left, and gets only the status.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message.replace('\0', "\\0")).ok()));
    status
}

pub fn last_error() -> *const c_char {
    let message = LAST_ERROR.try_with(|last| last.borrow().as_ref().map(|message| message.as_ptr()));
    message.ok().flatten().unwrap_or(c"".as_ptr())
}
