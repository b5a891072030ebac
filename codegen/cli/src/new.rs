//! `gearsmith new`: writes a first crate aside, and moves it into place when it is whole.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use gearsmith_codegen::Starter;

use crate::{console, sources};

/// Start a crate with a spec, a kernel and their tests
#[derive(Args)]
pub struct New {
    /// The crate's folder, which is new or empty
    path: PathBuf,

    /// The package's name. The default is the folder's
    #[arg(long)]
    name: Option<String>,
}

impl New {
    pub fn run(self) -> anyhow::Result<()> {
        let starter = Starter::new(&self.path, self.name.as_deref())?;
        let (dir, shown) = (starter.dir(), self.path.display());
        let cannot = || format!("cannot start a crate in `{shown}`");
        ensure_vacant(dir).with_context(cannot)?;

        // The folders that are missing appear in one step. One that exists stays, since a shell may stand in it.
        let base = dir.ancestors().find(|folder| folder.exists()).with_context(cannot)?;
        let staging = tempfile::Builder::new().prefix(".gearsmith-new").tempdir_in(base).with_context(cannot)?;
        starter.write(&staging.path().join(dir.strip_prefix(base)?), &sources::embedded())?;
        move_entries(staging.path(), base).with_context(cannot)?;
        let additions = starter.additions();
        console::print(format_args!("started `{}` in `{shown}`; try `cargo test` there{additions}", starter.name()))
    }
}

fn ensure_vacant(dir: &Path) -> anyhow::Result<()> {
    ensure!(!dir.is_file(), "it is a file");
    match fs::read_dir(dir).and_then(|mut entries| entries.next().transpose()) {
        Ok(Some(entry)) => bail!("it is not empty, but holds `{}`", entry.file_name().display()),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// Moves all that `from` holds, or else nothing.
fn move_entries(from: &Path, to: &Path) -> anyhow::Result<()> {
    let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<anyhow::Result<Vec<_>>>()?;
    for (moved, name) in names.iter().enumerate() {
        fs::rename(from.join(name), to.join(name)).inspect_err(|_| {
            names[..moved].iter().for_each(|name| _ = fs::rename(to.join(name), from.join(name)));
        })?;
    }
    Ok(())
}
