//! Writes each model of `specs` as an ONNX file, draws graphs with streams, and compiles the specs beside them.

#[path = "../cuda/build_spec.rs"]
mod build_spec;

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use build_spec::write;
use fastrand::Rng;
use gearsmith_test_onnx::Model;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=specs");
    for entry in fs::read_dir("specs")?.chain(fs::read_dir("specs/exact")?) {
        if entry.as_ref().is_ok_and(|entry| entry.path().is_dir()) {
            continue;
        }
        let (path, text) =
            entry.and_then(|entry| Ok((out.join(entry.file_name()), fs::read_to_string(entry.path())?)))?;
        match path.extension().and_then(|ending| ending.to_str()) {
            Some("txt") => write(&path.with_extension("onnx"), Model::parse(&text).encode())?,
            _ if path.ends_with("schedules.toml") => {}
            _ => write(&path, text)?,
        }
    }

    let (mut spec, mut random) = (fs::read_to_string("specs/schedules.toml")?, Rng::with_seed(9));
    for index in 0..8 {
        let (graph, labels) = graph(&mut random, index % 2 == 1);
        write(&out.join(format!("drawn{index}.labels")), labels)?;
        let keys =
            format!("{graph}\nstream_label_file = 'drawn{index}.labels'\nac_parallel_enable = {}", index % 4 == 1);
        writeln!(spec, "\n[graph.several{index}]\n{keys}\n\n[graph.one{index}]\n{keys}\nenable_single_stream = true")?;
    }
    write(&out.join("schedules.toml"), spec)?;
    gearsmith_codegen::Builder::new(out.join("folded.toml")).build_script()?;
    build_spec::build(&["models", "exact", "schedules", "states"].map(|name| out.join(format!("{name}.toml"))))
}

/// A graph of square matrices whose outputs are all that nothing reads, and labels for most of its nodes.
fn graph(random: &mut Rng, has_host_nodes: bool) -> (String, String) {
    const NODES: usize = 24;
    let kinds = [("matmul", 2), ("softmax", 1), ("matmul", 2), ("log_softmax", 1), ("sorted", 1)];
    let (mut nodes, mut labels, mut is_read) = (String::new(), String::new(), [false; 2 + NODES]);
    for value in 2..2 + NODES {
        let (kind, inputs) = kinds[random.usize(..kinds.len() - usize::from(!has_host_nodes))];
        let inputs: Vec<usize> = (0..inputs).map(|_| random.usize(value.saturating_sub(6)..value)).collect();
        inputs.iter().for_each(|&input| is_read[input] = true);
        let inputs: Vec<String> = inputs.iter().map(|input| format!("v{input}")).collect();
        nodes += &format!("{{ kind = '{kind}', inputs = {inputs:?}, outputs = ['v{value}'] }},\n");
        if let label @ 1.. = random.usize(..4) {
            labels += &format!("stream{label}:v{value}\n");
        }
    }
    let outputs: Vec<String> =
        (2..2 + NODES).filter(|&value| !is_read[value]).map(|value| format!("v{value}")).collect();
    (format!("inputs = {{ v0 = [24, 24], v1 = [24, 24] }}\nnodes = [\n{nodes}]\noutputs = {outputs:?}"), labels)
}
