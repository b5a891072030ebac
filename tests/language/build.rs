//! Writes seeded random kernels and a spec for them, and compiles that and `specs/packaged.toml`.

#[path = "src/random.rs"]
mod random;

use std::path::PathBuf;
use std::{env, fs};

use gearsmith_codegen::Builder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=GEARSMITH_SEED");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("Cargo sets OUT_DIR")?);
    let kernels = random::kernels();
    let entries: String = kernels.iter().map(random::Kernel::entry).collect();
    let sources: String = kernels.iter().map(random::Kernel::source).collect();
    for (name, text) in [("kernels.rs", sources), ("randomised.toml", format!("kernels = [\"kernels.rs\"]\n{entries}"))]
    {
        // Cargo watches these files, so a needless write would run this script again.
        if fs::read_to_string(out.join(name)).ok().as_ref() != Some(&text) {
            fs::write(out.join(name), text)?;
        }
    }
    Builder::new(out.join("randomised.toml")).build_script()?;
    Builder::new("specs/packaged.toml").build_script()?;
    Ok(())
}
