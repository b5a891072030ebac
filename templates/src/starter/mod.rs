//! The files of `gearsmith new` that are not Rust.

use std::fmt;

use serde::Serialize;

use crate::{Dependency, render};

/// `Cargo.toml`.
#[derive(Serialize)]
pub struct Manifest {
    pub name: String,
    pub runtime: Dependency,
    pub generator: Dependency,
    /// The folder that holds a copy of Gearsmith, if there is one.
    pub copy: Option<String>,
    /// Whether the crate is a workspace of its own.
    pub is_workspace: bool,
    /// Cargo warns of profiles in a member of a workspace.
    pub has_profile: bool,
}

/// The spec.
#[derive(Serialize)]
pub struct Spec {
    /// The file of the kernel.
    pub kernels: String,
}

/// A snapshot, as `insta` stores it.
#[derive(Serialize)]
pub struct Snapshot {
    /// The file of the test.
    pub source: String,
    pub text: String,
}

/// `.gitignore`.
pub const GITIGNORE: &str = "/target\n*.snap.new\n";

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("manifest.toml.tera"), self, f)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("spec.toml.tera"), self, f)
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render(include_str!("snapshot.snap.tera"), self, f)
    }
}
