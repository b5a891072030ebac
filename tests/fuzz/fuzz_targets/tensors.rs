//! An `.npy` or a `.safetensors` file.

#![no_main]

use std::path::Path;

use gearsmith_codegen::TensorFiles;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = gearsmith_fuzz::save(if bytes.starts_with(b"\x93") { "w.npy" } else { "w.safetensors" }, bytes);
    if let Ok(tensor) = TensorFiles::default().read(Path::new(""), &path.to_string_lossy(), "w") {
        assert_eq!(gearsmith_core::element_count(&tensor.shape), Some(tensor.bytes.len() / tensor.dtype.size()));
    }
});
