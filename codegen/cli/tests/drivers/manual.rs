//! The manual's specs and command lines. Its Rust is in doctests, and its programs in C and Python are in `native`.

use std::fs;
use std::path::Path;

use gearsmith_test_onnx::Model;

use crate::run::npy;
use crate::{Folder, Outcome};

/// The code blocks of a page that are in this language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(String::from).collect()
}

/// The commands of a page, with the output that it shows for each.
pub fn commands(page: &str) -> Vec<(String, String)> {
    let text: String = blocks(page, "console").concat();
    let split = |it: &str| it.split_once('\n').map(|(line, output)| (line.into(), output.into()));
    text.split("$ ").filter_map(split).collect()
}

fn pages() -> Vec<String> {
    let pages = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")).unwrap();
    pages.map(|it| it.unwrap().file_name().into_string().unwrap()).filter(|name| name.ends_with(".md")).collect()
}

#[test]
fn every_spec_is_accepted_without_a_warning() {
    let folder = Folder::new();
    let model = |name, text: &str| _ = folder.write(name, Model::parse(text).encode());
    model("encoder.onnx", include_str!("../../../../tests/models/specs/encoder.txt"));
    model("mobilenet.onnx", "input image f32 n 3 224 224; weight w 8 3 3 3; y = Conv image w; output y f32");
    model(
        "model.onnx",
        "input x f32 batch_size sequence_length 4; input past_key_values.0 f32 batch_size past 4; weight w 4 4
        present.0 = Concat past_key_values.0 x axis=1; logits = MatMul x w; output logits f32; output present.0 f32",
    );
    let matrix = |rows: usize| npy("<f4", "False", &format!("({rows}, 2)"), 0.3f32.to_le_bytes().repeat(2 * rows));
    let header = r#"{"up.bias":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#;
    folder.write("up.npy", matrix(384)).write("w.npy", matrix(4096)).write("src/kernels.rs", "");
    folder.write("model.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 8]].concat());

    let is_spec = |block: &String| ["[op.", "[model.", "[graph."].iter().any(|table| block.contains(table));
    let specs: Vec<String> = pages().iter().flat_map(|page| blocks(page, "toml")).filter(is_spec).collect();
    assert!(specs.len() > 8);
    for spec in specs {
        let Outcome { status, stderr, .. } = folder.write("page.toml", &spec).gearsmith("check page.toml");
        assert!(status == Some(0) && !stderr.contains("warning"), "{spec}\n{stderr}");
    }
}

/// The files that they name are not there, and neither is Cargo.
#[cfg(unix)]
#[test]
fn every_command_line_is_understood() {
    let all: Vec<_> = pages().iter().flat_map(|page| commands(page)).collect();
    let lines = all.iter().flat_map(|it| it.0.split(" && ").map(move |line| (line, &it.1)));
    let lines: Vec<_> = lines.filter_map(|(line, output)| Some((line.strip_prefix("gearsmith ")?, output))).collect();
    assert!(lines.len() > 20);
    for (line, output) in lines {
        let folder = Folder::new();
        fs::remove_file(folder.path("demo.toml")).unwrap();
        let mut shell = folder.command("sh", "-c");
        let outcome =
            Outcome::of(shell.arg(format!("'{}' {line}", env!("CARGO_BIN_EXE_gearsmith"))).env("CARGO", "absent"));
        let lacks_something = ["cannot read `", "cannot run `cargo`"].iter().any(|it| outcome.stderr.contains(it));
        match outcome.status {
            Some(0) => _ = outcome.prints(output),
            status => assert!(status == Some(1) && lacks_something, "{line}\n{}", outcome.stderr),
        }
    }
}

#[test]
fn the_bank_reads() {
    let folder = Folder::new();
    folder
        .write("demo.bank", &blocks("tuning.md", "toml")[0])
        .gearsmith("check demo.toml")
        .succeeds()
        .says("demo.bank");
}
