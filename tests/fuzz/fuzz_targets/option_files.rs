//! The files that options name. The first byte says which.

#![no_main]

use gearsmith_fuzz::{MODEL, compile, save};

const OPTIONS: [&str; 10] = [
    "fusion_switch_file",
    "op_precision_mode",
    "modify_mixlist",
    "op_name_map",
    "op_debug_config",
    "insert_op_conf",
    "compression_optimize_conf",
    "keep_dtype",
    "customize_dtypes",
    "compress_weight_conf",
];

libfuzzer_sys::fuzz_target!(init: drop(save("m.onnx", &*MODEL)), |bytes: &[u8]| {
    let Some((&choice, file)) = bytes.split_first() else { return };
    save("file", file);
    let option = OPTIONS[usize::from(choice.wrapping_sub(b'0')) % OPTIONS.len()];
    compile(format!(
        "[model.m]\nonnx = 'm.onnx'\ngears.n = 2\non_miss = 'error'\n\
         precision_mode = 'allow_mix_precision'\n{option} = 'file'"
    ));
});
