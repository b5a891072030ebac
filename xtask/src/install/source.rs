//! The working tree as users get it: a git repository, or the archives of `cargo package`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};
use tempfile::TempDir;
use toml_writer::ToTomlValue;

use crate::{LIBRARIES, cargo, root, run};

pub const COMMAND: &str = "gearsmith-cli";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Route {
    /// A repository of the working tree, by its URL
    Git,
    /// What `cargo package` makes, unpacked
    Package,
}

pub struct Source {
    route: Route,
    dir: TempDir,
}

impl Source {
    pub fn new(route: Route) -> Result<Self> {
        let source = Self { route, dir: tempfile::Builder::new().prefix("gearsmith-trial-").tempdir()? };
        match route {
            Route::Git => commit(source.dir.path())?,
            Route::Package => unpack(source.dir.path())?,
        }
        Ok(source)
    }

    /// What `cargo install` needs to find the command.
    pub fn install_arguments(&self) -> Vec<String> {
        match self.route {
            Route::Git => vec!["--locked".into(), format!("--git={}", self.url()), COMMAND.into()],
            Route::Package => {
                let patches = self.patches().map(|patch| format!("--config=patch.crates-io.{patch}"));
                patches.chain([format!("--path={}", self.dir.path().join(COMMAND).display())]).collect()
            }
        }
    }

    /// The end of the manifest of a crate that needs the runtime, and the generator in its build script.
    pub fn dependencies(&self) -> String {
        let (origin, patches) = match self.route {
            Route::Git => (format!("git = {}", self.url().to_toml_value()), String::new()),
            Route::Package => ("version = '*'".into(), self.patches().map(|patch| patch + "\n").collect()),
        };
        format!(
            "[dependencies]\ngearsmith = {{ {origin} }}\n\
             [build-dependencies]\ngearsmith-codegen = {{ {origin} }}\n\
             [patch.crates-io]\n{patches}"
        )
    }

    /// Removes it, with the copies that Cargo has made.
    pub fn remove(self) -> Result<()> {
        self.remove_cargos_copies()?;
        Ok(fs::remove_dir_all(self.dir.path())?)
    }

    fn url(&self) -> String {
        format!("file:///{}", self.dir.path().to_string_lossy().replace('\\', "/").trim_start_matches('/'))
    }

    /// The packages name each other by version, and are on no registry.
    fn patches(&self) -> impl Iterator<Item = String> {
        let path = |package| self.dir.path().join(package).display().to_string().to_toml_value();
        LIBRARIES.into_iter().map(move |package| format!("{package}.path = {}", path(package)))
    }

    /// Cargo names them after the repository's folder, whose name is random.
    fn remove_cargos_copies(&self) -> io::Result<()> {
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        let start = format!("{}-", self.dir.path().file_name().unwrap_or_default().display());
        let folders = home.iter().flat_map(|home| ["git/db", "git/checkouts"].map(|folder| home.join(folder)));
        let entries = folders.flat_map(fs::read_dir).flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&start))
            .try_for_each(|entry| fs::remove_dir_all(entry.path()))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // This follows a failure, which has its own message.
        let _ = self.remove_cargos_copies();
    }
}

/// Makes a repository of every file that git does not ignore, committed or not.
fn commit(dir: &Path) -> Result<()> {
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=xtask", "-c", "user.email=", "-c", "commit.gpgsign=false", "--git-dir"]);
        git.arg(dir.join(".git")).arg("--work-tree").arg(root()).args(line.split(' '));
        // In a hook, this would name the checkout's own index.
        run(git.current_dir(root()).env_remove("GIT_INDEX_FILE"))
    };
    ["init --quiet", "add --all", "commit --quiet --no-verify --message=Trial", "config --unset core.worktree"]
        .into_iter()
        .try_for_each(git)
}

/// Packages each crate, and unpacks it into a folder of its name.
fn unpack(dir: &Path) -> Result<()> {
    let (packages, target) = (|| LIBRARIES.into_iter().chain([COMMAND]), tempfile::tempdir()?);
    let mut package = cargo();
    package.args(["package", "--allow-dirty", "--no-verify", "--no-metadata", "--target-dir"]).arg(target.path());
    run(package.args(packages().flat_map(|package| ["--package", package])))?;
    for entry in fs::read_dir(target.path().join("package"))? {
        let archive = entry?.path();
        let name = archive.file_name().unwrap_or_default().to_string_lossy();
        let is_its = |package: &&str| {
            let version = name.strip_prefix(&format!("{package}-")).filter(|_| name.ends_with(".crate"));
            version.is_some_and(|version| version.starts_with(|first: char| first.is_ascii_digit()))
        };
        let Some(folder) = packages().find(is_its).map(|package| dir.join(package)) else { continue };
        fs::create_dir(&folder)?;
        run(Command::new("tar").args(["--strip-components=1", "-xzf"]).arg(&archive).current_dir(folder))
            .with_context(|| format!("cannot unpack `{name}`"))?;
    }
    Ok(())
}
