//! The front ends, which read what users write into checked entries.

#[doc(hidden)]
pub mod ascend;
mod attributes;
pub(crate) mod kernel;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
pub(crate) mod registry;
mod shapes;
pub(crate) mod spec;

use self::registry::Package;
use self::spec::{Compilation, Spec, SpecFiles};
use crate::bank::{self, Lookup, Switches, Tuning};
use crate::diagnostics::Diagnostics;

/// Reads a spec with the fusions that its bank has chosen. The diagnostics beside it are warnings and notes.
pub(crate) fn read(
    compilation: &Compilation<'_>,
    packages: &[Package],
    files: &mut dyn SpecFiles,
) -> Result<(Spec, Tuning, Diagnostics), Diagnostics> {
    let read = |switches: &Switches, files: &mut dyn SpecFiles| {
        let mut diagnostics = Diagnostics::default();
        match spec::read(compilation, switches, packages, files, &mut diagnostics) {
            Some(spec) if !diagnostics.has_errors() => Ok((spec, diagnostics)),
            _ => Err(diagnostics),
        }
    };
    let (spec, diagnostics) = read(&Switches::new(), files)?;
    let paths = bank::paths(compilation.name, compilation.bank_folder, &spec.entries);
    let (lookup, searched) = (Lookup::load(&paths, &spec.entries, files)?, compilation.searched());
    let lookup = if searched.is_some() { Lookup::default() } else { lookup };
    let is_asked = !lookup.is_empty() || compilation.study.is_some();
    let keyed = spec.entries.iter().filter(|_| is_asked);
    let keys = keyed.map(|entry| (entry.name.value.clone(), bank::graph_key(entry))).collect();

    // A bank knows an entry by its default graph, so one that tuning has changed is read twice.
    let switches = searched.cloned().unwrap_or_else(|| lookup.switches(&spec.entries));
    let (mut spec, mut diagnostics) = if switches.is_empty() { (spec, diagnostics) } else { read(&switches, files)? };
    compilation.study.map_or(Ok(()), |study| study.apply(&mut spec.entries))?;
    spec.entries.iter().for_each(|entry| ascend::check_chip(entry, &mut diagnostics));
    Ok((spec, Tuning { paths, keys, lookup }, diagnostics))
}
