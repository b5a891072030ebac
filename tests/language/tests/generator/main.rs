//! What the generator makes of a spec, and what it says of a faulty one. Numbers are tested elsewhere, so accepting a
//! snapshot cannot make a wrong one pass.

mod faults;
mod limits;
mod snapshots;

use std::fs;

use gearsmith_codegen::Builder;

/// Saves a spec, and a kernel file beside it, and gives `work` a builder for it. Messages lose the folder's path.
fn with_spec(
    spec: impl AsRef<[u8]>,
    kernels: &str,
    work: impl Fn(Builder) -> Result<String, gearsmith_codegen::Diagnostics>,
) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("spec.toml"), spec).unwrap();
    fs::write(folder.path().join("kernels.rs"), kernels).unwrap();
    let prefix = format!("{}{}", folder.path().display(), std::path::MAIN_SEPARATOR);
    work(Builder::new(folder.path().join("spec.toml"))).map_err(|errors| errors.to_string().replace(&prefix, ""))
}

fn summary(spec: &str, kernels: &str) -> Result<String, String> {
    with_spec(spec, kernels, |builder| builder.check().map(|report| report.to_string()))
}
