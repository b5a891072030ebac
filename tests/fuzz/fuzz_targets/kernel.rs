//! A file of kernels. The one called `k` is compiled too.

#![no_main]

use gearsmith_fuzz::{compile, save};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    save("kernels.rs", bytes);
    compile("kernels = ['kernels.rs']\n[op.a]\nkind = 'k'");
});
