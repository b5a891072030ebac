//! Writes seeded random kernels and a spec for them, and compiles that and the specs that the tests run.

#[path = "../cuda/build_spec.rs"]
mod build_spec;
#[path = "src/random.rs"]
mod random;
#[path = "src/random_exact.rs"]
mod random_exact;

use std::env;
use std::path::PathBuf;

use gearsmith_codegen::Builder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=GEARSMITH_SEED");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo sets OUT_DIR")?);
    let (kernels, exact) = (random::kernels(), random_exact::kernels());
    let entries = kernels.iter().map(random::Kernel::entry).chain(exact.iter().map(random_exact::Kernel::entry));
    let sources = kernels.iter().map(random::Kernel::source).chain(exact.iter().map(random_exact::Kernel::source));
    let (entries, sources) = (String::from_iter(entries), String::from_iter(sources));
    let references = String::from_iter(exact.iter().map(random_exact::Kernel::reference));
    build_spec::write(&out.join("references.rs"), format!("[{references}]"))?;
    let spec = format!("kernels = ['kernels.rs']\noptions.cuda_arch = 'sm_90'\n{entries}");
    build_spec::write(&out.join("kernels.rs"), &sources)?;
    build_spec::write(&out.join("randomised.toml"), &spec)?;
    build_spec::build(&[out.join("randomised.toml"), "specs/graphs.toml".into()])?;
    Builder::new("specs/packaged.toml").build_script()?;
    Ok(())
}
