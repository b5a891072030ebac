//! The platform that a library is built for. What its files are called comes from rustc.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};
use cargo_metadata::Artifact;
use serde::{Deserialize, Serialize};

use super::archive::weaken_rust_symbols;
use crate::cache::{CargoBuild, Zig, digest};

#[derive(Serialize, Deserialize)]
pub struct Platform {
    /// `None` is this machine's.
    foreign: Option<String>,
    /// The file of the shared library.
    pub shared: String,
    /// All that rustc says of its version.
    compiler: String,
}

impl Platform {
    /// `dir` is the package, where Cargo will run, since the toolchain may depend on that. It keeps rustc's answers, so
    /// that a library which was built before needs no rustc.
    pub fn find(wanted: Option<&str>, library: &str, dir: &Path) -> anyhow::Result<Self> {
        let answers = dir.join(format!("platform-{:016x}.json", digest(wanted)));
        match rustc(&["-vV"], dir) {
            Ok(compiler) => Self::ask_rustc(compiler, wanted, library, dir)
                .inspect(|platform| _ = serde_json::to_vec(platform).map(|text| fs::write(answers, text))),
            Err(error) => fs::read(answers).ok().and_then(|text| serde_json::from_slice(&text).ok()).ok_or(error),
        }
    }

    fn ask_rustc(compiler: String, wanted: Option<&str>, library: &str, dir: &Path) -> anyhow::Result<Self> {
        let host = host(&compiler);
        let triple = match wanted.unwrap_or(host) {
            cpu @ ("aarch64" | "x86_64") => format!("{cpu}-unknown-linux-gnu"),
            triple => triple.into(),
        };
        let target = format!("--target={triple}");
        let cannot = || format!("cannot build for `{triple}`");

        let std = rustc(&["--print=target-libdir", &target], dir).with_context(cannot)?;
        ensure!(Path::new(&std).is_dir(), "Rust's library for `{triple}` is missing; run `rustup target add {triple}`");
        let naming = ["--print=file-names", "--crate-type=cdylib", "--crate-name", library, &target, "-"];
        let shared = rustc(&naming, dir).with_context(cannot)?;
        ensure!(!shared.is_empty(), "{}: Rust makes no shared libraries for it", cannot());
        Ok(Self { foreign: (triple != host).then_some(triple), shared, compiler })
    }

    pub fn triple(&self) -> &str {
        self.foreign.as_deref().unwrap_or(host(&self.compiler))
    }

    pub fn job(&self) -> CargoBuild {
        self.job_with(None)
    }

    /// For Linux, one that links against glibc 2 and this, if the tools for that are installed.
    pub fn job_for_glibc(&self, glibc: u32) -> Option<CargoBuild> {
        self.triple().ends_with("-linux-gnu").then(|| Zig::find(glibc))?.map(|zig| self.job_with(Some(zig)))
    }

    fn job_with(&self, zig: Option<Zig>) -> CargoBuild {
        let glibc = zig.as_ref().map(|zig| zig.glibc);
        // Panics are caught at the boundary. The manifest asks for link-time optimisation, after which only archives of
        // ELF objects can be mended to share a program.
        let apart = (!self.shared.ends_with(".so")).then(|| "profile.release.lto=false".into());
        let settings = ["profile.release.panic='unwind'".into()]
            .into_iter()
            .chain(apart)
            .chain(self.linker().filter(|_| zig.is_none()));
        let mut arguments: Vec<String> = settings.map(|setting| format!("--config={setting}")).collect();
        arguments.extend(["--lib".into(), "--".into()]);
        arguments.extend(own_name(&self.shared).map(|flag| format!("-Clink-arg={flag}")));

        let label =
            format!("library-{:016x}", digest((&self.compiler, &self.foreign, &arguments, compiler_settings(), glibc)));
        let target = self.foreign.clone().or(glibc.map(|_| self.triple().into()));
        CargoBuild { label, target, zig, subcommand: "rustc", arguments, shares_names: true, products }
    }

    /// GNU's cross compiler for another Linux, if it is installed and the environment names no linker.
    fn linker(&self) -> Option<String> {
        let triple = self.foreign.as_ref()?;
        let gcc = format!("{}-linux-gnu-gcc", triple.strip_suffix("-unknown-linux-gnu")?);
        let is_chosen =
            env::var_os(format!("CARGO_TARGET_{}_LINKER", triple.to_uppercase().replace('-', "_"))).is_some();
        let is_installed = || Command::new(&gcc).arg("--version").output().is_ok();
        (!is_chosen && is_installed()).then(|| format!("target.{triple}.linker='{gcc}'"))
    }
}

/// The variables of the environment that change what rustc makes.
pub fn compiler_settings() -> BTreeMap<OsString, OsString> {
    let is_flag = |name: &str| name.ends_with("RUSTFLAGS") || name.starts_with("CARGO_PROFILE_RELEASE_");
    env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_flag)).collect()
}

fn host(compiler: &str) -> &str {
    compiler.lines().find_map(|line| line.strip_prefix("host: ")).unwrap_or_default()
}

/// The linker's flag that makes programs look for the library by its name, not where it was when they were linked.
fn own_name(shared: &str) -> Option<String> {
    match shared.rsplit('.').next() {
        Some("so") => Some(format!("-Wl,-soname,{shared}")),
        Some("dylib") => Some(format!("-Wl,-install_name,@rpath/{shared}")),
        _ => None,
    }
}

/// Both libraries, and on Windows the import library.
fn products(Artifact { filenames, .. }: Artifact) -> anyhow::Result<Vec<PathBuf>> {
    let with = |extension| filenames.iter().filter(move |file| file.extension() == Some(extension));
    with("a").filter(|_| with("so").next().is_some()).try_for_each(|file| weaken_rust_symbols(file.as_std_path()))?;
    Ok(["so", "dylib", "dll", "a", "lib"].into_iter().flat_map(with).map(PathBuf::from).collect())
}

fn rustc(arguments: &[&str], dir: &Path) -> anyhow::Result<String> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let output = rustc.args(arguments).current_dir(dir).stdin(Stdio::null()).output();
    let output =
        output.ok().context("cannot run `rustc`, which builds the kernels; install Rust from https://rustup.rs")?;
    ensure!(output.status.success(), "rustc says:\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
}
