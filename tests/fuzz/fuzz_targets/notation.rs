//! Ascend's gear notations, as flags. Each line of the input is the value of one.

#![no_main]

use gearsmith_codegen::ascend::Arguments;

const KEYS: [&str; 6] =
    ["input_shape", "dynamic_dims", "dynamic_batch_size", "dynamic_image_size", "input_shape_range", "input_format"];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let given = KEYS.into_iter().zip(text.lines()).filter(|(_, value)| !value.is_empty());
    let flags: Vec<_> = given.map(|(key, value)| (key.into(), value.into())).collect();
    for strict in [false, true] {
        gearsmith_fuzz::list(&Arguments { flags: flags.clone(), strict, ..Arguments::default() });
    }
});
