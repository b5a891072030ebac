//! Brings the model and the spec together in `OUT_DIR`, and compiles them.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;
use std::{env, fs};

const HUB: &str = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main";

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-env-changed=MINILM");
    for (name, on_the_hub) in [("model.onnx", "onnx/model.onnx"), ("tokenizer.json", "tokenizer.json")] {
        match env::var_os("MINILM") {
            Some(folder) => copy(&Path::new(&folder).join(name), &out.join(name))?,
            None if out.join(name).exists() => {}
            None => fetch(&format!("{HUB}/{on_the_hub}"), &out.join(name))?,
        }
    }
    for name in ["search.toml", "kernels.rs"] {
        copy(Path::new(name), &out.join(name))?;
    }
    Ok(gearsmith_codegen::Builder::new(out.join("search.toml")).build_script()?)
}

fn copy(from: &Path, to: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={}", from.display());
    fs::write(to, fs::read(from).map_err(|error| format!("cannot read {}: {error}", from.display()))?)?;
    backdate(to)
}

fn fetch(url: &str, to: &Path) -> Result<(), Box<dyn Error>> {
    let partial = to.with_extension("partial");
    let status =
        Command::new("curl").args(["--fail", "--location", "--silent", url, "--output"]).arg(&partial).status();
    if !status.is_ok_and(|status| status.success()) {
        return Err(format!("curl cannot fetch {url}; set MINILM to a folder that has the model").into());
    }
    fs::rename(partial, to)?;
    backdate(to)
}

/// Cargo would take a file that is newer than this run for a change, and run again.
fn backdate(path: &Path) -> Result<(), Box<dyn Error>> {
    Ok(fs::File::options().append(true).open(path)?.set_modified(UNIX_EPOCH)?)
}
