//! The bytes of an ONNX file.

#![no_main]

use std::fs;

use gearsmith_fuzz::{compile, save};
use gearsmith_test_onnx::Model;

libfuzzer_sys::fuzz_target!(init: seed(), |bytes: &[u8]| {
    save("m.onnx", bytes);
    compile("[model.m]\nonnx = 'm.onnx'");
});

/// The repository has its test models as text, so they are encoded into the corpus.
fn seed() {
    let (corpus, unet) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/onnx_bytes"), include_str!("../../models/specs/unet.txt"));
    let shapes = "input x f32 n 6; s = Shape x; t = Gather s [1,0]; y = Reshape x t; z = Slice y [1] [3]; output z f32";
    fs::create_dir_all(corpus).unwrap();
    for (name, bytes) in [
        ("unet", Model::parse(unet).encode()),
        ("shapes", Model::parse(shapes).encode()),
        ("small", gearsmith_fuzz::MODEL.clone()),
    ] {
        fs::write(format!("{corpus}/{name}"), bytes).unwrap();
    }
}
