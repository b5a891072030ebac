//! Writes each model of `specs` as an ONNX file, and compiles the spec beside them.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use gearsmith_codegen::Builder;
use gearsmith_test_onnx::Model;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=specs");
    for entry in fs::read_dir("specs")? {
        let (path, text) =
            entry.and_then(|entry| Ok((out.join(entry.file_name()), fs::read_to_string(entry.path())?)))?;
        let is_model = path.extension().is_some_and(|ending| ending == "txt");
        let (path, bytes) =
            if is_model { (path.with_extension("onnx"), Model::parse(&text).encode()) } else { (path, text.into()) };
        // Cargo would take a file that is newer than this run for a change, and run again.
        if fs::read(&path).ok().as_ref() != Some(&bytes) {
            fs::write(&path, bytes)?;
            fs::File::options().append(true).open(path)?.set_modified(std::time::UNIX_EPOCH)?;
        }
    }
    Ok(Builder::new(out.join("models.toml")).build_script()?)
}
