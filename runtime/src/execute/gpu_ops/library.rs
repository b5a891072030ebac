//! Loads one of NVIDIA's libraries when a plan first needs it.
//!
//! `cudarc` declares these too, but finds only those of one CUDA version, and panics if one is missing.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use gearsmith_core::nvidia;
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

/// A folder to look in, which the Python module sets to where `pip` has put NVIDIA's packages.
const VARIABLE: &str = "GEARSMITH_NVIDIA";

/// Loads a library for good. The system's loader is asked first, since it knows what the process already has.
pub(super) fn load<T>(
    name: &str,
    wanted: &nvidia::Library,
    find: fn(&'static Library) -> Result<T, libloading::Error>,
) -> Result<T> {
    let named = nvidia::variable(VARIABLE).map_or(Vec::new(), |root| wanted.below(&root));
    let paths = [wanted.in_system(), named, wanted.in_environment()].concat();
    // SAFETY: these are NVIDIA's libraries, where the user has installed them.
    let Some(library) = paths.iter().find_map(|path| unsafe { Library::new(path) }.ok()) else {
        let (files, package) = (wanted.files.join(" or "), wanted.package);
        refuse!(
            Device,
            "it needs {name}, but {files} cannot be loaded; run `pip install --target DIR nvidia-{package}-cu12`, and \
             set {VARIABLE} to DIR"
        );
    };
    find(Box::leak(library.into())).or_else(|error| refuse!(Device, "this {name} is too old: {error}"))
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

/// The algorithms that plans hold, by their problem. Finding one can take a second, and models repeat their layers.
pub(super) struct Algorithms<P, T>(Mutex<HashMap<P, Weak<T>>>);

impl<P: Copy + Eq + Hash, T> Algorithms<P, T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, problem: &P, find: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = all.get(problem).and_then(Weak::upgrade) {
            return Ok(held);
        }
        all.retain(|_, algorithm| algorithm.strong_count() > 0);
        find().map(Arc::new).inspect(|found| drop(all.insert(*problem, Arc::downgrade(found))))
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
        // SAFETY: a `Descriptor` owns its handle, so this destroys it once.
        unsafe { self.1(self.get()) };
    }
}
