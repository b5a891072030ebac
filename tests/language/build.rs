//! Writes seeded random kernels and a spec for them, and compiles that and `specs/packaged.toml`.

#[path = "../cuda/build_spec.rs"]
mod build_spec;
#[path = "src/random.rs"]
mod random;

use std::env;
use std::path::PathBuf;

use gearsmith_codegen::Builder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=GEARSMITH_SEED");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo sets OUT_DIR")?);
    let kernels = random::kernels();
    let entries: String = kernels.iter().map(random::Kernel::entry).collect();
    let sources: String = kernels.iter().map(random::Kernel::source).collect();
    let spec = format!("kernels = ['kernels.rs']\noptions.cuda_arch = 'sm_90'\n{entries}");
    build_spec::write(&out.join("kernels.rs"), &sources)?;
    build_spec::write(&out.join("randomised.toml"), &spec)?;
    build_spec::build(&[out.join("randomised.toml")])?;
    Builder::new("specs/packaged.toml").build_script()?;
    Ok(())
}
