//! The front ends, which read what users write into checked entries.

#[doc(hidden)]
pub mod ascend;
mod attributes;
mod image;
pub(crate) mod kernel;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;
pub(crate) mod registry;
mod shapes;
pub(crate) mod spec;

use self::registry::Package;
use self::spec::{Compilation, Spec, SpecFiles};
use crate::bank::calibration::Calibrations;
use crate::bank::{self, Banked, Calibrated, Lookup, Switches, Tuning};
use crate::diagnostics::Diagnostics;

/// Reads a spec with the fusions that its bank has chosen. The diagnostics beside it are warnings and notes.
pub(crate) fn read(
    compilation: &Compilation<'_>,
    packages: &[Package],
    files: &mut dyn SpecFiles,
) -> Result<(Spec, Tuning, Diagnostics), Diagnostics> {
    let read = |banked: Banked<'_>, files: &mut dyn SpecFiles| {
        let mut diagnostics = Diagnostics::default();
        match spec::read(compilation, banked, packages, files, &mut diagnostics) {
            Some(spec) if !diagnostics.has_errors() => Ok((spec, diagnostics)),
            _ => Err(diagnostics),
        }
    };
    let (spec, diagnostics) = read((&Switches::new(), &Calibrations::new()), files)?;
    let paths = bank::paths(compilation.name, compilation.bank_folder, &spec.entries);
    let (lookup, searched) = (Lookup::load(&paths, &spec.entries, files)?, compilation.searched());
    let is_calibrating = compilation.study.is_some_and(|study| study.is_calibrating);
    let mut faults = Diagnostics::default();
    let calibrations =
        if is_calibrating { Calibrations::new() } else { lookup.calibrations(&spec.entries, &mut faults) };
    if faults.has_errors() {
        return Err(diagnostics.and(faults));
    }
    let lookup = if is_calibrating || searched.is_some() { Lookup::default() } else { lookup };
    let is_asked = !lookup.is_empty() || compilation.study.is_some();
    let keyed = spec.entries.iter().filter(|_| is_asked);
    let keys = keyed.map(|entry| (entry.name.value.clone(), bank::graph_key(entry))).collect();

    // A bank knows an entry by its default graph, so one that tuning has changed is read twice.
    let switches = searched.cloned().unwrap_or_else(|| lookup.switches(&spec.entries));
    let (mut spec, mut diagnostics) = match switches.is_empty() && calibrations.is_empty() {
        true => (spec, diagnostics),
        false => read((&switches, &calibrations), files)?,
    };
    let taken = spec.entries.iter_mut().filter(|_| is_calibrating);
    let calibrated = taken.map(|entry| (entry.name.value.clone(), Calibrated::take(entry))).collect();
    compilation.study.map_or(Ok(()), |study| study.apply(&mut spec.entries))?;
    spec.entries.iter().for_each(|entry| ascend::check_chip(entry, &mut diagnostics));
    Ok((spec, Tuning { paths, keys, lookup, calibrated }, diagnostics))
}
