//! For the build scripts of tests and benchmarks, which include this file as a module.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use gearsmith_codegen::{Backend, Builder};

/// Compiles specs for the CPU and, where there is an NVRTC and they will run here, for CUDA. Leaves the CUDA source
/// of each in `NAME.cu`, which is empty otherwise.
pub fn build(specs: &[PathBuf]) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={}", gearsmith_nvrtc::VARIABLE);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let will_run = env::var("HOST")? == env::var("TARGET")? && !cfg!(clippy);
    let has_cuda = will_run && gearsmith_nvrtc::Nvrtc::find().is_ok();
    for spec in specs {
        let backends = [Backend::Cpu].into_iter().chain(has_cuda.then_some(Backend::Cuda));
        Builder::new(spec).backends(backends).build_script()?;
        if !has_cuda {
            write(&out.join(spec.with_extension("cu").file_name().ok_or("a spec is a file")?), "")?;
        }
    }
    Ok(())
}

/// Cargo watches generated specs, so a needless write would run the script again.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> std::io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == content.as_ref()) {
        return Ok(());
    }
    fs::write(path, content)?;
    // Cargo would take a file that is newer than this run for a change, too.
    fs::File::options().append(true).open(path)?.set_modified(std::time::UNIX_EPOCH)
}
