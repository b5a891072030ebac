//! Reads what C passes, and refuses NULL by the parameter's name. Any other pointer must be valid for the call.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use super::status::{Failure, Outcome, invalid};

pub(super) unsafe fn reference<'a, T>(pointer: *const T, name: &str) -> Outcome<&'a T> {
    // SAFETY: a pointer that is not NULL points to a `T` that lives for `'a`.
    unsafe { pointer.as_ref() }.ok_or_else(|| Failure::null(format_args!("`{name}`")))
}

/// A place for a result.
pub(super) unsafe fn result<'a, T>(pointer: *mut T, name: &str) -> Outcome<&'a mut MaybeUninit<T>> {
    // SAFETY: a pointer that is not NULL has room for a `T`, which nothing else uses for `'a`.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| Failure::null(format_args!("`{name}`")))
}

/// An empty list may be NULL.
pub(super) unsafe fn list<'a, T>(pointer: *const T, count: usize, name: &str) -> Outcome<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(Failure::null(format_args!("`{name}`"))),
        _ if count > isize::MAX as usize / size_of::<T>() => invalid!("`{name}` cannot have {count} items"),
        // SAFETY: the pointer is not NULL, so it has `count` items, and their bytes fit an `isize`.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, count) }),
    }
}

pub(super) unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Outcome<&'a str> {
    if pointer.is_null() {
        return Err(Failure::null(what));
    }
    // SAFETY: the pointer is not NULL, so its text ends in NUL and lives for `'a`.
    let text = unsafe { CStr::from_ptr(pointer) };
    text.to_str().or_else(|_| invalid!("{what}, {text:?}, is not UTF-8"))
}
