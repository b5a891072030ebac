//! A config file, in any encoding.

#![no_main]

use gearsmith_codegen::ascend::Arguments;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (config, strict) = (Some(("config.ini".into(), bytes.into())), bytes.len().is_multiple_of(2));
    gearsmith_fuzz::list(&Arguments { config, strict, ..Arguments::default() });
});
