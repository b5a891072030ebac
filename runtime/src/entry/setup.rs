//! Weights and sessions that are made for certain entries.

use std::path::Path;

use super::Entry;
use crate::definition::WeightsFile;
use crate::error::{Result, refuse};
use crate::{Session, SessionBuilder, View, Weights};

impl Weights {
    /// Maps the weights file of the library that has these entries, so that all processes share one copy and read only
    /// the pages that they use. Replace such a file by renaming another over it; it must not change while it is in use.
    ///
    /// A file that is truncated or another library's is an error. So is a damaged one of up to 16 MiB; to check every
    /// byte of a larger one, use [`Weights::from_bytes`].
    pub fn open(entries: &[&'static Entry], path: impl AsRef<Path>) -> Result<Self> {
        let (path, file) = (path.as_ref(), file_of(entries));
        let mapped = file.and_then(|file| Self::mapped(file, path));
        mapped.map_err(|error| error.within(format_args!("cannot load the weights in `{}`", path.display())))
    }

    /// The same from the bytes of such a file, which are all checked, and copied.
    pub fn from_bytes(entries: &[&'static Entry], bytes: &[u8]) -> Result<Self> {
        file_of(entries)
            .and_then(|file| Self::copied(file, bytes))
            .map_err(|error| error.within("cannot load the weights"))
    }

    /// Packs weights of an entry, by name, from tensors with any strides. Any float dtype serves for another.
    ///
    /// These are the weights that the spec gives only a shape, or replacements for those that it reads from files. Pack
    /// once for each layer, and one entry serves them all.
    pub fn pack(entry: &'static Entry, tensors: &[(&str, View<'_>)]) -> Result<Self> {
        entry.arrange("weight", entry.weights(), tensors.iter().copied())?;
        Self::packed(entry.definition, tensors)
    }
}

fn file_of(entries: &[&'static Entry]) -> Result<&'static WeightsFile> {
    match entries.iter().flat_map(|entry| entry.definition().weights).find_map(|weight| weight.stored) {
        Some((file, _)) => Ok(file),
        None => refuse!(Weights, "this library was built with no weights file"),
    }
}

impl SessionBuilder {
    /// Starts a session for the entries of one library, on the device that they ask for unless one was chosen.
    ///
    /// That is a GPU if they were built for CUDA, and either `device_id` is set, here or in their spec, or they were
    /// built for nothing else. To entries that have no CUDA kernels, `device_id` means nothing.
    pub fn build_for(self, entries: &[&'static Entry]) -> Result<Session> {
        self.build_among(&entries.iter().map(|entry| entry.definition).collect::<Vec<_>>())
    }
}
