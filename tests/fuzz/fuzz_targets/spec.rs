//! A spec, which may name the model `m.onnx`.

#![no_main]

use gearsmith_fuzz::{MODEL, compile, save};

libfuzzer_sys::fuzz_target!(init: drop(save("m.onnx", &*MODEL)), |bytes: &[u8]| {
    // These options would have the generator write to a folder of the fuzzer's choice.
    let letters: String = String::from_utf8_lossy(bytes).to_lowercase().matches(char::is_alphabetic).collect();
    if !letters.contains("debugdir") {
        compile(bytes);
    }
});
