//! For the examples' build scripts: brings a model's files and a spec together in `OUT_DIR`, and compiles them.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;
use std::{env, fs};

type Fallible = Result<(), Box<dyn Error>>;

/// Takes the `files` of a `repository` from the hub, or from the folder that a `variable` names. The first of the
/// example's `own` files is its spec.
pub fn build(repository: &str, variable: &str, files: &[&str], own: &[&str]) -> Fallible {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-env-changed={variable}");
    for file in files {
        let name = Path::new(file).file_name().unwrap_or_default();
        match env::var_os(variable) {
            Some(folder) => copy(&Path::new(&folder).join(name), &out.join(name))?,
            None if out.join(name).exists() => {}
            None => fetch(&format!("https://huggingface.co/{repository}/resolve/main/{file}"), &out.join(name))
                .map_err(|cause| format!("{cause}; set {variable} to a folder that has {}", name.display()))?,
        }
    }
    own.iter()
        .try_for_each(|file| copy(Path::new(file), &out.join(Path::new(file).file_name().unwrap_or_default())))?;
    Ok(gearsmith_codegen::Builder::new(out.join(own[0])).build_script()?)
}

fn copy(from: &Path, to: &Path) -> Fallible {
    println!("cargo::rerun-if-changed={}", from.display());
    fs::write(to, fs::read(from).map_err(|error| format!("cannot read {}: {error}", from.display()))?)?;
    backdate(to)
}

fn fetch(url: &str, to: &Path) -> Fallible {
    let partial = to.with_extension("partial");
    let status =
        Command::new("curl").args(["--fail", "--location", "--silent", url, "--output"]).arg(&partial).status();
    if !status.is_ok_and(|status| status.success()) {
        return Err(format!("curl cannot fetch {url}").into());
    }
    fs::rename(partial, to)?;
    backdate(to)
}

/// Cargo would take a file that is newer than this run for a change, and run again.
fn backdate(path: &Path) -> Fallible {
    Ok(fs::File::options().append(true).open(path)?.set_modified(UNIX_EPOCH)?)
}
