//! Temporary folders, and files that are written whole or not at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{self, Path};

use anyhow::Context;
use tempfile::TempDir;

/// It is removed when it is dropped.
pub fn temporary_folder() -> anyhow::Result<TempDir> {
    tempfile::tempdir().context("cannot create a temporary folder")
}

/// Has `write` fill a new file beside `path`, which then takes the place of `path`. Missing folders are created.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let attempt = || {
        let absolute = path::absolute(path)?;
        let folder = absolute.parent().unwrap_or(&absolute);
        fs::create_dir_all(folder)?;
        // A plain temporary file could be read by its owner alone.
        let staged = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        let mut file = BufWriter::new(staged.as_file());
        write(&mut file)?;
        file.flush()?;
        drop(file);
        anyhow::Ok(staged.persist(path).map(drop).map_err(|error| error.error)?)
    };
    attempt().with_context(|| cannot_write(path))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}
