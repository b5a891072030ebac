//! Weights and sessions that are made for certain entries.

use std::path::Path;

use super::Entry;
use crate::definition::{Supply, Weight, WeightsFile};
use crate::error::{Result, refuse};
use crate::weights::{Loaded, Loader};
use crate::{Session, SessionBuilder, View, Weights};

impl Weights {
    /// Reads the weights file of the library that has these entries, and checks every byte. What happens to the file
    /// afterwards changes nothing.
    ///
    /// Any file serves that has the library's weights by name, shape and format, as one of a retrained model does.
    pub fn open(entries: &[&'static Entry], path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        load(entries, Some(path), |loader, library| (loader.read)(library, path))
    }

    /// The same, but maps the file, so that all processes share one copy.
    ///
    /// # Safety
    /// Nothing writes to the file or truncates it, as `cp` would, while these weights or any session or plan that has
    /// them lives. Renaming another file over it is safe.
    pub unsafe fn map(entries: &[&'static Entry], path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // SAFETY: the caller keeps the file as it is for as long as the mapping has an owner.
        load(entries, Some(path), |loader, library| unsafe { (loader.map)(library, path) })
    }

    /// The same as [`Weights::open`] from the bytes of such a file, which are copied.
    pub fn from_bytes(entries: &[&'static Entry], bytes: &[u8]) -> Result<Self> {
        load(entries, None, |loader, library| (loader.copy)(library, bytes))
    }

    /// Packs weights of an entry, by name, from tensors with any strides. Any float dtype serves for another.
    ///
    /// These are the weights that the spec gives only a shape, or replacements for those that it reads from files. Pack
    /// once for each layer, and one entry serves them all.
    ///
    /// A session's first plan folds a replacement into each weight that the build made from the original. Another value
    /// for a weight that became code is an error.
    pub fn pack(entry: &'static Entry, tensors: &[(&str, View<'_>)]) -> Result<Self> {
        let fixed = entry.definition.sources().filter(|source| source.fixed.is_some()).map(|source| source.name);
        entry.arrange("weight", entry.weights().chain(fixed), tensors.iter().copied())?;
        entry.linked.loader.map_or_else(|| Ok(Self::default()), |loader| (loader.pack)(entry.definition, tensors))
    }
}

fn load(
    entries: &[&'static Entry],
    path: Option<&Path>,
    load: impl FnOnce(&Loader, &WeightsFile) -> Result<Loaded>,
) -> Result<Weights> {
    let loaded = file_of(entries).and_then(|(loader, library)| Ok(Weights::of_file(library, load(loader, library)?)));
    let place = path.map(|path| format!(" in `{}`", path.display())).unwrap_or_default();
    loaded.map_err(|error| error.within(format_args!("cannot load the weights{place}")))
}

fn file_of(entries: &[&'static Entry]) -> Result<(&'static Loader, &'static WeightsFile)> {
    let file = |weight: &Weight| if let Supply::File(file, _) = weight.supply { Some(file) } else { None };
    match entries.iter().find_map(|entry| entry.linked.loader.zip(entry.definition.weights.iter().find_map(file))) {
        Some(found) => Ok(found),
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
