//! Options: one table of every key, and the values that a spec, a config or flags have given them.

mod converters;
mod files;
mod fusions;
mod nodes;
#[cfg(test)]
mod page;
mod precision;
mod samples;
mod streams;
mod table;
#[cfg(test)]
mod tests;
mod tuning;
mod values;

use std::collections::BTreeMap;
use std::rc::Rc;

use gearsmith_core::{DType, OnMiss, limits};

use self::files::Row;
pub(crate) use self::fusions::Fusion;
pub(crate) use self::nodes::{Kept, Label};
pub(crate) use self::precision::Calibration;
pub use self::precision::Precision;
pub use self::samples::{Pictures, SampleForm, Samples};
pub(crate) use self::table::{Entry, Fate, entries};
pub use self::tuning::Switch;
pub(crate) use self::tuning::UNTUNED;
use self::values::OptionValue;
#[cfg(feature = "onnx")]
pub(crate) use self::values::blocks;
pub(crate) use self::values::not_a_value;
use crate::diagnostics::{Diagnostics, Severity, nearest};
use crate::source::{Place, Text};
use crate::span::{Span, fold};

/// The options that have been set, each validated. A getter gives the default for one that has not.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    values: BTreeMap<&'static str, OptionValue>,
    /// The key and the value of each, as they were written.
    written: BTreeMap<&'static str, [Text; 2]>,
    /// The content of each file that has been read.
    files: BTreeMap<&'static str, Rc<[Row]>>,
    /// What subgraph tuning has changed.
    pub switches: Vec<Switch>,
    pub calibration: Calibration,
    /// What a converter's settings say of quantisation, beside the options that they imply.
    pub kept: Kept,
    pub samples: Option<Rc<Samples>>,
}

/// The instruction sets that can be left out, as the runtime's `Isa` names them.
pub(crate) const ISAS: [&str; 3] = ["Neon", "Avx2", "Avx512"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Specialize {
    Auto,
    Always,
    Never,
}

impl Options {
    /// Sets the option that `key` names, replacing any earlier value, and says so if it will have no effect.
    pub fn set(&mut self, key: &Text, value: &Text, diagnostics: &mut Diagnostics) {
        let name = Span::new(key);
        let Some(entry) = find(&key.value) else {
            let help = match nearest(&key.value, Self::keys()) {
                Some(known) => format!("did you mean `{known}`?"),
                None => "docs/options.md lists every option".into(),
            };
            diagnostics.warning(&key.place, format!("unknown option `{name}` is ignored")).help(help);
            return;
        };
        if entry.refuses(value) {
            return entry.refuse(key, Severity::Error, diagnostics);
        }
        let written = [key.clone(), Span::new(value).unquoted().to_text()];
        let Some(value) = entry.values.parse(name, Span::new(value).unquoted(), diagnostics) else { return };
        match entry.fate {
            Fate::Honoured | Fate::ForModels | Fate::Mapped | Fate::Refused => {}
            Fate::NoEffect => {
                diagnostics
                    .report(Severity::Note, &key.place, format!("`{name}` has no effect here"))
                    .help(entry.meaning);
            }
            Fate::Shapes => {
                let help = format!("write it in an entry, as `{}`", entry.key());
                diagnostics.error(&key.place, format!("`{name}` describes shapes, so it is not an option")).help(help);
            }
        }
        self.values.insert(entry.key(), value);
        self.written.insert(entry.key(), written);
        self.files.remove(entry.key());
    }

    /// Sets an option that a setting of a converter at this place stands for, unless it has been set.
    pub fn imply(&mut self, key: &str, value: &str, place: &Place, diagnostics: &mut Diagnostics) {
        if self.get(key).is_none() {
            let [key, value] = [key, value].map(|text| Text { value: text.into(), place: place.clone() });
            self.set(&key, &value, diagnostics);
        }
    }

    /// What holds for an imported config unless it says otherwise.
    pub fn of_a_config() -> Self {
        Self { values: [("on_miss", OptionValue::Word("error"))].into(), ..Self::default() }
    }

    /// Both sets of options. Where both have a key, `other` wins.
    pub fn and(mut self, other: &Self) -> Self {
        self.files.retain(|key, _| !other.values.contains_key(key));
        self.values.extend(other.values.clone());
        self.written.extend(other.written.clone());
        self.files.extend(other.files.clone());
        self
    }

    /// The value of an option as it was written, so that messages can point into it.
    pub fn span(&self, key: &str) -> Option<Span<'_>> {
        self.get(key).and(self.written.get(key)).map(|[_, value]| Span::new(value))
    }

    /// The keys that were given, but mean nothing without a model.
    pub fn only_for_models(&self) -> impl Iterator<Item = &Text> {
        entries()
            .filter(|entry| matches!(entry.fate, Fate::ForModels | Fate::Mapped))
            .filter_map(|entry| Some(&self.written.get(entry.key())?[0]))
    }

    /// Makes an option as if it had not been set. Returns what it was.
    pub fn unset(&mut self, key: &str) -> Option<String> {
        self.values.remove(key).and(self.written.remove(key)).map(|[_, value]| value.value)
    }

    pub fn is_given(&self, key: &str) -> bool {
        self.written.contains_key(key)
    }

    pub fn is_known(key: &str) -> bool {
        find(key).is_some()
    }

    /// Every key and alias.
    fn keys() -> impl Iterator<Item = &'static str> {
        entries().flat_map(|entry| entry.names).copied()
    }

    /// Whether a row's result must depend on that row alone.
    pub fn deterministic(&self) -> bool {
        self.is("deterministic", "true") || self.is("deterministic_level", "1")
    }

    /// What `precision_mode` stores the weights of contractions as, unless they stay as they come.
    pub fn weight_dtype(&self) -> Option<DType> {
        match self.precision_mode()? {
            "enforce_fp32" | "preferred_fp32" => Some(DType::F32),
            "enforce_fp16" | "preferred_optimal" => Some(DType::F16),
            "enforce_bf16" => Some(DType::BF16),
            _ => None,
        }
    }

    /// The dtype that `precision_mode` gives a model's activations, unless they stay as the model has them.
    pub fn activation_dtype(&self) -> Option<DType> {
        self.weight_dtype().filter(|_| self.precision_mode() != Some("preferred_optimal"))
    }

    fn precision_mode(&self) -> Option<&str> {
        self.text("precision_mode").or(self.is("fp16", "true").then_some("preferred_optimal"))
    }

    pub fn binds_by_position(&self) -> bool {
        self.is("ge.dynamicNodeType", "1")
    }

    pub fn guard_zones(&self) -> bool {
        let names_oom =
            |row: &Row| Span::new(&row.value).split(',').any(|word| word.as_str().eq_ignore_ascii_case("oom"));
        self.get("ge.opDebugLevel").is_some_and(|level| !level.is("0"))
            || self.rows("op_debug_config").iter().any(names_oom)
    }

    /// Whether the build is to tell of each pass, and of each fusion.
    pub fn logs(&self) -> [bool; 2] {
        [self.is("log", "info") || self.is("log", "debug"), self.is("log", "debug")]
    }

    pub fn debug_dir(&self) -> Option<&str> {
        self.text("ge.debugDir")
    }

    /// `None` leaves it to the driver.
    pub fn external_weights(&self) -> Option<bool> {
        self.get("ge.externalWeight").map(|value| value.is("true"))
    }

    /// The cap on threads.
    pub fn cores(&self) -> Option<usize> {
        self.count("cores")
    }

    /// `None` leaves it to the default, which is the fallback in a spec and an error in an imported config.
    pub fn on_miss(&self) -> Option<OnMiss> {
        self.get("on_miss").map(|value| if value.is("fallback") { OnMiss::Fallback } else { OnMiss::Error })
    }

    /// Whether to build only the fallback, whatever gears are given.
    pub fn generalized(&self) -> bool {
        self.is("ge.shape_generalized_build_mode", "shape_generalized")
    }

    pub fn specialize(&self) -> Specialize {
        match self.text("specialize") {
            Some("always") => Specialize::Always,
            Some("never") => Specialize::Never,
            _ => Specialize::Auto,
        }
    }

    /// Whether `isas` has this one of [`ISAS`].
    pub fn has_isa(&self, isa: &str) -> bool {
        !matches!(self.get("isas"), Some(OptionValue::List(isas)) if !isas.iter().any(|own| isa.eq_ignore_ascii_case(own)))
    }

    pub fn max_kernels(&self) -> usize {
        self.count("max_kernels").unwrap_or(limits::KERNELS)
    }

    /// Operator packages, with the one that wins a name first.
    pub fn load_priority(&self) -> &[String] {
        match self.get("load_priority") {
            Some(OptionValue::List(packages)) => packages,
            _ => &[],
        }
    }

    /// Whether values that are never live together may share a buffer.
    pub fn reuse_memory(&self) -> bool {
        !self.is("ge.exec.disableReuseMemory", "true")
    }

    /// No machine has more GPUs than this can number, so a larger value is as wrong as the largest.
    pub fn device_id(&self) -> Option<u16> {
        self.count("device_id").map(|id| id.try_into().unwrap_or(u16::MAX))
    }

    /// Compute capabilities, as 90 for 9.0.
    pub fn cuda_architectures(&self) -> Vec<u32> {
        match self.get("cuda_arch") {
            Some(OptionValue::List(names)) if !names.is_empty() => {
                names.iter().filter_map(|name| name.strip_prefix("sm_")?.parse().ok()).collect()
            }
            _ => vec![80, 90],
        }
    }

    pub fn allow_tf32(&self) -> bool {
        self.is("allow_tf32", "true")
    }

    pub fn enable_cuda_graph(&self) -> bool {
        self.is("enable_musa_graph", "true")
    }

    /// The most gears that Ascend's tools take for the chip that `ge.socVersion` names.
    pub fn gear_limit(&self) -> usize {
        if self.is_chip("950") { 256 } else { 100 }
    }

    /// Whether `ge.socVersion` names a chip of `family`, such as "310P".
    pub fn is_chip(&self, family: &str) -> bool {
        self.chip().is_some_and(|chip| is_of_family(chip, family))
    }

    pub fn chip(&self) -> Option<&str> {
        self.text("ge.socVersion")
    }

    /// `enable`, `force` or `disable`.
    pub fn cache_mode(&self) -> Option<&str> {
        self.text("ge.op_compiler_cache_mode")
    }

    pub fn cache_dir(&self) -> Option<&str> {
        self.text("ge.op_compiler_cache_dir")
    }

    pub fn host_os(&self) -> Option<&str> {
        self.text("ge.host_env_os")
    }

    pub fn host_cpu(&self) -> Option<&str> {
        self.text("ge.host_env_cpu")
    }

    /// A choice in its usual spelling, or a text.
    pub fn text(&self, key: &str) -> Option<&str> {
        match self.get(key)? {
            OptionValue::Word(word) => Some(word),
            OptionValue::Text(text) => Some(text),
            OptionValue::Number(_) | OptionValue::List(_) => None,
        }
    }

    fn get(&self, key: &str) -> Option<&OptionValue> {
        debug_assert!(
            entries().any(
                |entry| entry.key() == key && matches!(entry.fate, Fate::Honoured | Fate::ForModels | Fate::Mapped)
            ),
            "`{key}` is not honoured"
        );
        self.values.get(key)
    }

    fn is(&self, key: &str, word: &str) -> bool {
        self.get(key).is_some_and(|value| value.is(word))
    }

    pub fn count(&self, key: &str) -> Option<usize> {
        let Some(OptionValue::Number(count)) = self.get(key) else { return None };
        Some(usize::try_from(*count).unwrap_or(usize::MAX))
    }
}

impl Entry {
    pub fn refuses(&self, value: &Text) -> bool {
        self.fate == Fate::Refused && !self.values.has(Span::new(value))
    }

    /// Says why this option cannot be accepted.
    pub fn refuse(&self, key: &Text, severity: Severity, diagnostics: &mut Diagnostics) {
        let message = format!("Gearsmith cannot build with `{}`, since ignoring it would change results", key.value);
        diagnostics.report(severity, &key.place, message).help(self.meaning);
    }
}

/// The entry that has `key` among its names, in any letter case and with `-` for `_`.
pub(crate) fn find(key: &str) -> Option<&'static Entry> {
    let key: String = key.chars().map(fold).map(|c| if c == '-' { '_' } else { c }).collect();
    entries().find(|entry| entry.names.iter().any(|name| name.eq_ignore_ascii_case(&key)))
}

/// Whether `chip`, such as "Ascend310P3", is of `family`, such as "310P".
pub(crate) fn is_of_family(chip: &str, family: &str) -> bool {
    let chip = chip.to_uppercase();
    // The 310P was first called 710. A family of digits alone stands for no chip that came later under a longer name.
    let name = chip.trim_start_matches("ASCEND").trim_start().replacen("710", "310P", 1);
    if ["310", "910"].contains(&family) { name == family } else { name.starts_with(family) }
}
