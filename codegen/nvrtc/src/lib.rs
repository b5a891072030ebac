//! Finds and runs NVRTC, NVIDIA's compiler as a library. It needs no GPU and no driver.
//!
//! This crate is a part of the generator, and no stable interface. It stands apart so that the generator can forbid
//! `unsafe`. `cudarc` looks for NVRTC only where the system's loader does, which is not where `pip` puts it.

#![doc(hidden)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use gearsmith_core::nvidia;
use libloading::Library;

/// This crate's manifest and `src` folder.
#[cfg(feature = "sources")]
pub static SOURCES: (&str, include_dir::Dir<'_>) =
    (include_str!("../Cargo.toml"), include_dir::include_dir!("$CARGO_MANIFEST_DIR/src"));

/// The variable that names the library, or a folder above it.
pub const VARIABLE: &str = "GEARSMITH_NVRTC";

/// Machine code from CUDA 12 also runs under the drivers of 13, but not the reverse, so 12 comes first.
const LIBRARY: nvidia::Library = nvidia::Library {
    files: if cfg!(windows) {
        &["nvrtc64_120_0.dll", "nvrtc64_130_0.dll"]
    } else {
        &["libnvrtc.so.12", "libnvrtc.so.13"]
    },
    package: "cuda_nvrtc",
};

pub struct Nvrtc(Library);

/// A program, compiled for one architecture.
pub struct Compiled {
    pub cubin: Vec<u8>,
    pub ptx: Vec<u8>,
}

type Program = *mut c_void;

/// Calls a function of NVRTC with arguments of the given types, and fails unless it returns 0.
macro_rules! call {
    ($nvrtc:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        // SAFETY: the types are those that `nvrtc.h` declares, and each use passes buffers of the size that it needs.
        match unsafe { $nvrtc.0.get::<unsafe extern "C" fn($($type),*) -> c_int>($name).map(|call| call($($argument),*)) } {
            Ok(0) => Ok(()),
            Ok(status) => Err(format!("{} returned {status}", $name)),
            Err(error) => Err(format!("{}: {error}", $name)),
        }
    };
}

impl Nvrtc {
    /// Loads it, or says where it was looked for. If the variable is set, nothing else is tried.
    pub fn find() -> Result<Self, String> {
        let (candidates, missing) = match nvidia::variable(VARIABLE) {
            Some(path) => {
                let missing = format!("{VARIABLE} is `{}`, but no NVRTC can be loaded from there", path.display());
                (if path.is_file() { vec![path] } else { LIBRARY.below(&path) }, missing)
            }
            None => {
                let missing = "NVRTC, which compiles the CUDA kernels, cannot be found".into();
                ([LIBRARY.in_environment(), LIBRARY.in_system()].concat(), missing)
            }
        };
        // SAFETY: this runs the initialisers of a library that the user has installed under NVRTC's name.
        candidates.iter().find_map(|path| unsafe { Library::new(path) }.ok()).map(Self).ok_or(missing)
    }

    /// As `12.8`.
    pub fn version(&self) -> Result<String, String> {
        let (mut major, mut minor) = (0, 0);
        call!(self, "nvrtcVersion", &mut major => *mut c_int, &mut minor => *mut c_int)?;
        Ok(format!("{major}.{minor}"))
    }

    /// `architecture` is a compute capability, as 90 for 9.0. An error has the compiler's messages.
    pub fn compile(&self, source: &str, architecture: u32, options: &[&str]) -> Result<Compiled, String> {
        let text = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let (source, target) = (text(source)?, format!("--gpu-architecture=sm_{architecture}"));
        let options = options.iter().copied().chain([&*target]).map(text).collect::<Result<Vec<_>, _>>()?;
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();

        let mut program = null_mut();
        call!(self, "nvrtcCreateProgram", &mut program => *mut Program, source.as_ptr() => *const c_char,
            c"kernels.cu".as_ptr() => *const c_char, 0 => c_int, null() => *const c_void, null() => *const c_void)?;
        let status = call!(self, "nvrtcCompileProgram", program => Program, options.len() as c_int => c_int,
            options.as_ptr() => *const *const c_char);
        let compiled = match status {
            Ok(()) => {
                self.read(program, "CUBIN").and_then(|cubin| Ok(Compiled { cubin, ptx: self.text(program, "PTX")? }))
            }
            Err(status) => {
                let log = self.text(program, "ProgramLog").unwrap_or_default();
                Err(format!("{status}: {}", String::from_utf8_lossy(&log).trim_end()))
            }
        };
        call!(self, "nvrtcDestroyProgram", &mut program => *mut Program).and(compiled)
    }

    fn read(&self, program: Program, what: &str) -> Result<Vec<u8>, String> {
        let (measure, get, mut size) = (format!("nvrtcGet{what}Size"), format!("nvrtcGet{what}"), 0);
        call!(self, measure.as_str(), program => Program, &mut size => *mut usize)?;
        let mut bytes = vec![0; size];
        call!(self, get.as_str(), program => Program, bytes.as_mut_ptr() => *mut u8).map(|()| bytes)
    }

    fn text(&self, program: Program, what: &str) -> Result<Vec<u8>, String> {
        let bytes = self.read(program, what)?;
        Ok(CStr::from_bytes_until_nul(&bytes).map_or(&bytes[..], CStr::to_bytes).to_vec())
    }
}
