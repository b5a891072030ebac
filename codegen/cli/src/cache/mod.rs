//! Builds packages in the user's cache. Those of one runtime share a target folder, so it is compiled once.

mod command;
mod contents;
mod zig;

use std::env;
use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use cargo_metadata::{Artifact, Message};
use gearsmith_codegen::{CacheMode, CacheOptions, Package};
use tempfile::TempDir;

use crate::{console, files};
pub use command::CacheCommand;
pub use zig::Zig;

/// The file that names a job's products. It is written after them.
const LIST: &str = "products";

/// A cache in use. The last command to let go of one trims it, so nothing is removed from under another.
pub struct Cache {
    dir: PathBuf,
    mode: CacheMode,
    limit: u64,
    /// The file on which each user of the cache holds a shared lock.
    users: Option<File>,
    _stand_in: Option<TempDir>,
}

/// A way to build a package.
pub struct CargoBuild {
    /// The package's subfolder for the products. It differs wherever they may.
    pub label: String,
    /// The triple to build for. `None` is this machine's, whatever Cargo's configuration says.
    pub target: Option<String>,
    /// What links it, unless that is the usual linker.
    pub zig: Option<Zig>,
    /// Cargo's subcommand, and what follows the usual flags.
    pub subcommand: &'static str,
    pub arguments: Vec<String>,
    /// Whether Cargo may hold a product of another package under the same name, and take it for fresh.
    pub shares_names: bool,
    /// The products among the files of what Cargo built last.
    pub products: fn(Artifact) -> anyhow::Result<Vec<PathBuf>>,
}

impl CargoBuild {
    /// An executable for this machine.
    fn program() -> Self {
        let products = |artifact: Artifact| Ok(artifact.executable.into_iter().map(PathBuf::from).collect());
        Self {
            label: "program".into(),
            target: None,
            zig: None,
            subcommand: "build",
            // With the features of a library's runtime, one build of that serves both unless they differ in `lto`.
            arguments: vec!["--features=gearsmith/capi".into()],
            shares_names: false,
            products,
        }
    }

    fn triple(&self) -> &str {
        self.target.as_deref().unwrap_or("host-tuple")
    }
}

pub fn digest(content: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    hasher.finish()
}

/// The folder that the environment names, or else the spec, or else the system.
pub fn folder(in_spec: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let chosen = env::var_os("GEARSMITH_CACHE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let dir = chosen.or(in_spec).or_else(|| Some(dirs::cache_dir()?.join("gearsmith")));
    Ok(path::absolute(dir.context("you have no cache folder; name one in GEARSMITH_CACHE")?)?)
}

impl Cache {
    pub fn open(CacheOptions { dir, mode }: CacheOptions) -> anyhow::Result<Self> {
        let limit = contents::limit()?;
        if mode == CacheMode::Disable {
            let stand_in = files::temporary_folder()?;
            return Ok(Self { dir: stand_in.path().into(), mode, limit, users: None, _stand_in: Some(stand_in) });
        }
        let dir = folder(dir)?;
        // A cache that cannot be written to may still have the products. As in Cargo, a lack of locks is no error.
        let users = fs::create_dir_all(&dir).and_then(|()| users(&dir)).ok().inspect(|users| _ = users.lock_shared());
        Ok(Self { dir, mode, limit, users, _stand_in: None })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The folder of a model that Python has compiled, which is used now.
    pub fn model(&self, digest: u64) -> PathBuf {
        let dir = self.dir.join(format!("models/{digest:016x}"));
        contents::touch(&dir);
        dir
    }

    /// Builds a package's executable for this machine.
    pub fn build_program(&self, package: &Package) -> anyhow::Result<PathBuf> {
        self.build(package, &CargoBuild::program())?.pop().context("Cargo built no program")
    }

    /// The products of a job. A self-contained package is built only once, and then needs no Cargo.
    pub fn build(&self, package: &Package, job: &CargoBuild) -> anyhow::Result<Vec<PathBuf>> {
        let dir = package.dir.join(&job.label);
        [&package.dir, &package.runtime_dir].into_iter().for_each(|item| contents::touch(item));
        let kept = || listed(&dir).filter(|_| package.self_contained && self.mode != CacheMode::Force);
        if let Some(products) = kept() {
            return Ok(products);
        }
        let cannot_write = || format!("cannot write to `{}`", self.dir.display());
        let lock = lock_file(&self.dir.join("lock")).with_context(cannot_write)?;
        // As in Cargo, a file system without locks is no error.
        let _ = lock.lock();
        if let Some(products) = kept() {
            return Ok(products);
        }
        console::say(format_args!("building in `{}`", self.dir.display()));
        if job.shares_names || self.mode == CacheMode::Force {
            let root = File::options().append(true).open(package.dir.join("src/lib.rs"));
            root.and_then(|root| root.set_modified(SystemTime::now())).with_context(cannot_write)?;
        }
        let target = package.runtime_dir.join("target");
        let doing = if target.exists() { "compiling the kernels" } else { "compiling the runtime and the kernels" };
        keep(&console::with_progress(doing, || compile(&package.dir, &target, job))?, &dir)
            .with_context(cannot_write)?;
        if package.self_contained {
            clean(&package.dir, &target, job);
        }
        listed(&dir).with_context(cannot_write)
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        let Some(users) = &self.users else { return };
        let _ = users.unlock();
        if !matches!(users.try_lock(), Err(TryLockError::WouldBlock))
            && let Err(error) = contents::trim(&self.dir, self.limit)
        {
            console::say(format_args!("warning: the cache stays over its limit: {error:#}"));
        }
    }
}

fn users(dir: &Path) -> io::Result<File> {
    lock_file(&dir.join("users.lock"))
}

fn lock_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

fn listed(dir: &Path) -> Option<Vec<PathBuf>> {
    let products: Vec<PathBuf> = fs::read_to_string(dir.join(LIST)).ok()?.lines().map(|name| dir.join(name)).collect();
    products.iter().all(|product| product.is_file()).then_some(products)
}

/// Copies files into `dir`, each under its own name only when it is whole.
fn keep(built: &[PathBuf], dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    let (staged, mut list) = (dir.join("staged"), String::new());
    for path in built {
        let name = path.file_name().unwrap_or_default();
        fs::copy(path, &staged).and_then(|_| fs::rename(&staged, dir.join(name)))?;
        list += &format!("{}\n", name.display());
    }
    fs::write(&staged, list).and_then(|()| fs::rename(&staged, dir.join(LIST)))
}

fn cargo(dir: &Path, target: &Path, arguments: &[&str]) -> anyhow::Result<Output> {
    run(Command::new(env::var_os("CARGO").unwrap_or("cargo".into())), dir, target, arguments)
}

fn run(mut cargo: Command, dir: &Path, target: &Path, arguments: &[&str]) -> anyhow::Result<Output> {
    cargo.args(arguments).current_dir(dir).stdin(Stdio::null());
    // The job alone names the target, whatever the user is cross-compiling for.
    cargo.env("CARGO_TARGET_DIR", target).env_remove("CARGO_BUILD_TARGET");
    cargo.output().context("cannot run `cargo`, which builds the kernels; install Rust from https://rustup.rs")
}

/// Removes a package's own files from the target folder, where they would outlive it. A failure only costs space.
fn clean(dir: &Path, target: &Path, job: &CargoBuild) {
    let (name, triple) = (dir.file_name().unwrap_or_default().to_string_lossy(), job.triple());
    let _ = cargo(dir, target, &["clean", "--release", "--offline", "--target", triple, "--package", &name]);
}

fn compile(dir: &Path, target: &Path, job: &CargoBuild) -> anyhow::Result<Vec<PathBuf>> {
    let cargo = |arguments: &[&str]| cargo(dir, target, arguments);
    let mut arguments = vec![job.subcommand, "--release", "--message-format=json-render-diagnostics"];
    let triple = job.zig.as_ref().map_or(job.triple().into(), |zig| format!("{}.2.{}", job.triple(), zig.glibc));
    arguments.extend(["--target", &triple]);
    // Each new package is resolved anew, which should not take a network if its dependencies are at hand.
    if cargo(&["fetch", "--offline"])?.status.success() || cargo(&["fetch"])?.status.success() {
        arguments.push("--offline");
    }
    arguments.extend(job.arguments.iter().map(String::as_str));
    let output = job.zig.as_ref().map_or_else(|| cargo(&arguments), |zig| run(zig.cargo(), dir, target, &arguments))?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cannot build `{}`; Cargo says:\n{}", dir.display(), log.trim_end());

    let artifacts = Message::parse_stream(&output.stdout[..]).flatten().filter_map(|message| match message {
        Message::CompilerArtifact(artifact) => Some(artifact),
        _ => None,
    });
    artifacts
        .last()
        .map(job.products)
        .transpose()?
        .filter(|products| !products.is_empty())
        .context("Cargo built nothing")
}
