//! Reads and changes the file of a bank.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use gearsmith_core::limits;

use super::files::{self, cannot, resolve};
use super::output::lock;
use crate::bank::Bank;
use crate::diagnostics::Diagnostics;

impl Bank {
    /// It is empty if there is no file.
    pub fn open(path: &Path) -> Result<Self, Diagnostics> {
        if path.exists() { Self::parse(&files::read(path)?) } else { Ok(Self::default()) }
    }

    /// Changes the file as it is now, whatever another tuner has added. It is replaced whole or not at all, and never
    /// if it is damaged.
    pub fn update(path: &Path, change: impl FnOnce(&mut Self)) -> Result<(), Diagnostics> {
        let real = resolve(path);
        let folder = real.parent().unwrap_or(&real);
        fs::create_dir_all(folder).map_err(cannot("create", folder))?;
        let _lock = lock(folder);
        let mut bank = Self::open(path)?;
        change(&mut bank);
        let (text, staged) = (bank.to_string(), folder.join(".gearsmith-bank"));
        if text.len() > limits::SOURCE_BYTES {
            let most = limits::SOURCE_BYTES >> 20;
            return Err(Diagnostics::of(format!(
                "`{}` would be over the limit of {most} MiB; tune with `--prune`",
                path.display()
            )));
        }
        // What a killed run left there may be a link.
        let _ = fs::remove_file(&staged);
        let written = File::create_new(&staged)
            .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.sync_all()));
        written
            .and_then(|()| fs::rename(&staged, &real))
            .inspect_err(|_| _ = fs::remove_file(&staged))
            .map_err(cannot("write", path))
    }
}
