//! What `gearsmith calibrate` leaves in a bank: a line for each weight, which holds on every machine.

use std::collections::HashMap;
use std::fmt::Write;
use std::rc::Rc;

use gearsmith_core::weights_file::checksum;

use super::{Key, Kind, Lookup, structure};
use crate::diagnostics::Diagnostics;
use crate::ir::Entry;
use crate::options::{Calibration, Precision};

/// By the name of the entry.
pub(crate) type Calibrations = HashMap<String, Calibration>;

/// The key of an entry that no bank has changed. Each weight's line has this key, with the weight's name as its shape.
/// Errors depend on the values of the weights, so the key covers those.
pub(crate) fn key(entry: &Entry) -> Key {
    let mut content = structure(entry);
    for data in entry.graph.weights().filter_map(|(_, weight)| weight.data.as_ref()) {
        let _ = write!(content, " {}", checksum(&data.bytes));
    }
    Key::new(Kind::Weight, &content, String::new())
}

impl Lookup {
    pub(crate) fn calibrations(&self, entries: &[Entry], diagnostics: &mut Diagnostics) -> Calibrations {
        let (has_any, mut all) = (self.lines.keys().any(|key| key.kind == Kind::Weight), Calibrations::new());
        for entry in entries {
            let content = has_any.then(|| key(entry).content);
            let keys =
                self.lines.keys().filter(|key| key.kind == Kind::Weight && Some(&key.content) == content.as_ref());
            let own = keys.filter_map(|key| Some((key.shape.clone(), self.tuning(key, Precision::parse)?)));
            let own: HashMap<_, _> = own.filter(|(_, precision)| entry.options.follows(precision)).collect();
            if let Some(folder) = entry.options.calibration_folder().filter(|_| own.is_empty() && entry.has_model()) {
                let (name, place) = (&entry.name.value, folder.place());
                if entry.options.is_quantized() {
                    let message = format!("the bank has no scales for `{name}` as it is now");
                    diagnostics.error(&place, message).help(format!(
                        "`gearsmith calibrate` with the same options finds them, from the samples in `{folder}`"
                    ));
                } else {
                    diagnostics.error(&place, "`calibration` needs `quantize`").help("set that to `int8`");
                }
            }
            all.extend((!own.is_empty()).then(|| (entry.name.value.clone(), Rc::new(own))));
        }
        all
    }
}
