//! Tuning banks: what a build takes from them, and what the commands that measure need to know of a build.

pub(crate) mod calibration;
mod format;
mod keys;
mod lookup;
mod survey;

use std::collections::HashMap;
use std::path::Path;

pub use self::format::{Bank, Key, Kind, Line};
pub(crate) use self::keys::{described, graph_key, structure};
pub(crate) use self::lookup::Lookup;
pub use self::survey::{Buffer, Calibrated, Case, Roundable, SampledInput, StepGroup, Study, Subject, Survey};
use crate::ir::Entry;
pub use crate::options::{Pictures, Precision, SampleForm, Samples, Switch};

/// What tuning has changed in each entry, by name.
pub type Switches = HashMap<String, Vec<Switch>>;

/// What a bank changes in how a spec is read.
pub(crate) type Banked<'a> = (&'a Switches, &'a calibration::Calibrations);

/// What a build has to do with its banks.
pub(crate) struct Tuning {
    pub paths: [String; 2],
    /// The key of each entry. There are none if the banks have no lines, unless the build is for measuring.
    pub keys: HashMap<String, Key>,
    pub lookup: Lookup,
    /// In a build for `calibrate`, by the name of the entry.
    pub calibrated: HashMap<String, Calibrated>,
}

/// It names the folder of the banks where no option does.
pub(crate) const VARIABLE: &str = "TUNE_BANK_PATH";

/// The folder that [`VARIABLE`] names. Only drivers call this, since the generator is pure.
pub(crate) fn folder_from_environment() -> Option<String> {
    Some(std::path::absolute(std::env::var_os(VARIABLE)?).ok()?.to_string_lossy().into_owned())
}

/// The files of operator tuning and of subgraph tuning, from the spec's folder. The first entry to name a folder decides.
pub(crate) fn paths(name: &str, folder: Option<&str>, entries: &[Entry]) -> [String; 2] {
    ["ge.op_bank_path", "ge.mdl_bank_path"].map(|key| {
        let folder = entries.iter().find_map(|entry| entry.options.bank_folder(key)).or(folder);
        Path::new(folder.unwrap_or_default()).join(format!("{name}.bank")).to_string_lossy().into_owned()
    })
}
