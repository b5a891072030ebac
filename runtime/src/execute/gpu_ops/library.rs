//! Loads one of NVIDIA's libraries when a plan first needs it.
//!
//! `cudarc` declares these too, but finds only those of one CUDA version, and panics if one is missing.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, PoisonError};

use libloading::Library;

use crate::Device;
use crate::cuda::Handle;
use crate::error::{Error, ErrorKind, Result, refuse};

/// A handle, a descriptor or an address.
pub(super) type Pointer = *mut c_void;
pub(super) type Destroy = unsafe extern "C" fn(Pointer) -> c_int;

/// Declares `Functions`, with a library's functions that return a status, and `call!`, which calls one and checks that.
macro_rules! functions {
    ($dollar:tt $describe:ident; $($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            describe: unsafe extern "C" fn(std::ffi::c_int) -> *const std::ffi::c_char,
            $($name: unsafe extern "C" fn($($argument),*) -> std::ffi::c_int,)*
        }

        impl Functions {
            fn find(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the types that the library's header has.
                unsafe {
                    Ok(Self { describe: *library.get(stringify!($describe))?, $($name: *library.get(stringify!($name))?,)* })
                }
            }
        }

        macro_rules! call {
            ($dollar functions:expr, $dollar function:ident($dollar($dollar argument:expr),*)) => {
                // SAFETY: each use passes what the function needs, or has a caller who promises it.
                match unsafe { ($dollar functions.$dollar function)($dollar($dollar argument),*) } {
                    0 => Ok(()),
                    status => Err(super::library::failure(stringify!($dollar function), status, $dollar functions.describe)),
                }
            };
        }
    };
}
pub(super) use functions;

#[cold]
pub(super) fn failure(function: &str, status: c_int, describe: unsafe extern "C" fn(c_int) -> *const c_char) -> Error {
    // SAFETY: the library gives a static string for any status.
    let text = unsafe { describe(status).as_ref().map_or(c"unknown error", |text| CStr::from_ptr(text)) };
    Error::new(ErrorKind::Device, format_args!("{} ({function} returned {status})", text.to_string_lossy()))
}

/// How a library is called, its files in the order in which they are tried, and its package on PyPI.
pub(super) struct Wanted {
    pub name: &'static str,
    pub files: &'static [&'static str],
    pub package: &'static str,
}

impl Wanted {
    /// It stays loaded for good.
    pub fn load<T>(&self, find: fn(&'static Library) -> Result<T, libloading::Error>) -> Result<T> {
        let Self { name, files, package } = self;
        // SAFETY: these are NVIDIA's libraries, wherever the system looks for them.
        let Some(library) = files.iter().find_map(|&file| unsafe { Library::new(file) }.ok()) else {
            let files = files.join(" or ");
            refuse!(
                Device,
                "it needs {name}, but {files} cannot be loaded; install `{package}`, and put it on the library path"
            );
        };
        find(Box::leak(library.into())).or_else(|error| refuse!(Device, "this {name} is too old: {error}"))
    }
}

/// A library's state on each GPU. It is kept for good.
pub(super) struct PerDevice<T: 'static>(Mutex<Vec<(Device, &'static T)>>);

impl<T> PerDevice<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get(&self, device: Device, open: impl FnOnce() -> Result<T>) -> Result<&'static T> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, found)) = all.iter().find(|(on, _)| *on == device) {
            return Ok(found);
        }
        let opened = &*Box::leak(Box::new(open()?));
        all.push((device, opened));
        Ok(opened)
    }
}

/// Something that a library made, and how it is destroyed.
pub(super) struct Descriptor(Handle, Destroy);

impl Descriptor {
    pub fn new(create: impl FnOnce(*mut Pointer) -> Result<()>, destroy: Destroy) -> Result<Self> {
        let mut made = std::ptr::null_mut();
        create(&raw mut made).map(|()| Self(Handle(made), destroy))
    }

    pub fn get(&self) -> Pointer {
        self.0.0
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: nothing else has it.
        unsafe { self.1(self.get()) };
    }
}
